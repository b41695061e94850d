"""Draws training samples: a crop of an image, and the map as seen from a wrong pose near it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.utils.data import Dataset

from edgepose.kernels.arrays import Floats
from edgepose.kernels.geometry.camera import Camera
from edgepose.kernels.geometry.pose import Pose, rotation_from_vector
from edgepose.kernels.geometry.warp import Warp
from edgepose.kernels.lidar.channels import image_channels, map_channels
from edgepose.kernels.lidar.occlusion import close_surfaces
from edgepose.kernels.lidar.patches import MAP_CELL_PX
from edgepose.kernels.lidar.zbuffer import MapView
from edgepose.maps.drive import Drive
from edgepose.maps.store.lidar_map import LidarMap
from edgepose.training.augment import spoil_image, spoil_points

_IMAGE_SIZE, _MAP_SIZE = (448, 160), (416, 144)
_FOCAL_PX = (250.0, 560.0)
# The view's error: metres right, down and forward, and degrees. Most level errors are large. Otherwise the network
# learns that a lane line lies where its width and slope fit the view, and fits stay where the map was drawn from.
# But only a near view keeps the outlines of near things rigid, and those give a pose its last centimetres.
_ERRORS = ((0.25, 0.1, 0.5, 0.5), (1.4, 0.5, 2.0, 1.0), (2.2, 0.9, 2.5, 10.0))
_ERROR_SHARES = (0.3, 0.45, 0.25)
_METRES_PER_PLACE = 2.5  # This much of a drive is drawn as often as a lone frame.
_MIRROR = np.diag([-1.0, 1, 1])


class Sample(NamedTuple):
    """Or a batch of them, along a further first axis."""

    drive: Tensor
    mirrored: Tensor
    is_near: Tensor  # whether the view is drawn from nearly the right pose
    camera: Tensor  # the focal length and the principal point, in pixels
    image: Tensor
    visible: Tensor
    view_camera: Tensor  # at the image's resolution
    inverse_depth: Tensor
    map: Tensor
    camera_from_view: Tensor  # 3x4


class Samples(Dataset[Sample]):
    """Sample n is always the same, so a run can be resumed."""

    def __init__(self, groups: Sequence[tuple[Sequence[Drive], float]], seed: int, augment: bool = True) -> None:
        """Each group of drives comes with its share of the samples."""
        self.drives = [drive for drives, _ in groups for drive in drives]
        self._shares = np.concatenate([share * _shares(drives) for drives, share in groups if drives])
        self._seed, self._augment = seed, augment

    def __getitem__(self, number: int) -> Sample:
        rng = np.random.default_rng([self._seed, number])
        index = int(rng.choice(len(self.drives), p=self._shares / self._shares.sum()))
        drive = self.drives[index]
        frame = drive.frames[rng.integers(len(drive.frames))]
        camera_from_crop = rotation_from_vector(rng.normal(0, [0.03, 0.04, 0.04]))
        crop = _draw_crop(drive.camera, rng)
        warp = Warp(drive.camera, crop, camera_from_crop)
        map_from_crop = frame.map_from_camera @ Pose(camera_from_crop, np.zeros(3))
        error = int(rng.choice(len(_ERRORS), p=_ERROR_SHARES))
        crop_from_view, view_camera = _draw_view(crop, _ERRORS[error], rng)
        with LidarMap(drive.map) as lidar_map:
            view = lidar_map.project(view_camera, map_from_crop @ crop_from_view)

        image, visible, from_view = warp(drive.image(frame)), warp.visible, crop_from_view
        if self._augment:
            image, view = spoil_image(image, rng), spoil_points(view, rng)
        mirrored = self._augment and rng.random() < 0.5
        if mirrored:
            image, visible, crop = image[:, ::-1].copy(), visible[:, ::-1].copy(), _mirrored(crop)
            mirror = Pose(_MIRROR, np.zeros(3))
            view = MapView(
                view.buffer[:, ::-1].copy(), _mirrored(view.camera), view.map_from_camera @ mirror, view.has_intensity
            )
            from_view = mirror @ from_view @ mirror
        view = close_surfaces(view)
        return Sample(
            torch.tensor(index),
            torch.tensor(mirrored),
            torch.tensor(error == 0),
            _intrinsics(crop),
            torch.from_numpy(image_channels(image, visible)).half(),
            torch.from_numpy(visible),
            _intrinsics(view.camera.scaled(MAP_CELL_PX)),
            torch.from_numpy(view.inverse_depth),
            torch.from_numpy(map_channels(view)).half(),
            torch.from_numpy(from_view.matrix[:3]).float(),
        )


def _shares(drives: Sequence[Drive]) -> Floats:
    """By length of road. Drives named `place.camera` with the same place count as one."""
    cameras = Counter(drive.name.partition(".")[0] for drive in drives)
    weights = []
    for drive in drives:
        positions = np.array([frame.map_from_camera.position for frame in drive.frames])
        length_m = np.linalg.norm(np.diff(positions, axis=0), axis=1).sum()
        weights.append((1 + length_m / _METRES_PER_PLACE) / cameras[drive.name.partition(".")[0]])
    return np.array(weights) / sum(weights)


def _draw_crop(camera: Camera, rng: Generator) -> Camera:
    """A pinhole crop around the horizon, where a map has most to show."""
    width, height = _IMAGE_SIZE
    focal = np.exp(rng.uniform(*np.log(np.minimum(_FOCAL_PX, 1.15 * camera.fx))))
    half_width = min(camera.width / 2 / camera.fx, 1.2) * focal
    top, bottom = np.array([camera.cy, camera.height - camera.cy]) / camera.fy * focal - 0.42 * height
    middle_x = rng.uniform(-1, 1) * max(half_width - 0.42 * width, 10)
    middle_y = rng.uniform(-np.clip(0.7 * top, 5, 50), np.clip(bottom, 10, 60))
    return Camera(width, height, focal, focal, width / 2 - middle_x, height / 2 - middle_y)


def _draw_view(crop: Camera, bounds: Sequence[float], rng: Generator) -> tuple[Pose, Camera]:
    """A wrong pose, and a camera there that sees about what the crop does.

    The two are shifted against each other at random, or a cell's place in its crop would give its match away.
    """
    *metres, degrees = bounds
    error = rng.uniform(-1, 1, 6) * [*metres, *[np.radians(degrees)] * 3]
    crop_from_view = Pose.identity().moved(error)
    target = 18 * crop.bearings(np.array([crop.width / 2, crop.height / 2]))
    x, y, z = crop_from_view.inverse().apply(target)
    width, height = _MAP_SIZE
    cx, cy = np.array([width / 2 - crop.fx * x / z, height / 2 - crop.fy * y / z]) + rng.uniform(-1, 1, 2) * (26, 20)
    return crop_from_view, Camera(width, height, crop.fx, crop.fy, cx, cy).scaled(1 / MAP_CELL_PX)


def _intrinsics(camera: Camera) -> Tensor:
    return torch.tensor([camera.fx, camera.cx, camera.cy], dtype=torch.float32)


def _mirrored(camera: Camera) -> Camera:
    return replace(camera, cx=camera.width - 1 - camera.cx)
