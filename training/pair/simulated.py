"""The shots of simulated places: cabins, rooms and streets. Each comes from its seed alone."""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.random import Generator

from edgepose.kernels.arrays import Floats, Image
from edgepose.kernels.geometry.camera import Camera
from edgepose.kernels.geometry.pose import LOOKING_FORWARD, Pose, rotation_from_vector
from edgepose.sim.cabin_sensor import Sensor, random_fisheye
from edgepose.sim.camera import photograph, random_light
from edgepose.sim.interior import AnyInterior, Interior
from edgepose.sim.room import FLOOR_M, make_room
from edgepose.sim.street import make_street
from edgepose.sim.street_ranges import ranges_m
from edgepose.training.pair.shots import spoilt
from edgepose.training.pair.views import Shot

VIEWS = 10  # of a place
_WIDTH_PX = 272


def cabin_shots(seed: int) -> Iterator[Shot]:
    """The first two are from about the mount, as a reference is."""
    rng = np.random.default_rng([seed, 20])
    kind, camera = rng.random(), random_fisheye(rng, _WIDTH_PX)
    dark, changes = kind < 0.55, rng.choice([0, 0.3, 1])
    interior = AnyInterior(seed, 1, camera, dark, rng.random() < 0.35) if kind < 0.85 else Interior(seed, 1, camera)
    curve = (255 * np.linspace(0, 1, 256) ** (0.5 if dark and rng.random() < 0.3 else 1)).astype(np.uint8)
    for view in range(VIEWS):
        if rng.random() < changes:
            interior.change()
        reach = (0.05, 10) if view < 2 else (rng.choice([0.02, 0.3, 0.5, 0.8, 0.8]), rng.choice([40, 60, 100]))
        pose = interior.carried(*reach)
        exposure = interior.shot(pose, (0, 0, 0, *rng.normal(0, 4, 3)) if rng.random() < 0.08 else None)
        image = curve[_shaken(exposure.image, rng, 0.1)]
        image = spoilt(image, rng) if rng.random() < (0.15 if dark else 0.8) else image
        yield Shot(camera, pose, image, exposure.range_m, exposure.rigid)


def room_shots(seed: int, scale: float = 1, readout_rad: float = 0) -> Iterator[Shot]:
    """Hand-held, of about one part of the room. A rolling shutter turns by about `readout_rad` on each axis."""
    rng = np.random.default_rng([seed, 21])
    room, camera = make_room(seed), random_fisheye(rng, _WIDTH_PX) if rng.random() < 0.12 else _pinhole(rng, 48, 85)
    camera = camera.scaled(scale)
    stage, bearings, light = room.staged(seed), camera.bearings(camera.pixel_grid()), room.random_light(rng)
    sensor = Sensor(highlight_weight=0.2, gamma=rng.uniform(0.45, 0.9), blur_px=0.55, vignetting=0.1, lamp=0.0)
    target = room.fixtures["centre"][rng.integers(len(room.fixtures))]
    inwards = np.arctan2(-target[1], -target[0]) + rng.normal(0, 0.5)
    away_m, height_m = np.exp(rng.uniform(np.log(0.55), np.log(3.2))), FLOOR_M + rng.uniform(1.1, 1.6)
    roll_rad = rng.choice([0.05, 0.12, 0.35])
    for _ in range(VIEWS):
        for spread in np.linspace(1, 3, 30):
            angle, range_m = inwards + rng.normal(0, 0.3 * spread), away_m * np.exp(rng.normal(0, 0.2 * spread))
            ground = target[:2] + range_m * np.array([np.cos(angle), np.sin(angle)])
            position = np.array([*ground.clip(0.4 - room.half_m, room.half_m - 0.4), rng.normal(height_m, 0.15)])
            if stage.clearance_m(position) > 0.25:
                break
        pose = _facing(position, target, rng.normal(0, [0.15, 0.24, roll_rad]))
        step = np.append(np.zeros(3), rng.normal(0, readout_rad, 3)) if readout_rad else None
        lit = room.random_light(rng) if rng.random() < 0.2 else light
        exposure = stage.photograph(bearings, pose, lit, rng, sensor, step)
        image = _shaken(exposure.image, rng, 0.25)
        yield Shot(camera, pose, spoilt(image, rng) if rng.random() < 0.6 else image, exposure.range_m, exposure.rigid)


def street_shots(seed: int) -> Iterator[Shot]:
    """Along the road, or of what stands beside it."""
    rng = np.random.default_rng([seed, 22])
    street, camera = make_street(seed, 20.0), _pinhole(rng, 50, 100, rng.choice([0.3, 0.4, 0.5625, 0.67]))
    scene, light = street.as_driven(street.fixtures[:0]), random_light(rng)
    bearings = camera.bearings(camera.pixel_grid())
    ahead = np.array(
        [rng.uniform(8, 20), rng.choice([-1, 1]) * rng.uniform(8, 16), 1] if rng.random() < 0.4 else [60, 0, 0]
    )
    target = street.vehicle_pose(5, 0, 1.6).apply(ahead)
    for _ in range(VIEWS):
        lateral_m = rng.uniform(-0.6, 0.6) * street.road.half_width_m
        position = street.vehicle_pose(rng.uniform(0, 14), lateral_m, rng.uniform(1.3, 2)).position
        pose = _facing(position, target, rng.normal(0, [0.04, 0.15, 0.04]))
        image = photograph(scene, bearings, pose, random_light(rng) if rng.random() < 0.3 else light, rng)
        grey = spoilt(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), rng)
        range_m = cv2.resize(
            ranges_m(scene, bearings[1::3, 1::3], pose), grey.shape[::-1], interpolation=cv2.INTER_NEAREST
        )
        yield Shot(camera, pose, grey, range_m, np.ones(grey.shape, np.bool_))


def _pinhole(rng: Generator, least_deg: float, most_deg: float, aspect: float | None = None) -> Camera:
    height = round(_WIDTH_PX * (aspect or rng.choice([0.75, 0.75, 0.67, 0.5625])))
    focal = _WIDTH_PX / 2 / np.tan(np.radians(rng.uniform(least_deg, most_deg)) / 2)
    return Camera(_WIDTH_PX, height, focal, focal, (_WIDTH_PX - 1) / 2, (height - 1) / 2)


def _facing(position: Floats, target: Floats, turn: Floats) -> Pose:
    """Upright, and then turned in its own frame."""
    x, y, z = target - position
    heading, pitch = (
        rotation_from_vector([0, 0, np.arctan2(y, x)]),
        rotation_from_vector([0, -np.arctan2(z, np.hypot(x, y)), 0]),
    )
    return Pose(heading @ pitch @ LOOKING_FORWARD.rotation @ rotation_from_vector(turn), position)


def _shaken(grey: Image, rng: Generator, share: float) -> Image:
    """With motion blur, in this share of the images."""
    if rng.random() > share:
        return grey
    x, y = rng.integers(-3, 4, 2).tolist()
    streak = cv2.line(np.zeros((7, 7), np.float32), (3 - x, 3 - y), (3 + x, 3 + y), (1,))
    return np.asarray(cv2.filter2D(grey, -1, streak / streak.sum()))
