"""A car's GNSS, wheels and IMU, made from a course's true poses, with the errors of ordinary parts."""

from collections.abc import Iterator
from dataclasses import replace
from operator import itemgetter

import numpy as np
from numpy.random import Generator

from edgepose.kernels.arrays import Floats
from edgepose.runtime.service.protocol.inputs import Aid, Fix, Imu, Odometry
from edgepose.runtime.tools.campaign.course import Course

_MOTION_PERIOD_S, _FIX_PERIOD_S = 0.04, 0.2
_RATE_S, _FORCE_S = 0.05, 0.2  # half the time over which poses are differenced
_GRAVITY = np.array([0.0, 0.0, 9.81])
_WHEEL_SCALE, _SPEED_MPS = 0.01, 0.05  # These and the following are standard deviations.
_GYRO_BIAS_RPS, _SPIN_RPS = 0.002, 0.004
_FORCE_BIAS_MPS2, _FORCE_MPS2 = 0.05, 0.1
_FIX_BIAS_M, _FIX_M, _FIX_RAD, _FIX_MPS = 1.2, 0.4, 0.05, 0.1


def with_aids(course: Course, rng: Generator) -> Course:
    return replace(course, readings=sorted([*_fixes(course, rng), *_motion(course, rng)], key=itemgetter(0)))


def rate_at(course: Course, stamp: float) -> Floats:
    """The vehicle's velocity and spin, along the map's axes."""
    before, after = _around(course, stamp, _RATE_S)
    return course.true_pose(before).step_to(course.true_pose(after)) / (after - before)


def _around(course: Course, stamp: float, reach_s: float) -> tuple[float, float]:
    middle = np.clip(stamp, course.truth.stamps[0] + reach_s, course.truth.stamps[-1] - reach_s)
    return float(middle - reach_s), float(middle + reach_s)


def _fixes(course: Course, rng: Generator) -> Iterator[tuple[float, Aid]]:
    bias = rng.normal(0, _FIX_BIAS_M, 2)
    for stamp in np.arange(*course.span, _FIX_PERIOD_S).tolist():
        pose = course.true_pose(stamp)
        position, forward = pose.position[:2] + bias + rng.normal(0, _FIX_M, 2), pose.rotation[:, 0]
        speed_mps = float(rate_at(course, stamp)[:3] @ forward + rng.normal(0, _FIX_MPS))
        heading_rad = float(np.arctan2(forward[1], forward[0]) + rng.normal(0, _FIX_RAD))
        yield (
            stamp,
            Fix(
                capture_ns=round(1e9 * stamp), position=position.tolist(), heading_rad=heading_rad, speed_mps=speed_mps
            ),
        )


def _motion(course: Course, rng: Generator) -> Iterator[tuple[float, Aid]]:
    scale, yaw_bias = rng.normal(1, _WHEEL_SCALE), rng.normal(0, _GYRO_BIAS_RPS)
    spin_bias, force_bias = rng.normal(0, _GYRO_BIAS_RPS, 3), rng.normal(0, _FORCE_BIAS_MPS2, 3)
    for stamp in np.arange(*course.span, _MOTION_PERIOD_S).tolist():
        rotation, capture_ns = course.true_pose(stamp).rotation, round(1e9 * stamp)
        velocity, spin = rate_at(course, stamp).reshape(2, 3) @ rotation
        speed_mps, yaw_rps = rng.normal([scale * velocity[0], spin[2] + yaw_bias], [_SPEED_MPS, _SPIN_RPS]).tolist()
        yield stamp, Odometry(capture_ns=capture_ns, speed_mps=speed_mps, yaw_rate_rps=yaw_rps)
        before, after = _around(course, stamp, _FORCE_S)
        force = ((rate_at(course, after) - rate_at(course, before))[:3] / (after - before) + _GRAVITY) @ rotation
        spun, felt = rng.normal(spin + spin_bias, _SPIN_RPS), rng.normal(force + force_bias, _FORCE_MPS2)
        yield (
            stamp,
            Imu(capture_ns=capture_ns, angular_velocity=tuple(spun.tolist()), linear_acceleration=tuple(felt.tolist())),
        )
