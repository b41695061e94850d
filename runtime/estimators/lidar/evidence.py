"""Measures what speaks for a fit."""

import math
from collections.abc import Sequence

import numpy as np

from edgepose.kernels.lidar.surface_scores import least_localisability
from edgepose.runtime.estimators.lidar.fit import Fit
from edgepose.runtime.integrity.estimate import Evidence
from edgepose.runtime.integrity.lidar import RIVAL_M, FitSummary

_STRONG = 0.5  # a patch's localisability. A tunnel's lines each give a little, and none this much.
_FLOORS = np.array([[-np.inf], [0.0], [_STRONG]])


def summarise(fit: Fit, others: Sequence[Fit], stages: int) -> FitSummary:
    leads = [fit.score - other.score for other in others if other.metres_from(fit.pose) > RIVAL_M]
    heading, each = least_localisability(fit.surfaces, fit.camera_from_view, fit.pose.rotation)
    whole, held, strong = (np.maximum(each, _FLOORS).sum(axis=1) / fit.counted_patches).tolist()
    strong -= _STRONG * len(each) / fit.counted_patches
    evidence = Evidence(
        stages, len(each), fit.score, fit.observed_over_expected, whole, strong, min(leads, default=None)
    )
    loosest = np.array([math.cos(heading), math.sin(heading), 0.0])
    return FitSummary(evidence, held - whole, fit.covariance, fit.move, loosest, fit.is_narrow)
