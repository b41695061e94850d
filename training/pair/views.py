"""Posed views of one place, kept as backbone features with their true matches, so that training only gathers rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from edgepose.kernels.arrays import Bools, Floats, Image
from edgepose.kernels.geometry.camera import Camera
from edgepose.kernels.geometry.pose import Pose
from edgepose.maps.atomic import atomic_write
from edgepose.maps.store.keyframe import quantised
from edgepose.models.backbone import Backbone
from edgepose.models.canvas import COLUMNS, PATCH_PX, ROWS, Canvas, cell_centres

CELL_PX = PATCH_PX // 2  # of the canvas, for which a range is kept
_PARTNERS = 8  # of each view
_LEAST_SHARED, _UNSHARED_KEPT = 10, 0.1  # patches; and the share of the pairs with fewer that is kept


@dataclass(frozen=True)
class Shot:
    camera: Camera
    world_from_camera: Pose
    image: Image  # grey
    range_m: Floats  # NaN where it is not known
    rigid: Bools


class Place(NamedTuple):
    """The first five have a row for each view, and the rest for each pair, with both of its directions."""

    features: NDArray[Any]
    lens: NDArray[Any]
    log_size: NDArray[Any]  # the log of range times pitch: a patch's width in metres
    rigid: NDArray[Any]
    range_m: NDArray[Any]  # at each patch's centre, if that is rigid
    views: NDArray[Any]
    other_from_this: NDArray[Any]
    cells: NDArray[Any]  # each patch's column and row in the other view, or NaN


class _View:
    def __init__(self, shot: Shot, backbone: Backbone) -> None:
        canvas, pitch_rad = _canvas(shot.camera)
        self.camera, self.lens, self.world_from_camera = canvas.camera, canvas.lens, shot.world_from_camera

        def sampled(values: Floats, cell_px: int) -> Floats:
            pixels = ((cell_centres(cell_px) + 0.5) * shot.camera.width / self.camera.width - 0.5).astype(np.float32)
            return cv2.remap(values.astype(np.float32), pixels, None, cv2.INTER_NEAREST, borderValue=np.nan)

        self.features = quantised(backbone.describe(canvas(shot.image)))
        range_m = np.where(shot.range_m > 0, shot.range_m, np.nan)
        self.log_size = np.log(sampled(range_m, CELL_PX) * pitch_rad).astype(np.float32)
        self.rigid = sampled(shot.rigid.astype(np.float32), CELL_PX) > 0
        self.range_m = sampled(np.where(shot.rigid, range_m, np.nan), PATCH_PX)

    def seen_from(self, other: "_View") -> tuple[Floats, Floats]:
        """`other_from_this`, and the cells."""
        pose = other.world_from_camera.inverse() @ self.world_from_camera
        points = pose.apply((self.lens[..., :3] * self.range_m[..., None]).reshape(-1, 3))
        cells = (other.camera.project(points) + 0.5) / PATCH_PX - 0.5
        size = np.array([other.camera.width, other.camera.height]) / PATCH_PX
        inside = ((cells > -0.5) & (cells < size - 0.5)).all(1)
        column, row = np.rint(np.nan_to_num(cells)).clip(0, (COLUMNS - 1, ROWS - 1)).astype(int).T
        hidden = other.range_m[row, column] < 0.6 * np.linalg.norm(points, axis=1)
        seen = inside & ~hidden & other.rigid[2 * row, 2 * column] & other.lens[row, column].any(1)
        return pose.matrix, np.where((seen & self.lens.any(-1).ravel())[:, None], cells, np.nan)


@lru_cache(1)
def _canvas(camera: Camera) -> tuple[Canvas, Floats]:
    canvas = Canvas(camera)
    return canvas, canvas.pitch_rad(cell_centres(CELL_PX))


def write_place(path: Path, shots: Iterable[Shot], backbone: Backbone) -> None:
    views = [_View(shot, backbone) for shot in shots]
    numbers, poses, cells = _pairs(views)
    by_view = [np.array([getattr(view, name) for view in views]) for name in Place._fields[:5]]
    place = [*by_view, np.array(numbers, np.int64), np.array(poses, np.float32), np.array(cells, np.float16)]
    with atomic_write(path) as file:
        np.savez(file, *place)


def read_place(path: Path) -> Place:
    with np.load(path) as arrays:
        return Place(*arrays.values())


def _pairs(views: Sequence[_View]) -> tuple[list[tuple[int, int]], list[list[Floats]], list[list[Floats]]]:
    rng, numbers, poses, cells = np.random.default_rng(0), list[tuple[int, int]](), [], []
    for first, view in enumerate(views):
        for second in rng.permutation(first)[:_PARTNERS].tolist():
            there, back = view.seen_from(views[second]), views[second].seen_from(view)
            if np.isfinite(there[1][:, 0]).sum() >= _LEAST_SHARED or not numbers or rng.random() < _UNSHARED_KEPT:
                numbers.append((first, second))
                poses.append([there[0], back[0]])
                cells.append([there[1], back[1]])
    return numbers, poses, cells
