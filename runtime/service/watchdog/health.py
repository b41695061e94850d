"""Sums up how the service is doing."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence

from edgepose.runtime.service.host import Gauges
from edgepose.runtime.service.protocol.messages import Calibration, CameraHealth, Health, Percentiles
from edgepose.runtime.service.watchdog.camera import LiveCamera
from edgepose.runtime.service.watchdog.supervisor import Supervisor
from edgepose.runtime.tracking.tracker import RigTracker

_WORST_FIRST = ("down", "starting", "running")
_SILENT_S = 2.0

log = logging.getLogger("edgepose")


class SensorStates:
    """Of GNSS, odometry, the IMU, and whatever else the tracker has left out. It logs each fault, and its end."""

    def __init__(self, tracker: RigTracker | None) -> None:
        self._tracker, self._faults = tracker, dict[str, str]()

    def at(self, now: float) -> dict[str, str]:
        if self._tracker is None:
            return {}
        faults, known, self._faults = self._tracker.faults, self._faults, self._tracker.faults
        for sensor in faults.keys() - known.keys():
            log.warning("%s is left out: %s", sensor, faults[sensor])
        for sensor in known.keys() - faults.keys():
            log.info("%s agrees with the other sensors again", sensor)
        return dict.fromkeys(faults, "faulty") | {
            sensor: "silent" if now > heard_at + _SILENT_S else "faulty" if sensor in faults else "ok"
            for sensor, heard_at in self._tracker.heard_at.items()
        }


def health(
    supervisors: Sequence[Supervisor],
    sensors: Mapping[str, str],
    learnt: Mapping[str, Calibration],
    drops: Mapping[str, int],
    gauges: Gauges,
    realtime: bool,
    recording: bool,
) -> Health:
    served = [(supervisor, camera) for supervisor in supervisors for camera in supervisor.cameras]
    cameras = {camera.name: _of_camera(supervisor, camera, learnt.get(camera.name)) for supervisor, camera in served}
    seen = {camera.name: camera.tally.sensor_state for _, camera in served}
    first = next(iter(cameras.values()))
    return Health(
        state=min((camera.state for camera in cameras.values()), key=_WORST_FIRST.index),
        worker_pid=first.worker_pid,
        provider=first.provider,
        latency_ms=_percentiles(time_ms for _, camera in served for time_ms in camera.tally.latencies_ms),
        deadline_misses=sum(camera.deadline_misses for camera in cameras.values()),
        cameras=cameras,
        drops=dict(drops),
        watchdog_pid=os.getpid(),
        realtime=realtime,
        memory_mb=gauges.memory_mb,
        temperature_c=gauges.temperature_c,
        recording=recording,
        sensors=seen | {name: state for name, state in sensors.items() if seen.get(name) != "silent"},
    )


def _of_camera(supervisor: Supervisor, camera: LiveCamera, calibration: Calibration | None) -> CameraHealth:
    tally, channel = camera.tally, camera.channel
    return CameraHealth(
        state=supervisor.state(camera),
        worker_pid=supervisor.child.pid,
        provider=supervisor.runs_on.get(camera.name),
        restarts=supervisor.child.restarts,
        frames=tally.frames,
        measured=tally.measured,
        deadline_misses=tally.deadline_misses,
        late_inputs=tally.late_inputs,
        latency_ms=_percentiles(tally.latencies_ms),
        reason=channel.verdict and channel.verdict.value,
        refusals=dict(tally.refusals),
        step_ms=round(channel.step_ms, 2) or None,
        calibration=calibration,
    )


def _percentiles(times_ms: Iterable[float]) -> Percentiles | None:
    ordered = sorted(times_ms)
    return Percentiles(*(round(ordered[int(p * (len(ordered) - 1))], 2) for p in (0.5, 0.99, 1))) if ordered else None
