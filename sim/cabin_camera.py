"""Photographs a cabin in near infrared, by the camera's own light and the daylight from the windows."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from edgepose.kernels.arrays import Bools, Floats, Image, Ints
from edgepose.kernels.geometry.camera import Camera
from edgepose.kernels.geometry.pose import Pose
from edgepose.kernels.geometry.small import Vector, along, dot, scaled
from edgepose.kernels.jit import inline, kernel
from edgepose.sim.cabin_materials import surface
from edgepose.sim.cabin_prints import make_prints
from edgepose.sim.cabin_sensor import Sensor
from edgepose.sim.noise import smooth, speckle
from edgepose.sim.raycast import cast, normal_at
from edgepose.sim.scene import Grid, Solids

CAMERA = Camera(640, 480, 205.0, 205.0, 319.5, 239.5, "fisheye", (-0.012, 0.002, 0.0, 0.0))  # 183 by 136 degrees
SENSOR = Sensor()


class Daylight(NamedTuple):
    sun: Vector  # unit vector towards it
    sunshine: float  # as the camera's own light is at one metre
    sky: float
    scenery: float  # which view the windows have
    ambient: float = 0.08
    bulb: Vector = (0.0, 0.0, 0.0)  # where a lamp hangs, in metres
    bulb_power: float = 0.0


@dataclass(frozen=True)
class Exposure:
    image: Image
    range_m: Floats  # along each ray; NaN through a window
    rigid: Bools  # where the cabin itself is seen


class Enclosure(Protocol):
    @property
    def fixtures(self) -> Solids: ...


class Stage:
    """A cabin or a room with its load of the moment."""

    def __init__(self, cabin: Enclosure, load: Solids, prints_seed: int = 0, enlarged: float = 12.0) -> None:
        """It is `enlarged`, because the ray caster's grid is sized for a street."""
        self._solids, self._fixtures = np.concatenate([cabin.fixtures, load]), len(cabin.fixtures)
        self._solids["centre"] *= enlarged
        self._solids["half"] *= enlarged
        self._grid, self._enlarged, self._prints = Grid.of(self._solids), enlarged, make_prints(prints_seed)

    def clearance_m(self, position: Floats) -> float:
        """The distance to the nearest solid's box."""
        local = np.einsum("nij,nj->ni", self._solids["axes"], self._enlarged * position - self._solids["centre"])
        return np.linalg.norm((np.abs(local) - self._solids["half"]).clip(min=0), axis=1).min() / self._enlarged

    def photograph(
        self,
        bearings: Floats,
        vehicle_from_camera: Pose,
        daylight: Daylight,
        rng: Generator,
        sensor: Sensor = SENSOR,
        readout: ArrayLike | None = None,
    ) -> Exposure:
        """`bearings` (height, width, 3) are the pixels' rays, from `Camera.bearings`.

        A rolling shutter moves by `readout`, in the camera's frame, from the top row to the bottom one (`Pose.moved`).
        `vehicle_from_camera` is then the middle row's pose.
        """
        poses = [vehicle_from_camera] * len(bearings)
        if readout is not None:
            steps = np.outer(np.linspace(-0.5, 0.5, len(bearings)), np.asarray(readout))
            poses = [vehicle_from_camera @ Pose.identity().moved(step) for step in steps]
        rays = bearings @ np.array([pose.rotation.T for pose in poses])
        origins = self._enlarged * np.array([pose.position for pose in poses])
        off_axis = np.nan_to_num(np.arccos(bearings[..., 2]), nan=np.pi).astype(np.float32)
        beam = (sensor.lamp * np.exp(-sensor.lamp_falloff * off_axis**2)).astype(np.float32)
        radiance, range_m, hits = _trace(
            self._solids, self._grid, self._enlarged, self._prints, origins, rays, beam, sensor.lamp_radius_m, daylight
        )
        vignette = sensor.vignette(off_axis)
        image = sensor.develop(radiance, vignette, rng)
        return Exposure(image, np.where(vignette > 0, range_m, np.nan), (hits >= 0) & (hits < self._fixtures))


