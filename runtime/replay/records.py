"""What a recorded run holds: version 1. docs/recording.md is the reference.

`at` and `stamp` are seconds on the service's monotonic clock, exactly as the tracker was told them.
"""

from typing import Any, Generic, TypeVar

import numpy as np
from msgspec import Struct

from edgepose.kernels.arrays import Floats
from edgepose.kernels.geometry.camera import Camera
from edgepose.kernels.geometry.pose import Pose
from edgepose.runtime.estimators.request import Hypotheses, OpticsEvidence, Origin, Partial, Request, Result, Searched
from edgepose.runtime.integrity.estimate import Estimate, Evidence, PairEvidence
from edgepose.runtime.integrity.status import Reason
from edgepose.runtime.service.protocol.inputs import AID_TOPICS, Frame
from edgepose.runtime.service.protocol.messages import HEALTH, STATE, Health, PoseMessage, StateMessage

VERSION = 1
LIBRARY = "edgepose"  # in the file's header, which tells it from a ROS bag
RUN, IMAGE, JPEG = "run", "image", "jpeg"

Message = TypeVar("Message")


class Place(Struct):
    position: list[float | None]  # A start from a fix may have no z.
    orientation: list[float]
    covariance: list[float] | None = None

    @staticmethod
    def of(pose: Pose, covariance: Floats | None = None) -> "Place":
        flat = None if covariance is None else covariance.ravel().tolist()
        return Place(pose.position.tolist(), pose.quaternion.tolist(), flat)

    @property
    def pose(self) -> Pose:
        return Pose.from_quaternion(np.array(self.position, float), self.orientation)

    @property
    def matrix(self) -> Floats:
        """The covariance."""
        return np.array(self.covariance, float).reshape(6, 6)


class Run(Struct):
    version: int
    release: str
    date: str
    config: dict[str, Any]
    cameras: dict[str, Camera]
    mount: Place | None  # vehicle_from_camera, if the road camera's messages give the vehicle's pose
    further_mounts: dict[str, Place] = {}  # of a rig's other cameras
    last_pose: Place | None = None  # the vehicle's, as it was kept from the run before


class Reading(Struct, Generic[Message]):
    at: float
    stamp: float
    message: Message


class Arrival(Struct):
    """Of a frame. Its pixels, if they were kept, are the record before."""

    at: float
    stamp: float
    frame: Frame


class Tried(Struct):
    origin: Origin
    place: Place
    stage: str
    budget_ms: float
    rivals: int


class Dispatch(Struct):
    """The newest frame was taken up. It has no `stamp` if it was answered without the worker."""

    at: float
    stamp: float | None = None
    step_ms: float = 0.0
    from_scratch: bool = False
    starts: list[Tried] = []

    @staticmethod
    def of(at: float, request: Request | None) -> "Dispatch":
        if request is None:
            return Dispatch(at)
        starts = [Tried(s.origin, Place.of(s.pose), s.stage, s.budget_ms, len(s.rivals)) for s in request.starts]
        return Dispatch(at, request.stamp, request.step_ms, request.from_scratch, starts)


class Unfinished(Struct):
    leader: Place
    rivals: list[Place]
    searched: Searched
    is_plausible: bool

    @staticmethod
    def of(hypotheses: Hypotheses) -> "Unfinished":
        leader, rivals = Place.of(hypotheses.leader, hypotheses.covariance), list(map(Place.of, hypotheses.rivals))
        return Unfinished(leader, rivals, hypotheses.searched, hypotheses.is_plausible)

    @property
    def hypotheses(self) -> Hypotheses:
        rivals = tuple(rival.pose for rival in self.rivals)
        return Hypotheses(self.leader.pose, self.leader.matrix, rivals, self.searched, self.is_plausible)


class OnOptics(Struct):
    estimate: list[float]
    information: list[list[float]]
    sensitivity: list[list[float]]

    @staticmethod
    def of(optics: OpticsEvidence) -> "OnOptics":
        return OnOptics(optics.estimate.tolist(), optics.information.tolist(), optics.sensitivity.tolist())

    @property
    def evidence(self) -> OpticsEvidence:
        return OpticsEvidence(np.array(self.estimate), np.array(self.information), np.array(self.sensitivity))


