import json
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from edgepose import Pose, read_camera
from edgepose.kernels.geometry.pose import LOOKING_FORWARD
from edgepose.maps.readers.camera_file import write_camera
from edgepose.maps.readers.image_files import write_image
from edgepose.maps.readers.pose_file import Trajectory, write_poses
from edgepose.runtime.estimators.lidar.calibration import Calibration, calibrate_camera
from edgepose.runtime.service.channels import pose_of
from edgepose.runtime.service.config import read_config
from edgepose.sim.drives import CAMERA
from edgepose.sim.shuttle import VEHICLE_FROM_CAMERA
from tests import commands

MOUNT = Pose(LOOKING_FORWARD.rotation, np.array([1.5, -0.2, 1.6])).moved(np.radians([0, 0, 0, 1, -2, 3]))


def calibrate(drive, tmp_path, rough, *options):
    """The poses are a second apart, so they show no motion."""
    for number, frame in enumerate(drive.frames):
        write_image(tmp_path / "images" / f"{number}.jpg", drive.image(frame))
    write_poses(
        tmp_path / "poses", {n: frame.map_from_camera @ MOUNT.inverse() for n, frame in enumerate(drive.frames)}
    )
    write_camera(tmp_path / "camera.yaml", replace(CAMERA, fx=1.03 * CAMERA.fx, fy=1.03 * CAMERA.fy))
    files = [f"--map={drive.map}", f"--images={tmp_path}", f"--poses={tmp_path}/poses"]
    return commands.run("calibrate", *files, f"--mount={rough}", *options)


def test_a_focal_error_goes_into_the_calibration_and_not_into_the_mount(drive, tmp_path):
    run = calibrate(drive, tmp_path, "1 0 1.5 -0.5 0.5 -0.5 0.5", "--json", f"--out={tmp_path}/new.yaml")
    found = json.loads(run.stdout)
    step = np.abs(MOUNT.step_to(Pose.from_quaternion(found["position"], found["orientation"])))
    assert (step < 3 * np.array([*found["sigma_m"], *np.radians(found["sigma_deg"])])).all()
    assert np.linalg.norm(step[:3]) < 0.12 and np.degrees(np.linalg.norm(step[3:])) < 0.15
    assert read_camera(tmp_path / "new.yaml").fx == pytest.approx(CAMERA.fx, rel=0.007)
    assert found["time_offset_ms"] is None and found["readout_ms"] is None


def test_a_config_gets_the_time_offset_of_each_camera_and_keeps_its_other_keys(world, tmp_path):
    """The drive is played four times as fast, so that its changes of speed show the offset."""
    late_ms = {"front": 40, "second": 0}
    for name, ms in late_ms.items():
        for frame in range(1, len(world.pictures) - 1, 2):
            write_image(tmp_path / f"car.{name}/images/{frame / 40 + ms / 1e3:.3f}.jpg", world.pictures[frame])
    moments = map(world.shuttle.moment, range(len(world.pictures)))
    write_poses(
        tmp_path / "poses", {n / 40: now.map_from_vehicle @ VEHICLE_FROM_CAMERA for n, now in enumerate(moments)}
    )
    second = "[cameras.second]\n" + world.table().split("\n", 2)[2]
    (tmp_path / "old.toml").write_text(f'clock = "tai"\n{world.table()}{second}[state]\n')
    files = [f"--config={tmp_path}/old.toml", f"--images={tmp_path}/car", f"--poses={tmp_path}/poses"]
    run = commands.run("calibrate", *files, f"--out={tmp_path}/new.toml")
    assert run.stdout.count("ms late") == 2, run.stdout + run.stderr
    old, new = read_config(tmp_path / "old.toml"), read_config(tmp_path / "new.toml")
    assert (new.clock, new.state, new.lidar.map, new.lidar.deadline_ms) == (old.clock, old.state, old.lidar.map, 200)
    for table, ms in zip(new.road.values(), late_ms.values(), strict=True):
        assert table.time_offset_ms == pytest.approx(ms, abs=15) and table.camera.parent == tmp_path
        assert pose_of(table.mount).distance_to(VEHICLE_FROM_CAMERA)[0] < 0.12


@pytest.mark.parametrize(
    ("rough", "out", "cause"),
    [
        ("1 0 1.5 0 0 0 1", "new.yaml", "poses: 0 images were localised"),
        ("1 0 1.5", "new.yaml", "--mount: 3 numbers"),
        ("1 0 1.5 -0.5 0.5 -0.5 0.5", "poses", "already uses that file"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(drive, tmp_path, rough, out, cause):
    assert cause in calibrate(drive, tmp_path, rough, f"--out={tmp_path}/{out}").stderr
    assert not (tmp_path / "new.yaml").exists()


def test_poses_that_do_not_move_with_the_camera_are_refused(drive, localizer):
    rng = np.random.default_rng(0)
    shots = [(frame.stamp, partial(drive.image, frame)) for frame in drive.frames]
    path = {f.stamp: f.map_from_camera.moved(rng.normal(0, [0.6, 0.6, 0, 0, 0, 0.02])) for f in drive.frames}
    with pytest.raises(ValueError, match="agree on one mount"):
        calibrate_camera(localizer, lambda: shots, Trajectory(path), Calibration(Pose.identity()))
