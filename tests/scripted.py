"""A drawn drive, and an estimator that finds the truth from any start within its reach, with errors that last."""

import math
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from edgepose import Estimate, Fix, Odometry, Pose
from edgepose.kernels.geometry.pose import LOOKING_FORWARD, rotation_from_vector
from edgepose.runtime.estimators.lidar.focal_rivals import against_rivals
from edgepose.runtime.estimators.request import OpticsEvidence, Partial, Result
from edgepose.runtime.integrity.estimate import Evidence
from edgepose.runtime.integrity.status import Reason
from edgepose.runtime.replay.feed import Exposure
from edgepose.runtime.replay.playback import play
from edgepose.runtime.tracking.initialiser import facing
from edgepose.runtime.tracking.tracker import RigTracker
from edgepose.runtime.tracking.vehicle import RigCamera, Vehicle

SIGMAS = np.array([0.07, 0.05, 0.04, 0.002, 0.002, 0.002])
_TIMES = np.arange(-100, 6000) / 100
_SHOWN = 0.75  # of a focal error, by one fit
_SEEN = 0.05  # A larger one does not show at all.
_DEPTH_M = 18.0  # A focal length that is 1 % longer moves a fit forward by 1 % of this.


def mount(yaw_deg):
    return Pose(facing(math.radians(yaw_deg)), np.array([1.5, 0.0, 1.6])) @ LOOKING_FORWARD


def in_town(t):
    """Speeds and rates of turn."""
    return 8 + 3 * np.sin(0.8 * t), 0.2 * np.sin(0.9 * t)


def steady(speed_mps):
    return lambda t: (speed_mps + 0 * t, 0 * t)


@dataclass
class Flaws:
    """Of one camera, for a time."""

    since: float = -math.inf
    until: float = math.inf
    turned_deg: float = 0.0
    blurred_until: float = -math.inf
    late_s: float = 0.0
    focal_scale: float = 1.0
    is_covered: bool = False
    is_frozen: bool = False
    sees_only_a_wall: bool = False
    noise: float = 1.0


@dataclass
class Log:
    measured: list = field(default_factory=list)  # camera, stamp, error as a step, covariance
    states: list = field(default_factory=list)  # state, error as a step
    reasons: list = field(default_factory=list)  # camera, stamp, reason
    named_at: dict = field(default_factory=dict)

    def errors(self, since=0.0):
        return np.array([np.linalg.norm(step[:3]) for _, stamp, step, _ in self.measured if stamp >= since])

    def state_errors(self, since=0.0):
        return np.array([np.linalg.norm(step[:3]) for state, step in self.states if state.stamp >= since])

    def state_coverage(self):
        return np.mean([e[:3] @ np.linalg.solve(state.covariance[:3, :3], e[:3]) < 7.81 for state, e in self.states])


