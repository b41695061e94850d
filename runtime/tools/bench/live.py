"""Plays a drive to a real service at its true rate, and keeps all that the service says."""

import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from tempfile import TemporaryDirectory

import numpy as np
import psutil
from msgspec import structs

from edgepose.errors import EdgeposeError
from edgepose.kernels.arrays import Floats
from edgepose.kernels.geometry.pose import Pose
from edgepose.runtime.replay.feed import Event
from edgepose.runtime.service.child import Child
from edgepose.runtime.service.client.launch import running
from edgepose.runtime.service.client.playback import Played, play
from edgepose.runtime.service.client.sender import Sender
from edgepose.runtime.service.client.subscriber import Subscriber
from edgepose.runtime.service.config import Config, Sockets
from edgepose.runtime.service.protocol.messages import Health, PoseMessage, StateMessage
from edgepose.runtime.tools.bench.machine import footprint
from edgepose.runtime.tools.bench.results import Footprint

_LAST_WORD_S, _CONNECT_S = 0.3, 5.0


@dataclass(frozen=True)
class Heard:
    message: PoseMessage | StateMessage
    stamp: float  # its `capture_ns`, on the drive's clock
    latency_ms: float  # from then until it was checked

    @property
    def pose(self) -> Pose | None:
        position, orientation = self.message.position, self.message.orientation
        return Pose.from_quaternion(position, orientation) if position and orientation else None


@dataclass(frozen=True)
class Hearing:
    frames: int  # that were sent
    answers: list[Heard]
    states: list[Heard]  # from the first frame to the last
    healths: list[Health]

    def state_lateness_ms(self, rate_hz: float) -> Floats:
        """From when each was due to its sending. The service's ticks are placed by the earliest message."""
        made, sent = np.array([(each.message.capture_ns, each.message.publish_ns) for each in self.states]).T / 1e9
        usual = np.angle(np.exp(2j * np.pi * rate_hz * made).sum()) / (2 * np.pi)
        phases = (rate_hz * made - usual + 0.25) % 1
        return 1e3 * ((phases - np.percentile(phases, 1)).clip(0) / rate_hz + sent - made)


@dataclass(frozen=True)
class LiveService:
    config: Config
    process: Child
    subscriber: Subscriber
    ready: Health  # the first that said `running`
    startup_s: float

    def footprint(self) -> Footprint:
        with self._processes() as pids:
            return footprint(self.startup_s, pids)

    def processor_ms(self) -> float:
        """That its processes have used so far."""
        with self._processes() as pids:
            return 1e3 * sum(sum(psutil.Process(pid).cpu_times()[:2]) for pid in pids)

    @contextmanager
    def _processes(self) -> Iterator[set[int]]:
        workers = {camera.worker_pid for camera in self.ready.cameras.values() if camera.worker_pid}
        try:
            yield {self.ready.watchdog_pid, *workers}
        except (OSError, psutil.Error):
            raise EdgeposeError("the service's worker was restarted while it was timed") from None

    def hear(self, events: Callable[[], Iterable[Event]]) -> Hearing:
        heard, end = [], np.inf
        with ThreadPoolExecutor(1) as vehicle:
            sending = vehicle.submit(self._send, events)
            while time.monotonic() < end:
                if message := self.subscriber.receive(_LAST_WORD_S):
                    heard.append((message, time.monotonic_ns()))
                if sending.done():
                    end = min(end, time.monotonic() + _LAST_WORD_S)
        played = sending.result()
        sent = {(each.camera, each.frame.capture_ns) for each in played}
        live_ns, recorded_ns = np.array(sorted((each.frame.capture_ns, each.frame.recorded_ns) for each in played)).T
        answers, states = list[Heard](), list[Heard]()
        for message, heard_ns in heard:
            if not isinstance(message, Health):
                stamp = np.interp(message.capture_ns, live_ns, recorded_ns / 1e9)
                each = Heard(message, float(stamp), (heard_ns - message.capture_ns) / 1e6)
                answers += [each] * ((message.camera, message.capture_ns) in sent)
                states += [each] * (
                    isinstance(message, StateMessage) and bool(live_ns[0] <= message.capture_ns <= live_ns[-1])
                )
        return Hearing(len(played), answers, states, [message for message, _ in heard if isinstance(message, Health)])

    def _send(self, events: Callable[[], Iterable[Event]]) -> list[Played]:
        with Sender(self.config.sockets.local_inputs) as sender:
            sender.wait_for_service(_CONNECT_S)
            return list(play(events, sender, self.config.clock, loop=False))


@contextmanager
def live_service(config: Config) -> Iterator[LiveService]:
    """On sockets of its own, and ready."""
    with TemporaryDirectory() as folder:
        config = structs.replace(config, sockets=Sockets(f"ipc://{folder}/poses", f"ipc://{folder}/inputs"))
        with running(config) as process, Subscriber(f"ipc://{folder}/poses", [""], max_age_ms=1e6) as subscriber:
            ready = _once_running(subscriber, process)
            yield LiveService(config, process, subscriber, ready, time.monotonic() - process.started_at)


def _once_running(subscriber: Subscriber, process: Child) -> Health:
    while process.exit_status is None and process.pid:
        message = subscriber.receive(_LAST_WORD_S)
        if isinstance(message, Health) and message.state == "running":
            return message
    raise EdgeposeError("the service did not start")
