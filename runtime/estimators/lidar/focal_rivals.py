"""Tests a verified fit against other focal lengths, on the same image.

A fit follows the peaks that are near it, so it sees a focal error of a few per cent, but takes a larger one for a step
along the view, of a metre or two. Its score is then clearly lower than with a better focal length.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from edgepose.runtime.estimators.request import Optics, Origin, Result, Start
from edgepose.runtime.integrity.estimate import Estimate, Evidence
from edgepose.runtime.integrity.status import Reason

_APART = 0.045  # One of the rivals is nearer the truth if the focal length is off by over half of this.
_FURTHER = 1.6  # A fit that starts afresh moves about this much further with the focal length than one that climbs on.


def against_rivals(result: Result, optics: Optics, fit: Callable[[Start, Optics], Estimate]) -> Result:
    """The result with the best focal length, and refused if that is a rival's."""
    if not (result.optics and (pose := result.estimate.pose)):
        return result
    scores = {optics.focal_scale: _score(result.estimate)}
    for change in (-_APART, _APART):
        moved = pose.moved(result.optics.sensitivity @ np.array([_FURTHER * change, 0.0]))
        other = replace(optics, focal_scale=optics.focal_scale + change)
        scores[other.focal_scale] = _score(fit(Start(Origin.PREDICTION, moved, "align", is_tight=True), other))
    best = max(scores, key=scores.__getitem__)
    if best == optics.focal_scale:
        return replace(result, best_focal_scale=best)
    refusal = replace(result.estimate, pose=None, covariance=None, reason=Reason.UNCONFIRMED)
    return replace(result, estimate=refusal, optics=None, best_focal_scale=best)


def _score(estimate: Estimate) -> float:
    return estimate.evidence.score if isinstance(estimate.evidence, Evidence) else 0.0
