"""Joins one camera's channel to the real world: the clock, the worker, the subscribers and the recorder."""

import contextlib
import logging
import time

from edgepose.kernels.geometry.camera import Camera
from edgepose.runtime.estimators.request import Result
from edgepose.runtime.replay.records import Arrival, Dispatch, Outcome, Tick, Worker
from edgepose.runtime.service.channels import Framing, make_channel
from edgepose.runtime.service.config import Config
from edgepose.runtime.service.protocol.inputs import Frame
from edgepose.runtime.service.protocol.line import Line, Ready, Task
from edgepose.runtime.service.watchdog.outlet import Outlet
from edgepose.runtime.service.watchdog.recorder import SLICE_BYTES, Recorder
from edgepose.runtime.service.watchdog.tally import Tally
from edgepose.runtime.tracking.channel import Answer, Channel, Ticket
from edgepose.runtime.tracking.tracker import RigTracker

log = logging.getLogger("edgepose")


class LiveCamera:
    """Every call that changes the channel is recorded with its time, so that a replay can make the same."""

    def __init__(
        self,
        config: Config,
        name: str,
        calibration: Camera,
        tracker: RigTracker | None,
        outlet: Outlet,
        recorder: Recorder,
    ) -> None:
        self.name, self.calibration = name, calibration
        self.channel: Channel[tuple[Frame, memoryview]] = make_channel(config, name, tracker, self._publish)
        self.tally = Tally(name, self.channel.deadline_s)
        self._framing, self._outlet, self._recorder = Framing.of(config, name), outlet, recorder
        self._line: Line | None = None
        self._copied: int | None = None  # bytes of the job's pixels, while they are on their way to the worker

    def attach(self, line: Line, ready: Ready, now: float) -> None:
        self._recorder.add(self.name, lambda: Worker(now, ready.runs_on, ready.numerics, ready.step_ms))
        self._line = line
        self.channel.attach(ready.step_ms)

    def detach(self) -> None:
        now, self._line, self._copied = time.monotonic(), None, None
        self._recorder.add(self.name, lambda: Worker(now))
        self.channel.detach(now)

    def admit(self, frame: Frame, stamp: float, pixels: memoryview, now: float) -> None:
        self.tally.frames += 1
        self._recorder.add_image(self.name, frame, pixels)
        self._recorder.add(self.name, lambda: Arrival(now, stamp, frame))
        self.channel.admit(Ticket(frame.capture_ns, stamp, now, (frame, pixels)))

    def tick(self) -> None:
        if (now := time.monotonic()) >= self.channel.due_at:
            now_ns = self._outlet.clock.now_ns()
            self._recorder.add(self.name, lambda: Tick(now, now_ns))
            self.channel.tick(now, now_ns)

    def dispatch(self, now: float) -> None:
        job = self.channel.dispatch(now)
        request, self._copied = (job.request, 0) if job else (None, None)
        self._recorder.add(self.name, lambda: Dispatch.of(now, request))

    def hand_over(self) -> bool:
        """Move the job's frame a slice nearer to the worker. True if there is more of it to copy."""
        if self._copied is None or self.channel.job is None or self._line is None:
            return False
        frame, pixels = self.channel.job.ticket.pixels
        part = slice(self._copied, min(self._copied + SLICE_BYTES, len(pixels)))
        self._line.pixels[part] = pixels[part]
        self._copied = part.stop if part.stop < len(pixels) else None
        if self._copied is None:
            with contextlib.suppress(OSError):  # The supervisor is about to hear that the worker has gone.
                self._line.send(Task(frame, len(pixels), self.channel.job.request))
        return self._copied is not None

    def finish(self, result: Result, now: float) -> None:
        assert self.channel.job is not None
        stamp, measured = self.channel.job.ticket.stamp, self.tally.measured
        self.channel.finish(result, now)
        verdict = self.channel.verdict
        self._recorder.add(self.name, lambda: Outcome.of(now, stamp, result, verdict))
        self.tally.finished(verdict, now - stamp, self.tally.measured == measured, now)
        for note in result.notes:
            log.warning("%s: %s", self.name, note)

    def _publish(self, answer: Answer) -> None:
        message = self._framing.message(answer)
        self._outlet.publish(message)
        now = time.monotonic()
        self.tally.answered(answer.estimate.reason, now - answer.stamp, now)
        self._recorder.add(self.name, lambda: message)
