import numpy as np
import pytest

from edgepose import EdgeposeError, Keyframes, Relocalizer, read_poses
from edgepose.maps.readers.colmap import CalibratedImage
from edgepose.maps.readers.image_files import write_image
from edgepose.maps.readers.pose_file import write_poses
from edgepose.maps.store.keyframe import decode_keyframe
from edgepose.maps.store.lidar_map import LidarMap
from edgepose.runtime.estimators.reloc.building import build_keyframes, ranges_in_map
from edgepose.runtime.integrity.status import Reason
from edgepose.runtime.tools.cli.reloc import build
from edgepose.sim import drives
from edgepose.sim.interior import Interior
from edgepose.sim.street import make_street
from tests.commands import result_of
from tests.recorded import EPOCH_S


def write_colmap(folder, camera, frames):
    folder.mkdir()
    (folder / "cameras.txt").write_text(
        f"1 PINHOLE 960 320 {camera.fx} {camera.fy} {camera.cx + 0.5} {camera.cy + 0.5}\n"
    )
    poses = [frame.map_from_camera.inverse() for frame in frames]
    rows = [" ".join(map(str, [*np.roll(pose.quaternion, 1), *pose.position])) for pose in poses]
    (folder / "images.txt").write_text(
        "".join(f"1 {row} 1 {f.image.name}\n\n" for row, f in zip(rows, frames, strict=True))
    )


@pytest.mark.parametrize("way", ["triangulation", "colmap", "map", "depths"])
def test_keyframes_on_a_line_place_the_frames_between_them(drive, pair_network, tmp_path, way):
    folder, keyframes = drive.map.parent, drive.frames[::3]
    write_poses(tmp_path / "poses.txt", {frame.stamp: frame.map_from_camera for frame in keyframes})
    options = [f"--camera={folder}/camera.yaml", f"--poses={tmp_path}/poses.txt"]
    if way == "colmap":
        write_colmap(tmp_path / "model", drive.camera, keyframes)
        options = [f"--colmap={tmp_path}/model"]
    elif way == "map":
        options.append(f"--map={drive.map}")
    elif way == "depths":
        options += [f"--depths={tmp_path}/depths", "--along-ray", "--depth-unit=0.01"]
        with LidarMap(drive.map) as lidar_map:
            for frame in keyframes:
                range_m = ranges_in_map(lidar_map, CalibratedImage(frame.image, drive.camera, frame.map_from_camera))
                write_image(
                    tmp_path / f"depths/{frame.stamp + 0.005:.3f}.png", np.nan_to_num(100 * range_m).astype("u2")
                )
    built = result_of("keyframes", "build", f"--images={folder}/images", f"--out={tmp_path}/keyframes", *options)
    assert built["ranges"] == {"sensor" if way in ("map", "depths") else "triangulation": 4}

    options = [f"--keyframes={tmp_path}/keyframes", f"--camera={folder}/camera.yaml", f"--images={folder}/images"]
    assert result_of("relocalize", *options, f"--out={tmp_path}/found.txt")["valid"] == 12
    found = read_poses(tmp_path / "found.txt")
    assert max(found.at(frame.stamp).distance_to(frame.map_from_camera)[0] for frame in drive.frames) < 0.15

    if way == "triangulation":
        with Keyframes(tmp_path / "keyframes") as database:
            relocalizer = Relocalizer(database, drive.camera, pair_network)
            for _, image, _ in drives.drive(make_street(4, 14.0), 4, 3):
                assert relocalizer.relocalize(image).reason is Reason.NO_MATCH


@pytest.mark.parametrize("layout", ["kitti", "bag"])
def test_a_recordings_posed_frames_become_keyframes_with_its_own_calibration(recorded, pair_network, tmp_path, layout):
    path = recorded.write_kitti(tmp_path) if layout == "kitti" else recorded.write_bag(tmp_path / "drive.bag")
    poses, out, stamp = tmp_path / "poses.txt", tmp_path / "keyframes", recorded.stamps[4]
    write_poses(poses, {EPOCH_S + stamp: recorded.camera_pose(stamp)})
    depth = "0000000004.png" if layout == "kitti" else f"{EPOCH_S + stamp + 0.005:.3f}.png"
    write_image(tmp_path / "depths" / depth, np.full((32, 96), 9000, np.uint16))
    build(path, out, poses=poses, depths=tmp_path / "depths", along_ray=True)
    with Keyframes(out) as database:
        assert len(database) == 1
        keyframe = decode_keyframe(database.record(0))
    assert keyframe.camera.fx == 560 and keyframe.landmarks.ranges_m == pytest.approx(9)
    assert max(keyframe.world_from_camera.distance_to(recorded.camera_pose(stamp))) < 1e-3
    assert np.abs(keyframe.grey - recorded.images[4] @ [0.114, 0.587, 0.299]).mean() < 3

    with pytest.raises(EdgeposeError, match="with --stream, name one of"):
        build(path, out, poses=poses, stream="rear")
    write_poses(poses, {0: recorded.camera_pose(0)})
    with pytest.raises(EdgeposeError, match="has no pose with the stamp of an image"):
        build(path, out, poses=poses)


@pytest.mark.parametrize(("count", "reason"), [(1, Reason.NO_GRIP), (2, None)])
def test_a_doubtful_turn_in_the_readout_needs_a_second_keyframe(pair_network, tmp_path, monkeypatch, count, reason):
    monkeypatch.setattr("edgepose.runtime.estimators.pair.engine._CONVINCING", 0.0)
    cabin = Interior(1)
    shots = {tmp_path / f"{n}.png": cabin.shot(cabin.moved(0.04 * n, 0, 0, 0, 0, 0)) for n in range(count)}
    for path, shot in shots.items():
        write_image(path, shot.image)
    images = [CalibratedImage(path, cabin.camera, cabin.moved(0.04 * n, 0, 0, 0, 0, 0)) for n, path in enumerate(shots)]
    build_keyframes(images, tmp_path / "keyframes", pair_network, lambda each: shots[each.path].range_m, lambda: None)
    truth = cabin.moved(0.03, 0, 0.02, 5, -10, 0)
    with Keyframes(tmp_path / "keyframes") as database:
        relocalizer = Relocalizer(database, cabin.camera, pair_network)
        assert relocalizer.relocalize(cabin.shot(truth).image).pose.distance_to(truth)[0] < 0.01
        assert relocalizer.relocalize(cabin.shot(truth, (0, 0, 0, 0, 5, 0)).image).reason is reason


def test_real_queries_are_placed_to_a_centimetre(real_data, pair_network, tmp_path):
    keyframes, queries = real_data / "redkitchen" / "keyframes", real_data / "redkitchen" / "queries"
    options = [f"--camera={keyframes}/camera.yaml", f"--images={keyframes}/images", f"--poses={keyframes}/truth.txt"]
    result_of("keyframes", "build", *options, f"--out={tmp_path}/keyframes")
    options = [f"--keyframes={tmp_path}/keyframes", f"--camera={queries}/camera.yaml", f"--images={queries}/images"]
    result_of("relocalize", *options, f"--out={tmp_path}/found.txt")
    result = result_of("eval", tmp_path / "found.txt", queries / "truth.txt")
    assert result["translation_m"]["p95"] < 0.01 and result["wrong"] == 0
