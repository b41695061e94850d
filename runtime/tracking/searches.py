"""Keeps what a search has found, but not yet verified, for its camera's next frame."""

from edgepose.kernels.arrays import Floats
from edgepose.kernels.geometry.pose import Pose
from edgepose.runtime.estimators.request import Hypotheses, Origin, Searched, Start
from edgepose.runtime.integrity.status import Reason
from edgepose.runtime.tracking.belief import Belief
from edgepose.runtime.tracking.candidate import MAX_FRAMES, Candidate
from edgepose.runtime.tracking.sighting import MAX_NIS, Sighting
from edgepose.runtime.tracking.track import Track


def propose(belief: Belief, camera: str, stamp: float, pose: Pose, covariance: Floats) -> None:
    """A pose from the keyframes."""
    hypotheses = Hypotheses(pose, covariance, (), Searched.NOT_YET, is_plausible=False)
    track = track_through(belief, camera, None, _unverified(belief, camera, stamp, hypotheses))
    belief.candidates[camera] = Candidate(track, hypotheses, 1, was_refused=False, is_relocalised=True)


def carry(belief: Belief, camera: str, stamp: float, start: Start, hypotheses: Hypotheses, reason: Reason) -> Reason:
    """Keep them for the next frame, unless they fail twice in a row: a wrong fit can wander for ever."""
    candidates = belief.candidates
    last = candidates.get(camera) if start.origin is Origin.HYPOTHESES else None
    frames, is_refused = last.frames + 1 if last else 1, reason is not Reason.UNCONFIRMED
    if frames >= MAX_FRAMES or (is_refused and last and last.was_refused):
        candidates.pop(camera, None)
        return Reason.AMBIGUOUS if hypotheses.is_plausible else reason
    track = track_through(belief, camera, start, _unverified(belief, camera, stamp, hypotheses))
    candidates[camera] = Candidate(track, hypotheses, frames, is_refused, bool(last and last.is_relocalised))
    return reason


def _unverified(belief: Belief, camera: str, stamp: float, hypotheses: Hypotheses) -> Sighting:
    return Sighting(stamp, belief.calibrator.mountings[camera], hypotheses.leader, hypotheses.covariance)


def track_through(belief: Belief, camera: str, start: Start | None, sighting: Sighting) -> Track:
    """With the motion of the track that the start came from, if the fit agrees with that; or else a new one."""
    origin = start and start.origin
    candidate = belief.candidates.get(camera) if origin is Origin.HYPOTHESES else None
    parent = candidate.track if candidate else belief.track
    has_parent = origin in (Origin.PREDICTION, Origin.HYPOTHESES, Origin.MOTION)
    if has_parent and (before := parent.history.at(sighting.stamp)) and sighting.nis(before) <= MAX_NIS:
        motion = sighting.applied(before.unplaced())
    else:
        motion = sighting.started(belief.calibrator.learnt)
    return parent.branched(belief.hinted(motion))
