"""What every estimator returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum

from edgepose.kernels.arrays import Floats
from edgepose.kernels.pose import Pose


class Status(str, Enum):
    MEASURED = "measured"
    INVALID = "invalid"


class Reason(str, Enum):
    """Why a frame has no pose."""

    NO_GUESS = "no_guess"
    BLANK_IMAGE = "blank_image"
    EMPTY_MAP = "empty_map"
    NO_MATCH = "no_match"
    AMBIGUOUS = "ambiguous"
    NO_GRIP = "no_grip"
    JUMP = "jump"

    @property
    def explanation(self) -> str:
        return _EXPLANATIONS[self]


_EXPLANATIONS = {
    Reason.NO_GUESS: "no guess has the image's stamp",
    Reason.BLANK_IMAGE: "the image shows nothing",
    Reason.EMPTY_MAP: "almost no map point is in view of the guess, which must be map from camera, with z forward",
    Reason.NO_MATCH: "the image does not fit the map near the guess",
    Reason.AMBIGUOUS: "poses far apart fit about equally well",
    Reason.NO_GRIP: "the view does not fix the position in every direction, as in a tunnel",
    Reason.JUMP: "the best pose is too far from the guess",
}


@dataclass(frozen=True)
class Evidence:
    stages: int = 0
    patches: int = 0
    score: float = 0.0  # the patches' mean log-likelihood over chance
    kept_promise: float = 0.0  # the score, over what the matcher's confidence promised
    grip: float = 0.0  # the part of the score that is lost by sliding along the direction that is held least
    landmarks: float = 0.0  # the part of the grip that comes from patches with much of it
    lead: float | None = None  # in score, over the best pose elsewhere, if one was found


@dataclass(frozen=True)
class Estimate:
    """A refusal has a reason, and neither pose nor covariance."""

    pose: Pose | None = None  # map_from_camera
    covariance: Floats | None = None  # 6x6: x, y, z in metres, then turns about the map's axes in radians
    reason: Reason | None = None
    evidence: Evidence = Evidence()
    timings_ms: Mapping[str, float] = field(default_factory=dict)

    @property
    def status(self) -> Status:
        return Status.INVALID if self.pose is None else Status.MEASURED
