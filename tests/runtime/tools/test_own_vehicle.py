"""From a recording to a map, poses, a report and a service, with no code."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from edgepose import Pose, read_camera, read_poses
from edgepose.kernels.geometry.pose import LOOKING_FORWARD
from edgepose.maps.readers.pose_file import write_poses
from edgepose.runtime.service.channels import pose_of as pose_in
from edgepose.runtime.service.config import read_config
from edgepose.sim.drives import CAMERA
from tests import commands
from tests.cabins import Interior
from tests.recorded import EPOCH_S, FRAMES, LIDAR_FROM_CAMERA, SIDE, UTM_FROM_STREET, VEHICLE_FROM_LIDAR
from tests.rig import EDGEPOSE, Rig, pose_of

DOCS = Path(__file__).parents[3] / "docs"
STREAM = "--stream=/front/image_raw"


def run(folder, *arguments):
    return commands.run(*arguments, cwd=folder)


def result_of(folder, *arguments):
    return commands.result_of(*arguments, cwd=folder)


@pytest.mark.parametrize("layout", ["kitti", "one.bag", "sqlite", "mcap"])
def test_each_layout_gives_a_map_in_utm_in_which_its_images_are_found(recorded, tmp_path, layout):
    path = recorded.write_kitti(tmp_path) if layout == "kitti" else recorded.write_bag(tmp_path / layout)
    path = next(path.glob("*.mcap")) if layout == "mcap" else path
    facts = result_of(tmp_path, "inspect", path)
    assert (facts["kind"], facts["frames"], facts["sweeps"], facts["camera"]["fx"]) == (
        "recording",
        FRAMES,
        FRAMES,
        560,
    )
    built = result_of(tmp_path, "map", "build", path, "--out=map", "--trajectory=path.txt")
    assert built["posed_by"] == "odometry and GNSS" and "32N" in built["crs"]
    assert built["gnss"]["agreeing"] == FRAMES and result_of(tmp_path, "inspect", "map")["date"][:10] == "2023-11-14"
    assert (
        result_of(
            tmp_path, "localize", "--map=map", "--images", path, "--guesses=path.txt", "--out=poses.txt", "--track"
        )["valid"]
        >= 12
    )
    for stamp, pose in read_poses(tmp_path / "poses.txt").poses.items():
        assert pose.distance_to(UTM_FROM_STREET @ recorded.camera_pose(stamp - EPOCH_S))[0] < 0.4


def test_a_recording_is_tracked_from_its_own_sensors_as_the_service_would(followed):
    """The how-to has replayed it offline."""
    options = ["--map=street", "--images=drive.bag", STREAM, "--rig", "--out=rig.txt", "--details=rig.jsonl"]
    assert result_of(followed, "localize", *options)["frames"] == 2 * FRAMES
    rows = [json.loads(line) for line in (followed / "rig.jsonl").read_text().splitlines()]
    assert {row["camera"] for row in rows if row["status"] == "measured" and row["protection_m"]} == {"lidar", "side"}
    path, camera_from_vehicle = read_poses(followed / "path.txt"), (VEHICLE_FROM_LIDAR @ LIDAR_FROM_CAMERA).inverse()
    for poses in (read_poses(followed / name).poses for name in ("rig.txt", "vehicle.txt")):
        assert len(poses) > FRAMES + 4
        assert all(pose.distance_to(path.at(t) @ camera_from_vehicle)[0] < 0.4 for t, pose in poses.items())


@pytest.fixture(scope="module")
def followed(recorded, tmp_path_factory):
    """A folder in which the how-to's commands have been run."""
    folder = tmp_path_factory.mktemp("own")
    recorded.write_bag(folder / "drive.bag", is_rig=True)
    text = (DOCS / "own-vehicle.md").read_text().replace("\\\n", "")
    for command in re.findall(
        r"^edgepose ((?:inspect|map|localize|eval|configure|replay) .*[^&\n])$", text, re.MULTILINE
    ):
        done = run(folder, *shlex.split(command), *[STREAM] * (not command.startswith("inspect")))
        assert done.returncode == 0, done.stderr
    return folder


