"""The tracker of a vehicle with one road camera or several. It is a state machine of plain values: time reaches it only
as stamps.

request = tracker.plan(camera, stamp, budget)      # where to look, how widely, and for how long
result = estimator.measure(image, request)         # the best that fits in that budget, with its evidence
verdict = tracker.update(camera, request, result)  # what may be published, or why nothing may
"""

import math
from dataclasses import dataclass, replace

from edgepose.kernels.geometry.pose import Pose
from edgepose.runtime.estimators.request import Request, Result
from edgepose.runtime.integrity.status import Reason
from edgepose.runtime.service.protocol.inputs import Aid, Odometry, PoseGuess
from edgepose.runtime.tracking.belief import Belief
from edgepose.runtime.tracking.calibration.calibrator import Calibration
from edgepose.runtime.tracking.doubts import MAP_ERROR, of_slipping_wheels, of_unproven_aids
from edgepose.runtime.tracking.judge import Judge
from edgepose.runtime.tracking.motion import Motion
from edgepose.runtime.tracking.planner import Planner
from edgepose.runtime.tracking.policy import Budget, Policy, Verdict
from edgepose.runtime.tracking.readings import WheelReading
from edgepose.runtime.tracking.reviewer import Reviewer
from edgepose.runtime.tracking.sighting import Placed
from edgepose.runtime.tracking.state import Smoother, State
from edgepose.runtime.tracking.track import MAX_REFUSALS
from edgepose.runtime.tracking.vehicle import Vehicle


