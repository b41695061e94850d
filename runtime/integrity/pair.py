"""Decides whether a pose from the pair engine may be believed, and how far.

The chance that a fit is wrong, and its covariance, come from a fitted `Decision`. This file says what that is told, and
holds the plain gates. docs/pair-engine.md defines each quantity.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from edgepose.kernels.arrays import Floats
from edgepose.kernels.geometry.pose import Sigmas
from edgepose.models.decision import Decision
from edgepose.runtime.integrity.status import Reason

CABIN_MAX_SIGMA_M = 0.11
FILLED_LOG_RANGE_SIGMA = 0.2  # of a guess that measured neighbours have corrected

_NEVER_RIVAL_RAD, _ALWAYS_RIVAL_RAD = np.radians([3.0, 8.0])
_RIVAL_CHI_SQUARE = 22.5  # 99.9 %
_MIN_LEAD = 1.5  # times the breadth of a rival
_MAX_SIGMA_RAD = np.radians(5.0) / 3  # A pose that is 5 degrees off is wrong.
_USUAL_SIGMA_RAD = 1e-3  # of a fit; it only sets the unit of a fitted factor
_RELOC_MAX_SIGMA_SHARE, _RELOC_MAX_SIGMA_M = 0.03, (0.08, 0.3)  # The share is of the landmarks' range.
_OF_GRIP = frozenset({"turn_grip", "shift_grip", "separation", "closeness", "stillness", "readout_grip"})


@dataclass(frozen=True)
class Support:
    sought: int  # landmarks in view
    found: int
    inliers: int
    regions: int  # of the image, in which landmarks were sought
    breadth: float  # how much of the image agrees
    sharp: int  # matches that show the very same thing, and not another of its kind
    dissent: int  # regions that do not agree
    score: float  # the inliers' mean correlation
    strong_score: float  # that of the strongest landmarks, where all but the inliers count as zero

    @property
    def identity(self) -> float:
        return self.sharp / self.sought


@dataclass(frozen=True)
class FitSummary:
    """What the decision needs to know of a fitted pose."""

    support: Support
    level: int  # of the image pyramid
    noise_scale: float
    covariance: Floats  # the fit's own, in the world
    turn_information: Floats  # 3x3, were all else known
    last_step_rad: float  # from where the landmarks were looked for
    baseline_m: Floats  # from the keyframe that gives the scale to the camera, in the world
    turn_rad: float  # likewise
    range_m: float  # the inliers' median
    log_scale_sigma: float  # that keyframe's
    guessed_share: float  # of the inliers, whose own range was not measured
    readout_rad: float  # the turn from the top row to the bottom one
    readout_step: Floats  # that the pose would take, in the world, if a turn that is held at zero were fitted


def features_of(fit: FitSummary) -> dict[str, float]:
    """More of each is safer."""
    support = fit.support
    shift, turn, held = np.linalg.eigvalsh(
        (fit.covariance[:3, :3], fit.covariance[3:, 3:], fit.turn_information)
    ).tolist()
    return {
        "breadth": support.breadth,
        "agreement": support.breadth / support.regions,
        "identity": support.identity,
        "precision": support.inliers / support.found,
        "consent": 1 - support.dissent / support.regions,
        "score": support.score,
        "strong_score": support.strong_score,
        "fineness": -fit.level,
        "tightness": -fit.noise_scale,
        "rest": -math.log(fit.last_step_rad + 1e-3),
        "turn_grip": -math.log(turn[-1]) / 2,
        "shift_grip": -math.log(shift[-1] / fit.range_m**2) / 2,
        "separation": -math.log(max(turn[-1] * held[1], 1e-9)),  # A narrow view can hardly tell a turn from a shift.
        "closeness": -math.hypot(*fit.baseline_m) / fit.range_m * fit.guessed_share,
        "stillness": -fit.readout_rad,
        "readout_grip": -math.log(math.hypot(*fit.readout_step[3:]) + 1e-3),
    }


def covariance_parts(fit: FitSummary) -> list[Floats]:
    """The fit's own, evened and as it is; the scale's; and floors for the calibration and for a rolling shutter."""
    # Ranges that were only filled in from measured ones share their errors, which tells if few of those are seen.
    guessed_share, even = fit.guessed_share, np.diag([fit.range_m**2] * 3 + [1.0] * 3)
    log_scale_sigma = max(fit.log_scale_sigma, FILLED_LOG_RANGE_SIGMA * guessed_share**4)
    unscaled, parallax = (
        log_scale_sigma * np.append(fit.baseline_m, np.zeros(3)),
        math.hypot(*fit.baseline_m) / fit.range_m,
    )
    return [
        _evened(fit.covariance, fit.range_m),
        np.outer(unscaled, unscaled),
        np.radians(0.1) ** 2 * even,
        (0.01 * fit.turn_rad) ** 2 * even,
        fit.covariance,
        (0.01 * parallax) ** 2 * even,
        (0.1 * fit.readout_rad) ** 2 * even,
        np.outer(fit.readout_step, fit.readout_step),
    ]


def _evened(covariance: Floats, range_m: float) -> Floats:
    """Its matrix square root, with shifts as shares of the range.

    Errors that neighbouring patches share matter most where a fit is tight. A plain factor that covered those
    directions would overstate the loose ones several times.
    """
    units = np.repeat([range_m, 1.0], 3)
    values, vectors = np.linalg.eigh(covariance / np.outer(units, units))
    vectors *= units[:, None]
    return _USUAL_SIGMA_RAD * (vectors * np.sqrt(values.clip(min=0))) @ vectors.T


def reason_to_refuse(
    decision: Decision,
    features: dict[str, float],
    covariance: Floats,
    rival_breadths: Iterable[float],
    max_sigma_m: float,
) -> Reason | None:
    """`covariance` is the one that would be published."""
    if not decision.accepts(features):
        terms = decision.log_odds.terms(features)
        of_grip = sum(term for name, term in terms.items() if name in _OF_GRIP)
        return Reason.NO_GRIP if 2 * of_grip > sum(terms.values()) else Reason.NO_MATCH
    if any(_MIN_LEAD * breadth > features["breadth"] for breadth in rival_breadths):
        return Reason.AMBIGUOUS
    return None if is_firm(covariance, max_sigma_m) else Reason.NO_GRIP


def are_rivals(apart_rad: float, squared_sigmas: Callable[[], float]) -> bool:
    """Two loose fits of one pose are not."""
    return bool(
        apart_rad > _ALWAYS_RIVAL_RAD or (apart_rad > _NEVER_RIVAL_RAD and squared_sigmas() > _RIVAL_CHI_SQUARE)
    )


def is_firm(covariance: Floats, max_sigma_m: float) -> bool:
    sigmas = Sigmas.of(covariance)
    return bool(sigmas.position_m <= max_sigma_m and sigmas.turn_rad <= _MAX_SIGMA_RAD)


def reloc_max_sigma_m(range_m: float) -> float:
    return float(np.clip(_RELOC_MAX_SIGMA_SHARE * range_m, *_RELOC_MAX_SIGMA_M))
