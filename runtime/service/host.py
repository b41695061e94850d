"""What the watchdog asks of the operating system: priority, readings, and systemd's attention."""

import contextlib
import os
import socket
import threading
import time
from pathlib import Path

import psutil

_MAX_REALTIME_LOAD, _LOAD_S = 0.7, 0.3  # A rig takes up to half a core for a moment, and a flood all of it.
_SAMPLE_S = 1.0


def notify_systemd(text: str) -> None:
    """Does nothing outside a unit of `Type=notify`."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as line, contextlib.suppress(OSError):
            line.sendto(text.encode(), socket.MSG_DONTWAIT, "\0" + address[1:] if address[0] == "@" else address)


class Priority:
    """Real-time, where that is allowed. A flood of input could then starve the worker, so it ends while one lasts."""

    def __init__(self, level: int) -> None:
        """Threads that are started before the first `review` keep the priority for good."""
        self._level, self._wall_s, self._busy_s = level, time.monotonic(), time.thread_time()
        self.realtime = set_scheduler(os.SCHED_FIFO, level)

    def review(self, idle: bool = False) -> None:
        wall_s, busy_s = time.monotonic(), time.thread_time()
        if not idle and wall_s < self._wall_s + _LOAD_S:
            return
        calm = idle or busy_s - self._busy_s < _MAX_REALTIME_LOAD * (wall_s - self._wall_s)
        self._wall_s, self._busy_s = wall_s, busy_s
        self.realtime = calm and set_scheduler(os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, self._level)
        if not self.realtime:
            set_scheduler(os.SCHED_OTHER | os.SCHED_RESET_ON_FORK, 0)


def set_scheduler(policy: int, level: int) -> bool:
    """Of this thread. False if that is not allowed."""
    try:
        os.sched_setscheduler(0, policy, os.sched_param(level))
    except OSError:
        return False
    return True


class Gauges:
    """Read in a thread of their own, because a sensor can take long to answer."""

    def __init__(self) -> None:
        self.memory_mb = 0.0
        self.temperature_c: float | None = None
        self.children: list[int] = []
        self._closed = threading.Event()
        threading.Thread(target=self._sample, daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _sample(self) -> None:
        while not self._closed.is_set():
            resident = 0
            for pid in (os.getpid(), *self.children):
                with contextlib.suppress(psutil.Error):
                    resident += psutil.Process(pid).memory_info().rss
            self.memory_mb, self.temperature_c = round(resident / 1e6, 1), hottest_c()
            self._closed.wait(_SAMPLE_S)


def hottest_c() -> float | None:
    """psutil's own function raises on an Orin Nano, some of whose zones cannot be read."""
    readings = []
    for zone in Path("/sys/class/thermal").glob("thermal_zone*/temp"):
        with contextlib.suppress(OSError, ValueError), zone.open("rb", buffering=0) as file:
            readings.append(int(file.read(32) or b"") / 1000)
    return max(readings, default=None)