class RigTracker:
    def __init__(
        self,
        vehicle: Vehicle,
        predict_s: float = 0.0,
        start: Pose | None = None,
        has_keyframes: bool = False,
        last_pose: Pose | None = None,
    ) -> None:
        """`start` and `last_pose` are `map_from_vehicle`. The second is a weaker hint, as a vehicle may be towed."""
        self.vehicle, self._predict_s, self._belief = vehicle, predict_s, Belief(vehicle, last_pose)
        self._planner, self._judge = Planner(self._belief, has_keyframes), Judge(self._belief)
        self._reviewer, self._smoother, self._first = Reviewer(self._belief), Smoother(), vehicle.cameras[vehicle.first]
        if start:
            self.guess(start, -math.inf)

    def policy(self, camera: str) -> Policy:
        """For that camera's channel."""
        return CameraPolicy(self, camera)

    def aid(self, message: Aid, stamp: float) -> None:
        """Raises `UnusableError` for a fix that cannot be put in the map."""
        if isinstance(message, PoseGuess):
            pose = Pose.from_quaternion(message.position, message.orientation)
            self.guess(pose if message.child_frame == "vehicle" else self.vehicle.from_camera(pose), stamp)
            return
        reading, hint = self._belief.sensors.read(message, stamp)
        if hint:
            self._belief.initialiser.hint(hint)
            self._planner.suspect = None
        if isinstance(message, Odometry):
            self._belief.initialiser.roll(WheelReading(stamp, message.speed_mps, message.yaw_rate_rps))
        if reading:
            for track in self._belief.tracks:
                track.history.add(reading)

    def guess(self, map_from_vehicle: Pose, stamp: float) -> None:
        self._belief.initialiser.hint_pose(stamp, map_from_vehicle)
        self._planner.suspect = None if self._belief.sightings else map_from_vehicle

    def worth(self, camera: str, stamp: float) -> float:
        return self._planner.worth(camera, stamp)

    def plan(self, camera: str, stamp: float, budget: Budget) -> Request | None:
        return self._planner.plan(camera, stamp, budget)

    def update(self, camera: str, request: Request, result: Result) -> Verdict:
        """A measured pose is that frame's own fit, with the calibration applied. It is not filtered."""
        self._planner.note(request, result)
        if isinstance(sighting := self._judge.update(camera, request, result), Reason):
            return Verdict(sighting)
        motion = self._belief.track.history.at(request.stamp, hurried=True)
        assert motion is not None
        (pose, covariance), vehicle = sighting.at_its_stamp(motion)
        doubt = self._belief.calibrator.doubt(motion)
        estimate = replace(result.estimate, pose=pose, covariance=covariance + doubt)
        return Verdict(None, estimate, (vehicle[0], vehicle[1] + doubt) if self._first.mount else None)

    def review(self, camera: str, request: Request) -> None:
        """What need not delay the frame's answer."""
        self._reviewer.review(camera, request.stamp)

    def predict(self, stamp: float) -> Placed | None:
        motion = self._motion(stamp)
        return self._placed(motion) if motion else None

    def state(self, stamp: float) -> State | None:
        """For rising stamps. It changes no later decision."""
        motion = self._motion(stamp)
        return self._smoother.state(self._placed(motion), motion) if motion else None

    def is_following(self, camera: str, stamp: float) -> bool:
        """Whether a frame at `stamp` should take one step, and no search."""
        track = self._belief.track
        return camera not in self._belief.candidates and track.is_followed(camera, track.at(stamp))

    def calibration(self, camera: str) -> Calibration:
        return self._belief.calibrator.of(camera)

    @property
    def is_time_offset_known(self) -> bool:
        return self._belief.calibrator.clock.is_known

    @property
    def last_pose(self) -> Pose | None:
        """`map_from_vehicle`, at the last confirmed measurement."""
        learnt = self._belief.calibrator.learnt
        return learnt.pose if learnt.stamp > -math.inf else None

    @property
    def faults(self) -> dict[str, str]:
        """The aids and cameras that disagree with the rest, each with the likely cause."""
        cameras = {name: check.fault for name, check in self._belief.cameras.items() if check.fault}
        return self._belief.sensors.check.faults | cameras

    @property
    def heard_at(self) -> dict[str, float]:
        return self._belief.sensors.heard_at

    @property
    def is_behind(self) -> bool:
        return any(track.history.is_behind for track in self._belief.tracks)

    def catch_up(self) -> None:
        """Filter one reading ahead of need. It changes no result."""
        any(track.history.catch_up() for track in self._belief.tracks)

    def _motion(self, stamp: float) -> Motion | None:
        """None also while verified fits contradict the track, and nothing says which is right."""
        track = self._belief.track
        is_believed = track.confirmed and len(track.disputes) < MAX_REFUSALS
        return track.history.at(stamp) if is_believed and stamp <= track.measured_at + self._predict_s else None

    def _placed(self, motion: Motion) -> Placed:
        belief = self._belief
        doubt = MAP_ERROR + belief.track.dispute + belief.calibrator.doubt(motion)
        doubt += of_unproven_aids(belief.sensors.check, belief.calibrator.learnt, motion)
        doubt += of_slipping_wheels(belief.sensors.check, belief.calibrator.learnt, motion)
        if self._first.mount:
            return motion.pose, motion.covariance + doubt
        pose, covariance = belief.calibrator.mountings[self.vehicle.first].now(motion)
        return pose, covariance + doubt


@dataclass(frozen=True)
class CameraPolicy:
    tracker: RigTracker
    camera: str

    def aid(self, message: Aid, stamp: float) -> None:
        self.tracker.aid(message, stamp)

    def plan(self, stamp: float, budget: Budget) -> Request | None:
        return self.tracker.plan(self.camera, stamp, budget)

    def update(self, request: Request, result: Result) -> Verdict:
        return self.tracker.update(self.camera, request, result)

    def review(self, request: Request, result: Result) -> None:
        self.tracker.review(self.camera, request)

    def predict(self, stamp: float) -> Placed | None:
        return self.tracker.predict(stamp)

    def is_following(self, stamp: float) -> bool:
        return self.tracker.is_following(self.camera, stamp)

    def worth(self, stamp: float) -> float:
        return self.tracker.worth(self.camera, stamp)
