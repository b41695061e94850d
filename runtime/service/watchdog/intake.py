"""Reads the input socket, and drops and counts whatever should not go further."""

import logging
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import zmq
from msgspec import DecodeError, msgpack

from edgepose.kernels.geometry.camera import Camera
from edgepose.runtime.service.protocol.clock import Clock
from edgepose.runtime.service.protocol.inputs import AID_TOPICS, Aid, Frame, Input, frame_topic
from edgepose.runtime.service.protocol.messages import is_intact
from edgepose.runtime.service.watchdog.binding import Binder
from edgepose.runtime.tracking.history import KEPT_S

Cause = Literal["malformed", "oversized", "stale", "future", "flooding", "unusable", "disconnected"]

MAX_HEADER_BYTES = 1024
_MAX_PART_BYTES = 32 << 20  # or a whole frame, if that is more. A sender of more is disconnected, unread.
_STALE_S, _FUTURE_S = 0.75 * KEPT_S, 0.005
_AID_RATE_HZ = 2000.0
_BURST_S, _LEAST_BURST = 0.1, 8
_QUEUED = 8  # for each sender, which the socket serves in turn
_COMPLAINT_S = 10.0

log = logging.getLogger("edgepose")


class DroppedError(Exception):
    def __init__(self, cause: Cause, detail: str) -> None:
        self.cause, self.detail = cause, detail


@dataclass(frozen=True)
class Arrival:
    """A frame or a reading that passed."""

    camera: str | None
    message: Frame | Aid
    stamp: float  # on the monotonic clock
    pixels: memoryview


class _Stream:
    def __init__(
        self, kind: type[Input], rate_hz: float, name: str | None = None, camera: Camera | None = None
    ) -> None:
        self.decoder, self.name, self.camera = msgpack.Decoder[Any](kind), name, camera
        self._rate_hz, self._burst = rate_hz, max(rate_hz * _BURST_S, _LEAST_BURST)
        self._tokens, self._counted_at, self._newest = self._burst, 0.0, -math.inf

    def admit(self, stamp: float, now: float) -> None:
        if stamp > now + _FUTURE_S:
            raise DroppedError("future", f"capture_ns is {stamp - now:.3f} s ahead of the service's clock")
        if stamp < now - _STALE_S:
            raise DroppedError("stale", f"capture_ns is {now - stamp:.3f} s behind the service's clock")
        if stamp < self._newest + 1e-6:
            raise DroppedError("stale", "capture_ns is not after that of the message before")
        self._tokens, self._counted_at = min(self._tokens + (now - self._counted_at) * self._rate_hz, self._burst), now
        if self._tokens < 1:
            raise DroppedError("flooding", f"over {self._rate_hz:g} a second; a camera's limit is twice its rate_hz")
        self._tokens, self._newest = self._tokens - 1, stamp


def largest_frame_bytes(camera: Camera) -> int:
    return 3 * camera.width * camera.height


class Intake:
    def __init__(self, binder: Binder, clock: Clock, cameras: Mapping[str, tuple[Camera, float]]) -> None:
        """Each camera comes with its usual rate."""
        self.drops, self._clock = Counter[str](), clock
        self._complained_at: dict[Cause, float] = {}
        self._streams = {topic.encode(): _Stream(kind, _AID_RATE_HZ) for kind, topic in AID_TOPICS.items()}
        for name, (camera, rate_hz) in cameras.items():
            self._streams[frame_topic(name).encode()] = _Stream(Frame, 2 * rate_hz, name, camera)
        self.socket = binder.context.socket(zmq.PULL)
        self.socket.rcvhwm = _QUEUED
        self.socket.maxmsgsize = max(_MAX_PART_BYTES, *(2 * largest_frame_bytes(each) for each, _ in cameras.values()))
        self._monitor = self.socket.get_monitor_socket(zmq.EVENT_DISCONNECTED)
        binder.bind(self.socket, "inputs")

    def receive(self, now: float) -> Arrival | None:
        """The one message that waits, unless it is dropped."""
        parts = [self.socket.recv(copy=False)]
        while parts[-1].more:
            parts[3:] = [self.socket.recv(copy=False)]  # A fourth part is enough to refuse it.
        try:
            return self._checked([part.buffer for part in parts], now)
        except DroppedError as dropped:
            self.drop(bytes(parts[0].buffer[:40]), dropped, now)
            return None

    def drop(self, topic: bytes, dropped: DroppedError, now: float) -> None:
        self.drops[dropped.cause] += 1
        if now > self._complained_at.get(dropped.cause, -math.inf) + _COMPLAINT_S:
            self._complained_at[dropped.cause] = now
            log.warning("dropped %s as %s: %s", repr(topic)[1:], dropped.cause, repr(dropped.detail[:200])[1:-1])

    def count_disconnections(self) -> None:
        while self._monitor.poll(0):
            self._monitor.recv_multipart()
            self.drops["disconnected"] += 1

    def _checked(self, parts: list[memoryview], now: float) -> Arrival:
        if max(map(len, parts[:2])) > MAX_HEADER_BYTES:
            raise DroppedError("oversized", f"a topic or header has over {MAX_HEADER_BYTES} bytes")
        stream = self._streams.get(bytes(parts[0]))
        if stream is None or len(parts) != (3 if stream.camera else 2):
            raise DroppedError("malformed", "the topic is not known, or has another number of parts")
        try:
            message = stream.decoder.decode(parts[1])
        except (DecodeError, UnicodeDecodeError) as error:
            raise DroppedError("malformed", str(error)) from None
        if message.crc is not None and not is_intact(bytes(parts[0]), bytes(parts[1])):
            raise DroppedError("malformed", "its crc is wrong")
        if message.clock not in (None, self._clock):
            raise DroppedError("malformed", f"the service's clock is {self._clock.value}")
        if stream.camera:
            _check_pixels(message, len(parts[2]), stream.camera)
        stamp = self._clock.to_monotonic(message.capture_ns)
        stream.admit(stamp, now)
        return Arrival(stream.name, message, stamp, parts[-1])


def _check_pixels(frame: Frame, size: int, camera: Camera) -> None:
    if size > largest_frame_bytes(camera):
        raise DroppedError("oversized", f"{size} bytes are more than a {camera.width}x{camera.height} frame has")
    if (frame.width, frame.height) != (camera.width, camera.height):
        calibrated = f"{camera.width}x{camera.height}"
        raise DroppedError("malformed", f"it is {frame.width}x{frame.height}, but the calibration is for {calibrated}")
    if frame.encoding == "nv12" and (frame.width % 2 or frame.height % 2):
        raise DroppedError("malformed", "NV12 needs an even width and height")
    if size == 0 or frame.raw_bytes not in (None, size):
        raise DroppedError("malformed", f"{size} bytes are not a whole {frame.encoding} frame without padding")
