"""Tests the vehicle's sensors against the camera's verified poses, which the map vouches for.

Two poses a moment apart give the vehicle's speed and spin. A sensor fails if the median of its last few differences
from those is large, so one wrong pose blames nothing.
"""

import math
from collections import deque
from dataclasses import dataclass
from statistics import fmean, median

import numpy as np

from edgepose.kernels.arrays import Floats
from edgepose.kernels.geometry.pose import Pose, vector_from_rotation
from edgepose.runtime.integrity.stillness import AT_REST_MPS

GNSS, ODOMETRY, IMU = "gnss", "odometry", "imu"

_MAX_GAP_S, _NEAR_S, _KEPT_READINGS = 0.6, 0.06, 100
_LEAST_PAIRS, _KEPT_PAIRS = 3, 5
_LEAST_GAP_S = 0.15  # between two cameras' poses, so that the errors of their mounts are no speed
_SLEW_S = 0.15  # A reading that has jumped does not become plausible by staying there.
_FIX_SIGMAS, _FIX_SLACK_M, _FIX_FAULT_S, _FIX_NEAR_S, _FASTEST_MPS = 4.0, 1.0, 1.0, 0.15, 40.0
_FIX_LIFE_S, _SLIP_FAULT_S = 2.0, 0.8
_STEP_NOISE_M = 0.22  # The step between two of a camera's poses is seldom further off.
_KEPT_FORCES, _LEAST_GRAVITY_MPS2 = 11, 5.0  # A weaker force is in other units, or has had gravity taken out.


@dataclass(frozen=True)
class _Limits:
    name: str
    floor: float  # the difference that a sound sensor stays within,
    share: float  # and this share of the true value
    telling: float  # Below this value, a wrong unit or sign agrees too.
    slew: float  # No vehicle changes it by more in a second.


_SPEED = _Limits("the wheels' speed", 0.6, 0.15, 2.0, 12.0)
_YAW_RATE = _Limits("the wheels' yaw rate", 0.05, 0.25, 0.1, 3.0)
_SPIN = _Limits("the gyro", 0.06, 0.25, 0.1, 10.0)


class RateTest:
    def __init__(self, limits: _Limits) -> None:
        self._limits = limits
        self.readings: deque[tuple[float, tuple[float, ...]]] = deque(maxlen=_KEPT_READINGS)
        self._pairs: deque[tuple[list[float], list[float]]] = deque(maxlen=_KEPT_PAIRS)
        self._swings: deque[float] = deque(maxlen=_KEPT_PAIRS)  # how far both saw the rate change in about 0.1 s
        self.has_passed, self.fault = False, ""
        self.is_proven = False  # It has passed at a telling value.
        self.excess = 0.0  # of its recent difference, over what the camera's noise explains
        self._plausible: tuple[float, tuple[float, ...]] | None = None  # the last such reading
        self._pairs_since_jump: int | None = None

    @property
    def is_trusted(self) -> bool:
        """A wrong rate would spoil a new track before it could be tested, so a rate has to pass first."""
        return self.has_passed and not self.is_doubted

    @property
    def is_untested(self) -> bool:
        return not self._pairs

    @property
    def is_doubted(self) -> bool:
        return bool(self.fault) or self._pairs_since_jump is not None

    def add(self, stamp: float, value: tuple[float, ...]) -> None:
        """A jump is doubted at once, with or without a camera, until it is undone or the camera bears it out."""
        last = self._plausible if self.readings and stamp - self.readings[-1][0] <= _MAX_GAP_S else None
        self.readings.append((stamp, value))
        limits = self._limits
        if last and math.dist(value, last[1]) > 2 * limits.floor + limits.slew * min(abs(stamp - last[0]), _SLEW_S):
            self._pairs_since_jump = self._pairs_since_jump or 0
        else:
            self._plausible, self._pairs_since_jump = (stamp, value), None

    def compare(self, since: float, until: float, seen: list[float]) -> None:
        values = [value for stamp, value in self.readings if since - _NEAR_S <= stamp <= until + _NEAR_S]
        if not values:
            return
        seen_swing = math.dist(seen, self._pairs[-1][1]) if self._pairs else math.inf
        self._swings.append(min(math.dist(values[0], values[-1]) / 2, seen_swing))
        self._pairs.append((list(map(fmean, zip(*values, strict=True))), seen))
        if self._pairs_since_jump is not None:
            self._pairs_since_jump += 1
        axes, limits = range(len(seen)), self._limits
        error = math.hypot(*(median(said[axis] - true[axis] for said, true in self._pairs) for axis in axes))
        said, true = ([median(pair[side][axis] for pair in self._pairs) for axis in axes] for side in (0, 1))
        limit = limits.floor + limits.share * math.hypot(*true)
        is_telling = error < limit / 2 and math.hypot(*true) > limits.telling
        if len(self._pairs) < _LEAST_PAIRS:  # One pair can bear a sensor out, as two errors would hardly match.
            self.has_passed, self.is_proven = error < limit / 2, is_telling
            return
        self.excess = max(error - limits.floor, 0.0)
        if error > limit + median(self._swings):  # While a rate changes, a camera's late stamps explain that much.
            self.fault, self.is_proven = f"{limits.name} {_likely_cause(said, true, limits.floor)}", False
        elif error <= limit and (is_telling or not self.fault):
            self.has_passed, self.fault, self.is_proven = True, "", self.is_proven or is_telling
            if (self._pairs_since_jump or 0) >= _KEPT_PAIRS:
                self._plausible, self._pairs_since_jump = None, None


