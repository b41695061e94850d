"""A clock that waits for the processes that follow it, so that no live test depends on how fast the computer is.

It keeps up with real time while they all sleep, and all but stops while one of them wants to run. A worker that is
stopped, dead or waiting for a slow disk does not want to run, so it still misses its deadlines.

This file is also the followers' `sitecustomize`.
"""

import mmap
import os
import queue  # noqa: F401  # These take the real clock when they are imported.
import select
import subprocess  # noqa: F401
import threading
import time
from contextlib import suppress
from pathlib import Path

_TICK_NS, _LOOK_S = 10_000_000, 0.003
_LOOKS_WHEN_BUSY = 40  # to a tick, as a flood keeps a service busy for ever
_CREEP = 256  # Between ticks it runs this many times too slowly, so that no two readings are the same.
_real_ns, _real_sleep, _real_select = time.monotonic_ns, time.sleep, select.select


class RealClock:
    """For benchmarks, and for tests that wait for no pose."""

    monotonic, monotonic_ns, sleep = time.monotonic, time.monotonic_ns, time.sleep

    def __init__(self):
        self.environment = dict(os.environ)

    def close(self):
        pass


class _Face:
    def __init__(self, folder):
        with (folder / "ticks").open("r+b") as file:
            self._ticked_ns = memoryview(mmap.mmap(file.fileno(), 0)).cast("q")

    def monotonic_ns(self):
        return self._ticked_ns[0] + _real_ns() // _CREEP

    def monotonic(self):
        return self.monotonic_ns() / 1e9

    def sleep(self, seconds):
        end = self.monotonic() + seconds
        while self.monotonic() < end:
            _real_sleep(_LOOK_S)


class PatientClock(_Face):
    """Python processes follow it if they have its `environment`. They also run `prelude` first. It does not wait for
    those whose ids `ignored` gives."""

    def __init__(self, folder, prelude="", ignored=tuple):
        (folder / "followers").mkdir(parents=True)
        (folder / "followers" / str(os.getpid())).touch()
        (folder / "ticks").write_bytes(bytes(8))
        (folder / "sitecustomize.py").write_text(f"{Path(__file__).read_text()}\nfollow()\n{prelude}")
        super().__init__(folder)
        self._ticked_ns[0] = _real_ns() - self.monotonic_ns()
        path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
        self.environment = os.environ | {"PYTHONPATH": path}
        self._followers, self._ignored, self._closed = folder / "followers", ignored, threading.Event()
        self._ticker = threading.Thread(target=self._tick, daemon=True)
        self._ticker.start()

    def close(self):
        self._closed.set()
        self._ticker.join()

    def _tick(self):
        busy_looks = 0
        while not self._closed.wait(_LOOK_S):
            if self.monotonic_ns() + _TICK_NS <= _real_ns():
                busy_looks = (busy_looks + 1) % _LOOKS_WHEN_BUSY if self._is_busy() else 0
                self._ticked_ns[0] += 0 if busy_looks else _TICK_NS

    def _is_busy(self):
        pids = {int(each.name) for each in os.scandir(self._followers)} - set(self._ignored())
        return any(map(_wants_to_run, sorted(pids, reverse=True)))


def _wants_to_run(pid):
    with suppress(OSError), os.scandir(f"/proc/{pid}/task") as threads:
        for thread in threads:
            if int(thread.name) != threading.get_native_id():
                stat = os.open(f"{thread.path}/stat", os.O_RDONLY)
                try:
                    if os.read(stat, 64).rpartition(b") ")[2][:1] in (b"R", b"D"):
                        return True
                finally:
                    os.close(stat)
    return False


def follow():
    folder = Path(__file__).parent
    (folder / "followers" / str(os.getpid())).touch()
    face, tai_ns = _Face(folder), time.clock_gettime_ns(time.CLOCK_TAI) - _real_ns()
    time.monotonic, time.monotonic_ns, time.sleep = face.monotonic, face.monotonic_ns, face.sleep
    time.clock_gettime_ns = lambda _: tai_ns + face.monotonic_ns()
    select.select = lambda reads, writes, errors, seconds: _real_select(reads, writes, errors, seconds and _LOOK_S)
