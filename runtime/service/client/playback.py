"""Sends a recording to the service as if it were happening now."""

import itertools
import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from msgspec import structs

from edgepose.kernels.arrays import Image
from edgepose.runtime.replay.feed import Event, Exposure
from edgepose.runtime.service.client.pacing import scheduled
from edgepose.runtime.service.client.sender import Sender
from edgepose.runtime.service.protocol.clock import Clock
from edgepose.runtime.service.protocol.inputs import Aid, Frame, Input, framed

_PAUSE_S = 0.1  # between laps
_IMAGES_AHEAD = 12  # more than a rig takes at one moment

_Item = Aid | tuple[str, Image, float]  # An image has its camera and its recorded stamp beside it.


@dataclass(frozen=True)
class Played:
    camera: str
    frame: Frame
    was_sent: bool


def play(events: Callable[[], Iterable[Event]], sender: Sender, clock: Clock, loop: bool) -> Iterator[Played]:
    """Stamps keep their recorded spacing, however long the sending takes."""
    for due_at, item in scheduled(_read_ahead(_laps(events, loop))):
        capture_ns = round(1e9 * due_at) + (0 if clock is Clock.MONOTONIC else clock.now_ns() - time.monotonic_ns())
        if isinstance(item, Input):
            sender.send(structs.replace(item, capture_ns=capture_ns, clock=None, crc=None))
        else:
            camera, image, stamp = item
            frame, pixels = framed(image, capture_ns, round(1e9 * stamp))
            yield Played(camera, frame, sender.send_frame(camera, frame, pixels))


def _laps(events: Callable[[], Iterable[Event]], loop: bool) -> Iterator[list[tuple[float, _Item]]]:
    """Each image, decoded, after the readings that lead up to it."""
    end_s = 0.0
    for _ in itertools.count() if loop else [0]:
        offset_s, batch = math.nan, list[tuple[float, _Item]]()
        for stamp, event in events():
            offset_s = end_s + _PAUSE_S - stamp if math.isnan(offset_s) else offset_s
            batch.append((stamp + offset_s, (event.camera, event(), stamp) if isinstance(event, Exposure) else event))
            if isinstance(event, Exposure):
                yield batch
                end_s, batch = max(end_s, stamp + offset_s), []


def _read_ahead(batches: Iterator[list[tuple[float, _Item]]]) -> Iterator[tuple[float, _Item]]:
    """In another thread, so that each leaves on time."""
    with ThreadPoolExecutor(1) as reader:
        coming = deque(reader.submit(next, batches, None) for _ in range(_IMAGES_AHEAD))
        coming[-1].result()
        while batch := coming.popleft().result():
            coming.append(reader.submit(next, batches, None))
            yield from batch
