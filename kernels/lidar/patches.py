"""Cuts the map's features into square patches, and ties each to one 3D point.

Features come on grids of cells. `Level.cells` is the camera whose pixels those cells are.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from edgepose.kernels.arrays import Bools, Floats, Ints
from edgepose.kernels.geometry.camera import Camera
from edgepose.kernels.jit import f32, inline, kernel
from edgepose.kernels.lidar.zbuffer import MapView
from edgepose.kernels.select import select

MAP_CELL_PX = 2  # The map is drawn at half the image's resolution.
FOREGROUND_RATIO = 1.3
MIN_COVER = 0.2


@dataclass(frozen=True)
class Level:
    name: str
    cell_px: int
    channels: int
    patch_cells: int
    unseen: float  # the likelihood granted to a patch outside the image, lest a pose win by backing away to see more

    def cells(self, view: Camera) -> Camera:
        return view.scaled(1 / self.cell_px)

    def at_cells(self, pixels: Bools) -> Bools:
        return np.ascontiguousarray(pixels[:: self.cell_px, :: self.cell_px])


FINE = Level("fine", cell_px=MAP_CELL_PX, channels=16, patch_cells=8, unseen=1.5)
COARSE = Level("coarse", cell_px=8, channels=32, patch_cells=4, unseen=16.0)
LEVELS = (FINE, COARSE)  # in the order of the towers' outputs


@dataclass(frozen=True)
class Patches:
    corners: Ints  # (n, 2): the first cell, x and y
    anchors: Floats  # (n, 2): the cell that stands for the patch, with a fraction
    points: Floats  # (n, 3): what the anchor sees, in the frame of the map's view
    confidence: Floats  # (n,)

    def __len__(self) -> int:
        return len(self.confidence)

    def __getitem__(self, chosen: Ints) -> "Patches":
        return Patches(*(field[chosen] for field in vars(self).values()))


def cut_patches(view: MapView, features: Floats, level: Level, step_cells: int) -> Patches:
    """Patches every `step_cells`, but none where the view is nearly empty."""
    inverse_depth = view.inverse_depth
    # An outline moves with the nearer surface, even in the cells that lie just outside it.
    nearest = cv2.dilate(inverse_depth, np.ones((3, 3), np.uint8))
    moments = _cell_moments(features, inverse_depth, nearest)
    camera, shrink = view.camera, MAP_CELL_PX / level.cell_px
    focal = float(shrink * camera.fx), float(shrink * camera.fy)
    centre = float(shrink * (camera.cx + 0.5) - 0.5), float(shrink * (camera.cy + 0.5) - 0.5)
    return Patches(*_patches(moments, level.patch_cells, step_cells, focal, centre))


@kernel
def _cell_moments(features: Floats, inverse_depth: Floats, nearest: Floats) -> Floats:
    """For each cell: its weight (the feature's squared length, or 0 with no depth), its inverse depth, and whether it
    has one. The channels must be a multiple of 16."""
    height, width, channels = features.shape
    pool, parts, lines = inverse_depth.shape[0] // height, channels // 16, features.reshape(height, -1)
    moments = np.zeros((height, 3, width), np.float32)
    fours, sixteens = np.empty(width * channels // 4, np.float32), np.empty(width * parts, np.float32)
    depths, cells = np.empty((2, width * pool), np.float32), np.empty((3, width), np.float32)
    for y in range(height):
        line = lines[y]
        for k in range(len(fours)):  # Four at a time vectorise, and sixteen do not.
            fours[k] = line[4 * k] ** 2 + line[4 * k + 1] ** 2 + line[4 * k + 2] ** 2 + line[4 * k + 3] ** 2
        for k in range(len(sixteens)):
            sixteens[k] = fours[4 * k] + fours[4 * k + 1] + fours[4 * k + 2] + fours[4 * k + 3]
        depths[:] = 0
        for v in range(y * pool, (y + 1) * pool):
            own, near = inverse_depth[v], nearest[v]
            for u in range(width * pool):
                depths[0, u] += select(near[u] > f32(FOREGROUND_RATIO) * own[u], near[u], own[u])
                depths[1, u] += f32(near[u] > 0)
        _pooled(sixteens, parts, cells[0])
        _pooled(depths[0], pool, cells[1])
        _pooled(depths[1], pool, cells[2])
        for x in range(width):
            weight = select(cells[2, x] > 0, cells[0, x] + f32(1e-6), f32(0))
            inverse = cells[1, x] / max(cells[2, x], f32(1))
            moments[y, 0, x], moments[y, 1, x], moments[y, 2, x] = weight, inverse, f32(weight > 0)
    return moments


@inline
def _pooled(values: Floats, each: int, sums: Floats) -> None:
    for x in range(len(sums)):
        sums[x] = values[np.uint64(x * each)]
    for k in range(1, each):
        for x in range(len(sums)):
            sums[x] += values[np.uint64(x * each + k)]


@kernel
def _patches(
    moments: Floats, size: int, step: int, focal: tuple[float, float], centre: tuple[float, float]
) -> tuple[Ints, Floats, Floats, Floats]:
    """The fields of `Patches`, from weighted sums of 1, x, y and inverse depth."""
    height, _, width = moments.shape
    rows, columns = max((height - size) // step + 1, 0), max((width - size) // step + 1, 0)
    most, count, band = rows * columns, 0, np.empty((4, width))
    corners, anchors, points = np.empty((most, 2), np.int64), np.empty((most, 2)), np.empty((most, 3))
    confidence = np.empty(most)
    for top in range(0, rows * step, step):
        band[:] = 0
        for y in range(top, top + size):
            weights, inverses, shown = moments[y, 0], moments[y, 1], moments[y, 2]
            for x in range(width):
                weight, inverse = float(weights[x]), float(inverses[x])
                band[0, x], band[1, x], band[2, x] = band[0, x] + shown[x], band[1, x] + weight, band[2, x] + weight * y
                band[3, x] += weight * inverse
        for left in range(0, columns * step, step):
            covered = total = sum_x = sum_y = sum_inverse = 0.0
            for x in range(left, left + size):
                covered, total, sum_x = covered + band[0, x], total + band[1, x], sum_x + band[1, x] * x
                sum_y, sum_inverse = sum_y + band[2, x], sum_inverse + band[3, x]
            if covered >= MIN_COVER * size * size and total < np.inf:  # A network in FP16 can overflow.
                u, v, inverse = sum_x / total, sum_y / total, sum_inverse / total
                corners[count, 0], corners[count, 1], anchors[count, 0], anchors[count, 1] = left, top, u, v
                points[count, 0], points[count, 1] = (
                    (u - centre[0]) / focal[0] / inverse,
                    (v - centre[1]) / focal[1] / inverse,
                )
                points[count, 2], confidence[count] = 1 / inverse, total
                count += 1
    return corners[:count], anchors[:count], points[:count], confidence[:count]
