"""Errors of a predicted pose that the filter does not hold, as covariances to add to its own."""

import math

import numpy as np

from edgepose.kernels.arrays import Floats
from edgepose.runtime.integrity.sensors import CrossCheck
from edgepose.runtime.tracking.motion import POSITION, TURN, Motion

MAP_ERROR = np.diag(np.square([0.02] * 3 + [np.radians(0.03)] * 3))  # Every camera shares it, so none averages it away.
_PULLING_AWAY_MPS2 = 1.5
_MISLED_S = 0.4  # The filter follows the wheels for about this long against the fits.


def of_slipping_wheels(check: CrossCheck, measured: Motion, motion: Motion) -> Floats:
    """Wheels that disagree with the camera, but too little to be left out, have pulled the filter along."""
    doubt, forward = np.zeros((6, 6)), motion.pose.rotation[:, 0]
    if check.speed.excess and check.speed.is_trusted and measured.stamp > -math.inf:
        way_m = check.speed.excess * (_MISLED_S + max(motion.stamp - measured.stamp, 0.0))
        doubt[POSITION, POSITION] = way_m**2 * np.outer(forward, forward)
    return doubt


def of_unproven_aids(check: CrossCheck, measured: Motion, motion: Motion) -> Floats:
    """At rest or on a straight road, a wrong unit, sign or axis passes every test. Until a sensor has been seen to be
    right at a telling value, all that it has added since the last measurement is in doubt."""
    doubt, turners = np.zeros((6, 6)), [test for test in (check.yaw_rate, check.spin) if test.has_passed]
    is_speed_open = check.speed.has_passed and not (check.speed.is_proven or check.speed.fault)
    is_turn_open = any(not (test.is_proven or test.fault) for test in turners)
    if not (is_speed_open or is_turn_open) or not -math.inf < measured.stamp < motion.stamp:
        return doubt
    step, (forward, left, up) = measured.pose.step_to(motion.pose), motion.pose.rotation.T
    way_m, turn_rad = np.linalg.norm(step[POSITION]), np.linalg.norm(step[TURN])
    if is_speed_open:
        unseen_m = _PULLING_AWAY_MPS2 * (motion.stamp - measured.stamp) ** 2 / 2
        doubt[POSITION, POSITION] += (way_m**2 + unseen_m**2) * np.outer(forward, forward)
    if is_turn_open:
        doubt[POSITION, POSITION] += (turn_rad * way_m / 2) ** 2 * (np.outer(left, left) + np.outer(up, up))
        doubt[TURN, TURN] += turn_rad**2 * np.eye(3)
    return doubt
