"""What a road and a camera do to an image, and what time does to a map."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from edgepose.kernels.arrays import Bools, Floats, Image
from edgepose.kernels.clouds.cloud import Cloud
from edgepose.kernels.geometry.camera import Camera
from edgepose.kernels.geometry.pose import Pose
from edgepose.maps.build.from_clouds import build_map
from edgepose.maps.store.areas import points_within
from edgepose.maps.store.lidar_map import LidarMap
from edgepose.maps.store.tile_file import TileFile

_FLOW_FOCAL_PX = 80.0  # A warp is worked out on a grid this coarse.


def darkness(image: Image, rng: Generator) -> Image:
    """A thirtieth of the light, with a sensor's noise."""
    mean = (image / np.float32(255)) ** 2.2 * 60
    electrons = mean + np.sqrt(mean + 1.5**2) * rng.standard_normal(image.shape, np.float32)
    return (255 * (electrons.clip(0) / 1800) ** (1 / 2.2)).astype(np.uint8)


def glare(image: Image, rng: Generator) -> Image:
    height, width = image.shape[:2]
    y, x = np.ogrid[:height, :width]
    spread = np.hypot(x - rng.uniform(0.2, 0.8) * width, y - 0.3 * height) / (0.2 * width)
    return (0.6 * image + 400 / (1 + spread[..., None] ** 2)).clip(0, 255).astype(np.uint8)


def blur(image: Image, rng: Generator) -> Image:
    """Sideways, over 1.5 % of the width."""
    return cv2.blur(image, (round(0.015 * image.shape[1]) | 1, 3))


def jpeg(image: Image, rng: Generator, quality: int = 8) -> Image:
    return np.asarray(
        cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], cv2.IMREAD_COLOR)
    )


def traffic(image: Image, rng: Generator) -> Image:
    """Two fifths of the width show something that is not in the map."""
    (height, width), spoilt = image.shape[:2], image.copy()
    columns, top = int(0.4 * width), height // 4
    left, source = rng.integers(width - columns, size=2)
    spoilt[top:, left : left + columns] = image[top:, source : source + columns][:, ::-1]
    return spoilt


def covered(image: Image, rng: Generator) -> Image:
    """A little light comes through."""
    glow = cv2.resize(cv2.resize(image, (4, 3), interpolation=cv2.INTER_AREA), image.shape[1::-1])
    return glow // 8 + rng.integers(6, size=image.shape, dtype=np.uint8)


def with_clock(image: Image, stamp: float, rng: Generator) -> Image:
    """As a JPEG camera sends it, with the time written on it."""
    scale = image.shape[1] / 1000
    text, corner = f"12:00:{stamp % 60:05.2f}", (round(10 * scale), round(35 * scale))
    return jpeg(cv2.putText(image.copy(), text, corner, cv2.FONT_HERSHEY_SIMPLEX, scale, (255,) * 3, 2), rng, 90)


def turned(image: Image, camera: Camera, rotation: Floats) -> Image:
    """What the camera sees once it is turned by `rotation`, about its own axes. What it did not see before is black."""
    coarse = camera.scaled(_FLOW_FOCAL_PX / camera.fx)
    return _warped(image, coarse, coarse.bearings(coarse.pixel_grid()) @ rotation.T, cv2.BORDER_CONSTANT)


def rolled(image: Image, camera: Camera, lidar_map: LidarMap, map_from_camera: Pose, motion: Floats) -> Image:
    """As a rolling shutter takes it, if the camera moves by the step `motion`, in its own frame, from top to bottom.

    The map gives the depths. What it lacks is taken to be far away.
    """
    coarse = camera.scaled(_FLOW_FOCAL_PX / camera.fx)
    pinhole, grid = replace(coarse, lens="pinhole", distortion=()), coarse.pixel_grid()
    rays, drawn = coarse.bearings(grid), lidar_map.render(pinhole, map_from_camera).inverse_depth
    places = np.nan_to_num(pinhole.project(rays), nan=-1).astype(np.float32)
    nearness = cv2.remap(cv2.dilate(drawn, np.ones((3, 3))), places[..., 0], places[..., 1], cv2.INTER_NEAREST)
    flow = (nearness * rays[..., 2])[..., None] * motion[:3] + np.cross(motion[3:], rays)
    return _warped(image, coarse, rays + ((grid[..., 1:] + 0.5) / coarse.height - 0.5) * flow, cv2.BORDER_REPLICATE)


def sparse(cloud: Cloud, rng: Generator) -> Cloud:
    """One point in five."""
    return _kept(cloud, rng.random(len(cloud.points)) < 0.2)


def old(cloud: Cloud, rng: Generator) -> Cloud:
    """A third of the 4 m squares have lost all that stood on them, and the rest is 3 cm off."""
    _, squares = np.unique(cloud.points[:, 0] // 4 * 2**24 + cloud.points[:, 1] // 4, return_inverse=True)
    floors = np.full(squares.max() + 1, np.inf)
    np.minimum.at(floors, squares, cloud.points[:, 2])
    gone = (rng.random(len(floors)) < 1 / 3)[squares] & (cloud.points[:, 2] > floors[squares] + 0.4)
    return _kept(replace(cloud, points=cloud.points + rng.normal(0, 0.03, cloud.points.shape)), ~gone)


def rebuild(lidar_map: Path, hardship: Callable[[Cloud, Generator], Cloud], rng: Generator, out: Path) -> None:
    with closing(TileFile(lidar_map)) as file:
        least, most = file.bounds()[:, :2]
        build_map([hardship(Cloud(*points_within(file, least, most)), rng)], out)


def _kept(cloud: Cloud, keep: Bools) -> Cloud:
    return Cloud(cloud.points[keep], None if cloud.intensity is None else cloud.intensity[keep])


def _warped(image: Image, coarse: Camera, rays: Floats, border: int) -> Image:
    """Each pixel of the `coarse` grid shows what lay along its ray."""
    height, width = image.shape[:2]
    shifts = np.nan_to_num(coarse.project(rays) - coarse.pixel_grid()) * (width / coarse.width, height / coarse.height)
    places = cv2.resize(shifts.astype(np.float32), (width, height))
    x, y = np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32)[:, None]
    return cv2.remap(image, places[..., 0] + x, places[..., 1] + y, cv2.INTER_LINEAR, borderMode=border)
