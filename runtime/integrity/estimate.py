"""What every estimator returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from edgepose.kernels.arrays import Floats
from edgepose.kernels.geometry.pose import Pose
from edgepose.runtime.integrity.protection import protection_m
from edgepose.runtime.integrity.status import Reason, Status


@dataclass(frozen=True)
class Evidence:
    stages: int = 0
    patches: int = 0
    score: float = 0.0  # the patches' mean log-likelihood over chance
    kept_promise: float = 0.0  # observed over expected log-likelihood
    grip: float = 0.0  # localisability: the score that is lost by sliding along the loosest level direction
    landmarks: float = 0.0  # localisability from strong patches
    lead: float | None = None  # in score, over the best pose elsewhere, if one was found
    risk: float = 1.0  # the fitted chance that the fit is wrong


@dataclass(frozen=True)
class PairEvidence:
    rounds: int = 0  # of alignment
    network: bool = False  # whether the pair network ran
    sought: int = 0  # landmarks in view
    found: int = 0
    inliers: int = 0
    breadth: float = 0.0  # how much of the image agrees
    identity: float = 0.0  # how surely it shows the very same things
    links: int = 0  # through earlier frames, if the reference is out of view
    risk: float = 1.0  # the fitted chance that the pose is wrong
    readout_turn_deg: float = 0.0  # between the first row and the last
    keyframes: int = 1  # that the reference has grown to


@dataclass(frozen=True)
class Estimate:
    """A refusal has a reason, and neither pose nor covariance."""

    pose: Pose | None = None  # of the camera, in the map or the vehicle
    covariance: Floats | None = None  # 6x6: x, y, z in metres, then turns about those axes in radians
    reason: Reason | None = None
    evidence: Evidence | PairEvidence = Evidence()
    timings_ms: Mapping[str, float] = field(default_factory=dict)
    moved_m: float | None = None  # of a cabin's camera, from where it was enrolled
    moved_deg: float | None = None

    @property
    def status(self) -> Status:
        return Status.INVALID if self.pose is None else Status.MEASURED

    @property
    def protection_m(self) -> float | None:
        """A bound on the position's error."""
        return None if self.covariance is None else protection_m(self.covariance)
