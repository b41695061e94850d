"""Decides which frame is worth the time, and where to look in it, how widely and for how long."""

import math
from collections.abc import Iterator
from dataclasses import replace

from edgepose.kernels.geometry.pose import Pose, Sigmas
from edgepose.runtime.estimators.lidar.basins import ONE_PEAK
from edgepose.runtime.estimators.request import Origin, Request, Result, Start, fine_stage_for
from edgepose.runtime.tracking.belief import Belief
from edgepose.runtime.tracking.candidate import KNOWN_SPEED_MPS, SearchTime, is_worth_aligning
from edgepose.runtime.tracking.motion import Motion
from edgepose.runtime.tracking.policy import Budget

_LINK_S = 0.55  # To pass for the next stripe within this time, a vehicle would have to brake hard, and by chance.
_PATIENCE_S = 1.0  # A lost track's search gets only spare time for this long,
_STEPS_WHEN_LOST = 3.0  # and then enough for one stage after the prediction's.
_STEPS_OF_A_SEARCH = 8.0  # from a rough guess to the end of the test against rivals
_STEPS_TO_DRAW_AHEAD = 2.0  # this frame's, and the next one's drawing
_MOST_LOOKS, _UNTIMED_LOOKS = 12, 3  # around a hint, in one frame; the second is for a frame with no deadline
_DIAGNOSIS_S = 30.0  # between two of them
_NEGLECT_S = 0.5  # A camera that has not been looked at for longer gains in worth, or a fault's end would go unseen.


