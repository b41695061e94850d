"""The service's main process. It owns the sockets and the clock, and never waits for anything else."""

import gc
import logging
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack

from edgepose.runtime.replay.records import Reading
from edgepose.runtime.service.cameras import camera_to_json, read_cameras
from edgepose.runtime.service.channels import make_tracker
from edgepose.runtime.service.child import Child
from edgepose.runtime.service.config import CABIN, Config
from edgepose.runtime.service.host import Gauges, Priority, notify_systemd
from edgepose.runtime.service.last_pose import PoseKeeper
from edgepose.runtime.service.protocol.inputs import AID_TOPICS, Aid, Frame
from edgepose.runtime.service.watchdog.binding import Binder
from edgepose.runtime.service.watchdog.camera import LiveCamera
from edgepose.runtime.service.watchdog.health import SensorStates, health
from edgepose.runtime.service.watchdog.intake import DroppedError, Intake
from edgepose.runtime.service.watchdog.learning import Learning
from edgepose.runtime.service.watchdog.outlet import Outlet
from edgepose.runtime.service.watchdog.recorder import Recorder, RecordTo
from edgepose.runtime.service.watchdog.state import StatePublisher
from edgepose.runtime.service.watchdog.supervisor import Supervisor
from edgepose.runtime.service.watchdog.waiter import Waiter
from edgepose.runtime.tracking.channel import next_to_work
from edgepose.runtime.tracking.sensors import UnusableError

HEALTH_PERIOD_S = 0.1
_LULL_S = 0.001
_RECORDED_HEALTH = 10  # One message in this many is recorded.
_MOST_AT_ONCE = 16  # inputs, before one of them is taken up

log = logging.getLogger("edgepose")


