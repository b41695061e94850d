"""Photographs a scene through any lens."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from edgepose.kernels.arrays import Floats, Image
from edgepose.kernels.geometry.pose import Pose
from edgepose.kernels.geometry.small import Vector, along, dot, scaled
from edgepose.kernels.jit import inline, kernel
from edgepose.sim.materials import ground_grime, ground_surface, solid_grime, solid_surface
from edgepose.sim.noise import smooth
from edgepose.sim.raycast import GROUND, SKY, cast, normal_at
from edgepose.sim.scene import Grid, Road, Scene, Solids


class Light(NamedTuple):
    sun: Vector  # unit vector towards it
    sunshine: float  # as a multiple of the sky's light; 0 when overcast
    cloud: float
    haze_m: float
    exposure: float
    gamma: float
    night: bool = False
    wet: float = 0.0  # the road's gloss
    shoulder: float = 0.0  # how much the camera compresses highlights; 0 clips them


def random_light(rng: Generator) -> Light:
    azimuth, elevation = rng.uniform(0, 2 * np.pi), rng.uniform(0.25, 1.1)
    sun = (np.cos(azimuth) * np.cos(elevation), np.sin(azimuth) * np.cos(elevation), np.sin(elevation))
    sunshine = rng.uniform(2, 9) * (rng.random() < 0.7)
    cloud = rng.uniform(0, 0.7) if sunshine else 1.0
    return Light(sun, sunshine, cloud, rng.uniform(500, 4000), rng.uniform(0.18, 0.45), rng.uniform(0.5, 0.95))


def any_light(rng: Generator) -> Light:
    """Now and then at night, in rain or in fog."""
    light, weather = random_light(rng)._replace(shoulder=rng.choice([0, rng.random()])), rng.random()
    dull = light._replace(sunshine=0.0, cloud=1.0)
    if weather < 0.07:
        return dull._replace(night=True, wet=0.8 * (weather < 0.02), exposure=0.4 * light.exposure)
    if weather < 0.14:
        return dull._replace(wet=rng.uniform(0.3, 1), haze_m=rng.uniform(80, 600))
    return light


def photograph(scene: Scene, bearings: Floats, world_from_camera: Pose, light: Light, rng: Generator) -> Image:
    """`bearings` (height, width, 3) are the pixels' rays, from `Camera.bearings`."""
    rays = bearings.reshape(-1, 3) @ world_from_camera.rotation.T
    radiance = _radiance(scene.road, scene.solids, scene.grid, tuple(world_from_camera.position), rays, light)
    radiance = cv2.GaussianBlur(radiance.reshape(bearings.shape), (0, 0), 0.6)
    exposed = radiance * np.float32(light.exposure / max(radiance[len(radiance) // 3 :].mean(), 1e-6))
    exposed /= 1 + np.float32(light.shoulder) * exposed
    noise = (4.0 if light.night else 1.5) * rng.standard_normal((*bearings.shape[:2], 1), np.float32)
    return (255 * exposed ** np.float32(light.gamma) + noise).clip(0, 255).astype(np.uint8)


@inline
def _sky(direction: Vector, light: Light) -> Vector:
    lift = abs(direction[2]) + 0.12
    cover = smooth(1.5 * direction[0] / lift, 1.5 * direction[1] / lift, light.haze_m)
    white = min(max(3 * cover + 2 * light.cloud - 0.7 + 0.05 / lift, 0.0), 1.0)
    glow = (0.01 if light.night else 1.0 + 0.3 * light.sunshine) * (1 + 0.4 * cover)
    return (glow, glow * (0.68 + 0.32 * white), glow * (0.4 + 0.6 * white))


@inline
def _lamplight(road: Road, point: Vector, ray: Vector, distance: float) -> float:
    """Pools under the street's lamps, and dipped headlamps along the road."""
    pool = max(smooth(point[0] / 9, point[1] / 7, road.seed) + 0.15, 0.0) ** 2 / (1 + (point[2] / 5) ** 2)
    beam = np.exp(-((ray[1] / 0.4) ** 2)) * (1.0 if point[2] < 0.9 else 0.15) / (1 + (distance / 12) ** 2)
    return 0.02 + 3 * pool + beam


@kernel
def _radiance(road: Road, solids: Solids, grid: Grid, origin: Vector, rays: Floats, light: Light) -> Floats:
    radiance, dim = np.zeros((len(rays), 3), np.float32), 0.003 if light.night else 0.1
    for i in range(len(rays)):
        ray = (rays[i, 0], rays[i, 1], rays[i, 2])
        if np.isnan(ray[0]):
            continue
        distance, hit = cast(solids, grid, origin, ray)
        if hit == SKY:
            radiance[i, 0], radiance[i, 1], radiance[i, 2] = _sky(ray, light)
            continue
        point = along(origin, ray, distance)
        if hit == GROUND:
            normal = (0.0, 0.0, 1.0)
            albedo, _, gloss = ground_surface(road, point[0], point[1])
            if road.grime:
                albedo = scaled(albedo, ground_grime(road, point[0], point[1]))
            if gloss > 0 and light.wet > 0:
                albedo, gloss = scaled(albedo, 0.6), light.wet * (0.7 + smooth(point[0] / 3, point[1], road.seed))
        else:
            normal = normal_at(solids[hit], point)
            albedo, _, gloss = solid_surface(solids[hit], point)
            if road.grime:
                blue, green, red = solid_grime(road, solids[hit], point)
                albedo = (albedo[0] * blue, albedo[1] * green, albedo[2] * red)

        lifted = along(point, normal, 0.03)
        sunshine = light.sunshine * max(dot(normal, light.sun), 0.0)
        if sunshine > 0 and cast(solids, grid, lifted, light.sun)[1] != SKY:
            sunshine = 0.0
        skylight = 0.65 + 0.3 * normal[2] + 0.12 * dot(normal, light.sun)
        if hit == GROUND and cast(solids, grid, lifted, (1e-3, 1e-3, 1.0))[0] < 1:
            skylight *= 0.15
        if light.night:
            skylight *= _lamplight(road, point, ray, distance)
        mirrored = 0.0
        if gloss > 0.2:
            bounce = along(ray, normal, -2 * dot(ray, normal))
            open_sky = cast(solids, grid, lifted, bounce)[1] == SKY
            mirrored = gloss * (0.1 + (1 - abs(dot(ray, normal))) ** 4) * (_sky(bounce, light)[1] if open_sky else dim)
        haze = 10 * dim * distance / light.haze_m
        for channel in range(3):
            tint = 0.1 * (1 - channel) * (light.sunshine > 0)  # Shade is blue, and sunlight warm.
            lit = skylight * (1 + 1.5 * tint) + sunshine * (1 - tint)
            radiance[i, channel] = max(albedo[channel], 0.0) * lit + mirrored * (1 + tint) + haze
    return radiance
