"""Sleeps until an input or a worker's note comes, or until a time. ZeroMQ's own poll counts only whole milliseconds."""

import select
from typing import cast

import zmq

from edgepose.runtime.service.protocol.endpoints import Socket


class Waiter:
    def __init__(self, inputs: Socket) -> None:
        self._inputs, self._signal = inputs, cast(int, inputs.get(zmq.FD))
        self.lines = select.epoll()  # The workers' are registered here.
        self.lines.register(self._signal, select.EPOLLIN)

    @property
    def has_input(self) -> bool:
        """Asking also clears the socket's signal, which says only that something has changed."""
        return bool(cast(int, self._inputs.get(zmq.EVENTS)) & 1)

    def wait(self, seconds: float) -> list[int]:
        """The lines that can be read."""
        if seconds > 0 and not self.has_input:
            select.select([self.lines], [], [], seconds)
        return [descriptor for descriptor, _ in self.lines.poll(0) if descriptor != self._signal]
