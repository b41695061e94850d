"""Turns the vehicle's messages into readings for the filter, and hints for a start."""

import math
from collections import defaultdict, deque
from dataclasses import replace

import numpy as np

from edgepose.errors import EdgeposeError
from edgepose.kernels.arrays import Floats
from edgepose.runtime.integrity.sensors import GNSS, IMU, ODOMETRY, CrossCheck
from edgepose.runtime.service.protocol.inputs import AID_TOPICS, Fix, Imu, Odometry
from edgepose.runtime.tracking.initialiser import Hint, facing
from edgepose.runtime.tracking.readings import InertialReading, PositionReading, Reading, WheelReading
from edgepose.runtime.tracking.vehicle import Vehicle

# Readings are fused this far apart. A receiver's errors last for seconds, so more fixes add only false confidence.
_SPACING_S = {Fix: 1.0, Odometry: 0.019, Imu: 0.019}
_LEAST_FIX_SIGMA_M, _KEPT_UNTESTED = 0.3, 25


class UnusableError(EdgeposeError):
    """A reading that this vehicle's set-up cannot use."""


class Sensors:
    def __init__(self, vehicle: Vehicle) -> None:
        self._antenna, self._projection = np.array(vehicle.antenna), vehicle.projection
        self._fused_at: dict[type, float] = defaultdict(lambda: -math.inf)
        self.check = CrossCheck(self._antenna)
        self.heard_at: dict[str, float] = dict.fromkeys((GNSS, ODOMETRY, IMU), -math.inf)
        self._felt: list[tuple[float, ...]] = []
        self._untested: deque[WheelReading] = deque(maxlen=_KEPT_UNTESTED)

    def read(self, message: Fix | Odometry | Imu, stamp: float) -> tuple[Reading | None, Hint | None]:
        """Only a sensor that is trusted gives readings. A fix is a hint in any case, as a lost vehicle has no other."""
        sensor, hint = AID_TOPICS[type(message)], self._hint_of(message, stamp) if isinstance(message, Fix) else None
        self.heard_at[sensor], reading = stamp, self._reading_of(message, stamp, hint)
        if hint:
            self.check.add_fix(stamp, hint.position, hint.sigma_m)
        elif isinstance(reading, WheelReading):
            self.check.add_wheels(stamp, reading.speed_mps, reading.yaw_rate_rps)
            reading = reading if self.check.yaw_rate.has_passed else replace(reading, yaw_rate_rps=None)
            self._untested.extend([reading] * self.check.speed.is_untested)
        elif isinstance(reading, InertialReading):
            self.check.add_imu(stamp, reading.spin_rps, reading.force_mps2)
        return reading if reading and self.check.trusts(sensor) else None, hint

    def borne_out(self) -> list[WheelReading]:
        """Those that were held back until the wheels' first test, if they have just passed it."""
        if self.check.speed.is_untested:
            return []
        held = list(self._untested) if self.check.trusts(ODOMETRY) else []
        self._untested.clear()
        return held

    def _reading_of(self, message: Fix | Odometry | Imu, stamp: float, hint: Hint | None) -> Reading | None:
        if isinstance(message, Imu):
            self._felt.append((*message.angular_velocity, *(message.linear_acceleration or [math.nan] * 3)))
        if stamp < self._fused_at[type(message)] + _SPACING_S[type(message)]:
            return None
        self._fused_at[type(message)] = stamp
        if hint:
            return PositionReading(stamp, self._antenna, hint.position[:2], max(hint.sigma_m, _LEAST_FIX_SIGMA_M))
        if isinstance(message, Odometry):
            return WheelReading(stamp, message.speed_mps, message.yaw_rate_rps)
        mean, self._felt = np.mean(self._felt, axis=0), []
        return InertialReading(stamp, mean[:3], None if math.isnan(mean[3]) else mean[3:])

    def _hint_of(self, fix: Fix, stamp: float) -> Hint:
        position, heading = [*(fix.position or ()), math.nan][:3], fix.heading_rad
        if fix.latitude is not None and fix.longitude is not None:
            if self._projection is None:
                raise UnusableError("latitude and longitude need a map with a coordinate system, or [gnss] crs")
            altitude_m = math.nan if fix.altitude_m is None else fix.altitude_m
            position = [*self._projection.position(fix.latitude, fix.longitude), altitude_m]
            if fix.course_deg is not None:
                heading = self._projection.heading_rad(fix.latitude, fix.longitude, fix.course_deg)
            if not math.hypot(*position[:2], heading or 0) < 1e8:
                raise UnusableError("the fix is outside the map's coordinate system")
        rotation: Floats | None = None if heading is None else facing(heading)
        velocity = None if rotation is None or fix.speed_mps is None else fix.speed_mps * rotation[:2, 0]
        return Hint(stamp, np.array(position), self._antenna, fix.sigma_m, rotation, velocity)
