"""Sends frames and the vehicle's readings to the service."""

from typing import Any

import zmq
from msgspec import msgpack

from edgepose.kernels.arrays import Image
from edgepose.runtime.estimators.image_format import check_format
from edgepose.runtime.service.protocol.endpoints import ClientKeys, Socket, connect, default_inputs
from edgepose.runtime.service.protocol.inputs import AID_TOPICS, Aid, Frame, frame_topic, framed

_QUEUED = 16
_LINGER_MS = 200


class Sender:
    """No method waits. Each returns False if the service is not there, or is not keeping up."""

    def __init__(self, endpoint: str | None = None, keys: ClientKeys | None = None) -> None:
        socket: Socket = zmq.Context.instance().socket(zmq.PUSH)
        socket.sndhwm, socket.immediate = _QUEUED, True
        self._socket = connect(socket, endpoint or default_inputs(), keys)

    def __enter__(self) -> "Sender":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._socket.close(_LINGER_MS)

    def wait_for_service(self, timeout_s: float) -> bool:
        return bool(self._socket.poll(int(1e3 * timeout_s), zmq.POLLOUT))

    def send_image(self, camera: str, image: Image, capture_ns: int) -> bool:
        """An 8-bit grey or BGR array."""
        check_format(image)
        return self.send_frame(camera, *framed(image, capture_ns))

    def send_frame(self, camera: str, frame: Frame, pixels: bytes | memoryview) -> bool:
        return self._send([frame_topic(camera).encode(), msgpack.encode(frame), pixels])

    def send(self, reading: Aid) -> bool:
        return self._send([AID_TOPICS[type(reading)].encode(), msgpack.encode(reading)])

    def _send(self, parts: list[Any]) -> bool:
        try:
            self._socket.send_multipart(parts, zmq.DONTWAIT)
        except zmq.Again:
            return False
        return True