class Planner:
    def __init__(self, belief: Belief, has_keyframes: bool) -> None:
        self._belief, self._has_keyframes = belief, has_keyframes
        self.suspect: Pose | None = None  # the user's guess of the vehicle's pose, until something bears it out
        self._turn, self._diagnosed_at = 0, -math.inf
        self._planned_at = dict.fromkeys(belief.cameras, -math.inf)
        self._ahead: Pose | None = None  # from where the map was drawn before this frame came

    def worth(self, camera: str, stamp: float) -> float:
        """On a track, the variance that the frame is expected to take off the position. Otherwise the cameras take
        turns, after those with a search to finish."""
        belief, waited_s = self._belief, stamp - self._planned_at[camera]
        motion, last = belief.track.history.at(stamp, hurried=True), belief.sightings.get(camera)
        if not (motion and belief.track.is_followed(camera, motion)):
            return math.inf if camera in belief.candidates else min(waited_s, 1e3)
        like = last or next(iter(belief.sightings.values()))
        gain = replace(like, mounting=belief.calibrator.mountings[camera]).gain(motion)
        return gain * belief.cameras[camera].usefulness * (1 + (waited_s / _NEGLECT_S) ** 4)

    def plan(self, camera: str, stamp: float, budget: Budget) -> Request | None:
        """The prediction goes first, so that no search blocks a frame that can be tracked. None if nothing says where
        to look."""
        belief, track, interval_s = self._belief, self._belief.track, stamp - self._planned_at[camera]
        self._planned_at[camera] = stamp
        if belief.vehicle.is_rig and track.history.begins_after(stamp):  # Another camera's later frame has started it.
            return None
        motion, carried_ms = belief.expected(stamp), max(budget.deadline_ms, budget.next_frame_ms)
        time = SearchTime(carried_ms, max(carried_ms, _STEPS_OF_A_SEARCH * budget.step_ms))
        starts = list(self._predicted(camera, motion, budget.deadline_ms, time))
        if starts and track.confirmed:
            is_patient = stamp <= track.measured_at + _PATIENCE_S
            spare_ms = carried_ms if is_patient else max(carried_ms, _STEPS_WHEN_LOST * budget.step_ms)
            time = SearchTime(spare_ms, spare_ms if is_patient else time.whole_ms)
        mounting, candidate = belief.calibrator.mountings[camera], belief.candidates.get(camera)
        if candidate and (carried := candidate.start(stamp, mounting, time)):
            starts.append(carried)
        else:
            belief.candidates.pop(camera, None)
        if not track.is_followed(camera, motion):
            guesses = self._guesses(camera, stamp, motion, time, budget.step_ms)
            if guesses[:1] == [None] and not starts:
                return Request(stamp, from_scratch=True)
            starts += [start for group in guesses for start in group or ()]
        is_due = camera == belief.vehicle.first and stamp > self._diagnosed_at + _DIAGNOSIS_S
        suspect = self.suspect @ mounting.vehicle_from_camera if self.suspect and is_due else None
        optics = belief.calibrator.optics(camera, motion or (candidate.track.at(stamp) if candidate else None))
        self._ahead = self._next_viewpoint(camera, motion, interval_s, budget)
        if not starts:
            return None
        is_tested = belief.vehicle.is_rig or belief.calibrator.lenses[camera].is_tested  # A rig's test each other.
        return Request(
            stamp,
            tuple(starts),
            budget.step_ms,
            suspect=suspect,
            optics=optics,
            ahead=self._ahead,
            doubts_focal=not is_tested,
        )

    def note(self, request: Request, result: Result) -> None:
        """What has been tried."""
        tried = request.starts[: result.tried]
        self._turn += request.from_scratch or any(s.origin not in (Origin.PREDICTION, Origin.HYPOTHESES) for s in tried)
        self._belief.initialiser.advance(tried)
        if result.notes and request.suspect:
            self._diagnosed_at = request.stamp
        if result.estimate.pose and not request.from_scratch:
            self.suspect, self._turn = None, 0

    def _predicted(self, camera: str, motion: Motion | None, deadline_ms: float, time: SearchTime) -> Iterator[Start]:
        """None while a candidate is plausible: the prediction has just failed, or led to it."""
        track, candidate = self._belief.track, self._belief.candidates.get(camera)
        if motion is None or (candidate and candidate.hypotheses.is_plausible):
            return
        pose, covariance = self._belief.calibrator.mountings[camera].expected(motion)
        sigmas, sigma_mps = Sigmas.of(covariance), motion.speed_sigma_mps
        if is_worth_aligning(sigmas) or track.is_followed(camera, motion):
            yield Start(
                Origin.PREDICTION,
                pose,
                fine_stage_for(sigmas),
                deadline_ms if track.confirmed else time.given(sigma_mps),
                is_tight=ONE_PEAK.covers(sigmas),
                is_linked=sigma_mps <= KNOWN_SPEED_MPS and motion.stamp <= track.measured_at + _LINK_S,
                covariance=covariance + track.dispute,
                viewpoint=self._ahead,
            )

    def _next_viewpoint(self, camera: str, motion: Motion | None, interval_s: float, budget: Budget) -> Pose | None:
        """Where a lone camera's next frame is expected, if the estimator has time to draw the map before it comes. In
        a rig that time belongs to the other cameras."""
        belief, has_time = self._belief, _STEPS_TO_DRAW_AHEAD * budget.step_ms <= budget.next_frame_ms < math.inf
        if belief.vehicle.is_rig or not (has_time and motion and belief.track.is_followed(camera, motion)):
            return None
        if not 0 < interval_s <= _LINK_S:
            return None
        return belief.calibrator.mountings[camera].linearised(motion.predicted(motion.stamp + interval_s))[0]

    def _guesses(
        self, camera: str, stamp: float, motion: Motion | None, time: SearchTime, step_ms: float
    ) -> list[list[Start] | None]:
        """They take turns at going first, as there may be time for only one. None stands for the keyframes."""
        belief, guesses = self._belief, list[list[Start] | None]()
        mounting, initialiser = belief.calibrator.mountings[camera], belief.initialiser
        mount = mounting.mount_in(belief.calibrator.learnt)
        if motion:
            guesses.append([Start(Origin.MOTION, motion.pose @ mount, budget_ms=time.given(motion.speed_sigma_mps))])
        budget_ms = time.given(initialiser.speed_sigma_mps(stamp) if belief.trusts_fixes else math.inf)
        if given := initialiser.given(stamp):
            guesses.append([Start(Origin.GUESS, given @ mounting.vehicle_from_camera, budget_ms=budget_ms)])
        looks = 1 if motion or given else _MOST_LOOKS if step_ms and budget_ms < math.inf else _UNTIMED_LOOKS
        if hinted := initialiser.starts(stamp, mount, belief.vehicle.cameras[camera].height_m, budget_ms, looks):
            guesses.append(hinted)
        guesses += [None] * (self._has_keyframes and camera == belief.vehicle.first)
        first = self._turn % max(len(guesses), 1)
        return guesses[first:] + guesses[:first]
