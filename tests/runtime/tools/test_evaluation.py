import json

import numpy as np
import pytest

from edgepose import Pose
from edgepose.kernels.geometry.pose import LOOKING_FORWARD
from edgepose.maps.readers.pose_file import write_poses
from edgepose.runtime.tools.evaluation import evaluate
from tests.commands import result_of


def off_by(metres, degrees=0.0):
    return Pose.identity().moved(np.array([metres, 0, 0, 0, np.radians(degrees), 0]))


def test_refused_frames_count_as_failures():
    accuracy = evaluate([off_by(0.1), None, off_by(0.2), off_by(0.7), None], [Pose.identity()] * 5)
    assert (accuracy.frames, accuracy.valid, accuracy.valid_share, accuracy.wrong) == (5, 3, 0.6, 0)
    assert (accuracy.translation_m.median, accuracy.translation_m.p95) == (pytest.approx(0.7), np.inf)
    assert evaluate([off_by(0.1), None], [Pose.identity()] * 2).translation_m.median == np.inf
    assert evaluate([None], [Pose.identity()]).rotation_deg.median == np.inf


def test_counts_wrong_poses_and_removes_a_constant_turn():
    accuracy = evaluate([off_by(0, 1), off_by(1.1, 1), off_by(0, 5.1)], [Pose.identity()] * 3)
    assert accuracy.wrong == 2
    assert accuracy.rotation_deg.median == pytest.approx(1)
    assert accuracy.rotation_without_mount_deg.median == pytest.approx(0, abs=1e-9)


def around_a_bend(count=30):
    return [
        Pose.identity().moved(np.array([20 * np.sin(a), 20 - 20 * np.cos(a), 0, 0, 0, a]))
        for a in np.arange(count) / 20
    ]


@pytest.mark.parametrize("yaw_deg", [0, 70, 180])
def test_errors_are_split_along_the_road_wherever_the_camera_looks(yaw_deg):
    mount = LOOKING_FORWARD.moved(np.radians([0, 0, 0, 0, 0, yaw_deg]))
    path = around_a_bend()
    path = (path[:10] + path[9:10] * 5 + path[10:]) * 2  # with a stop, and driven twice
    off = Pose(np.eye(3), np.array([0.3, -0.04, 0.03]))
    accuracy = evaluate([pose @ off @ mount for pose in path], [pose @ mount for pose in path])
    assert (accuracy.along_m.p95, accuracy.sideways_m.p95, accuracy.along_offset_m) == pytest.approx((0.3, 0.04, 0.3))
    assert accuracy.translation_without_offset_m.median == pytest.approx(0.05)


def test_a_body_that_stands_or_wanders_has_no_road():
    wandering = [Pose.identity().moved(step) for step in np.random.default_rng(0).normal(size=(30, 6))]
    assert all(evaluate(path, path).along_m is None for path in (wandering, wandering[:1] * 3))


def test_eval_holds_measured_and_predicted_poses_to_their_protection_levels(tmp_path):
    truth = dict(enumerate(around_a_bend(4)))
    said = [("measured", 0.1, 0.5), ("measured", 0.6, 0.4), ("predicted", 2.0, 1.5)]
    poses = {stamp: truth[stamp] @ off_by(error) for stamp, (_, error, _) in enumerate(said)}
    lines = [
        {"stamp": stamp, "status": status, "position": poses[stamp].position.tolist(), "protection_m": level}
        for stamp, (status, _, level) in enumerate(said)
    ] + [{"stamp": 1, "status": "invalid", "position": None, "protection_m": None}]
    write_poses(tmp_path / "truth", truth)
    write_poses(tmp_path / "poses", {stamp: poses[stamp] for stamp in (0, 1)})
    (tmp_path / "details").write_text("\n".join(map(json.dumps, lines)))
    files = [
        f"{tmp_path}/poses",
        f"{tmp_path}/truth",
        f"--details={tmp_path}/details",
        f"--report={tmp_path}/page.html",
    ]
    printed = result_of("eval", *files)
    assert (printed["valid"], printed["frames"]) == (2, 4)  # The last is another camera's, beside a measured one.
    assert printed["protection"] == {"poses": 3, "exceeded": 2, "median_m": 0.5}
    assert "Each error against its protection level" in (tmp_path / "page.html").read_text()
