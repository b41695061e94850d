"""Plays recorded things at the rate at which they happened."""

import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")

_MAX_LAG_S = 0.2


def scheduled(items: Iterable[tuple[float, Item]]) -> Iterator[tuple[float, Item]]:
    """Each is yielded when its stamp is due, with that time on the monotonic clock. After a stall, the play goes on
    from there, and does not rush."""
    offset_s = None
    for stamp, item in items:
        now = time.monotonic()
        if offset_s is None or now > stamp + offset_s + _MAX_LAG_S:
            offset_s = now - stamp
        time.sleep(max(stamp + offset_s - now, 0))
        yield stamp + offset_s, item


def paced(items: Iterable[tuple[float, Item]]) -> Iterator[Item]:
    return (item for _, item in scheduled(items))
