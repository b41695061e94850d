"""How late the cameras' stamps are on the clock of the wheels and the gyro.

A camera that is late by tau sees the distance or the heading of a moment ago. With I the integral of a sensor's rate r,

    seen(t) = offset + bias t + (1 + scale) I(t) - tau r(t) + the fit's error.

So tau shows only while r changes: not at a constant speed on a straight road. It is kept out of the vehicle's filter,
whose rates are fitted to the same poses, and would make their noise look like such a change.

Until then tau may be anything that its prior allows, unless the user has given it. That prior has a long tail, so the
variance that is reported is the one whose protection level covers the tail.
"""

import math
from bisect import bisect_right
from collections import deque
from dataclasses import dataclass

import numpy as np

from edgepose.kernels.arrays import Floats
from edgepose.kernels.geometry.pose import Pose, vector_from_rotation
from edgepose.runtime.integrity.protection import RISK, variance_bounded_by
from edgepose.runtime.integrity.sensors import CrossCheck, RateTest
from edgepose.runtime.tracking.calibration.prior import Prior

_OFFSET, _BIAS, _SCALE, _LAG, _LASTING = range(5)
_ANY_LAG_S, _USUAL_S, _KNOWN_S = 1.0, 0.002, 0.015
_FAULTY_S = 0.07
_PRIOR = Prior(usual=[_USUAL_S], faulty=[_FAULTY_S], floor=[0.008], chance=0.05)
_SPACING_S, _MAX_GAP_S, _RATE_S, _LASTS_S = 0.18, 0.6, 0.1, 1.0
_LASTING_SHARE, _MAX_NIS = 0.7, 25.0
_GIVEN_S = 0.004  # An offset that is given is taken at its word, to within this, until there is evidence against it.
_PROBATION = 3  # poses. What a sensor teaches counts only if it goes on agreeing for these: wheels may begin to slip.
_MAX_STEP_S, _STEP_CHANCE = 0.3, 0.7  # that a jump along the road was the stamps', and not the map's or the wheels'


@dataclass(frozen=True)
class _Errors:
    """Of a sensor, as standard deviations."""

    walk: float  # of its integral, over a second
    bias: float
    scale: float


_WHEELS, _GYRO = _Errors(0.025, 0.01, 0.03), _Errors(0.002, 0.01, 0.02)


class _Lag:
    """A Kalman filter, for one sensor."""

    def __init__(self, test: RateTest, errors: _Errors) -> None:
        self._test, self._errors = test, errors
        self._drift = np.diag(np.square([errors.walk, errors.bias / 50, errors.scale / 50, 5e-4, 0]))
        self.forget()

    def forget(self) -> None:
        sigmas = [1e2, self._errors.bias, self._errors.scale, _ANY_LAG_S, 1]
        self._recent = deque([(np.zeros(5), np.diag(np.square(sigmas)))], maxlen=_PROBATION)  # states, with covariances
        self._agreed, self._is_broken = _PROBATION, False
        self.step_s = 0.0  # in the stamps, that would explain a lone jump at the last pose

    @property
    def evidence(self) -> Floats:
        """The information on the lag, and that times the estimate."""
        state, covariance = self._recent[0]
        return np.array([max(1 / covariance[_LAG, _LAG] - _ANY_LAG_S**-2, 0), state[_LAG] / covariance[_LAG, _LAG]])

    @property
    def has_just_agreed_again(self) -> bool:
        return self._agreed == 1

    def break_off(self) -> None:
        """The next pose does not continue the last."""
        self._is_broken, self.step_s = True, 0.0

    def add(self, since: float, until: float, seen: float, variance: float) -> None:
        """`seen` is the change between those times, and `variance` that of one pose."""
        if self._test.fault:
            self.forget()
        readings = self._test.readings
        if not (self._test.is_trusted and readings[0][0] <= since and readings[-1][0] >= until - _RATE_S):
            self.break_off()
            return
        dt, said = until - since, _integral(readings, since, until)
        transition, kept = np.eye(5), math.exp(-dt / _LASTS_S)
        transition[_OFFSET, _BIAS], transition[_OFFSET, _SCALE], transition[_LASTING, _LASTING] = dt, said, kept
        state, covariance = self._recent[-1]
        state, covariance = transition @ state, transition @ covariance @ transition.T + dt * self._drift
        state[_OFFSET] += said - seen  # so that it stays relative to the last pose
        covariance[_LASTING, _LASTING] += 1 - kept**2
        rate = _integral(readings, until - _RATE_S, until) / _RATE_S
        jacobian = np.array([1, 0, 0, -rate, math.sqrt(_LASTING_SHARE * variance)])
        noise, residual = (1 - _LASTING_SHARE) * variance, -jacobian @ state
        has_jumped = not self._is_broken and residual**2 > _MAX_NIS * (jacobian @ covariance @ jacobian + noise)
        is_step = has_jumped and self._agreed >= _PROBATION and abs(residual) < _MAX_STEP_S * abs(rate)
        self.step_s, self._agreed = float(-residual / rate) if is_step else 0.0, 0 if has_jumped else self._agreed + 1
        is_on_probation = self._agreed < _PROBATION
        if is_on_probation:
            state, covariance = (part.copy() for part in self._recent[0])
        if is_on_probation or self._is_broken:
            covariance[_OFFSET, _OFFSET] += 1e4
        shared, self._is_broken = covariance @ jacobian, False
        gain = shared / (jacobian @ shared + noise)
        updated = state - gain * (jacobian @ state), covariance - np.outer(gain, shared)
        self._recent.extend([updated] * (_PROBATION if is_on_probation else 1))