class Script:
    def __init__(self, yaws=(0,), profile=in_town, flaws=None, seed=0, time_offset_s=0.0, **options):
        self.mounts = {f"c{number}": mount(yaw) for number, yaw in enumerate(yaws)}
        self.flaws, self.rng, self.worked = flaws or {}, np.random.default_rng(seed), Counter()
        self._speeds, self._yaw_rates = profile(_TIMES)
        headings = 2 + (self._yaw_rates.cumsum() - self._yaw_rates / 2) / 100
        steps = self._speeds * [np.cos(headings), np.sin(headings)] / 100
        self._path = [*(steps.cumsum(axis=1) - steps / 2), headings]
        self._lasting = {name: (0.0, self.rng.normal(size=6)) for name in self.mounts}
        cameras = {name: RigCamera(each, time_offset_s=time_offset_s) for name, each in self.mounts.items()}
        self.tracker = RigTracker(Vehicle(cameras), 2.0, **options)
        self.look_alike = lambda stamp: None  # a step from the truth to a wrong pose that is verified

    def vehicle(self, stamp):
        x, y, heading = (np.interp(stamp, _TIMES, part) for part in self._path)
        return Pose(facing(heading), np.array([x, y, 0.0]))

    def speed(self, stamp):
        return float(np.interp(stamp, _TIMES, self._speeds))

    def wheels(self, stamp, gain=1.01, yaw_gain=1.0):
        speed = gain * self.speed(stamp) + self.rng.normal(0, 0.03)
        yaw_rate = yaw_gain * np.interp(stamp, _TIMES, self._yaw_rates) + self.rng.normal(0.002, 0.003)
        return Odometry(capture_ns=0, speed_mps=float(speed), yaw_rate_rps=float(yaw_rate))

    def fix(self, stamp, error=(0.0, 0.0), sigma_m=1.0):
        pose = self.vehicle(stamp)
        heading, position = math.atan2(*pose.rotation[1::-1, 0]), (pose.position[:2] + error).tolist()
        return Fix(capture_ns=0, position=position, heading_rad=heading, speed_mps=self.speed(stamp), sigma_m=sigma_m)

    def run(self, seconds, wheels=wheels, fix=fix, rate_hz=10, delays=None, stagger=1, **timing):
        """`wheels` and `fix` make a reading, or None, from this script and a stamp. `delays` are of frames' arrival."""
        arrivals = [(t, t, read(self, t)) for read, hz in ((wheels, 50), (fix, 5)) if read for t in _ticks(seconds, hz)]
        for number, name in enumerate(self.mounts):
            for t in _ticks(seconds, rate_hz) + stagger * number / len(self.mounts) / rate_hz:
                arrivals.append((t + (delays or {}).get(name, 0), t, Exposure(name, partial(str, name))))
        events = [(float(t), event) for _, t, event in sorted(arrivals, key=lambda each: each[0]) if event]
        log, timing = Log(), {"state_hz": 20, "period_s": 1 / rate_hz} | timing
        for camera, output in play(self.tracker, dict.fromkeys(self.mounts, self), events, **timing):
            truth = self.vehicle(output.stamp)
            if camera is None:
                log.states.append((output, truth.step_to(output.pose)))
                continue
            log.reasons.append((camera, output.stamp, output.estimate.reason))
            log.named_at = dict.fromkeys(self.tracker.faults, output.stamp) | log.named_at
            if output.vehicle:
                log.measured.append((camera, output.stamp, truth.step_to(output.vehicle[0]), output.vehicle[1]))
        return log

    def measure(self, camera, request):
        self.worked[camera] += 1
        result = self._search(camera, request)

        def fit(start, optics):
            return self._search(camera, replace(request, starts=(start,), optics=optics)).estimate

        return against_rivals(result, request.optics, fit) if request.doubts_focal else result

    def _search(self, camera, request):
        flaws = self.flaws.get(camera, Flaws())
        flaws = flaws if flaws.since <= request.stamp < flaws.until else Flaws()
        seen_at = flaws.since if flaws.is_frozen else request.stamp - flaws.late_s
        knock = Pose(rotation_from_vector([0, math.radians(flaws.turned_deg), 0]), np.zeros(3))
        truth = self.vehicle(seen_at) @ self.mounts[camera] @ knock
        picture = np.random.default_rng(round(20 * truth.position[1]) % 2**31).bytes(288)
        wrong, steps, tried = self.look_alike(request.stamp), 0.0, 0
        found = truth if wrong is None else truth.moved(wrong)
        for start in request.starts:
            cost = 1.8 if start.stage == "search" else 1.0
            if steps and (steps + cost) * request.step_ms > start.budget_ms:
                break
            steps, tried = steps + cost, tried + 1
            step = start.pose.step_to(found)
            is_clear = not flaws.is_covered and request.stamp >= flaws.blurred_until
            if math.hypot(*step[:2]) < 3 and np.linalg.norm(step[3:]) < np.radians(12) and is_clear:
                fields = self._fit(camera, request, found, flaws)
                return Result(source="lidar", steps=steps, tried=tried, thumbnail=picture, **fields)
        return Result(
            Estimate(reason=Reason.NO_MATCH), "lidar", steps, tried, thumbnail=picture * (not flaws.is_covered)
        )

    def _fit(self, camera, request, truth, flaws):
        then, lasting = self._lasting[camera]
        kept = math.exp(-abs(request.stamp - then) * self.speed(then) / 8)
        lasting = kept * lasting + math.sqrt(1 - kept**2) * self.rng.normal(size=6)
        self._lasting[camera] = request.stamp, lasting
        axes = np.kron(np.eye(2), self.vehicle(request.stamp).rotation)
        root, sensitivity = axes * SIGMAS * flaws.noise, np.zeros((6, 2))
        sensitivity[:3, 0] = -_DEPTH_M * truth.rotation[:, 2]
        error = root @ (0.8 * lasting + 0.55 * self.rng.normal(size=6))
        pose = truth.moved(error + sensitivity[:, 0] * (request.optics.focal_scale - flaws.focal_scale))
        if flaws.sees_only_a_wall:
            information = axes @ np.diag([0, *SIGMAS[1:] ** -2]) @ axes.T
            slid = pose.moved(axes[:, 0] * self.rng.normal())
            return {"estimate": Estimate(reason=Reason.NO_GRIP), "partial": Partial(slid, information)}
        off = abs(flaws.focal_scale - request.optics.focal_scale)
        shown = request.optics.focal_scale + (off < _SEEN) * _SHOWN * (flaws.focal_scale - request.optics.focal_scale)
        focal = np.array([self.rng.normal(shown, 0.008), 0.0])
        optics = OpticsEvidence(focal, np.diag([0.008**-2, 0]), _SHOWN * sensitivity)
        evidence = Evidence(score=2 - 10 * off)
        return {"estimate": Estimate(pose, root @ root.T, evidence=evidence), "optics": optics}


def _ticks(seconds, rate_hz):
    return np.arange(round(seconds * rate_hz)) / rate_hz