class SpeedTest(RateTest):
    """Wheels that slip are off by less than a fault, but would drag the filter away from the camera in half a second.
    They are left out as soon as two pairs in a row say so. A pose's noise cannot: it has opposite signs in them."""

    def __init__(self) -> None:
        super().__init__(_SPEED)
        self._slipping_since: float | None = None

    @property
    def is_slipping(self) -> bool:
        return self._slipping_since is not None

    @property
    def is_trusted(self) -> bool:
        return super().is_trusted and not self.is_slipping

    def compare(self, since: float, until: float, seen: list[float]) -> None:
        super().compare(since, until, seen)
        if len(self._pairs) < _LEAST_PAIRS:
            return
        said, true = np.array(self._pairs)[-2:, :, 0].T
        misses, miss = said - true, abs(said.mean() - true.mean())
        allowed = max(_SPEED.floor, (_SPEED.floor + _SPEED.share * abs(true[1])) / 2)
        noise = _STEP_NOISE_M / (until - since)
        if abs(misses).max() > max(allowed, noise):
            self.excess = max(self.excess, abs(misses).max() - _SPEED.floor)
        if self._slipping_since is None:
            is_alike = abs(misses[0] - misses[1]) < miss  # A pose that has jumped spoils only one.
            self._slipping_since = until if is_alike and miss > max(allowed, noise / 2) else None
        elif miss < allowed / 2:
            self._slipping_since = None
        elif until >= self._slipping_since + _SLIP_FAULT_S and not self.fault:
            self.fault = f"{_SPEED.name} {_likely_cause([said.mean()], [true.mean()], _SPEED.floor)}"


