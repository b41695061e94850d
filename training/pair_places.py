"""The places that the pair engine's decision is fitted on. No network is trained on these seeds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from edgepose.kernels.arrays import Image
from edgepose.kernels.geometry.camera import Camera
from edgepose.kernels.geometry.pose import Pose
from edgepose.maps.drive import Drive
from edgepose.sim import drives
from edgepose.sim.interior import AnyInterior, Interior
from edgepose.sim.street import make_street
from edgepose.training.pair.simulated import room_shots
from edgepose.training.pair.views import Shot

_FIRST_SEED = 1000
_STEP_M, _STEP_RAD = 0.035, np.radians(4)  # of a hand, between two frames
_PATH_FRAMES, _JUMPS, _STREET_FRAMES = 36, 10, 9
_ROOM_SCALE = 2.0
_REAL_QUERIES, _REAL_APART = 10, 25  # frames


@dataclass(frozen=True)
class Place:
    group: str
    reference: Shot
    queries: Sequence[Shot]
    is_cabin: bool = False
    is_path: bool = False  # whether the queries are consecutive, and begin at the reference


def simulated_places(count: int) -> Iterator[Place]:
    cabins = (_path, _dark_jumps, _any_jumps, _dark_jumps, _path, _plain_jumps, _dark_jumps, _any_jumps)
    kinds = (*cabins[:3], _room, _rolling_room, *cabins[3:6], _room, *cabins[6:], _street)
    return (kinds[number % len(kinds)](_FIRST_SEED + number) for number in range(count))


def real_places(drive: Drive) -> Iterator[Place]:
    """Each query is up to `_REAL_APART` frames from its reference."""
    rng, frames = np.random.default_rng(0), drive.frames

    def shot(number: int) -> Shot:
        return _unranged(drive.camera, frames[number].map_from_camera, drive.image(frames[number]))

    for number in range(0, len(frames), _REAL_APART // 2):
        near = [n for n in range(max(number - _REAL_APART, 0), min(number + _REAL_APART, len(frames))) if n != number]
        yield Place("real", shot(number), [shot(n) for n in rng.permutation(near)[:_REAL_QUERIES]])


def carried_path(interior: Interior, shift_m: float = 0.55, turn_deg: float = 35.0) -> Iterator[Pose]:
    """From the mount, without end."""

    def stops() -> Iterator[Pose]:
        yield interior.mount
        while True:
            yield interior.carried(shift_m, turn_deg)

    for start, end in pairwise(stops()):
        metres, radians = start.distance_to(end)
        steps = int(max(metres / _STEP_M, radians / _STEP_RAD)) + 1
        yield from (start.moved(start.step_to(end) * (step + 1) / steps) for step in range(steps))


def _shot(interior: Interior, pose: Pose, readout_deg: float = 0.0) -> Shot:
    turn = interior.rng.normal(size=3)
    exposure = interior.shot(pose, (0, 0, 0, *(readout_deg * turn / np.linalg.norm(turn))) if readout_deg else None)
    return Shot(interior.camera, pose, exposure.image, exposure.range_m, exposure.rigid)


def _enrolled(interior: Interior) -> Shot:
    """Mostly with nobody in it, as the manual asks."""
    if isinstance(interior, AnyInterior):
        stays_empty, interior.empty = interior.rng.random(2) < (0.5, 0.8)
        interior.change()
        reference, interior.empty = _shot(interior, interior.mount), stays_empty
    else:
        reference = _shot(interior, interior.mount)
    interior.change()
    return reference


def _path(seed: int) -> Place:
    interior = AnyInterior(seed, 0.55)
    reference, poses = _enrolled(interior), carried_path(interior)
    return Place("carried", reference, [_shot(interior, next(poses)) for _ in range(_PATH_FRAMES)], True, True)


def _jumps(group: str, interior: Interior) -> Place:
    reference, queries, rng = _enrolled(interior), [], interior.rng
    for _ in range(_JUMPS):
        interior.change()
        readout_deg = rng.uniform(1, 12) if rng.random() < 0.3 else 0.0
        queries.append(_shot(interior, interior.carried(rng.choice([0.1, 0.3, 0.6]), 70), readout_deg))
    return Place(group, reference, queries, True)


def _dark_jumps(seed: int) -> Place:
    return _jumps("dark", AnyInterior(seed, 0.55))


def _any_jumps(seed: int) -> Place:
    return _jumps("daylight", AnyInterior(seed, 0.7, dark=seed % 3 == 0))


def _plain_jumps(seed: int) -> Place:
    return _jumps("daylight", Interior(seed))


def _room(seed: int, readout_rad: float = 0) -> Place:
    reference, *queries = room_shots(seed, _ROOM_SCALE, readout_rad)
    return Place("outside a car", reference, queries)


def _rolling_room(seed: int) -> Place:
    """The reference is bent too, as a keyframe from a hand-held video is."""
    return _room(seed, np.radians(1.0))


def _street(seed: int) -> Place:
    camera, street = drives.CAMERA.scaled(0.6), make_street(seed, _STREET_FRAMES * drives.METRES_A_FRAME)
    shots = [_unranged(camera, pose, image) for _, image, pose in drives.drive(street, seed, _STREET_FRAMES, camera)]
    return Place("outside a car", shots.pop(_STREET_FRAMES // 2), shots[2:] + shots[:2])


def _unranged(camera: Camera, pose: Pose, image: Image) -> Shot:
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    return Shot(camera, pose, grey, np.full(grey.shape, np.nan, np.float32), np.ones(grey.shape, np.bool_))
