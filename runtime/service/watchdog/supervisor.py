"""The watchdog's hold on one worker process."""

import logging
import os
import select
from collections.abc import Sequence
from itertools import groupby

from edgepose.runtime.estimators.request import Result
from edgepose.runtime.service.cameras import camera_to_json
from edgepose.runtime.service.child import Child
from edgepose.runtime.service.config import CABIN, Config, KeyedError
from edgepose.runtime.service.protocol.line import Failed, Line, Ready, share_memory
from edgepose.runtime.service.watchdog.camera import LiveCamera
from edgepose.runtime.service.watchdog.hang import HangTimer
from edgepose.runtime.service.watchdog.intake import largest_frame_bytes

log = logging.getLogger("edgepose")


class Supervisor:
    def __init__(self, config: Config, cameras: Sequence[LiveCamera], poller: select.epoll) -> None:
        self.cameras, self.child = cameras, Child("edgepose.runtime.service.worker.main", "worker")
        self.runs_on: dict[str, str] = {}
        self.has_been_ready = False
        self._config, self._poller = config, poller
        self._hang_timer = HangTimer(config.watchdog.hang_s)
        self._lines: dict[int, tuple[Line, LiveCamera]] = {}
        self._heard_at: dict[str, float] = {}  # for each camera that is ready

    def state(self, camera: LiveCamera) -> str:
        return "running" if camera.name in self._heard_at else "starting" if self.child.pid else "down"

    def hear(self, descriptor: int, now: float) -> None:
        if descriptor not in self._lines:
            return
        line, camera = self._lines[descriptor]
        try:
            note = line.receive()
        except OSError:
            self._fail("died", now)
            return
        if isinstance(note, Failed):
            self._fail(f"failed: {note.cause}", now, note.cause)
            return
        self._heard_at[camera.name] = now
        if isinstance(note, Result):
            camera.finish(note, now)
        elif isinstance(note, Ready):
            log.info("%s is ready on %s, after %.1f s", camera.name, note.runs_on, now - self.child.started_at)
            for sentence in () if self.has_been_ready else note.weights:
                log.info("%s: %s", camera.name, sentence)
            self.runs_on[camera.name] = note.runs_on
            if len(self._heard_at) == len(self.cameras):
                self.has_been_ready, self._heard_at = True, dict.fromkeys(self._heard_at, now)
            camera.attach(line, note, now)

    def tick(self, now: float) -> None:
        """Silence counts only once every camera is ready: loading one network can stall the whole worker."""
        limits, pid = self._config.watchdog, self.child.pid
        if self.child.is_due(now):
            self._start(now)
        elif pid and len(self._heard_at) == len(self.cameras):
            if self._hang_timer.has_hung(pid, heard_at := min(self._heard_at.values()), now):
                self._fail(f"was silent for {now - heard_at:.1f} s", now)
        elif pid and now > self.child.started_at + limits.start_s:
            cause = f"was not ready within {limits.start_s:g} s"
            self._fail(cause, now, f"watchdog.start_s: the worker {cause}; run `edgepose prepare` first")

    def close(self) -> None:
        self._hang_up()
        self.child.close()

    def _start(self, now: float) -> None:
        arguments, theirs = [self._config.to_json()], list[int]()
        for _, group in groupby(self.cameras, lambda camera: camera.name == CABIN):
            cameras = list(group)
            pixels, pixels_fd = share_memory(max(largest_frame_bytes(camera.calibration) for camera in cameras))
            theirs.append(pixels_fd)
            for camera in cameras:
                line, socket_fd = Line.open(pixels)
                self._lines[line.socket.fileno()] = line, camera
                self._poller.register(line.socket.fileno(), select.EPOLLIN)
                arguments.append(f"{camera.name} {camera_to_json(camera.calibration)} {socket_fd} {pixels_fd}")
                theirs.append(socket_fd)
        self.child.start(arguments, theirs, now)
        for descriptor in theirs:
            os.close(descriptor)

    def _fail(self, cause: str, now: float, mistake: str | None = None) -> None:
        """A `mistake` in the set-up ends a service that has not yet run. Later, the watchdog keeps on trying."""
        if mistake and not self.has_been_ready:
            raise KeyedError(mistake)
        self._hang_up()
        if self.child.pid:
            self.child.fail(cause, now)

    def _hang_up(self) -> None:
        for descriptor, (line, camera) in self._lines.items():
            camera.detach()
            self._poller.unregister(descriptor)
            line.close()
        self._lines, self._heard_at = {}, {}