def random_daylight(rng: Generator) -> Daylight:
    azimuth, elevation = rng.uniform(0, 2 * np.pi), rng.uniform(0.2, 1.0)
    sun = (np.cos(azimuth) * np.cos(elevation), np.sin(azimuth) * np.cos(elevation), np.sin(elevation))
    sky = rng.uniform(0.2, 1.5) if rng.random() < 0.7 else 0.02
    return Daylight(sun, sky * rng.uniform(0.5, 3) * (rng.random() < 0.5), sky, rng.uniform(0, 1000))


def random_darkness(rng: Generator) -> Daylight:
    """At night, in a garage, or behind a filter that passes only the lamp's band."""
    sky, ambient = rng.exponential([0.02, 0.004]) * (rng.random(2) < 0.4)
    return Daylight((0.0, 0.0, 1.0), 0.0, sky, rng.uniform(0, 1000), ambient)


@inline
def _outside(ray: Vector, daylight: Daylight) -> float:
    """Sky over a skyline of trees and houses."""
    around, place = 4 * np.arctan2(ray[1], ray[0]), daylight.scenery
    if ray[2] > 0.5 * speckle(around, place, 0.0) + 0.2 * smooth(9 * around, 20 * ray[2], place):
        return daylight.sky
    return daylight.sky * (0.1 + 0.5 * speckle(2 * around, 9 * ray[2], place) * speckle(7 * around, 25 * ray[2], place))


@inline
def _lit_from_afar(
    solids: Solids, grid: Grid, enlarged: float, point: Vector, normal: Vector, light: Daylight
) -> float:
    lit, lifted = (
        light.ambient + 0.3 * light.sky * (1 + 0.5 * normal[2] + 0.4 * abs(normal[1])),
        along(point, normal, 0.03),
    )
    sunshine = light.sunshine * dot(normal, light.sun)
    if sunshine > 0 and cast(solids, grid, lifted, light.sun)[1] < 0:
        lit += sunshine
    if light.bulb_power > 0:
        towards = along(scaled(light.bulb, enlarged), point, -1.0)
        distance = np.sqrt(dot(towards, towards))
        towards, power = scaled(towards, 1 / distance), light.bulb_power / (1 + (distance / enlarged) ** 2)
        lit += 0.3 * power * (1.2 + dot(normal, towards))  # what the walls throw back
        if dot(normal, towards) > 0 and cast(solids, grid, lifted, towards)[0] > distance:
            lit += power * dot(normal, towards)
    return lit


@kernel
def _trace(
    solids: Solids,
    grid: Grid,
    enlarged: float,
    prints: Image,
    origins: Floats,
    rays: Floats,
    beam: Floats,
    lamp_radius_m: float,
    daylight: Daylight,
) -> tuple[Floats, Floats, Ints]:
    radiance, range_m = np.zeros(beam.shape, np.float32), np.full(beam.shape, np.nan, np.float32)
    hits = np.full(beam.shape, -1)
    for i, j in np.ndindex(beam.shape):
        origin, ray = (origins[i, 0], origins[i, 1], origins[i, 2]), (rays[i, j, 0], rays[i, j, 1], rays[i, j, 2])
        if np.isnan(ray[0]):
            continue
        distance, hit = cast(solids, grid, origin, ray)
        if hit < 0:
            radiance[i, j] = _outside(ray, daylight)
            continue
        point, metres = along(origin, ray, distance), distance / enlarged
        albedo, normal, shininess = surface(solids[hit], point, normal_at(solids[hit], point), enlarged, prints)
        facing, lamp = abs(dot(normal, ray)), beam[i, j] / (metres**2 + lamp_radius_m**2)
        light = lamp * (0.15 + 0.85 * facing) + _lit_from_afar(solids, grid, enlarged, point, normal, daylight)
        radiance[i, j] = albedo * light + solids[hit].reflectivity * lamp * facing**shininess
        range_m[i, j], hits[i, j] = metres, hit
    return radiance, range_m, hits