class Clock:
    def __init__(self, check: CrossCheck, is_given: bool) -> None:
        self._lags = _Lag(check.speed, _WHEELS), _Lag(check.yaw_rate, _GYRO), _Lag(check.spin, _GYRO)
        self._last: tuple[str, float, Pose] | None = None
        self._is_given, self._is_measured = is_given, False
        self.offset_s, self.variance = self._measured()
        self._after_step: tuple[float, float] | None = None  # the offset if the stamps did not make it, and if they did

    @property
    def is_known(self) -> bool:
        return self._is_measured or (self._is_given and self._after_step is None)

    def add(self, camera: str, stamp: float, vehicle: Pose, covariance: Floats) -> None:
        """It follows one camera for as long as that gives poses."""
        last = self._last if self._last and stamp - self._last[1] <= _MAX_GAP_S else None
        if last and (camera != last[0] or stamp < last[1] + _SPACING_S):
            return
        self._last, (wheels, *gyros) = (camera, stamp, vehicle), self._lags
        if last is None:
            for lag in self._lags:
                lag.break_off()
            return
        move, forward, step_s = last[2].inverse() @ vehicle, vehicle.rotation[:, 0], wheels.step_s
        turn = float(vector_from_rotation(move.rotation)[2])
        chord = move.position[0] * math.cos(turn / 2) + move.position[1] * math.sin(turn / 2)
        wheels.add(last[1], stamp, chord / np.sinc(turn / math.tau), float(forward @ covariance[:3, :3] @ forward))
        for lag in gyros:
            lag.add(last[1], stamp, turn, covariance[5, 5])
        if step_s and wheels.has_just_agreed_again:  # Wheels that slip would have gone on disagreeing.
            self._after_step = self._stepped(step_s)
            for lag in self._lags:
                lag.forget()
        self._is_measured = bool(self._evidence[0] >= _KNOWN_S**-2)
        self._after_step = None if self._is_measured else self._after_step
        if either := self._stepped(wheels.step_s) if wheels.step_s else self._after_step:
            apart_s = either[1] - either[0]
            self.offset_s = either[0] + _STEP_CHANCE * apart_s
            self.variance = _STEP_CHANCE * (1 - _STEP_CHANCE) * apart_s**2 + self._measured()[1]
        else:
            self.offset_s, self.variance = self._measured()

    def _stepped(self, step_s: float) -> tuple[float, float]:
        before, after = self._after_step or (self._measured()[0],) * 2
        return before, after + step_s

    @property
    def _evidence(self) -> Floats:
        """Both gyros are held against the same headings, so only the better one counts."""
        wheels, *gyros = (lag.evidence for lag in self._lags)
        return wheels + max(gyros, key=lambda evidence: evidence[0])

    def _measured(self) -> tuple[float, float]:
        """Evidence that is vaguer than the prior moves no pose, however far off it is, and only widens them: on a
        straight road, a heading that drifts by a fifth of a degree looks like a second."""
        information, weighted = self._evidence[:1, None], self._evidence[1:]
        mean, variance = (part.item() for part in _PRIOR.posterior(information, weighted))
        offset_s = mean if information.item() >= _FAULTY_S**-2 else 0.0
        variance += (mean - offset_s) ** 2
        if not self._is_given:
            bound_s = _PRIOR.bound(information, weighted, RISK) + abs(mean - offset_s)
            return offset_s, max(variance, variance_bounded_by(bound_s))
        unprovoked = _PRIOR.posterior(information, np.zeros(1))[1].item()
        return offset_s, max(variance - unprovoked, 0.0) + (_USUAL_S if self._is_measured else _GIVEN_S) ** 2


def _integral(readings: deque[tuple[float, tuple[float, ...]]], since: float, until: float) -> float:
    """Of their last component, along straight lines. Later readings may not have come yet, so none is used."""
    first, last = (bisect_right(readings, stamp, key=lambda reading: reading[0]) for stamp in (since, until))
    recent = list(readings)[max(first - 2, 0) : last]
    stamps, values = [stamp for stamp, _ in recent], [value[-1] for _, value in recent]
    if len(recent) > 1 and stamps[-2] < stamps[-1] < until:
        values.append(values[-1] + (values[-1] - values[-2]) * min((until - stamps[-1]) / (stamps[-1] - stamps[-2]), 1))
        stamps.append(until)
    times = np.array([since, *(stamp for stamp in stamps if since < stamp < until), until])
    rates = np.interp(times, stamps, values)
    return float(np.diff(times) @ (rates[1:] + rates[:-1]) / 2)
