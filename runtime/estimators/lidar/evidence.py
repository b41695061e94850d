"""Measures what speaks for a fit."""

import math
from collections.abc import Sequence

import numpy as np

from edgepose.kernels.arrays import Floats
from edgepose.kernels.lidar.surface_scores import grip_along
from edgepose.runtime.estimators.lidar.fit import Fit
from edgepose.runtime.integrity.estimate import Evidence
from edgepose.runtime.integrity.lidar import RIVAL_M, FitSummary

_STRONG = 0.5  # a patch's localisability. A tunnel's lines each give a little, and none this much.
_FAN = np.radians([-4.0, 0.0, 4.0])


def summarise(fit: Fit, others: Sequence[Fit], stages: int, by_search: bool, is_challenged: bool) -> FitSummary:
    leads = [fit.score - other.score for other in others if other.metres_from(fit.pose) > RIVAL_M]
    loosest, each = _least_localisability(fit)
    whole, strong = (float(part.sum()) / fit.counted_patches for part in (each, np.maximum(each - _STRONG, 0)))
    evidence = Evidence(
        stages, len(each), fit.score, fit.observed_over_expected, whole, strong, min(leads, default=None)
    )
    return FitSummary(evidence, fit.covariance, fit.move, loosest, fit.is_narrow, by_search, is_challenged)


def _least_localisability(fit: Fit) -> tuple[Floats, Floats]:
    """The level direction with the least, and each patch's along it. It is near to that of least information."""
    level = fit.pose.rotation[:2]
    (xx, xy), (_, yy) = (level @ fit.information[:3, :3] @ level.T).tolist()
    headings = math.atan2(-2 * xy, yy - xx) / 2 + _FAN
    directions = np.array([[math.cos(heading), math.sin(heading), 0.0] for heading in headings.tolist()])
    each = grip_along(fit.surfaces, fit.camera_from_view, directions @ fit.pose.rotation)
    loosest = each.sum(axis=1).argmin()
    return directions[loosest], each[loosest]
