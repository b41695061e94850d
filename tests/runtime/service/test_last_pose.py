import numpy as np
import pytest

from edgepose import Pose
from edgepose.runtime.service.last_pose import PoseKeeper

STORED = b'{"version":1,"position":[456000.5,5428000.25,110.0],"orientation":[0.0,0.0,0.6,0.8]}\n'
POSE = Pose.identity().moved(np.array([456_001.0, 5_428_002.0, 111.0, 0.01, 0.02, 2.0]))


def kept_by(path, pose=None):
    """What a service finds at its start. It then keeps `pose`."""
    keeper = PoseKeeper(path)
    keeper.pose = pose
    keeper.close()
    keeper._thread.join()
    return keeper.found


def test_a_pose_outlives_the_service_and_one_that_never_had_a_pose_leaves_it(tmp_path):
    path = tmp_path / "new" / "pose.json"
    assert kept_by(path, POSE) is None
    (path.parent / ".pose.0123abcd.partial.json").touch()
    assert kept_by(path) == kept_by(path)
    assert max(kept_by(path).pose.distance_to(POSE)) < 1e-9 and list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("content", [STORED, b"\xef\xbb\xbf" + STORED.replace(b"\n", b"\r\n")])
def test_version_1_opens(tmp_path, content):
    (tmp_path / "pose.json").write_bytes(content)
    assert kept_by(tmp_path / "pose.json").position == (456000.5, 5428000.25, 110)


@pytest.mark.parametrize(
    "content",
    [b"", bytes(90), b"\xff" * 9000, b"[" * 4000, STORED[:50], STORED.replace(b"0.8", b"0.1"), b'{"version":2}'],
    ids=range(7),
)
def test_a_damaged_file_is_named_and_replaced(tmp_path, caplog, content):
    (path := tmp_path / "pose.json").write_bytes(content)
    assert kept_by(path, POSE) is None and f"starting without the last pose: {path}" in caplog.text
    assert kept_by(path) is not None


def test_a_place_that_cannot_be_written_is_named_and_stops_nothing(tmp_path, caplog):
    (tmp_path / "file").touch()
    assert kept_by(tmp_path / "file" / "pose.json", POSE) is None
    assert "the last pose is not being kept" in caplog.text
