"""Replays a course through the service's tracker and estimator, and puts the truth beside all that they say."""

import pickle
import zlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from edgepose.kernels.arrays import Floats, Image
from edgepose.kernels.geometry.pose import Pose
from edgepose.maps.store.lidar_map import LidarMap
from edgepose.models.matcher import Matcher
from edgepose.runtime.estimators.lidar.localizer import Localizer
from edgepose.runtime.estimators.request import RELOC, Request, Result
from edgepose.runtime.integrity.estimate import Estimate
from edgepose.runtime.integrity.status import Reason, Status
from edgepose.runtime.replay.feed import rig_feed
from edgepose.runtime.replay.playback import play
from edgepose.runtime.tools.campaign.course import Course
from edgepose.runtime.tools.evaluation import CHI_SQUARED_95, WRONG_DEG, WRONG_M
from edgepose.runtime.tracking.channel import Answer
from edgepose.runtime.tracking.tracker import RigTracker
from edgepose.runtime.tracking.vehicle import RigCamera, Vehicle

STEP_MS, DEADLINE_MS, STATE_HZ = 8.0, 50.0, 10.0
_PREDICT_S = 2.0
_KEYFRAME_COVARIANCE = np.diag(np.square([0.03] * 3 + [0.001] * 3))


@dataclass(frozen=True)
class Said:
    """A frame's answer or a `state`, against the truth at its stamp. Without a pose, its numbers are NaN."""

    stamp: float
    camera: str | None  # None for a state
    status: Status
    reason: Reason | None
    faults: dict[str, str]  # as `health` would have them
    is_time_offset_known: bool  # likewise
    error_m: float = np.nan
    error_deg: float = np.nan
    squared_sigmas: float = np.nan
    protection_m: float = np.nan

    @property
    def is_measured(self) -> bool:
        return self.status is Status.MEASURED

    @property
    def is_wrong(self) -> bool:
        return self.is_measured and (self.error_m > WRONG_M or self.error_deg > WRONG_DEG)

    @property
    def is_covered(self) -> bool:
        return self.squared_sigmas < CHI_SQUARED_95


class Driver:
    """Runs on one drive are the same until a fault begins, so it remembers what the estimator answered."""

    def __init__(self, matcher: Matcher, step_ms: float = STEP_MS) -> None:
        self._matcher, self._step_ms = matcher, step_ms
        self._results: dict[object, Result] = {}

    def drive(self, course: Course) -> list[Said]:
        with LidarMap(course.map, use_intensity=course.use_intensity) as lidar_map:
            streams = course.streams
            first = Localizer(lidar_map, next(iter(streams.values())).camera, self._matcher)
            estimators = {
                name: _Remembering(first.for_camera(stream.camera), course, self._results)
                for name, stream in streams.items()
            }
            return list(self._said(course, estimators))

    def _said(self, course: Course, estimators: dict[str, "_Remembering"]) -> Iterator[Said]:
        streams = course.streams
        mounts = {name: stream.vehicle_from_camera for name, stream in streams.items()}
        offset_s = 0.0 if course.is_timed else None
        vehicle = Vehicle(
            {name: RigCamera(mount, float(mount.position[2]), offset_s) for name, mount in mounts.items()}
        )
        tracker = RigTracker(vehicle, _PREDICT_S, has_keyframes=course.relocalise is not None)
        events = rig_feed({name: stream.shots for name, stream in streams.items()}, lambda _: None, course.readings)
        period_s = min(stream.period_s for stream in streams.values())
        for camera, item in play(tracker, estimators, events, self._step_ms, DEADLINE_MS, period_s, STATE_HZ):
            if item.stamp > course.truth.stamps[-1]:
                continue
            truth, faults = course.true_pose(item.stamp), dict(tracker.faults)
            is_timed = tracker.is_time_offset_known
            if isinstance(item, Answer):
                reason, errors = item.estimate.reason, _errors(truth, item.placed, item.protection_m)
                yield Said(item.stamp, camera, item.status, reason, faults, is_timed, *errors)
            else:
                errors = _errors(truth, (item.pose, item.covariance), item.protection_m)
                yield Said(item.stamp, None, Status.PREDICTED, None, faults, is_timed, *errors)


class _Remembering:
    def __init__(self, localizer: Localizer, course: Course, results: dict[object, Result]) -> None:
        self.runs_on, self._localizer, self._course, self._results = localizer.runs_on, localizer, course, results

    def measure(self, image: Image, request: Request) -> Result:
        course = self._course
        if request.from_scratch and course.relocalise:
            return Result(Estimate(course.relocalise(request.stamp), _KEYFRAME_COVARIANCE), RELOC)
        key = course.map, course.use_intensity, self._localizer.camera, zlib.crc32(image.data), pickle.dumps(request)
        if key not in self._results:
            self._results[key] = self._localizer.measure(image, request)
        return self._results[key]


def _errors(truth: Pose, placed: tuple[Pose, Floats] | None, protection_m: float | None) -> tuple[float, ...]:
    if placed is None or protection_m is None:
        return ()
    metres, radians = placed[0].distance_to(truth)
    return metres, float(np.degrees(radians)), placed[0].squared_sigmas_to(truth, placed[1]), protection_m
