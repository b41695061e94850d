"""Counts what one camera's frames come to, for `health`, and says in the log why they are not measured."""

import logging
import math
from collections import Counter, deque

from edgepose.runtime.integrity.status import Reason

_KEPT_LATENCIES = 200
_COMPLAINT_S = 10.0
_NO_FRAME_TO_TIME = (Reason.NO_FRAME, Reason.LATE_INPUT)
_SAY_NOTHING_OF_THE_CAMERA = (Reason.LATE_INPUT, Reason.SUPERSEDED, Reason.SKIPPED, Reason.WORKER_DOWN)
_SENSOR_STATES: dict[Reason | None, str] = {
    Reason.NO_FRAME: "silent",
    **dict.fromkeys((Reason.FROZEN_IMAGE, Reason.BAD_IMAGE, Reason.BLANK_IMAGE), "faulty"),
}
_IN_GOOD_ORDER = (Reason.UNCONFIRMED, Reason.SUPERSEDED, Reason.WORKER_DOWN, Reason.NO_FRAME)

log = logging.getLogger("edgepose")


class Tally:
    def __init__(self, name: str, deadline_s: float) -> None:
        self._name, self._deadline_s = name, deadline_s
        self.frames = self.measured = self.deadline_misses = self.late_inputs = 0
        self.latencies_ms: deque[float] = deque(maxlen=_KEPT_LATENCIES)
        self.sensor_state = "silent"
        self.reason: Reason | None = Reason.NO_FRAME  # of the last frame that was not passed over
        self.refusals = Counter[str]()
        self._complained_at: dict[Reason, float] = {}

    def answered(self, reason: Reason | None, latency_s: float, now: float) -> None:
        if reason not in _SAY_NOTHING_OF_THE_CAMERA or self.sensor_state == "silent":
            self.sensor_state = _SENSOR_STATES.get(reason, "ok")
        if reason not in (Reason.SKIPPED, Reason.SUPERSEDED):
            self.reason = reason
        self.measured += reason is None
        self.late_inputs += reason is Reason.LATE_INPUT
        if reason not in _NO_FRAME_TO_TIME:
            self.latencies_ms.append(1e3 * latency_s)
            self.deadline_misses += latency_s > self._deadline_s
        if reason is Reason.LATE_INPUT:
            self._complain(reason, now, f"{1e3 * latency_s:.0f} ms after its capture; {self._deadline}")
        elif reason in (Reason.NO_GUESS, Reason.FROZEN_IMAGE):
            self._complain(reason, now)

    def finished(self, verdict: Reason | None, latency_s: float, is_late: bool, now: float) -> None:
        """Of the estimator's work on a frame, which may have been answered already."""
        if verdict:
            self.refusals[verdict.value] += 1
            self._complain(verdict, now)
        elif is_late:
            self._complain(
                Reason.TIMEOUT, now, f"the pose came {1e3 * latency_s:.0f} ms after capture; {self._deadline}"
            )

    @property
    def _deadline(self) -> str:
        return f"deadline_ms is {1e3 * self._deadline_s:g}"

    def _complain(self, reason: Reason, now: float, detail: str = "") -> None:
        if reason not in _IN_GOOD_ORDER and now > self._complained_at.get(reason, -math.inf) + _COMPLAINT_S:
            self._complained_at[reason] = now
            log.warning("%s: %s: %s%s", self._name, reason.value, reason.explanation, detail and f" ({detail})")
