"""A whole drive through the vehicle's tracker, on a simulated clock."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from functools import partial

from edgepose.runtime.estimators.request import Estimator, Request, Result
from edgepose.runtime.integrity.status import Reason
from edgepose.runtime.replay.feed import Event, Exposure
from edgepose.runtime.replay.loop import Loop, aid
from edgepose.runtime.tracking.channel import Answer, Channel, Ticket
from edgepose.runtime.tracking.state import State
from edgepose.runtime.tracking.tracker import RigTracker

Output = tuple[str, Answer] | tuple[None, State]


def play(
    tracker: RigTracker,
    estimators: Mapping[str, Estimator],
    events: Iterable[Event],
    step_ms: float = 0.0,
    deadline_ms: float = math.inf,
    period_s: float = math.inf,
    state_hz: float = 0.0,
) -> Iterator[Output]:
    """Each frame's answer with its camera's name, and each valid state. An event arrives at its stamp, or with the one
    before it if that is later. An image is loaded only if it is worked on."""
    outputs = deque[Output]()

    def publish(camera: str, answer: Answer) -> None:
        if answer.estimate.reason is not Reason.NO_FRAME:
            outputs.append((camera, answer))

    def measure(exposure: Exposure, request: Request) -> Result:
        return estimators[exposure.camera].measure(exposure(), request)

    channels = {
        name: Channel[Exposure](tracker.policy(name), deadline_ms / 1e3, period_s, partial(publish, name))
        for name in estimators
    }
    loop, now, tick = Loop(channels, dict.fromkeys(estimators, measure), step_ms), -math.inf, None
    for stamp, event in events:
        now = max(now, stamp)
        tick = math.ceil(now * state_hz) if tick is None else tick
        while state_hz and (at := tick / state_hz) < now:
            loop.advance(at)
            if state := tracker.state(at):
                outputs.append((None, state))
            tick += 1
        loop.advance(now)
        if isinstance(event, Exposure):
            loop.admit(event.camera, Ticket(round(1e9 * stamp), stamp, now, event))
        else:
            aid(channels, event, stamp)
        while outputs:
            yield outputs.popleft()
    loop.advance(math.inf)
    yield from outputs
