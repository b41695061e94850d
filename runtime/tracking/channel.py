"""Keeps the contract for one camera: each admitted frame gets exactly one answer, before its deadline.

Every method is told the time, so the watchdog drives it from the real clock, and a replay from any other.
"""

import math
from collections import deque
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from statistics import median
from typing import Generic, TypeVar

from edgepose.runtime.estimators.request import Request, Result
from edgepose.runtime.integrity.estimate import Estimate
from edgepose.runtime.integrity.protection import protection_m
from edgepose.runtime.integrity.status import Reason, Status
from edgepose.runtime.tracking.policy import Budget, Policy
from edgepose.runtime.tracking.sighting import Placed

Pixels = TypeVar("Pixels")

_MARGIN_S, _MARGIN_SHARE = 0.0015, 0.1  # of the deadline, kept for waking up and sending
_SILENT_PERIODS = 1.5
_HOPELESS_STEPS, _HOPELESS_SHARE, _TAKEN_UP_S = 0.5, 0.3, 0.005
_TIMED_JOBS, _JITTER = 7, 1.15  # A step is planned as this much longer than the median of those.


@dataclass(frozen=True)
class Answer:
    """What is said of one frame, or of a moment at which one is missing."""

    capture_ns: int
    stamp: float
    given_at: float
    estimate: Estimate  # It has a pose, of the camera, only if that may be published as measured.
    prediction: Placed | None = None
    source: str | None = None  # of the measurement
    vehicle: Placed | None = None  # as measured, if the camera has a mount

    @property
    def status(self) -> Status:
        return Status.PREDICTED if self.prediction else self.estimate.status

    @property
    def placed(self) -> Placed | None:
        """What is published: the vehicle's pose if a road camera has a mount, and otherwise the camera's."""
        pose, covariance = self.estimate.pose, self.estimate.covariance
        return self.vehicle or ((pose, covariance) if pose and covariance is not None else self.prediction)

    @property
    def protection_m(self) -> float | None:
        return protection_m(self.placed[1]) if self.placed else None


@dataclass
class Ticket(Generic[Pixels]):
    capture_ns: int
    stamp: float
    arrived_at: float
    pixels: Pixels
    has_queued: bool = False  # behind another frame
    is_answered: bool = False


@dataclass(frozen=True)
class Job(Generic[Pixels]):
    ticket: Ticket[Pixels]
    request: Request
    began_at: float


