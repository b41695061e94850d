"""Puts a recording's images, readings and guesses in the order in which a service would get them."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import msgspec

from edgepose.kernels.arrays import Image
from edgepose.kernels.geometry.pose import Pose
from edgepose.maps.readers.recordings.recording import Recording, Shot
from edgepose.runtime.replay.run_footage import RunFootage
from edgepose.runtime.service.protocol.inputs import Aid, Fix, Imu, Odometry, PoseGuess
from edgepose.runtime.tracking.vehicle import FIRST_CAMERA

_LEAD_S = 1.0  # Readings before the first image say nothing of it, if they are older.


@dataclass(frozen=True)
class Exposure:
    """One camera's image, which is loaded by calling this."""

    camera: str
    load: Callable[[], Image]

    def __call__(self) -> Image:
        return self.load()


Event = tuple[float, Aid | Exposure]
Guesses = Callable[[float], Pose | None]  # of the first camera's pose


def feed(
    shots: Iterable[Shot], guesses: Guesses, readings: Iterable[tuple[float, Aid]] = (), camera: str = FIRST_CAMERA
) -> Iterator[Event]:
    return rig_feed({camera: shots}, guesses, readings)


def rig_feed(
    shots: Mapping[str, Iterable[Shot]], guesses: Guesses, readings: Iterable[tuple[float, Aid]] = ()
) -> Iterator[Event]:
    """It ends with the last image. Each image comes after its guess, and after the readings of its own moment."""
    waiting, first = iter(readings), next(iter(shots))
    reading = next(waiting, None)
    exposures = heapq.merge(*(_exposures(*each) for each in shots.items()), key=itemgetter(0))
    for number, (stamp, exposure) in enumerate(exposures):
        while reading and reading[0] <= stamp:
            if number or reading[0] >= stamp - _LEAD_S:
                yield reading
            reading = next(waiting, None)
        if exposure.camera == first and (guess := guesses(stamp)):
            position, orientation = tuple(guess.position.tolist()), tuple(guess.quaternion.tolist())
            yield stamp, PoseGuess(capture_ns=round(1e9 * stamp), position=position, orientation=orientation)
        yield stamp, exposure


def _exposures(camera: str, shots: Iterable[Shot]) -> Iterator[tuple[float, Exposure]]:
    return ((stamp, Exposure(camera, load)) for stamp, load in shots)


def readings_of(recording: Recording, motion: bool = True) -> Iterator[tuple[float, Aid]]:
    """In time order: its GNSS fixes and, with `motion`, its odometry and IMU."""
    if isinstance(recording, RunFootage):
        return (each for each in recording.messages() if motion or not isinstance(each[1], Odometry | Imu))
    streams = [_messages(Fix, recording.fixes())]
    if motion:
        streams += [_messages(Odometry, recording.wheel_speeds()), _messages(Imu, recording.inertials())]
    return heapq.merge(*streams, key=itemgetter(0))


def _messages(kind: type[Aid], readings: Iterable[Any]) -> Iterator[tuple[float, Aid]]:
    """Without those that the service would drop as malformed."""
    for reading in readings:
        fields = msgspec.to_builtins(reading, enc_hook=float)
        stamp = fields.pop("stamp")
        with suppress(msgspec.ValidationError):
            message: Aid = msgspec.convert(fields | {"capture_ns": round(1e9 * stamp)}, kind)
            yield stamp, message
