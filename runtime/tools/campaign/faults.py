"""The faults of the campaign, each with its size and its timing."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial

import numpy as np

from edgepose.runtime.integrity.sensors import GNSS, IMU, ODOMETRY
from edgepose.runtime.tools.campaign import hardships, spoilers
from edgepose.runtime.tools.campaign.course import Course
from edgepose.runtime.tools.campaign.spoilers import Occasion

Spoiler = Callable[[Course, Occasion], Course]
CAMERA = "the occasion's camera"


class Timing(Enum):
    ALWAYS = auto()  # from switching on
    PASSING = auto()  # It begins during the drive, and ends.
    LASTING = auto()  # It begins during the drive.


@dataclass(frozen=True)
class Fault:
    name: str
    spoil: Spoiler
    timing: Timing = Timing.ALWAYS
    culprit: str | None = None  # the sensor that `health` may name
    setting: Spoiler = spoilers.nothing  # what the vehicle is like, with the fault and without


def _sound() -> Iterator[Fault]:
    yield Fault("sound", spoilers.nothing)
    yield Fault("sound-alone", spoilers.nothing, setting=spoilers.camera_alone)
    yield Fault("sound-no-intensity", spoilers.nothing, setting=spoilers.no_intensity)
    yield Fault("sound-untimed", spoilers.nothing, setting=spoilers.untimed)
    yield Fault("sound-parked", spoilers.nothing, setting=spoilers.parked)


def _aids() -> Iterator[Fault]:
    same, swap = np.eye(3), np.array([[0.0, 1, 0], [1, 0, 0], [0, 0, -1]])
    for name, sensor, spoil in (
        ("wheels-zero", ODOMETRY, partial(spoilers.wheels_times, 0.0)),
        ("wheels-kmh", ODOMETRY, partial(spoilers.wheels_times, 3.6)),
        ("wheels-reversed", ODOMETRY, partial(spoilers.wheels_times, -1.0)),
        ("imu-degrees", IMU, partial(spoilers.imu_through, np.degrees(same), same)),
        ("imu-axes", IMU, partial(spoilers.imu_through, swap, swap)),
        ("gnss-15m", GNSS, partial(spoilers.fixes_off, 15.0)),
    ):
        yield Fault(name, spoil, Timing.PASSING, sensor)
        yield Fault(f"{name}-always", spoil, Timing.ALWAYS, sensor)
    yield Fault("wheels-slip", partial(spoilers.wheels_times, 1.15), Timing.PASSING, ODOMETRY, spoilers.without_imu)


def _starts() -> Iterator[Fault]:
    yield Fault("guesses-3m-20deg", partial(spoilers.guesses_off, 3.0, 20.0), setting=spoilers.no_intensity)
    for name, metres in (("8m", 8.0), ("5km", 5000.0)):
        yield Fault(f"keyframes-{name}", partial(spoilers.keyframes_off, metres))


def _cameras() -> Iterator[Fault]:
    yield Fault("camera-frozen", spoilers.frozen, Timing.PASSING, CAMERA)
    yield Fault("camera-frozen-alone", spoilers.frozen, Timing.PASSING, CAMERA, spoilers.camera_alone)
    yield Fault("camera-unplugged", spoilers.unplugged, Timing.PASSING, CAMERA)
    for hardship in (hardships.covered, hardships.glare, hardships.traffic):
        yield Fault(f"camera-{hardship.__name__}", partial(spoilers.images_with, hardship), Timing.PASSING, CAMERA)


def _calibrations() -> Iterator[Fault]:
    for degrees in (2, 6):
        yield Fault(f"knocked-{degrees}deg", partial(spoilers.knocked, degrees), Timing.LASTING, CAMERA)
    for percent in (3, -3, 6):
        yield Fault(f"focal{percent:+}%", partial(spoilers.focal_times, 1 + percent / 100), culprit=CAMERA)
    for late_ms in (40, 100):
        yield Fault(
            f"late-{late_ms}ms", partial(spoilers.stamps_late, late_ms / 1e3), culprit=CAMERA, setting=spoilers.untimed
        )
    yield Fault("late-100ms-suddenly", partial(spoilers.stamps_late, 0.1), Timing.LASTING, CAMERA)
    for readout_ms in (15, 30):
        yield Fault(f"shutter-{readout_ms}ms", partial(spoilers.rolling_shutter, readout_ms / 1e3), culprit=CAMERA)


FAULTS = (
    *_sound(),
    *_aids(),
    *_starts(),
    *_cameras(),
    *_calibrations(),
    Fault("map-old", partial(spoilers.map_with, hardships.old)),
)