class PartialFit(Struct):
    place: Place
    information: list[list[float]]


class Outcome(Struct, kw_only=True):
    """The worker's result, whether it came in time or not, and the tracker's verdict on it."""

    at: float
    stamp: float
    source: str
    place: Place | None
    reason: Reason | None
    verdict: Reason | None
    evidence: Evidence | None = None
    pair_evidence: PairEvidence | None = None
    took_ms: float
    timings_ms: dict[str, float]
    steps: float
    tried: int
    unfinished: Unfinished | None
    notes: list[str]
    thumbnail: bytes
    optics: OnOptics | None = None
    partial: PartialFit | None = None
    best_focal_scale: float | None = None
    moved_m: float | None = None
    moved_deg: float | None = None

    @staticmethod
    def of(at: float, stamp: float, result: Result, verdict: Reason | None) -> "Outcome":
        estimate, evidence, left = result.estimate, result.estimate.evidence, result.hypotheses
        return Outcome(
            at=at,
            stamp=stamp,
            source=result.source,
            place=Place.of(estimate.pose, estimate.covariance) if estimate.pose else None,
            reason=estimate.reason,
            verdict=verdict,
            evidence=evidence if isinstance(evidence, Evidence) else None,
            pair_evidence=evidence if isinstance(evidence, PairEvidence) else None,
            took_ms=estimate.timings_ms.get("total", 0.0),
            timings_ms=dict(estimate.timings_ms),
            steps=result.steps,
            tried=result.tried,
            unfinished=Unfinished.of(left) if left else None,
            notes=list(result.notes),
            thumbnail=result.thumbnail,
            optics=OnOptics.of(result.optics) if result.optics else None,
            partial=PartialFit(Place.of(fit.pose), fit.information.tolist()) if (fit := result.partial) else None,
            best_focal_scale=result.best_focal_scale,
            moved_m=estimate.moved_m,
            moved_deg=estimate.moved_deg,
        )

    @property
    def result(self) -> Result:
        pose, covariance = (self.place.pose, self.place.matrix) if self.place else (None, None)
        evidence = self.evidence or self.pair_evidence or Evidence()
        estimate = Estimate(
            pose, covariance, self.reason, evidence, self.timings_ms, moved_m=self.moved_m, moved_deg=self.moved_deg
        )
        hypotheses = self.unfinished.hypotheses if self.unfinished else None
        optics = self.optics.evidence if self.optics else None
        partial = Partial(self.partial.place.pose, np.array(self.partial.information)) if self.partial else None
        notes, best = tuple(self.notes), self.best_focal_scale
        return Result(
            estimate, self.source, self.steps, self.tried, hypotheses, notes, self.thumbnail, optics, partial, best
        )


class Tick(Struct):
    """A deadline came, or a frame was missed."""

    at: float
    now_ns: int


class Worker(Struct):
    """It became ready or, with no `runs_on`, was lost."""

    at: float
    runs_on: str | None = None
    numerics: str | None = None  # what else decides how it rounds
    step_ms: float = 0.0


Record = Run | Reading[Any] | Arrival | Dispatch | Outcome | Tick | Worker | PoseMessage | StateMessage | Health

# By the last part of a topic. A camera's own topics begin with its name: /lidar/pose.
KINDS: dict[str, Any] = {
    RUN: Run,
    HEALTH: Health,
    STATE: StateMessage,
    **{name: Reading[kind] for kind, name in AID_TOPICS.items()},  # type: ignore[valid-type]
    "frame": Arrival,
    "request": Dispatch,
    "result": Outcome,
    "tick": Tick,
    "worker": Worker,
    "pose": PoseMessage,
}
_NAMES = {kind: name for name, kind in KINDS.items()}


def topic_of(record: Record, camera: str | None) -> str:
    name = AID_TOPICS[type(record.message)] if isinstance(record, Reading) else _NAMES[type(record)]
    return f"/{camera}/{name}" if camera else f"/{name}"
