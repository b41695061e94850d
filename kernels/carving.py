"""Finds the points of a sweep that other sweeps saw through: things that moved, and stray returns."""

import cv2
import numpy as np

from edgepose.kernels.arrays import Floats, Ints
from edgepose.kernels.jit import f32, inline, kernel
from edgepose.kernels.small import Vector, as_float32, column, transformed

_COLUMNS, _ROWS, _TOP_SINE = 1024, 120, 0.5
_WITNESS_RANGE_M = 35.0  # Further off, beams pass on both sides of a pole.
_BODY_M, _BODY_Z_M = 1.1, (-1.5, 0.5)  # the vehicle, around its LiDAR
THROUGH, SEEN, DRIVEN = range(3)


def range_image(points: Floats) -> Floats:
    """Of (3, n) points: the nearest return around each direction, so that no edge looks like free space."""
    image = _nearest(points)
    return np.where(np.isfinite(image), cv2.erode(image, np.ones((3, 3), np.uint8)), np.inf).ravel()


@inline
def _cell(point: Vector) -> tuple[int, float]:
    """Its direction's cell, and its range. The azimuth is measured along a diamond, which needs no arc tangent."""
    x, y, z = point
    distance, slope = np.sqrt(x * x + y * y + z * z) + f32(1e-6), y / (abs(x) + abs(y) + f32(1e-6))
    around = slope + f32(1) if x >= 0 else f32(3) - slope
    row = min(max((z / distance + f32(_TOP_SINE)) * f32(_ROWS / 2 / _TOP_SINE), f32(0)), f32(_ROWS - 1))
    return np.int32(row) * _COLUMNS + (np.int32(around * f32(_COLUMNS / 4)) & _COLUMNS - 1), distance  # type: ignore[return-value]


@kernel
def _nearest(points: Floats) -> Floats:
    image = np.full(_ROWS * _COLUMNS, np.inf, np.float32)
    for i in range(points.shape[1]):
        cell, distance = _cell(column(points, i))
        image[cell] = min(image[cell], distance)
    return image.reshape(_ROWS, _COLUMNS)


@kernel
def testify(points: Floats, witness_from_points: Floats, ranges: Floats, counts: Ints) -> None:
    """Adds to `counts` (3, n) whether a witness with that range image saw through, saw, or stood on each point."""
    matrix, count = as_float32(witness_from_points), points.shape[1]
    cells, distances, through, seen, driven = (
        np.empty(count, np.int32),
        np.empty(count, np.float32),
        counts[0],
        counts[1],
        counts[2],
    )
    for i in range(count):
        x, y, z = transformed(matrix, column(points, i))
        cells[i], distances[i] = _cell((x, y, z))
        driven[i] += (x * x + y * y < f32(_BODY_M**2)) & (z > f32(_BODY_Z_M[0])) & (z < f32(_BODY_Z_M[1]))
    for i in range(count):
        beyond, near = ranges[np.uint32(cells[i])] - distances[i], distances[i] < f32(_WITNESS_RANGE_M)
        through[i] += near & (beyond > f32(0.4) + f32(0.01) * distances[i]) & (beyond < np.inf)
        seen[i] += near & (abs(beyond) < f32(0.25))
