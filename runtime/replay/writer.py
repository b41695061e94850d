"""The process that writes a run's MCAP file, so that no disk can hold up the watchdog."""

import os
import select
import struct
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from mcap.writer import CompressionType, Writer

from edgepose.runtime.replay.records import IMAGE, JPEG, LIBRARY
from edgepose.runtime.replay.schemas import schema_of

ENVELOPE = struct.Struct("<48sQI")  # before each message in the pipe: its topic, its time and its size

_SYNC_S = 1.0
_NICENESS = 10
_IMAGE_SHARE = 0.9  # of the limit. Decisions are far smaller, so they go on for far longer.
_SPARE_FOR_IMAGES, _SPARE = 1 << 30, 128 << 20  # bytes that are left free on the disk
_INDEX_SHARE, _SUMMARY_BYTES = 0.01, 64 << 10  # kept for the file's end
_OVERHEAD_BYTES = 64  # of a message


class FullError(Exception):
    pass


class RunWriter:
    def __init__(self, file: BinaryIO, limit_bytes: int) -> None:
        self._file, self._channels = file, dict[str, int]()
        self._limit, self._size = (1 - _INDEX_SHARE) * limit_bytes - _SUMMARY_BYTES, 0
        self._writer = Writer(file, compression=CompressionType.NONE)
        self._writer.start(library=LIBRARY)
        self.keeps_images, self._free = True, 0
        self.sync()

    def add(self, topic: str, time_ns: int, data: bytes) -> None:
        """Raises `FullError` at the limit, so that what was kept has no gap but for images."""
        kind, size = topic.rpartition("/")[2], len(data) + _OVERHEAD_BYTES
        if kind in (IMAGE, JPEG):
            self.keeps_images &= self._size + size < _IMAGE_SHARE * self._limit and self._free > _SPARE_FOR_IMAGES
            if not self.keeps_images:
                return
        if self._size + size > self._limit or self._free < _SPARE:
            raise FullError("the disk is nearly full" if self._free < _SPARE else "it has reached its limit")
        if topic not in self._channels:
            name, encoding, text, message_encoding = schema_of(kind)
            schema = self._writer.register_schema(name, encoding, text)
            self._channels[topic] = self._writer.register_channel(topic, message_encoding, schema)
        self._writer.add_message(self._channels[topic], time_ns, data, time_ns)
        self._size, self._free = self._size + size, self._free - size

    def sync(self) -> None:
        """What was added now outlives a power loss, and takes no more of the page cache from the map."""
        self._writer.flush()  # type: ignore[no-untyped-call]
        os.fsync(self._file.fileno())
        os.posix_fadvise(self._file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        disk = os.fstatvfs(self._file.fileno())
        self._size, self._free = self._file.tell(), disk.f_bavail * disk.f_frsize

    def finish(self) -> None:
        self._writer.finish()  # type: ignore[no-untyped-call]
        self._file.flush()
        os.fsync(self._file.fileno())


def main(name: str, file_fd: str, pipe_fd: str, limit_bytes: str) -> None:
    os.nice(_NICENESS)
    with suppress(OSError):
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
        Path("/proc/self/autogroup").write_text(str(_NICENESS))  # On a desktop, a session is scheduled as one.
    try:
        with open(int(file_fd), "wb") as file, open(int(pipe_fd), "rb") as pipe:  # noqa: PTH123
            writer = RunWriter(file, int(limit_bytes))
            try:
                _copy(pipe, writer, name)
            finally:
                writer.finish()
    except (FullError, OSError) as error:
        sys.exit(f"edgepose: {name}: the recording ends here: {getattr(error, 'strerror', None) or error}")


def _copy(pipe: BinaryIO, writer: RunWriter, name: str) -> None:
    """Health comes once a second, so it never waits for long."""
    synced_at = time.monotonic()
    while len(envelope := pipe.read(ENVELOPE.size)) == ENVELOPE.size:
        topic, time_ns, size = ENVELOPE.unpack(envelope)
        if len(data := pipe.read(size)) < size:
            return
        kept_images = writer.keeps_images
        writer.add(topic.rstrip(b"\0").decode(), time_ns, data)
        if kept_images and not writer.keeps_images and select.select([], [2], [], 0)[1]:
            print(f"edgepose: {name}: has no more room for images; all else is still recorded", file=sys.stderr)
        if time.monotonic() > synced_at + _SYNC_S:
            writer.sync()
            synced_at = time.monotonic()