class Channel(Generic[Pixels]):
    def __init__(self, policy: Policy, deadline_s: float, period_s: float, publish: Callable[[Answer], None]) -> None:
        self.policy, self.deadline_s = policy, deadline_s
        self.verdict: Reason | None = None  # on the last frame that the estimator finished, in time or not
        self.step_ms = 0.0
        self.job: Job[Pixels] | None = None
        self._publish, self._period_s = publish, period_s
        self._patience_s = self.deadline_s * (1 - _MARGIN_SHARE) - _MARGIN_S
        self._steps_ms: deque[float] = deque(maxlen=_TIMED_JOBS)
        self._silent_at, self._has_worker = -math.inf, False
        self._waiting: Ticket[Pixels] | None = None

    def attach(self, step_ms: float) -> None:
        """A worker is ready. Its own estimate of a step serves until frames have been timed."""
        self._has_worker, self.step_ms = True, self.step_ms or step_ms

    def detach(self, now: float) -> None:
        for ticket in self._open_tickets():
            self._refuse(ticket, now, Reason.WORKER_DOWN)
        self._has_worker, self.job, self._waiting, self.verdict = False, None, None, None

    def admit(self, ticket: Ticket[Pixels]) -> None:
        now = ticket.arrived_at
        self._silent_at = now + _SILENT_PERIODS * self._period_s
        if now >= self._due_at(ticket):  # It may still correct the tracker.
            self._refuse(ticket, now, Reason.LATE_INPUT)
        if not self._has_worker:
            self._refuse(ticket, now, Reason.WORKER_DOWN)
            return
        if self._waiting:
            self._refuse(self._waiting, now, Reason.SUPERSEDED)
        self._waiting, ticket.has_queued = ticket, self.job is not None

    @property
    def can_dispatch(self) -> bool:
        return self._waiting is not None and self.job is None

    def claim(self, now: float) -> tuple[bool, float]:
        """Of the waiting frame on the estimator: whether it can still make its deadline, and what it is worth."""
        assert self._waiting is not None
        return now + self.step_ms / 1e3 <= self._due_at(self._waiting), self.policy.worth(self._waiting.stamp)

    def dispatch(self, now: float) -> Job[Pixels] | None:
        """The work on the newest frame, unless that is pointless."""
        ticket, self._waiting = self._waiting, None
        assert ticket is not None and self.job is None
        if self._would_only_delay_the_next(ticket, now):
            self._refuse(ticket, now, self.verdict or Reason.TIMEOUT)
            return None
        next_at = ticket.arrived_at + self._period_s
        budget = Budget(1e3 * (self._due_at(ticket) - now), 1e3 * (next_at - now), _JITTER * self.step_ms)
        if request := self.policy.plan(ticket.stamp, budget):
            self.job = Job(ticket, request, now)
        else:
            self._refuse(ticket, now, Reason.NO_GUESS)
        return self.job

    def finish(self, result: Result, now: float) -> None:
        job, self.job = self.job, None
        assert job is not None
        ticket, verdict = job.ticket, self.policy.update(job.request, result)
        self.verdict, estimate = verdict.reason, verdict.estimate or result.estimate
        if self.verdict or now > self._due_at(ticket):
            self._refuse(ticket, now, self.verdict or Reason.TIMEOUT, result.estimate)
        elif not ticket.is_answered:
            ticket.is_answered = True
            self._publish(Answer(ticket.capture_ns, ticket.stamp, now, estimate, None, result.source, verdict.vehicle))
        self.policy.review(job.request, result)
        if result.steps:
            self._steps_ms.append(1e3 * (now - job.began_at) / result.steps)
            self.step_ms = median(self._steps_ms)

    @property
    def due_at(self) -> float:
        """When `tick` next has something to say."""
        return min([self._silent_at, *map(self._given_up_at, self._open_tickets())])

    def tick(self, now: float, now_ns: int) -> None:
        """`now_ns` is the same moment, on the messages' clock. An overdue frame gets the estimator's last verdict, so
        that a slow search does not hide why it is needed."""
        for ticket in self._open_tickets():
            if now >= self._given_up_at(ticket):
                is_skipped = self.job is None  # Only another camera can have kept it waiting.
                self._refuse(ticket, now, Reason.SKIPPED if is_skipped else self.verdict or Reason.TIMEOUT)
        if self._silent_at == -math.inf:
            self._silent_at = now + self._period_s
        elif now >= self._silent_at:
            self._silent_at += self._period_s * math.ceil((now - self._silent_at) / self._period_s + 1e-4)
            self._publish(Answer(now_ns, now, now, Estimate(reason=Reason.NO_FRAME), self.policy.predict(now)))

    def _would_only_delay_the_next(self, ticket: Ticket[Pixels], now: float) -> bool:
        """If a step takes longer than a period, frames queue, and each would end a little later than the last."""
        step_s, due_at = self.step_ms / 1e3, self._due_at(ticket)
        is_too_late = ticket.has_queued and ticket.arrived_at + step_s <= due_at < now + _JITTER * step_s
        delays_the_next = now + 2 * _JITTER * step_s > due_at + self._period_s
        return is_too_late and delays_the_next and self.policy.is_following(ticket.stamp)

    def _due_at(self, ticket: Ticket[Pixels]) -> float:
        return ticket.stamp + self._patience_s

    def _given_up_at(self, ticket: Ticket[Pixels]) -> float:
        """A frame that still waits with half a step to go cannot be measured in time, so it is answered then. A rig's
        frames fall due together, and the margin alone would not do for them all, behind another's result."""
        due_at = self._due_at(ticket)
        if ticket is not self._waiting:
            return due_at
        lead_s = min(_HOPELESS_STEPS * self.step_ms / 1e3, _HOPELESS_SHARE * self._patience_s)
        return min(max(due_at - lead_s, ticket.arrived_at + _TAKEN_UP_S), due_at)

    def _open_tickets(self) -> list[Ticket[Pixels]]:
        tickets = (self.job and self.job.ticket, self._waiting)
        return [ticket for ticket in tickets if ticket and not ticket.is_answered]

    def _refuse(self, ticket: Ticket[Pixels], now: float, reason: Reason, estimate: Estimate | None = None) -> None:
        if not ticket.is_answered:
            ticket.is_answered = True
            refusal = replace(estimate or Estimate(), pose=None, covariance=None, reason=reason)
            self._publish(Answer(ticket.capture_ns, ticket.stamp, now, refusal, self.policy.predict(ticket.stamp)))


def next_to_work(channels: Collection[Channel[Pixels]], now: float) -> Channel[Pixels] | None:
    """Of channels that share an estimator, the one whose frame it should take. None while it is busy, or none waits."""
    waiting = [] if any(channel.job for channel in channels) else [each for each in channels if each.can_dispatch]
    return max(waiting, key=lambda channel: channel.claim(now)) if len(waiting) > 1 else next(iter(waiting), None)
