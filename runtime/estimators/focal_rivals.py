"""Tests a verified fit against other focal lengths, on the same image.

A fit follows the peaks that are near it, so it sees a focal error of a few per cent, but takes a larger one for a step
along the view, of a metre or two. Its score is then clearly lower than with a better focal length.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from edgepose.kernels.arrays import Image
from edgepose.runtime.estimators.request import Origin, Request, Result, Start
from edgepose.runtime.estimators.stopwatch import Stopwatch
from edgepose.runtime.integrity.estimate import Estimate, Evidence
from edgepose.runtime.integrity.status import Reason

_APART = 0.045  # One of the rivals is nearer the truth if the focal length is off by over half of this.
_FURTHER = 1.6  # A fit that starts afresh moves about this much further with the focal length than one that climbs on.


def measure_with_rivals(measure: Callable[[Image, Request], Result], image: Image, request: Request) -> Result:
    """As `measure`, unless the request doubts its focal length. A fit that a rival outscores is refused."""
    watch, result, optics = Stopwatch(), measure(image, request), request.optics
    if not (request.doubts_focal and optics and result.optics and (pose := result.estimate.pose)):
        return result
    scores, steps = {optics.focal_scale: _score(result)}, result.steps
    for change in (-_APART, _APART):
        moved = pose.moved(result.optics.sensitivity @ np.array([_FURTHER * change, 0.0]))
        start = Start(Origin.PREDICTION, moved, "align", is_tight=True)
        other = replace(optics, focal_scale=optics.focal_scale + change)
        rival = measure(image, Request(request.stamp, (start,), optics=other))
        scores[other.focal_scale], steps = _score(rival), steps + rival.steps
    best, estimate = max(scores, key=scores.__getitem__), result.estimate
    if best != optics.focal_scale:
        estimate = replace(estimate, pose=None, covariance=None, reason=Reason.UNCONFIRMED)
        result = replace(result, optics=None)
    timings_ms = {**estimate.timings_ms, **watch.stop(Estimate()).timings_ms}
    return replace(result, estimate=replace(estimate, timings_ms=timings_ms), steps=steps, best_focal_scale=best)


def _score(result: Result) -> float:
    evidence = result.estimate.evidence
    return evidence.score if isinstance(evidence, Evidence) else 0.0
