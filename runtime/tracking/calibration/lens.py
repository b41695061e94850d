"""A camera's focal length and readout time, from what each fit says of them."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from edgepose.kernels.arrays import Floats
from edgepose.runtime.estimators.request import Optics, OpticsEvidence
from edgepose.runtime.tracking.calibration.prior import Prior

# The focal scale, then the readout time in seconds.
_PRIOR = Prior(usual=(0.001, 0.001), faulty=(0.03, 0.025), floor=(0.004, 0.005), chance=0.05)
_SHARED_M = 8.0  # Frames within this distance share their errors, and count as one.
_MEMORY_M = 300.0
_SHOWN = np.array([0.75, 1.0])  # the share of an error that one fit shows
_BEST_RIVAL_SIGMA = 0.01


def unbiased(evidence: OpticsEvidence, given: Optics) -> OpticsEvidence:
    """Matches lean towards where the map was drawn, so a fit shows only part of a focal error, and of its effect."""
    assumed = np.array([given.focal_scale, given.readout_s])
    estimate = assumed + (evidence.estimate - assumed) / _SHOWN
    return OpticsEvidence(estimate, evidence.information * np.outer(_SHOWN, _SHOWN), evidence.sensitivity / _SHOWN)


@dataclass(frozen=True)
class Lens:
    configured: Floats
    information: Floats = field(default_factory=lambda: np.zeros((2, 2)))
    weighted: Floats = field(default_factory=lambda: np.zeros(2))  # the information, times the estimated error
    seen_from: Floats | None = None
    is_tested: bool = False  # Its focal length has outscored its rivals.

    @cached_property
    def _posterior(self) -> tuple[Floats, Floats]:
        return _PRIOR.posterior(self.information, self.weighted)

    @property
    def values(self) -> Floats:
        return self.configured + self._posterior[0]

    @property
    def covariance(self) -> Floats:
        return self._posterior[1]

    def taught(self, evidence: OpticsEvidence, position: Floats) -> "Lens":
        moved_m = _SHARED_M if self.seen_from is None else min(math.dist(position, self.seen_from), _SHARED_M)
        kept, information = math.exp(-moved_m / _MEMORY_M), moved_m / _SHARED_M * evidence.information
        weighted = kept * self.weighted + information @ (evidence.estimate - self.configured)
        return replace(self, information=kept * self.information + information, weighted=weighted, seen_from=position)

    def tested(self, focal_scale: float, best: float) -> "Lens":
        """If a rival was better, what fits with the old focal length have taught is forgotten."""
        if best == focal_scale:
            return replace(self, is_tested=True)
        information = np.diag([_BEST_RIVAL_SIGMA**-2, 0.0])
        return Lens(self.configured, information, information[0] * (best - self.configured[0]))