class Watchdog:
    def __init__(self, config: Config, stack: ExitStack, record: RecordTo | None = None) -> None:
        """What it opens is closed with `stack`."""
        self._config, cameras, tables = config, read_cameras(config), config.cameras

        self._priority = Priority(config.watchdog.realtime_priority)  # first, so that the other threads have it
        self._gauges = Gauges()
        stack.callback(self._gauges.close)
        self._keeper = PoseKeeper(config.lidar.last_pose) if config.lidar and config.lidar.last_pose else None
        kept = self._keeper.found if self._keeper else None
        if self._keeper:
            stack.callback(self._keeper.close)
        binder = Binder(config.sockets, stack)
        self._outlet = Outlet(binder, config.clock)
        self._intake = Intake(binder, config.clock, {name: (cameras[name], tables[name].rate_hz) for name in tables})
        self._priority.review(idle=True)
        self._waiter = Waiter(self._intake.socket)

        self._recorder = Recorder()
        stack.callback(self._recorder.close)
        tracker = self._tracker = make_tracker(config, kept.pose if kept else None)
        self._cameras = {
            name: LiveCamera(config, name, cameras[name], tracker, self._outlet, self._recorder) for name in tables
        }
        if record:
            self._recorder.start(record, config, cameras, kept)
        self._sensors, self._learning = SensorStates(tracker), Learning(config, tracker) if tracker else None
        cabin, road = [self._cameras[CABIN]] if config.cabin else [], [self._cameras[name] for name in config.road]
        self._state = None
        if config.state and tracker:
            tallies = [camera.tally for camera in road]
            self._state = StatePublisher(config, tracker, tallies, self._outlet, self._recorder)
            stack.callback(self._state.close)
        groups = [group for group in (cabin, road) if group]  # In each, one frame is worked on at a time.
        self._groups = [{camera.channel: camera for camera in group} for group in groups]
        crews = groups if config.cabin and config.cabin.own_worker else [cabin + road]
        self._supervisors = [Supervisor(config, crew, self._waiter.lines) for crew in crews]
        self._captures = {
            name: Child("edgepose.runtime.service.client.capture", f"reader of {table.video}")
            for name, table in tables.items()
            if table.video
        }
        for supervisor in self._supervisors:
            stack.callback(supervisor.close)
        for capture in self._captures.values():
            stack.callback(capture.close)
        self._ready, self._health_at = False, 0.0

    def run(self, is_stopped: Callable[[], bool]) -> None:
        sys.setswitchinterval(1e-4)
        gc.collect()
        gc.freeze()
        cameras, is_lull = self._cameras.values(), False
        while not is_stopped():
            self._keep_time()
            self._dispatch()
            is_copying = any([camera.hand_over() for camera in cameras])  # noqa: C419  # Every camera gets its turn.
            if not is_copying and (now := time.monotonic()) >= self._health_at:
                self._keep_time()
                self._look_after(now)
            lines = self._waiter.wait(0.0 if is_copying else self._do_chores(is_lull))
            for line in lines:
                for supervisor in self._supervisors:
                    supervisor.hear(line, time.monotonic())
                self._keep_time()
            is_lull = not (self._take_inputs() or lines or is_copying)
        notify_systemd("STOPPING=1")
        for name in self._config.road:
            if self._learning and self._cameras[name].tally.measured:
                self._learning.sum_up(name)

    def _keep_time(self) -> None:
        """Whatever has fallen due. It is called between any two pieces of work."""
        for camera in self._cameras.values():
            camera.tick()
        if self._state:
            self._state.tick()

    def _dispatch(self) -> None:
        for cameras in self._groups:
            while channel := next_to_work(cameras, now := time.monotonic()):
                cameras[channel].dispatch(now)

    def _do_chores(self, is_lull: bool) -> float:
        """A little of the filter's or the recorder's work, and then how many seconds there are to wait.

        They are done in lulls, because a frame often comes right after a reading, and the recorder leaves the cores
        to a worker that is busy. But an IMU at 2 kHz leaves no lull, and a slow worker is always busy.
        """
        now, channels = time.monotonic(), [camera.channel for camera in self._cameras.values()]
        is_behind = self._tracker is not None and self._tracker.is_behind
        is_overdue = self._recorder.is_overdue(now)
        has_records = is_overdue or (self._recorder.has_work and not any(channel.job for channel in channels))
        if is_lull and is_behind and self._tracker:
            self._tracker.catch_up()
            return 0
        if (is_overdue or (is_lull and has_records)) and self._recorder.send_some():
            return 0
        state_at = self._state.due_at if self._state else self._health_at
        wait_s = min(self._health_at, state_at, *(channel.due_at for channel in channels)) - now
        return min(wait_s, _LULL_S) if is_behind or has_records else wait_s

    def _take_inputs(self) -> int:
        """Several, so that of frames that came together the best is the one that is worked on. Says how many."""
        for count in range(_MOST_AT_ONCE):
            if not self._waiter.has_input:
                return count
            self._keep_time()
            now = time.monotonic()
            if arrival := self._intake.receive(now):
                if isinstance(arrival.message, Frame):
                    self._cameras[arrival.camera or ""].admit(arrival.message, arrival.stamp, arrival.pixels, now)
                else:
                    self._aid(arrival.message, arrival.stamp, now)
        return _MOST_AT_ONCE

    def _aid(self, message: Aid, stamp: float, now: float) -> None:
        self._recorder.add(None, lambda: Reading(now, stamp, message))
        try:
            if self._tracker is None:
                raise UnusableError("the config has no [lidar] table")
            self._tracker.aid(message, stamp)
        except UnusableError as error:
            self._intake.drop(AID_TOPICS[type(message)].encode(), DroppedError("unusable", str(error)), now)

    def _look_after(self, now: float) -> None:
        self._health_at = max(self._health_at + HEALTH_PERIOD_S, now + HEALTH_PERIOD_S / 2)
        for supervisor in self._supervisors:
            supervisor.tick(now)
        if not self._ready and all(supervisor.has_been_ready for supervisor in self._supervisors):
            self._ready = True
            log.info("publishing on %s", ", ".join(self._config.sockets.endpoints("poses")))
            if self._learning:
                self._learning.say_what_is_unknown()
            notify_systemd("READY=1")
        for name, capture in self._captures.items():
            if self._ready and capture.is_due(now):
                capture.start([self._config.to_json(), name, camera_to_json(self._cameras[name].calibration)], [], now)
            elif capture.exit_status:  # Zero is the end of a file.
                capture.fail("failed", now)

        children = [*(supervisor.child for supervisor in self._supervisors), *self._captures.values()]
        children += [self._recorder.child] * self._recorder.is_recording
        self._gauges.children = [child.pid for child in children if child.pid]
        self._priority.review()
        self._intake.count_disconnections()
        if self._keeper and self._tracker:
            self._keeper.pose = self._tracker.last_pose
        if self._learning:
            self._learning.review()
        report = health(
            self._supervisors,
            self._sensors.at(now),
            self._learning.cameras if self._learning else {},
            self._intake.drops,
            self._gauges,
            self._priority.realtime,
            self._recorder.is_recording,
        )
        self._outlet.publish(report)
        if report.seq % _RECORDED_HEALTH == 0:
            self._recorder.add(None, lambda: report)
        notify_systemd("WATCHDOG=1")
