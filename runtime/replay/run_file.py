"""Reads a recorded run, as far as it was written."""

import struct
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mcap.exceptions import McapError
from mcap.reader import SeekingReader
from mcap.records import Channel, Footer, Header, Message
from mcap.stream_reader import CRCValidationError, StreamReader
from msgspec import json

from edgepose.errors import blame
from edgepose.runtime.replay.records import IMAGE, JPEG, KINDS, LIBRARY, RUN, VERSION, Arrival, Record, Run
from edgepose.runtime.replay.schemas import image_prefix

_MAX_RECORD_BYTES = 1 << 30  # above the largest frame that a calibration allows
_MAX_HEADER_BYTES = 1 << 10
_BROKEN = (McapError, CRCValidationError, struct.error, UnicodeDecodeError, OverflowError)


@dataclass(frozen=True)
class Entry:
    camera: str | None
    record: Record
    pixels: memoryview | None = None  # of an `Arrival`, if they were kept


def is_run(path: Path) -> bool:
    with suppress(OSError, *_BROKEN), path.open("rb") as file:
        header = next(StreamReader(file, record_size_limit=_MAX_HEADER_BYTES).records)
        return isinstance(header, Header) and header.library == LIBRARY
    return False


class RunFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.is_whole = False  # known once `entries` has ended
        with blame(path, RecursionError, KeyError, TypeError):
            topic, data = next(self._messages(), ("", b""))
            if topic != f"/{RUN}":
                raise ValueError("ends before its first record")
            if (version := json.decode(data)["version"]) != VERSION:
                raise ValueError(f"is a recording of version {version}, and this release reads version {VERSION}")
            self.run = json.decode(data, type=Run)

    def entries(self, cameras: Collection[str] | None = None) -> Iterator[Entry]:
        """In the order in which they happened: the vehicle's, and those of these `cameras` or of all."""
        decoders: dict[str, json.Decoder[Any]] = {kind: json.Decoder(each) for kind, each in KINDS.items()}
        image = b""
        with blame(self.path, RecursionError):
            for topic, data in self._messages():
                name, _, kind = topic.lstrip("/").rpartition("/")
                if name and cameras is not None and name not in cameras:
                    continue
                if kind in (IMAGE, JPEG):
                    image = data
                elif kind in decoders:
                    record, pixels = decoders[kind].decode(data), None
                    if isinstance(record, Arrival) and image:
                        pixels, image = memoryview(image)[len(image_prefix(record.frame, 0)[1]) :], b""
                    yield Entry(name or None, record, pixels)

    def image_count(self, camera: str) -> int:
        """From the file's summary. One that was cut short has none, and is read through."""
        topics = f"/{camera}/{IMAGE}", f"/{camera}/{JPEG}"
        with blame(self.path), self.path.open("rb") as file, suppress(*_BROKEN, ValueError):
            summary = SeekingReader(file, record_size_limit=_MAX_RECORD_BYTES).get_summary()
            if summary and summary.statistics:
                counts = summary.statistics.channel_message_counts
                return sum(counts.get(each.id, 0) for each in summary.channels.values() if each.topic in topics)
        with blame(self.path):
            return sum(topic in topics for topic, _ in self._messages())

    def _messages(self) -> Iterator[tuple[str, bytes]]:
        """A chunk that is cut or fails its checksum ends them: a power loss leaves either."""
        topics: dict[int, str] = {}
        with self.path.open("rb") as file, suppress(*_BROKEN):
            for record in StreamReader(file, validate_crcs=True, record_size_limit=_MAX_RECORD_BYTES).records:
                if isinstance(record, Channel):
                    topics[record.id] = record.topic
                elif isinstance(record, Message):
                    yield topics.get(record.channel_id, ""), record.data
                elif isinstance(record, Footer):
                    self.is_whole = True
