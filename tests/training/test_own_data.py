import numpy as np
from rich.progress import Progress

from edgepose import PairNetwork
from edgepose.maps.readers.camera_file import write_camera
from edgepose.maps.readers.depth_files import DepthFormat
from edgepose.maps.readers.image_files import write_image
from edgepose.maps.readers.pose_file import write_poses
from edgepose.models.rotation_form import RotationForm
from edgepose.training import export, synthetic, trainer
from edgepose.training.own_data import own_drive
from edgepose.training.pair import recipe
from tests import commands
from tests.cabins import Interior


def test_the_matcher_is_adapted_to_a_bag_and_compared_on_its_held_out_end(recorded, tmp_path, monkeypatch):
    bag = recorded.write_bag(tmp_path / "drive.bag")
    monkeypatch.setattr(export, "_CALIBRATION_SAMPLES", 8)
    monkeypatch.setattr(synthetic, "_FRAMES", 2)
    monkeypatch.setattr(trainer, "_VALIDATION_SAMPLES", 4)
    options = [f"--drive={bag}", f"--work={tmp_path}", f"--out={tmp_path}/model", "--steps=2", "--streets=1"]
    done = commands.run("train", *options)
    assert done.returncode == 0, done.stderr
    output = done.stdout
    assert output.count("New weights") == 2
    assert output.split("without the map")[0].count("12 of 12") == 2  # Two steps from scratch would find nothing.
    assert "non-commercial" in (tmp_path / "model" / "manifest.json").read_text()
    training, held_out = own_drive(bag, tmp_path, None, None)
    assert training.frames[-1].stamp + 0.15 < held_out.frames[0].stamp


def test_the_pair_network_is_adapted_to_a_cabin(pair_network, tmp_path):
    interior, own = Interior(1, 0.5), tmp_path / "own"
    poses = {frame: interior.swung(7 * frame) for frame in range(8)}
    for frame, pose in poses.items():
        shot = interior.shot(pose)
        write_image(own / "images" / f"{frame}.png", shot.image)
        write_image(own / "depths" / f"{frame}.png", np.nan_to_num(1000 * shot.range_m).astype(np.uint16))
    write_poses(own / "truth.txt", poses)
    write_camera(own / "camera.yaml", interior.camera)
    plan = recipe.PairRecipe(2, 1, True, RotationForm.QUATERNION, [own], DepthFormat(along_ray=True))
    recipe.train_pair(plan, tmp_path / "work", tmp_path / "model", Progress())
    assert len(interior.reference(PairNetwork(tmp_path / "model"), False).keyframe.landmarks) > 100
