"""Decides whether a fit to the LiDAR map may be believed, and how far. docs/architecture.md defines the evidence.

A high score alone proves little: kerbs, lane lines and walls match anywhere along a street, and the fit then has a
sharp peak wherever the map was drawn from. So localisability along the road is weighed apart. How much of each is
enough depends on the weights, so it is fitted and kept with them. Only the geometric gates are set here.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from edgepose.kernels.arrays import Floats
from edgepose.kernels.geometry.pose import Sigmas
from edgepose.models.decision import Decision
from edgepose.runtime.integrity.estimate import Evidence
from edgepose.runtime.integrity.status import Reason

RIVAL_M = 0.9  # Poses this far apart are different answers, and not one answer with some noise.
MAX_JUMP_M, MAX_JUMP_RAD = 4.0, np.radians(25.0)
MAX_SIGMA_M = 0.35

_TIE = 0.06  # of a usual score. A rival this near leaves a toss-up, however good both are.
_CLEAR_LEAD = 0.5  # of the fit's own score: as good as no rival
_CONVINCING = 0.1  # of the risk that is accepted
_WHOLE = 0.93  # of a usual ratio
_LOCALISABILITY = ("grip", "landmarks", "firmness", "concord")
_POSITION, _TURN = np.diag([1.0] * 3 + [0] * 3) * 0.04**2, np.diag([0.0] * 3 + [1] * 3) * np.radians(0.1) ** 2


@dataclass(frozen=True)
class FitSummary:
    """What the decision needs to know of a fit."""

    evidence: Evidence
    dissent: float  # the localisability that is lost to patches that would rather lie further along
    inverse_hessian: Floats
    move: Floats  # the step from the rendering pose
    loosest: Floats  # the level direction in the map that has the least localisability
    is_narrow: bool  # Its windows were small, so its scores have another scale and another decision.

    @cached_property
    def features(self) -> dict[str, float]:
        seen, variance = self.evidence, float(self.inverse_hessian[:3, :3].trace())
        return {
            "score": seen.score,
            "ratio": seen.kept_promise,
            "grip": seen.grip,
            "landmarks": seen.landmarks,
            "firmness": -math.log(variance) / 2 if variance > 0 else math.nan,
            "lead": _CLEAR_LEAD if seen.lead is None else min(max(seen.lead, 0) / max(seen.score, 1e-3), _CLEAR_LEAD),
            "concord": -self.dissent,
        }

    @property
    def parts(self) -> list[Floats]:
        """Of the covariance: the fit's own; its bias towards the rendering pose; a slide along the loosest direction;
        and errors of the map and the calibration."""
        slide = np.concatenate([self.loosest, np.zeros(3)]) * 0.02 / max(self.evidence.grip, 0.02)
        return [self.inverse_hessian, self.move[:, None] * self.move, slide[:, None] * slide, _POSITION, _TURN]


@dataclass(frozen=True)
class Verdict:
    evidence: Evidence
    covariance: Floats
    scale: float  # of the fit's own covariance: neighbouring patches share their errors
    reason: Reason | None


@dataclass(frozen=True)
class Check:
    wide: Decision
    narrow: Decision

    def judge(self, fit: FitSummary, jump: tuple[float, float]) -> Verdict:
        """`jump` is the distance from the start, in metres and radians."""
        decision = self.narrow if fit.is_narrow else self.wide
        risk, covariance = decision.risk(fit.features), decision.covariance(fit.features, fit.parts)
        lead, reason = fit.evidence.lead, None
        if risk > decision.max_risk:
            reason = _lacking(decision, fit.features)
        elif not Sigmas.of(covariance).position_m <= MAX_SIGMA_M:
            reason = Reason.NO_GRIP
        elif lead is not None and lead < _TIE * self.usual_score:
            reason = Reason.AMBIGUOUS
        elif jump[0] > MAX_JUMP_M or jump[1] > MAX_JUMP_RAD:
            reason = Reason.JUMP
        scale = math.exp(decision.log_scale(fit.features))
        return Verdict(replace(fit.evidence, risk=risk), covariance, scale, reason)

    def is_convincing(self, fit: FitSummary) -> bool:
        """Whether one more search for rivals would be wasted. A fit that is a stripe off has a low risk too, but it
        matches the paint and little else, so it falls short of its expected log-likelihood."""
        is_whole = fit.features["ratio"] >= _WHOLE * self.wide.usual["ratio"]
        return is_whole and self.wide.risk(fit.features) <= _CONVINCING * self.wide.max_risk

    @property
    def usual_score(self) -> float:
        """Of a right fit. Sharper weights give more."""
        return self.wide.usual["score"]

    @property
    def usual_coarse_score(self) -> float:
        return self.wide.usual["coarse_score"]


def _lacking(decision: Decision, features: dict[str, float]) -> Reason:
    """Would it pass with no rival, or else with a usual localisability as well?"""
    if decision.accepts(alone := features | {"lead": math.inf}):
        return Reason.AMBIGUOUS
    held = {name: max(features[name], decision.usual[name]) for name in _LOCALISABILITY}
    return Reason.NO_GRIP if decision.accepts(alone | held) else Reason.NO_MATCH
