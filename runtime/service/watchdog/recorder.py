"""Hands what happens to the process that writes the recording. It never waits, and does its work in small pieces."""

import fcntl
import itertools
import logging
import os
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timezone
from importlib.metadata import version
from pathlib import Path

from msgspec import json

from edgepose.errors import blame
from edgepose.kernels.geometry.camera import Camera
from edgepose.maps.atomic import check_writable
from edgepose.runtime.replay.records import VERSION, Place, Record, Run, topic_of
from edgepose.runtime.replay.run_file import is_run
from edgepose.runtime.replay.schemas import image_prefix
from edgepose.runtime.replay.writer import ENVELOPE
from edgepose.runtime.service.channels import pose_of
from edgepose.runtime.service.child import Child
from edgepose.runtime.service.config import LIDAR, Config
from edgepose.runtime.service.last_pose import LastPose
from edgepose.runtime.service.protocol.inputs import Frame

SLICE_BYTES = 256 << 10  # The watchdog copies no more between two looks at the deadlines.
_PIPE_BYTES = 1 << 20
_MAX_QUEUED_PIXELS, _MAX_QUEUED_RECORDS = 128 << 20, 100_000
_OVERDUE_S, _CLOSING_S = 0.1, 3.0

log = logging.getLogger("edgepose")


@dataclass(frozen=True)
class RecordTo:
    path: Path
    limit_bytes: int


@dataclass(frozen=True)
class _Queued:
    at: float
    encode: Callable[[], tuple[str, bytes]]  # its topic and its first bytes
    pixels: memoryview


class Recorder:
    """One that is not started, or whose writer has ended, ignores what it is given."""

    def __init__(self) -> None:
        self.child = Child("edgepose.runtime.replay.writer", "recorder")
        self.images_dropped = 0
        self._pipe: int | None = None
        self._queue: deque[_Queued] = deque()
        self._parts: list[memoryview] = []  # what is left of the message on its way
        self._queued_pixels, self._epoch_s = 0, time.time() - time.monotonic()

    @property
    def is_recording(self) -> bool:
        return self._pipe is not None

    def start(self, target: RecordTo, config: Config, cameras: Mapping[str, Camera], kept: LastPose | None) -> None:
        file = _create(target.path)
        theirs, self._pipe = os.pipe()
        os.set_blocking(self._pipe, False)
        with suppress(OSError):
            fcntl.fcntl(self._pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        arguments = [target.path, file, theirs, target.limit_bytes]
        self.child.start(list(map(str, arguments)), [file, theirs], time.monotonic())
        os.close(file)
        os.close(theirs)
        mounts = {name: Place.of(mount) for name, table in config.road.items() if (mount := pose_of(table.mount))}
        run = Run(
            VERSION,
            version("edgepose"),
            datetime.now(timezone.utc).isoformat(),
            json.decode(config.to_json()),
            dict(cameras),
            mounts.pop(LIDAR, None),
            mounts,
            Place(list(kept.position), list(kept.orientation)) if kept else None,
        )
        self.add(None, lambda: run)

    def add(self, camera: str | None, make: Callable[[], Record]) -> None:
        """`make` is called later, when there is time."""

        def encode() -> tuple[str, bytes]:
            return topic_of(record := make(), camera), json.encode(record)

        if len(self._queue) >= _MAX_QUEUED_RECORDS:
            log.warning("the recording ends here: its disk does not keep up")
            self._stop()
        if self.is_recording:
            self._queue.append(_Queued(time.monotonic(), encode, memoryview(b"")))

    def add_image(self, camera: str, frame: Frame, pixels: memoryview) -> None:
        if not self.is_recording:
            return
        if self._queued_pixels > _MAX_QUEUED_PIXELS:
            if not self.images_dropped:
                log.warning("the recording's disk does not keep up, so some images are left out")
            self.images_dropped += 1
            return
        kind, prefix = image_prefix(frame, len(pixels))
        self._queued_pixels += len(pixels)
        self._queue.append(_Queued(time.monotonic(), lambda: (f"/{camera}/{kind}", prefix), pixels))

    @property
    def has_work(self) -> bool:
        return bool(self._queue or self._parts)

    def is_overdue(self, now: float) -> bool:
        return bool(self._queue) and now > self._queue[0].at + _OVERDUE_S

    def send_some(self) -> bool:
        """False if the writer cannot take more now."""
        assert self._pipe is not None
        if not self._parts:
            queued = self._queue.popleft()
            (topic, data), pixels = queued.encode(), queued.pixels
            envelope = ENVELOPE.pack(topic.encode(), int(1e9 * (queued.at + self._epoch_s)), len(data) + len(pixels))
            self._parts = [part for part in (memoryview(envelope + data), pixels) if part]
            self._queued_pixels -= len(pixels)
        try:
            sent = os.write(self._pipe, self._parts[0][:SLICE_BYTES])
        except BlockingIOError:
            return False
        except OSError:  # The writer has said why.
            self._stop()
            return False
        self._parts[:1] = [rest] if (rest := self._parts[0][sent:]) else []
        return True

    def close(self) -> None:
        end = time.monotonic() + _CLOSING_S
        while self.has_work and time.monotonic() < end:
            if not self.send_some():
                time.sleep(0.001)
        self._stop()
        while self.child.pid and self.child.exit_status is None and time.monotonic() < end + 1:
            time.sleep(0.01)
        self.child.close()

    def _stop(self) -> None:
        if self._pipe is not None:
            os.close(self._pipe)
        self._pipe, self._queue, self._parts = None, deque(), []


def _create(path: Path) -> int:
    """A service that starts again, as after a power loss, must not erase the run that led up to it."""
    check_writable(path)
    with blame(path):
        if path.exists() and path.stat().st_size:
            if not is_run(path):
                raise ValueError("exists, and is not a recorded run; record to another file")
            names = (path.with_suffix(f".{number}{path.suffix}") for number in itertools.count(1))
            log.info("the earlier recording is now %s", path.rename(next(n for n in names if not n.exists())))
        return os.open(path, os.O_WRONLY | os.O_CREAT, 0o640)
