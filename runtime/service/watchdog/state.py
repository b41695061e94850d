"""Publishes the vehicle's state at its rate.

Each message is made a little ahead, for its own time, and a thread sends it then. So the work on a frame's result,
which takes milliseconds, does not delay it.
"""

import math
import os
import threading
import time
from collections import deque
from collections.abc import Sequence
from copy import copy
from functools import partial
from queue import SimpleQueue

from edgepose.runtime.integrity.status import Reason
from edgepose.runtime.service.channels import Framing
from edgepose.runtime.service.config import LIDAR, Config
from edgepose.runtime.service.host import set_scheduler
from edgepose.runtime.service.protocol.messages import StateMessage
from edgepose.runtime.service.watchdog.outlet import Outlet
from edgepose.runtime.service.watchdog.recorder import Recorder
from edgepose.runtime.service.watchdog.tally import Tally
from edgepose.runtime.tracking.tracker import RigTracker

_LEAD_S, _LEAD_SHARE = 0.008, 0.75  # A message is made this long before its time, or this share of a period.


class StatePublisher:
    def __init__(
        self, config: Config, tracker: RigTracker, tallies: Sequence[Tally], outlet: Outlet, recorder: Recorder
    ) -> None:
        assert config.state is not None
        self._next_at, self._period_s = time.monotonic(), 1 / config.state.rate_hz
        self._lead_s = min(_LEAD_S, _LEAD_SHARE * self._period_s)
        self._framing, self._tracker, self._tallies = Framing.of(config, LIDAR), tracker, tallies
        self._outlet, self._recorder = outlet, recorder
        self._made: SimpleQueue[tuple[float, StateMessage] | None] = SimpleQueue()
        self._sent: deque[StateMessage] = deque()
        self._sender = threading.Thread(target=self._send, args=(config.watchdog.realtime_priority,), daemon=True)
        self._sender.start()

    @property
    def due_at(self) -> float:
        return self._next_at - self._lead_s

    def tick(self) -> None:
        """After a stall, a message is for the moment at which it is made. Those that were missed are not made up."""
        if (now := time.monotonic()) < self.due_at:
            return
        stamp = max(now, self._next_at)
        capture_ns = self._outlet.clock.now_ns() + round(1e9 * (stamp - now))
        self._next_at += self._period_s * math.floor((stamp - self._next_at) / self._period_s + 1.5)
        if state := self._tracker.state(stamp):
            self._made.put((stamp, self._framing.state(capture_ns, state, self._tracker.vehicle.projection)))
        else:
            self._made.put((stamp, self._framing.no_state(capture_ns, self._reason())))
        self._record()

    def close(self) -> None:
        self._made.put(None)
        self._sender.join()
        self._record()

    def _record(self) -> None:
        while self._sent:
            self._recorder.add(None, partial(copy, self._sent.popleft()))

    def _send(self, priority: int) -> None:
        if priority:
            set_scheduler(os.SCHED_FIFO, min(priority + 1, os.sched_get_priority_max(os.SCHED_FIFO)))
        while made := self._made.get():
            time.sleep(max(made[0] - time.monotonic(), 0))
            self._outlet.publish(made[1])
            self._sent.append(made[1])

    def _reason(self) -> Reason:
        """Why a camera that sends frames gave no pose, if there is one."""
        reasons = [tally.reason or Reason.UNCONFIRMED for tally in self._tallies]
        return next((reason for reason in reasons if reason is not Reason.NO_FRAME), Reason.NO_FRAME)
