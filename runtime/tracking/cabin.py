"""The policy of the cabin's camera. Its estimator follows the camera itself, and a pose is never predicted."""

import math

from edgepose.runtime.estimators.request import Request, Result
from edgepose.runtime.service.protocol.inputs import Aid
from edgepose.runtime.tracking.policy import Budget, Verdict
from edgepose.runtime.tracking.sighting import Placed

_REST_S = 0.15  # from a search that failed to the next, or a covered lens would take a whole core


class CabinPolicy:
    def __init__(self) -> None:
        self._failed_at = -math.inf

    def aid(self, message: Aid, stamp: float) -> None:
        """The vehicle's motion says nothing of its cabin."""

    def plan(self, stamp: float, budget: Budget) -> Request:
        return Request(stamp, from_scratch=stamp >= self._failed_at + _REST_S)

    def update(self, request: Request, result: Result) -> Verdict:
        if request.from_scratch and result.estimate.pose is None:
            self._failed_at = request.stamp
        return Verdict(result.estimate.reason)

    def review(self, request: Request, result: Result) -> None:
        """There is no other sensor to test."""

    def predict(self, stamp: float) -> Placed | None:
        return None

    def is_following(self, stamp: float) -> bool:
        return False

    def worth(self, stamp: float) -> float:
        """It has its estimator to itself."""
        return 1.0