class CrossCheck:
    def __init__(self, antenna: Floats) -> None:
        self._antenna = antenna
        self.speed, self.yaw_rate, self.spin = SpeedTest(), RateTest(_YAW_RATE), RateTest(_SPIN)
        self._last: dict[str, tuple[float, Pose]] = {}  # of each camera, so that the errors of its mount cancel
        self._fix: tuple[float, Floats, float] | None = None
        self._fix_fault, self._fixes_off_since = "", -math.inf  # Only a receiver that has agreed gets time to recover.
        self._tilts: deque[bool] = deque(maxlen=_KEPT_FORCES)

    @property
    def faults(self) -> dict[str, str]:
        """Each failed sensor's likely cause."""
        tilt = "the accelerometer does not feel gravity along z, so its axes are not the vehicle's" * self._is_tilted
        causes = {
            GNSS: self._fix_fault,
            ODOMETRY: self.speed.fault or self.yaw_rate.fault,
            IMU: tilt or self.spin.fault,
        }
        return {sensor: cause for sensor, cause in causes.items() if cause}

    @property
    def left_out(self) -> set[str]:
        """The sensors of motion that the camera has contradicted."""
        return self.faults.keys() - {GNSS} | ({ODOMETRY} if self.speed.is_slipping else set())

    @property
    def _is_tilted(self) -> bool:
        return sum(self._tilts) > _KEPT_FORCES / 2

    def trusts(self, sensor: str) -> bool:
        if sensor == ODOMETRY:
            return self.speed.is_trusted and not self.yaw_rate.is_doubted
        return self.spin.is_trusted and not self._is_tilted if sensor == IMU else not self._fix_fault

    def wheel_speed(self, stamp: float) -> float | None:
        """If the wheels have just given one, and are not known to be wrong."""
        last = self.speed.readings[-1] if self.speed.readings and not self.speed.is_doubted else None
        return abs(last[1][0]) if last and last[0] > stamp - _MAX_GAP_S else None

    def untested_speed(self, stamp: float) -> float | None:
        """Of wheels that no poses have yet borne out or contradicted. It is negative in reverse."""
        is_open = self.speed.is_untested and self.wheel_speed(stamp) is not None
        return self.speed.readings[-1][1][0] if is_open else None

    def is_at_rest(self, stamp: float) -> bool:
        """By the wheels."""
        return (speed_mps := self.wheel_speed(stamp)) is not None and speed_mps < AT_REST_MPS

    def add_wheels(self, stamp: float, speed_mps: float, yaw_rate_rps: float | None) -> None:
        self.speed.add(stamp, (speed_mps,))
        if yaw_rate_rps is not None:
            self.yaw_rate.add(stamp, (yaw_rate_rps,))

    def add_imu(self, stamp: float, spin_rps: Floats, force_mps2: Floats | None) -> None:
        """No tyre pushes as hard as gravity, so the force is within 45 degrees of up. That needs no camera or turn."""
        self.spin.add(stamp, tuple(spin_rps.tolist()))
        x, y, z = (0.0, 0.0, 0.0) if force_mps2 is None else force_mps2.tolist()
        self._tilts.append(math.hypot(x, y, z) > _LEAST_GRAVITY_MPS2 and z < math.hypot(x, y))

    def add_fix(self, stamp: float, position: Floats, sigma_m: float) -> None:
        self._fix = stamp, position[:2], sigma_m

    def contradicts(self, stamp: float, pose: Pose, speed_mps: float) -> bool:
        """Whether a recent fix, of a receiver that has not been found faulty, rules out this pose of the vehicle."""
        if self._fix is None or self._fix_fault or (age_s := abs(stamp - self._fix[0])) > _FIX_LIFE_S:
            return False
        off_m = math.dist(self._fix[1], pose.apply(self._antenna)[:2])
        return off_m > _FIX_SIGMAS * self._fix[2] + _FIX_SLACK_M + speed_mps * age_s

    def add_pose(self, camera: str, stamp: float, pose: Pose) -> None:
        """The vehicle's, as one camera sees it."""
        if not (self.speed.readings or self.spin.readings):
            return
        last = self._last.get(camera)
        if self.speed.is_untested and self.spin.is_untested:  # On a slow computer, a camera's turn comes seldom.
            earlier = (each for each in self._last.values() if each[0] <= stamp - _LEAST_GAP_S)
            last = max(earlier, key=lambda each: each[0], default=last)
        self._last[camera] = stamp, pose
        if last and 0 < (gap_s := stamp - last[0]) <= _MAX_GAP_S:
            move = last[1].inverse() @ pose
            spin = (vector_from_rotation(move.rotation) / gap_s).tolist()
            for test, seen in (
                (self.speed, [move.position[0] / gap_s]),
                (self.yaw_rate, spin[2:]),
                (self.spin, spin),
            ):
                test.compare(last[0], stamp, seen)

    def test_fix(self, stamp: float, pose: Pose) -> None:
        """Against a confirmed pose of the vehicle."""
        if self._fix is None or abs(self._fix[0] - stamp) > _FIX_NEAR_S:
            return
        fixed_at, position, sigma_m = self._fix
        off_m = math.dist(position, pose.apply(self._antenna)[:2])
        if off_m <= _FIX_SIGMAS * sigma_m + _FIX_SLACK_M + _FASTEST_MPS * abs(fixed_at - stamp):
            self._fix_fault, self._fixes_off_since = "", math.inf
            return
        self._fixes_off_since = min(self._fixes_off_since, fixed_at)
        if fixed_at >= self._fixes_off_since + _FIX_FAULT_S:
            self._fix_fault = self._fix_fault or f"the fixes are {off_m:.0f} m off, and claim {sigma_m:.1f} m"


def _likely_cause(said: list[float], true: list[float], floor: float) -> str:
    size, true_size = math.hypot(*said), math.hypot(*true)
    if size < floor / 10:
        return "is stuck at zero"
    if true_size < floor / 10:
        return f"reads {size:.2g}, where the camera sees next to none"
    if 0.5 < size / true_size < 2 and np.dot(said, true) < 0.7 * size * true_size:
        return "has the wrong sign" if len(said) == 1 else "has swapped or reversed axes"
    return f"reads {math.copysign(size / true_size, np.dot(said, true)):.2g} times what the camera sees"
