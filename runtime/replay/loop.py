"""The offline loop: cameras' channels on a simulated clock, with one worker that takes a chosen time."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Generic

from edgepose.runtime.estimators.request import Request, Result
from edgepose.runtime.service.protocol.inputs import Aid
from edgepose.runtime.tracking.channel import Channel, Pixels, Ticket, next_to_work
from edgepose.runtime.tracking.sensors import UnusableError


class Loop(Generic[Pixels]):
    def __init__(
        self,
        channels: Mapping[str, Channel[Pixels]],
        measures: Mapping[str, Callable[[Pixels, Request], Result]],
        step_ms: float,
    ) -> None:
        """`step_ms` is the time of a tracked frame. At zero every answer is instant, and no budget runs out."""
        self.channels, self._step_s = channels, step_ms / 1e3
        self._measures = {channel: measures[name] for name, channel in channels.items()}
        self._pending: tuple[float, Channel[Pixels], Result] | None = None
        for channel in channels.values():
            channel.attach(step_ms)

    def admit(self, camera: str, ticket: Ticket[Pixels]) -> None:
        self.advance(ticket.arrived_at)
        self.channels[camera].admit(ticket)
        self._dispatch(ticket.arrived_at)
        self.advance(ticket.arrived_at)

    def advance(self, until: float) -> None:
        """Call it before a reading goes to the tracker, and with infinity at the end."""
        while self._pending:
            done_at, worked, result = self._pending
            heard = (channel for channel in self.channels.values() if channel.due_at > -math.inf)
            due = min(heard, key=lambda channel: channel.due_at, default=worked)
            if (now := min(done_at, due.due_at)) > until:
                return
            if now < done_at:
                due.tick(now, round(1e9 * now))
            else:
                self._pending = None
                worked.finish(result, now)
                self._dispatch(now)

    def _dispatch(self, now: float) -> None:
        while channel := next_to_work(self.channels.values(), now):
            if job := channel.dispatch(now):
                result = self._measures[channel](job.ticket.pixels, job.request)
                self._pending = now + self._step_s * result.steps, channel, result


def aid(channels: Mapping[str, Channel[Pixels]], message: Aid, stamp: float) -> None:
    """Gives a reading to the tracker that they share. One that it cannot use is dropped, as by the service."""
    with suppress(UnusableError):
        next(iter(channels.values())).policy.aid(message, stamp)