def test_the_how_to_ends_in_a_video_and_a_self_contained_report(followed):
    assert cv2.VideoCapture(str(followed / "overlay.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == FRAMES
    page = (followed / "report.html").read_text()
    assert page.count('src="data:image/png') == 4 and page.count('src="data:image/jpeg') >= 4
    assert "http:" not in page and "https:" not in page


def test_users_text_stays_text_in_a_report(followed, tmp_path):
    (tmp_path / "<b>.txt").write_text("")
    (tmp_path / "details").write_text(json.dumps({"stamp": EPOCH_S, "reason": "<script>"}))
    result_of(tmp_path, "eval", "<b>.txt", followed / "path.txt", "--details=details", "--report=report.html")
    page = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;" in page and "<script>" not in page and "<b>" not in page


def test_the_config_holds_the_recordings_calibration_and_is_never_replaced(followed):
    config = read_config(followed / "service.toml")
    assert {name: (read_camera(table.camera), table.rate_hz) for name, table in config.road.items()} == {
        "lidar": (CAMERA, 10),
        "side": (SIDE.camera, 10),
    }
    assert max(pose_in(config.road["side"].mount).distance_to(SIDE.vehicle_from_camera)) < 1e-3
    assert config.lidar.height_m == pytest.approx(1.65, abs=0.2) and config.gnss.antenna == (1, 0, 1.75)
    done = run(followed, "configure", "drive.bag", STREAM, "--map=street", "--out=service.toml")
    assert done.returncode == 1 and "service.toml: exists" in done.stderr


def test_the_how_to_ends_with_a_rigs_state(followed, recorded):
    tables = re.sub(r'(map|camera|last_pose) = "', rf"\g<0>{followed}/", (followed / "service.toml").read_text())
    example = re.search(r"```python\n(.*?)```", (DOCS / "own-vehicle.md").read_text(), re.DOTALL)[1]
    with Rig(tables.replace("rate_hz = 10.0", "rate_hz = 10.0\ndeadline_ms = 200")) as rig:
        command = [sys.executable, "-u", "-c", example.replace("Subscriber(", f"Subscriber({rig.poses!r}, ")]
        planner = rig.enter_context(
            subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=rig.clock.environment)
        )
        rig.callback(planner.kill)
        with subprocess.Popen(
            [*EDGEPOSE, "replay", followed / "drive.bag", "--loop", "--to", rig.config], env=rig.clock.environment
        ) as replay:
            try:
                state = rig.until(lambda: [message for message in rig.states() if message["position"]])[0]
                rig.until(lambda: any(message["status"] == "measured" for message in rig.answers(0, "side")))
                assert planner.stdout.readline().startswith("(456")
            finally:
                replay.kill()
        assert not {"malformed", "unusable"} & rig.health["drops"].keys()
    path = [UTM_FROM_STREET @ recorded.street.vehicle_pose(x, 0, 0) for x in np.arange(0, 15, 0.1)]
    assert min(pose_of(state).distance_to(pose)[0] for pose in path) < 0.5
    assert (state["latitude"], state["longitude"]) == pytest.approx(recorded.degrees(0.7)[:2], abs=2e-4)


def test_a_named_pose_topic_poses_the_sweeps_and_a_wrong_name_lists_the_choices(followed, recorded, tmp_path):
    build = ["map", "build", followed / "drive.bag", STREAM, "--out=map", "--trajectory=path.txt"]
    assert result_of(tmp_path, *build, "--pose-topic=odom")["posed_by"] == "poses"
    assert max(read_poses(tmp_path / "path.txt").at(EPOCH_S + 1).distance_to(recorded.camera_pose(1))) < 1e-4
    assert "name one of /points" in run(tmp_path, *build, "--lidar-topic=/velodyne").stderr
    (tmp_path / "cut.bag").write_bytes((followed / "drive.bag").read_bytes()[:100_000])
    assert re.fullmatch("edgepose: cut.bag: cannot be read as a bag: .*\n", run(tmp_path, "inspect", "cut.bag").stderr)


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        (Pose.inverse, "off the map, which spans .* they are inverted"),
        (lambda pose: pose @ LOOKING_FORWARD.inverse(), "m above the road and tilted .* x forward and z up"),
        (
            lambda pose: Pose(pose.rotation, pose.position + np.array([0, 0, 30])),
            "3\\d.\\d m above the road and upright.* No usual",
        ),
    ],
)
def test_when_every_frame_is_refused_the_likely_mistake_is_named(followed, tmp_path, mistake, said):
    first = list(read_poses(followed / "path.txt").poses.items())[:2]
    write_poses(tmp_path / "guesses.txt", {stamp: mistake(pose) for stamp, pose in first})
    options = [f"--map={followed}/street", f"--images={followed}/drive.bag", "--guesses=guesses.txt", "--out=poses.txt"]
    done = run(tmp_path, "localize", STREAM, *options)
    assert done.returncode == 0 and re.search(said, done.stderr.replace("\n", " "))


def test_the_python_examples_run(followed, recorded, pair_network, tmp_path):
    for name in ("street", "path.txt"):
        (tmp_path / name).symlink_to(followed / name)
    recorded.write_bag(tmp_path / "drive.bag")
    followed = tmp_path
    interior = Interior(1)
    interior.reference(pair_network, False).save(followed / "reference")
    cv2.imwrite(str(followed / "cabin.png"), interior.shot(interior.mount).image)
    np.column_stack([recorded.sweeps[0].points, recorded.sweeps[0].intensity]).astype("<f4").tofile(
        followed / "scan.bin"
    )
    for example in re.findall(r"```python\n(.*?)```", (DOCS / "python.md").read_text(), re.DOTALL):
        output = subprocess.check_output([sys.executable, "-c", example], text=True, cwd=followed)
        assert output and "invalid" not in output.splitlines()[0]
