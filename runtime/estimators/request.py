"""What the tracker asks of an estimator, and what it gets back. Plain values, so that they can be sent and recorded.

Work is counted in steps: one step is the work of a tracked frame. A request says how long a step takes on this
computer, so an estimator keeps a time budget without a clock, and the same request always gets the same result.
"""

import math
from dataclasses import dataclass
from enum import Enum
from typing import Literal, Protocol

from edgepose.kernels.arrays import Floats, Image
from edgepose.kernels.geometry.pose import Pose, Sigmas
from edgepose.runtime.estimators.lidar.basins import ALIGN_BASIN, CONFIRM_BASIN, ONE_PEAK
from edgepose.runtime.integrity.estimate import Estimate

StageName = Literal["search", "align", "confirm"]
RELOC = "reloc"  # as a source


class Origin(str, Enum):
    """Where a start comes from."""

    PREDICTION = "prediction"  # the track's, if a fine stage can reach the truth from it
    HYPOTHESES = "hypotheses"  # of a search that earlier frames began
    MOTION = "motion"  # the prediction, as a rough guess
    GUESS = "guess"  # the user's, for this very frame
    HINT = "hint"  # a fix or an earlier guess, perhaps turned or scattered


class Searched(int, Enum):
    """How thoroughly rivals have been looked for."""

    NOT_YET = 0
    FROM_THE_GUESS = 1
    FROM_THE_LEADER = 2


@dataclass(frozen=True)
class Start:
    """Where to look, how widely, and for how long."""

    origin: Origin
    pose: Pose
    stage: StageName = "search"  # the first
    budget_ms: float = math.inf  # for the whole frame. The frame's first stage runs whatever this is.
    height_m: float | None = None  # If given, the camera is this far above the map's road, and the pose's z a hint.
    is_tight: bool = False  # The pose is so certain that no rival is within its error.
    is_linked: bool = False  # It continues a verified pose of a moment ago, so a fit near it is on the same peak.
    is_long_shot: bool = False  # one of many headings, so a poor coarse score is not worth a fine stage
    rivals: tuple[Pose, ...] = ()
    searched: Searched = Searched.NOT_YET
    covariance: Floats | None = None  # of the pose. The smaller it is, the less of the image is searched.
    viewpoint: Pose | None = None  # an earlier request's `ahead`. The map is drawn from there if that is near the pose.

    @staticmethod
    def around(guess: Pose, covariance: Floats) -> "Start":
        sigmas = Sigmas.of(covariance)
        stage = fine_stage_for(sigmas) if ALIGN_BASIN.covers(sigmas) else "search"
        return Start(Origin.GUESS, guess, stage, is_tight=ONE_PEAK.covers(sigmas), covariance=covariance)


def fine_stage_for(sigmas: Sigmas) -> StageName:
    return "confirm" if CONFIRM_BASIN.covers(sigmas) else "align"


@dataclass(frozen=True)
class Optics:
    """How an image differs from what the calibration says. Its pose is that at its middle row."""

    focal_scale: float = 1.0  # the true focal lengths over the calibration's
    readout_s: float = 0.0  # from the top row to the bottom one
    velocity: tuple[float, ...] = (0.0,) * 6  # the camera's, in its own frame: m/s, then rad/s


@dataclass(frozen=True)
class Request:
    stamp: float
    starts: tuple[Start, ...] = ()  # tried in turn, until one gives a pose or the time is up
    step_ms: float = 0.0
    from_scratch: bool = False  # whether to look with no prior: among the keyframes, or all over the cabin
    suspect: Pose | None = None  # a user's guess, to diagnose if the frame is refused
    optics: Optics | None = None  # If they are given, the result has this frame's evidence on them.
    ahead: Pose | None = None  # where the next frame is expected, so that the map can be drawn before it comes
    doubts_focal: bool = False  # whether to try other focal lengths on a verified fit


@dataclass(frozen=True)
class OpticsEvidence:
    """What one frame says of the focal scale and the readout time, in that order."""

    estimate: Floats  # (2,)
    information: Floats  # (2, 2), with the pose marginalised. It is singular if the camera stands still.
    sensitivity: Floats  # (6, 2): had the request's values been larger by d, the pose would have `moved` by this @ d


@dataclass(frozen=True)
class Partial:
    """A fit that matches, but may have slid along a kerb or a wall. Other cameras can hold that direction."""

    pose: Pose
    information: Floats  # 6x6, on a step in the map; zero along that direction


@dataclass(frozen=True)
class Hypotheses:
    """A search that ran out of time, as far as it got."""

    leader: Pose
    covariance: Floats
    rivals: tuple[Pose, ...]
    searched: Searched
    is_plausible: bool  # The leader passes every check but that against its rivals.


@dataclass(frozen=True)
class Result:
    estimate: Estimate
    source: str
    steps: float = 0.0  # of work; zero if that says nothing of this computer's speed
    tried: int = 0  # starts. A pose or hypotheses are from the last of them.
    hypotheses: Hypotheses | None = None
    notes: tuple[str, ...] = ()  # for the log
    thumbnail: bytes = b""  # to tell whether the picture changes
    optics: OpticsEvidence | None = None
    partial: Partial | None = None
    best_focal_scale: float | None = None  # if several were tried


class Estimator(Protocol):
    runs_on: str

    def measure(self, image: Image, request: Request) -> Result: ...
