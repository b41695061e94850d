"""Scans a scene with a spinning LiDAR."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from edgepose.kernels.arrays import Floats
from edgepose.kernels.clouds.cloud import Cloud
from edgepose.kernels.geometry.pose import Pose
from edgepose.kernels.geometry.small import Vector, along
from edgepose.kernels.jit import kernel
from edgepose.sim.materials import ground_surface, solid_surface
from edgepose.sim.noise import smooth, speckle
from edgepose.sim.raycast import GROUND, SKY, cast
from edgepose.sim.scene import Grid, Road, Scene, Solids

_GLASS_RETURNS = 0.15


@dataclass(frozen=True)
class Lidar:
    elevations: Floats  # of its beams
    gains: Floats  # of each beam's intensity
    azimuth_step: float
    range_m: float
    ground_range_m: float  # A road at a grazing angle gives no return beyond this.
    intensity_noise: float
    beam_rad: float = 0.0  # A return comes from about this far off its beam's axis, which fattens outlines.
    sector_rad: float = np.radians(75.0)  # each side of straight ahead: a forward camera needs no more
    falloff: float = 0.0  # of intensity, as a power of the range


def random_lidar(rng: Generator) -> Lidar:
    beams, top = (64, 2.5) if rng.random() < 0.6 else (rng.choice([32, 40, 64]), rng.uniform(8, 20))
    elevations = np.radians(top - (top + 25) * np.linspace(0, 1, beams) ** 1.2)
    gains = rng.normal(1, rng.uniform(0.02, 0.2), beams)
    step = np.radians(rng.uniform(0.25, 0.4))
    return Lidar(elevations, gains, step, rng.uniform(60, 110), rng.uniform(30, 60), rng.uniform(0.02, 0.09))


def scan(scene: Scene, lidar: Lidar, world_from_lidar: Pose, rng: Generator) -> Cloud:
    """One sweep, in the world's frame, with a real sensor's noise, missing returns and stray points."""
    azimuths = np.arange(-lidar.sector_rad, lidar.sector_rad, lidar.azimuth_step) + rng.uniform(0, lidar.azimuth_step)
    cos, sin = np.cos(lidar.elevations)[:, None], np.sin(lidar.elevations)[:, None]
    rays = np.stack(np.broadcast_arrays(cos * np.cos(azimuths), cos * np.sin(azimuths), sin), -1).reshape(-1, 3)
    rays = rays @ world_from_lidar.rotation.T
    origin = tuple(world_from_lidar.position)
    lit = rays
    if lidar.beam_rad:
        lit = rays + rng.normal(0, lidar.beam_rad, rays.shape)
        lit /= np.linalg.norm(lit, axis=1, keepdims=True)
    distance, reflectivity = _returns(scene.road, scene.solids, scene.grid, origin, lit, lidar.ground_range_m)

    luck = rng.random(len(rays))
    kept = (distance < lidar.range_m) & np.where(reflectivity < 0, luck < _GLASS_RETURNS, luck < 0.97)
    distance = np.where(luck < 1e-4, distance * luck * 1e4, distance) + rng.normal(0, 0.02, len(rays))
    reflectivity = reflectivity * (10 / distance.clip(min=4)) ** lidar.falloff
    intensity = reflectivity * lidar.gains.repeat(len(azimuths)) + rng.normal(0, lidar.intensity_noise, len(rays))
    return Cloud(world_from_lidar.position + rays[kept] * distance[kept, None], intensity[kept].clip(0, 1))


@kernel
def _returns(
    road: Road, solids: Solids, grid: Grid, origin: Vector, rays: Floats, ground_range_m: float
) -> tuple[Floats, Floats]:
    distances, reflectivity = np.full(len(rays), 1e6), np.zeros(len(rays))
    for i in range(len(rays)):
        ray = (rays[i, 0], rays[i, 1], rays[i, 2])
        distance, hit = cast(solids, grid, origin, ray)
        point = along(origin, ray, distance)
        if hit == GROUND and distance < ground_range_m:
            fade = 1 - (distance / ground_range_m) ** 3
            albedo, shade, _ = ground_surface(road, point[0], point[1])
            if road.grass_m and albedo[1] > 2 * albedo[0]:
                blades = speckle(point[0] * 30, point[1] * 30, 0.0) * (1 + 2 * smooth(point[0], point[1], 0.0))
                distance *= 1 - road.grass_m * blades / origin[2]
            distances[i], reflectivity[i] = distance, fade * abs(shade)
        elif hit not in (GROUND, SKY):
            distances[i], reflectivity[i] = distance, solid_surface(solids[hit], point)[1]
    return distances, reflectivity
