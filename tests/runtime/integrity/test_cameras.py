import pytest

from edgepose.runtime.integrity.cameras import CameraCheck
from edgepose.runtime.integrity.status import Reason


@pytest.mark.parametrize(("ratio", "is_named"), [(0.1, True), (0.8, False)])
def test_a_camera_that_half_matches_a_thin_map_is_not_called_covered(ratio, is_named):
    check = CameraCheck()
    for frame in range(12):
        check.refused(frame / 5, Reason.NO_MATCH, others_see=True, ratio=ratio)
    assert bool(check.fault) == is_named
