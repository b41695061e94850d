"""What a camera's channel asks of whatever decides for it."""

import math
from dataclasses import dataclass
from typing import Protocol

from edgepose.runtime.estimators.request import Request, Result
from edgepose.runtime.integrity.estimate import Estimate
from edgepose.runtime.integrity.status import Reason
from edgepose.runtime.service.protocol.inputs import Aid
from edgepose.runtime.tracking.sighting import Placed


@dataclass(frozen=True)
class Budget:
    """From now."""

    deadline_ms: float = math.inf  # until the frame must be answered
    next_frame_ms: float = math.inf
    step_ms: float = 0.0


@dataclass(frozen=True)
class Verdict:
    reason: Reason | None = None  # why nothing may be published as measured
    estimate: Estimate | None = None  # the camera's, if it is not the result's as it stands
    vehicle: Placed | None = None  # if that is published in place of the camera's pose


class Policy(Protocol):
    def aid(self, message: Aid, stamp: float) -> None: ...

    def plan(self, stamp: float, budget: Budget) -> Request | None: ...

    def update(self, request: Request, result: Result) -> Verdict: ...

    def review(self, request: Request, result: Result) -> None:
        """What need not delay the frame's answer."""

    def predict(self, stamp: float) -> Placed | None: ...

    def is_following(self, stamp: float) -> bool: ...

    def worth(self, stamp: float) -> float:
        """Of working on a frame, against those of the rig's other cameras."""
