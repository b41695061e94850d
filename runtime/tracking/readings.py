"""What the vehicle's own sensors say about its motion. The vehicle's frame has x forward, y left and z up."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from edgepose.kernels.arrays import Floats
from edgepose.kernels.geometry.pose import cross_matrix
from edgepose.runtime.tracking.motion import (
    GYRO_BIAS,
    PIVOT,
    POSITION,
    SIDESLIP,
    SIZE,
    SPEED_SCALE,
    SPIN,
    TRAVEL,
    TURN,
    VELOCITY,
    YAW_BIAS,
    Motion,
)

_GRAVITY = np.array([0, 0, -9.81])
_MAX_NIS = 40.0  # normalised innovation squared
_MAX_LIFT_MPS2 = 5.0  # More is a pothole, or a sensor with other units or axes.
_WHEEL_SIGMA_MPS, _SPIN_SIGMA_RPS = 0.1, 0.01
_SIDESLIP_RAD = 0.015
_SLIP_MPS, _SLIP_SHARE = 0.1, 0.02  # sideways and upwards; the share is of the speed


class Reading(Protocol):
    @property
    def stamp(self) -> float: ...

    def applied(self, motion: Motion) -> Motion: ...


@dataclass(frozen=True)
class WheelReading:
    """The rear axle rolls forward, and hardly slips aside or lifts."""

    stamp: float
    speed_mps: float
    yaw_rate_rps: float | None

    def applied(self, motion: Motion) -> Motion:
        vehicle_from_map, state = motion.pose.rotation.T, motion.state
        velocity, yaw_rate = vehicle_from_map @ state[VELOCITY], vehicle_from_map[2] @ state[SPIN]
        jacobian = np.zeros((4, SIZE))
        jacobian[:3, VELOCITY], jacobian[:3, TURN] = vehicle_from_map, cross_matrix(velocity) @ vehicle_from_map
        jacobian[0, SPEED_SCALE], jacobian[3, SPIN], jacobian[3, YAW_BIAS] = self.speed_mps, vehicle_from_map[2], 1
        jacobian[1:3, TRAVEL], jacobian[1, PIVOT] = -self.speed_mps * np.eye(2), -yaw_rate
        rolled = self.speed_mps * np.array([1 - state[SPEED_SCALE], *state[TRAVEL]])
        jacobian[1, SIDESLIP] = -_SIDESLIP_RAD * self.speed_mps
        rolled[1] += state[PIVOT] * yaw_rate + state[SIDESLIP] * _SIDESLIP_RAD * self.speed_mps
        residual = np.append(rolled - velocity, (self.yaw_rate_rps or 0.0) - state[YAW_BIAS] - yaw_rate)
        slip = _SLIP_MPS + _SLIP_SHARE * abs(self.speed_mps)
        variances = np.square([_WHEEL_SIGMA_MPS, slip, slip, _SPIN_SIGMA_RPS])
        used = 3 + (self.yaw_rate_rps is not None)
        rolling = motion.updated(residual[:used], jacobian[:used], np.diag(variances[:used]), _MAX_NIS)
        return motion if rolling is motion else replace(rolling, rolled_at=self.stamp)


@dataclass(frozen=True)
class InertialReading:
    stamp: float
    spin_rps: Floats
    force_mps2: Floats | None  # as an accelerometer gives it: 9.81 upwards at rest

    def applied(self, motion: Motion) -> Motion:
        vehicle_from_map = motion.pose.rotation.T
        jacobian = np.zeros((3, SIZE))
        jacobian[:, SPIN], jacobian[:, GYRO_BIAS] = vehicle_from_map, np.eye(3)
        residual = self.spin_rps - jacobian @ motion.state[:SIZE]
        motion = motion.updated(residual, jacobian, _SPIN_SIGMA_RPS**2 * np.eye(3), _MAX_NIS)
        acceleration = None if self.force_mps2 is None else self.force_mps2 @ vehicle_from_map + _GRAVITY
        if acceleration is None or abs(acceleration[2]) > _MAX_LIFT_MPS2:
            return motion
        return replace(motion, acceleration=acceleration, felt_at=self.stamp)


@dataclass(frozen=True)
class PositionReading:
    """Only seen from above: a receiver's heights are poor, and seldom share the map's datum."""

    stamp: float
    antenna: Floats  # in the vehicle
    position: Floats  # x and y in the map
    sigma_m: float

    def applied(self, motion: Motion) -> Motion:
        lever = motion.pose.rotation @ self.antenna
        jacobian = np.zeros((3, SIZE))
        jacobian[:, POSITION], jacobian[:, TURN] = np.eye(3), -cross_matrix(lever)
        residual = self.position - (motion.pose.position + lever)[:2]
        return motion.updated(residual, jacobian[:2], self.sigma_m**2 * np.eye(2), _MAX_NIS / 3)


@dataclass(frozen=True)
class VelocityReading:
    stamp: float
    velocity_mps: Floats  # along the map's x and y
    sigma_mps: float

    def applied(self, motion: Motion) -> Motion:
        jacobian = np.eye(2, SIZE, VELOCITY.start)
        return motion.updated(
            self.velocity_mps - jacobian @ motion.state[:SIZE], jacobian, self.sigma_mps**2 * np.eye(2)
        )


@dataclass(frozen=True)
class TurnReading:
    stamp: float
    yaw_rate_rps: float
    sigma_rps: float

    def applied(self, motion: Motion) -> Motion:
        jacobian = np.eye(1, SIZE, SPIN.stop - 1)
        return motion.updated(
            self.yaw_rate_rps - jacobian @ motion.state[:SIZE], jacobian, self.sigma_rps**2 * np.eye(1)
        )


def informed(motion: Motion, readings: Iterable[Reading]) -> Motion:
    """By readings of its own moment."""
    for reading in readings:
        motion = reading.applied(motion)
    return motion
