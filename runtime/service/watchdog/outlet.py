"""Numbers, stamps and publishes the service's messages."""

import secrets
import threading
from collections import Counter

import zmq

from edgepose.runtime.service.protocol.clock import Clock
from edgepose.runtime.service.protocol.messages import Message, sealed, topic_of
from edgepose.runtime.service.watchdog.binding import Binder

_QUEUED = 200  # for a subscriber that does not read
_MAX_SUBSCRIPTION_BYTES = 4096


class Outlet:
    def __init__(self, binder: Binder, clock: Clock) -> None:
        self.clock, self._lock = clock, threading.Lock()  # The state has a thread of its own.
        self._boot_id, self._sent = secrets.randbits(53), Counter[str]()
        self._socket = binder.context.socket(zmq.PUB)
        self._socket.sndhwm, self._socket.maxmsgsize = _QUEUED, _MAX_SUBSCRIPTION_BYTES
        binder.bind(self._socket, "poses")

    def publish(self, message: Message) -> None:
        topic = topic_of(message)
        with self._lock:
            message.boot_id, message.seq = self._boot_id, self._sent[topic]
            message.clock, message.publish_ns = self.clock, self.clock.now_ns()
            self._socket.send(topic.encode(), zmq.SNDMORE)
            self._socket.send(sealed(topic.encode(), message))
            self._sent[topic] += 1
