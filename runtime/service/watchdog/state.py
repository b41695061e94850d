"""Publishes the vehicle's state at its rate."""

import math
import time
from collections.abc import Sequence

from edgepose.runtime.integrity.status import Reason
from edgepose.runtime.service.channels import Framing
from edgepose.runtime.service.config import LIDAR, Config
from edgepose.runtime.service.watchdog.outlet import Outlet
from edgepose.runtime.service.watchdog.recorder import Recorder
from edgepose.runtime.service.watchdog.tally import Tally
from edgepose.runtime.tracking.tracker import RigTracker


class StatePublisher:
    def __init__(
        self, config: Config, tracker: RigTracker, tallies: Sequence[Tally], outlet: Outlet, recorder: Recorder
    ) -> None:
        assert config.state is not None
        self.due_at, self._period_s = time.monotonic(), 1 / config.state.rate_hz
        self._framing, self._tracker, self._tallies = Framing.of(config, LIDAR), tracker, tallies
        self._outlet, self._recorder = outlet, recorder

    def tick(self) -> None:
        """A message is for the moment at which it is made. After a stall, those that were missed are not made up."""
        if (now := time.monotonic()) < self.due_at:
            return
        now_ns = self._outlet.clock.now_ns()
        self.due_at += self._period_s * math.floor((now - self.due_at) / self._period_s + 1.5)
        if state := self._tracker.state(now):
            message = self._framing.state(now_ns, state, self._tracker.vehicle.projection)
        else:
            message = self._framing.no_state(now_ns, self._reason())
        self._outlet.publish(message)
        self._recorder.add(None, lambda: message)

    def _reason(self) -> Reason:
        """Why a camera that sends frames gave no pose, if there is one."""
        reasons = [tally.reason or Reason.UNCONFIRMED for tally in self._tallies]
        return next((reason for reason in reasons if reason is not Reason.NO_FRAME), Reason.NO_FRAME)
