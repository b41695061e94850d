"""Hears the service, and lets only intact, new and fresh messages through. It loads neither Numba nor ONNX Runtime."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import zmq
from msgspec import DecodeError, msgpack

from edgepose.runtime.service.protocol.endpoints import ClientKeys, connect, default_poses
from edgepose.runtime.service.protocol.messages import HEALTH, VERSION, Health, Message, is_intact, kind_of

_FUTURE_MS = 5.0


@dataclass
class Faults:
    """Counts of messages."""

    corrupt: int = 0  # a wrong checksum, version or form
    lost: int = 0
    repeated: int = 0
    stale: int = 0  # too old, or from the future
    restarts: int = 0  # of the service


class Subscriber:
    def __init__(
        self,
        endpoint: str | None = None,
        topics: Sequence[str] = ("pose.", HEALTH),
        max_age_ms: float = 100.0,
        keys: ClientKeys | None = None,
    ) -> None:
        """`topics` are prefixes. A pose's age counts from its capture, and that of anything else from its sending."""
        self.faults = Faults()
        self._max_age_ms = max_age_ms
        self._last: dict[bytes, tuple[int, int]] = {}
        self._socket = connect(zmq.Context.instance().socket(zmq.SUB), endpoint or default_poses(), keys)
        for topic in topics:
            self._socket.subscribe(topic)

    def __enter__(self) -> "Subscriber":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[Message]:
        return iter(self.receive, None)

    def close(self) -> None:
        self._socket.close()

    def receive(self, timeout_s: float | None = None) -> Message | None:
        """None if nothing good came in time. Silence means that there is no pose."""
        end = time.monotonic() + (timeout_s or 0)
        while self._socket.poll(None if timeout_s is None else max(math.ceil(1e3 * (end - time.monotonic())), 0)):
            message = self._checked(self._socket.recv_multipart())
            if message is not None:
                return message
            if timeout_s and time.monotonic() > end:
                break
        return None

    def _checked(self, parts: list[bytes]) -> Message | None:
        message = _decoded(parts)
        if message is None:
            self.faults.corrupt += 1
            return None
        boot_id, seq = self._last.get(parts[0], (message.boot_id, message.seq - 1))
        if boot_id != message.boot_id:
            self.faults.restarts += 1
        elif message.seq <= seq:
            self.faults.repeated += 1
            return None
        else:
            self.faults.lost += message.seq - seq - 1
        self._last[parts[0]] = message.boot_id, message.seq
        born_ns = message.publish_ns if isinstance(message, Health) or not message.position else message.capture_ns
        if not -_FUTURE_MS <= (message.clock.now_ns() - born_ns) / 1e6 <= self._max_age_ms:
            self.faults.stale += 1
            return None
        return message


def _decoded(parts: list[bytes]) -> Message | None:
    if len(parts) != 2 or not is_intact(*parts):
        return None
    try:
        message: Message = msgpack.decode(parts[1], type=kind_of(parts[0].decode(errors="replace")))
    except DecodeError:
        return None
    return message if message.version == VERSION else None
