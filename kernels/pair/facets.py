"""Tells where small pieces of surface appear in a picture, and how they are stretched there, quickly for any lens.

The pixel of a point p is interpolated in a table over its stereographic coordinates, (x, y) / (|p| + z). A rolling
shutter sees p at exp(t w) p, where t runs from -1/2 at the top row to 1/2 at the bottom one.
"""

from dataclasses import dataclass

import numpy as np

from edgepose.kernels.arrays import Floats, Ints
from edgepose.kernels.geometry.camera import Camera
from edgepose.kernels.geometry.pose import Pose
from edgepose.kernels.geometry.small import Vector, along, cross, dot, scaled, transformed
from edgepose.kernels.jit import inline, kernel

_KNOTS = 129  # along each side
_MAX_STRETCH = 3.5
_MARGIN_PX = 4


@dataclass(frozen=True)
class Facets:
    """Each is at `origin + range * corners[0]`. The other corners are a pixel right and down, in its own image."""

    origins: Floats  # (n, 3)
    corners: Floats  # (n, 3, 3)


@dataclass(frozen=True)
class Projector:
    camera: Camera
    knots: Floats
    reach: float  # of the table, each way

    @staticmethod
    def of(camera: Camera, bearings: Floats) -> "Projector":
        """`bearings` (..., 3) cover the picture."""
        reach = 1.05 * float(np.nanmax(np.abs(bearings[..., :2]) / (1 + bearings[..., 2:])))
        u, v = np.meshgrid(*[np.linspace(-reach, reach, _KNOTS)] * 2)
        return Projector(camera, camera.project(np.stack([2 * u, 2 * v, 1 - u * u - v * v], -1)), reach)

    def show(
        self, facets: Facets, ranges_m: Floats, pose: Pose, readout: Floats, magnification: float, count: int = 1 << 30
    ) -> tuple[Ints, Floats, Floats]:
        """The first `count` that are in the picture, and stretched little beyond `magnification`: their numbers, their
        pixels, and the 2x2 warps from a step in the picture to one in their own image."""
        lens = (self.reach, float(self.camera.width), float(self.camera.height), magnification**2)
        transform = pose.inverse().matrix[:3]
        return _show(self.knots, lens, facets.origins, facets.corners, ranges_m, transform, readout, count)


@inline
def turned(point: Vector, turn: Vector) -> Vector:
    """By a small rotation vector, to second order."""
    first = cross(turn, point)
    return along(along(point, first, 1.0), cross(turn, first), 0.5)


@inline
def _pixel(knots: Floats, reach: float, point: Vector) -> tuple[float, float]:
    half = (_KNOTS - 1) / 2
    gain = half / (reach * (np.sqrt(dot(point, point)) + point[2]))
    x, y = gain * point[0] + half, gain * point[1] + half
    if not (0 <= x < _KNOTS - 1 and 0 <= y < _KNOTS - 1):
        return np.nan, np.nan
    u, v = int(x), int(y)
    a, b, c, d = (1 - x + u) * (1 - y + v), (x - u) * (1 - y + v), (1 - x + u) * (y - v), (x - u) * (y - v)
    return (
        a * knots[v, u, 0] + b * knots[v, u + 1, 0] + c * knots[v + 1, u, 0] + d * knots[v + 1, u + 1, 0],
        a * knots[v, u, 1] + b * knots[v, u + 1, 1] + c * knots[v + 1, u, 1] + d * knots[v + 1, u + 1, 1],
    )


@inline
def _corner(transform: Floats, origins: Floats, corners: Floats, i: int, k: int, range_m: float) -> Vector:
    origin = (origins[i, 0], origins[i, 1], origins[i, 2])
    return transformed(transform, along(origin, (corners[i, k, 0], corners[i, k, 1], corners[i, k, 2]), range_m))


@kernel
def _show(
    knots: Floats,
    lens: tuple[float, float, float, float],
    origins: Floats,
    corners: Floats,
    ranges: Floats,
    transform: Floats,
    readout: Floats,
    count: int,
) -> tuple[Ints, Floats, Floats]:
    reach, width, height, usual = lens
    count, kept, is_rolling = min(count, len(ranges)), 0, dot(readout, readout) > 0
    numbers, pixels, warps = np.empty(count, np.int64), np.empty((count, 2)), np.empty((count, 2, 2))
    for i in range(len(ranges)):
        if kept == count:
            break
        point, turn = _corner(transform, origins, corners, i, 0, ranges[i]), (0.0, 0.0, 0.0)
        x, y = _pixel(knots, reach, point)
        for _ in range(2 * is_rolling):
            turn = scaled(readout, y / height - 0.5)
            x, y = _pixel(knots, reach, turned(point, turn))
        if not (_MARGIN_PX < x < width - _MARGIN_PX and _MARGIN_PX < y < height - _MARGIN_PX):
            continue
        right = _pixel(knots, reach, turned(_corner(transform, origins, corners, i, 1, ranges[i]), turn))
        down = _pixel(knots, reach, turned(_corner(transform, origins, corners, i, 2, ranges[i]), turn))
        a, b, c, d = right[0] - x, down[0] - x, right[1] - y, down[1] - y
        area, squares = a * d - b * c, a * a + b * b + c * c + d * d
        if squares < _MAX_STRETCH * area and usual / _MAX_STRETCH**2 < area < usual * _MAX_STRETCH**2:
            numbers[kept], pixels[kept, 0], pixels[kept, 1] = i, x, y
            warps[kept, 0, 0], warps[kept, 0, 1] = d / area, -b / area
            warps[kept, 1, 0], warps[kept, 1, 1] = -c / area, a / area
            kept += 1
    return numbers[:kept], pixels[:kept], warps[:kept]
