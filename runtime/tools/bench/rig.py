"""Times a real service with a rig: its frames' answers, and its state."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
from msgspec import structs

from edgepose.maps.drive import View, read_drive, rig_folders, write_rig
from edgepose.maps.readers.camera_file import write_camera
from edgepose.maps.readers.pose_file import Trajectory
from edgepose.maps.readers.posed_images import Frame
from edgepose.runtime.integrity.estimate import Estimate
from edgepose.runtime.integrity.status import Reason, Status
from edgepose.runtime.replay.feed import Event, rig_feed
from edgepose.runtime.service.channels import placement_of
from edgepose.runtime.service.config import LIDAR, RATES_HZ, Config, Lidar, Networks, RoadCamera, State
from edgepose.runtime.tools.bench.live import Heard, live_service
from edgepose.runtime.tools.bench.results import Row
from edgepose.runtime.tools.bench.workloads import WRONG_IN_STREET_M
from edgepose.runtime.tools.campaign.aids import with_aids
from edgepose.runtime.tools.campaign.course import Course, course_of
from edgepose.runtime.tools.trials import Outcome
from edgepose.sim import drives
from edgepose.sim.another_day import on_another_day
from edgepose.sim.districts import make_district
from edgepose.sim.rig import RIG, rig_drive

RATE_HZ = 5.0
_SPEED_MPS, _TRUTH_HZ = 9.0, 50
_LEAST_S = 1.2  # A start takes some frames.


def read_rig(stem: Path, seed: int) -> Course:
    """With GNSS, wheels and an IMU that are made from its truth."""
    folders = rig_folders(stem)
    course = course_of(stem.name, {name: read_drive(folder) for name, folder in folders.items()})
    return with_aids(course, np.random.default_rng(seed))


def write_simulated_rig(stem: Path, seed: int, seconds: float, length_m: float | None = None) -> Path:
    """Six cameras that fire in turn, in a street that has changed since it was mapped."""
    street = on_another_day(make_district(seed, length_m or _SPEED_MPS * seconds), np.random.default_rng(seed))
    shots = list(rig_drive(street, seed, seconds, RATE_HZ))
    views = {
        name: View(
            each.camera, each.vehicle_from_camera, [(stamp, image) for of, stamp, image, _ in shots if of == name]
        )
        for name, each in RIG.items()
    }
    stamps = (np.arange(seconds * _TRUTH_HZ) / _TRUTH_HZ).tolist()
    truth = Trajectory({stamp: drives.weaving(street, stamp, seconds) for stamp in stamps})
    write_rig(stem, drives.survey_all_round(street, seed), views, truth)
    return stem


def simulated_rig(stem: Path, seed: int, frames: int) -> Course:
    """It drives for half as long as one camera at 10 Hz would take for `frames`."""
    return read_rig(write_simulated_rig(stem, seed, max(frames / 20, _LEAST_S)), seed)


def config_of(course: Course, folder: Path, networks: Networks) -> Config:
    """The calibrations are written to `folder`."""
    tables = {}
    for name, stream in zip(_names(course), course.streams.values(), strict=True):
        write_camera(file := folder / f"{name}.yaml", stream.camera)
        rate_hz = float(np.clip(1 / stream.period_s, *RATES_HZ))
        mount, offset_ms = placement_of(stream.vehicle_from_camera), 0.0 if course.is_timed else None
        tables[name] = RoadCamera(camera=file, mount=mount, rate_hz=rate_hz, time_offset_ms=offset_ms)
    first = tables.pop(LIDAR)
    height_m = float(next(iter(course.streams.values())).vehicle_from_camera.position[2])
    lidar = Lidar(map=course.map, height_m=height_m, **structs.asdict(first))
    return Config(networks=networks, lidar=lidar, further=tables, state=State())


def events_of(course: Course) -> Callable[[], Iterator[Event]]:
    shots = {name: stream.shots for name, stream in zip(_names(course), course.streams.values(), strict=True)}
    return lambda: rig_feed(shots, lambda _: None, course.readings)


def time_rig(course: Course, folder: Path, networks: Networks) -> list[Row]:
    """From the first state with a pose on. A frame that was passed over for another is no failure, and is left out."""
    config = config_of(course, folder, networks)
    with live_service(config) as service:
        began_ms, hearing = service.processor_ms(), service.hear(events_of(course))
        used, frame_ms = service.footprint(), (service.processor_ms() - began_ms) / hearing.frames
    worked = [each for each in hearing.answers if each.message.reason != Reason.SKIPPED]
    last = max((each.stamp for each in worked), default=-np.inf)
    since = min(next((each.stamp for each in hearing.states if each.pose), -np.inf), last)

    def outcomes(heard: Iterable[Heard], times_ms: Iterable[float], valid: Status) -> Iterator[Outcome]:
        for each, time_ms in zip(heard, times_ms, strict=True):
            if each.stamp >= since:
                is_vague = valid is Status.PREDICTED and (each.message.protection_m or 0) > WRONG_IN_STREET_M
                pose = each.pose if each.message.status is valid and not is_vague else None
                estimate = Estimate(pose, timings_ms={"total": time_ms})
                yield Outcome(Frame(each.stamp, folder, course.true_pose(each.stamp)), estimate)

    rows = {
        ("rig-socket", frame_ms): outcomes(worked, (each.latency_ms for each in worked), Status.MEASURED),
        ("rig-state", None): outcomes(
            hearing.states, hearing.state_lateness_ms(State().rate_hz).tolist(), Status.PREDICTED
        ),
    }
    runs_on = service.ready.cameras[LIDAR].provider or ""
    timed = ((name, ms, list(each)) for (name, ms), each in rows.items())
    return [Row.of(name, runs_on, each, WRONG_IN_STREET_M, used, ms) for name, ms, each in timed if each]


def _names(course: Course) -> list[str]:
    return [LIDAR, *list(course.streams)[1:]]
