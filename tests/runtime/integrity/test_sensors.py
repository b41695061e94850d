import numpy as np
import pytest

from edgepose import Pose
from edgepose.runtime.integrity.sensors import CrossCheck


@pytest.mark.parametrize(("gain", "is_blamed"), [(1, False), (3.6, True), (-1, True), (0, True)])
def test_late_stamps_in_a_hard_launch_blame_no_sound_wheels_and_excuse_no_faulty_ones(gain, is_blamed):
    check, blamed = CrossCheck(np.zeros(3)), False
    for tick in range(60):
        stamp, exposed = tick / 50, max(tick / 50 - 0.15, 0)
        check.add_wheels(stamp, gain * 5 * stamp, None)
        if tick % 5 == 0 and tick >= 10:
            check.add_pose("front", stamp - 0.04, Pose(np.eye(3), np.array([2.5 * max(exposed - 0.06, 0) ** 2, 0, 0])))
        blamed |= bool(check.speed.fault) and tick < 35
    assert blamed is is_blamed


def test_a_gyro_is_not_excused_by_a_change_that_the_camera_does_not_see():
    check = CrossCheck(np.zeros(3))
    for tick in range(21):
        check.add_imu(tick / 50, np.array([0, 0, 0.06 * tick - 0.4]), None)
        if tick % 5 == 0:
            check.add_pose("front", tick / 50, Pose.identity())
    assert check.spin.fault
