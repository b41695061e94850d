"""Takes cameras' channels through a recording: with the timing that was recorded, or with a chosen latency."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

from edgepose.kernels.arrays import Image
from edgepose.runtime.estimators.request import Request, Result
from edgepose.runtime.replay.feed import Event, Exposure
from edgepose.runtime.replay.loop import Loop, aid
from edgepose.runtime.replay.records import Arrival, Dispatch, Outcome, Reading, Tick, Worker
from edgepose.runtime.replay.run_file import Entry
from edgepose.runtime.service.protocol.inputs import Aid, Frame, framed
from edgepose.runtime.tracking.channel import Channel, Ticket


@dataclass(frozen=True)
class Picture:
    frame: Frame
    pixels: memoryview | None  # None if they were not recorded


Measure = Callable[[Picture, Request], Result]
Input = tuple[float, tuple[Aid, float] | tuple[str, Ticket[Picture]]]  # on arrival: a stamped reading, or a frame


def as_recorded(
    entries: Iterable[Entry], channels: Mapping[str, Channel[Picture]], load: Callable[[str, Worker], Measure | None]
) -> Iterator[bool]:
    """Every call that the watchdog made, at the same time. Says for each result whether it was computed again.

    `load` gives an estimator like the recorded worker's, if this computer has one. Otherwise, and from the first frame
    without pixels, the recorded results are used: an estimator may carry its state from frame to frame.
    Raises `ValueError` if a recorded result does not answer the request that is made now.
    """
    measures, asked = dict[str, Measure | None](), Dispatch(0.0)
    for entry in entries:
        record, camera = entry.record, entry.camera or ""
        if isinstance(record, Reading):
            aid(channels, record.message, record.stamp)
        if (channel := channels.get(camera)) is None:
            continue
        match record:
            case Arrival():
                channel.admit(_ticket(record, entry))
            case Tick():
                channel.tick(record.at, record.now_ns)
            case Worker(runs_on=None):
                channel.detach(record.at)
            case Worker():
                measures[camera] = load(camera, record)
                channel.attach(record.step_ms)
            case Dispatch() if channel.can_dispatch:
                asked = record
                channel.dispatch(record.at)
            case Outcome() if job := channel.job:
                measure = measures[camera] = measures.get(camera) if job.ticket.pixels.pixels else None
                if not (measure or _is_the_same(asked, job.request)):
                    raise ValueError(
                        "this config or release asks for other work than the recorded one did; give --latency-ms"
                    )
                channel.finish(measure(job.ticket.pixels, job.request) if measure else record.result, record.at)
                yield measure is not None


def simulated(inputs: Iterable[Input], loop: Loop[Picture]) -> Iterator[None]:
    """Yields after each frame."""
    for at, item in inputs:
        match item:
            case str(camera), Ticket() as ticket:
                loop.admit(camera, ticket)
                yield
            case message, stamp:
                loop.advance(at)
                aid(loop.channels, message, stamp)
    loop.advance(math.inf)


def inputs_of_run(entries: Iterable[Entry]) -> Iterator[Input]:
    """Each when it arrived. Frames whose pixels were not kept are left out."""
    for entry in entries:
        if isinstance(record := entry.record, Reading):
            yield record.at, (record.message, record.stamp)
        elif isinstance(record, Arrival) and entry.pixels and entry.camera:
            yield record.at, (entry.camera, _ticket(record, entry))


def inputs_of_feed(events: Iterable[Event]) -> Iterator[Input]:
    """Each arrives at its own stamp."""
    for stamp, event in events:
        yield stamp, (event.camera, _ticket_of(stamp, event())) if isinstance(event, Exposure) else (event, stamp)


def _ticket_of(stamp: float, image: Image) -> Ticket[Picture]:
    frame, pixels = framed(image, round(1e9 * stamp))
    return Ticket(frame.capture_ns, stamp, stamp, Picture(frame, pixels))


def _ticket(arrival: Arrival, entry: Entry) -> Ticket[Picture]:
    picture = Picture(arrival.frame, entry.pixels)
    return Ticket(arrival.frame.capture_ns, arrival.stamp, arrival.at, picture)


def _is_the_same(asked: Dispatch, request: Request) -> bool:
    origins = [start.origin for start in asked.starts]
    return asked.stamp == request.stamp and origins == [start.origin for start in request.starts]
