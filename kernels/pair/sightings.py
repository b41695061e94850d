"""Turns pixels and their uncertainty into bearings and theirs, quickly for any lens.

The bearing b of a pixel, and its 3x2 derivative D by the pixel, are interpolated in a table. With the pixel's
information U'U, where U is upper triangular:

    P D = I,  P b = 0                                   P (2x3) takes a small change of bearing to pixels
    A = U P

For a point p near that bearing, A p / b.p is then, to first order, its reprojection error in standard deviations. The
information must be positive definite.
"""

from dataclasses import dataclass

import numpy as np

from edgepose.kernels.arrays import Floats
from edgepose.kernels.geometry.camera import Camera
from edgepose.kernels.geometry.small import Vector, along, cross, dot, scaled, unit
from edgepose.kernels.jit import inline, kernel

_KNOT_PX = 4  # Between knots this far apart, interpolation is off by a hundredth of a pixel.


@dataclass(frozen=True)
class LensTable:
    camera: Camera
    knots: Floats

    @staticmethod
    def of(camera: Camera) -> "LensTable":
        x, y = (np.arange(0.0, size + 2 * _KNOT_PX, _KNOT_PX) for size in (camera.width, camera.height))
        return LensTable(camera, camera.bearings(np.stack(np.meshgrid(x, y), -1)))

    def bearings(self, pixels: Floats) -> Floats:
        flat = np.ascontiguousarray(pixels.reshape(-1, 2))
        return self.sightings(flat, np.ones((len(flat), 3)))[:, 0].reshape(*pixels.shape[:-1], 3)

    def sightings(self, pixels: Floats, information: Floats) -> Floats:
        """(n, 3, 3): the bearing, and two rows across it that give an error in standard deviations. NaN off the lens.

        `information` (n, 3) is xx, xy and yy, per square pixel.
        """
        return _sightings(self.knots, pixels, information)


@inline
def _between(a: Vector, b: Vector, share: float) -> Vector:
    return along(scaled(a, 1 - share), b, share)


@inline
def _knot(knots: Floats, row: int, column: int) -> Vector:
    return (knots[row, column, 0], knots[row, column, 1], knots[row, column, 2])


@kernel
def _sightings(knots: Floats, pixels: Floats, information: Floats) -> Floats:
    out = np.full((len(pixels), 3, 3), np.nan)
    for i in range(len(pixels)):
        x, y = pixels[i, 0] / _KNOT_PX, pixels[i, 1] / _KNOT_PX
        if not (0 <= x < knots.shape[1] - 1 and 0 <= y < knots.shape[0] - 1):
            continue
        u, v = int(x), int(y)
        a, b, c, d = _knot(knots, v, u), _knot(knots, v, u + 1), _knot(knots, v + 1, u), _knot(knots, v + 1, u + 1)
        upper, lower = _between(a, b, x - u), _between(c, d, x - u)
        bearing, down = unit(_between(upper, lower, y - v)), along(lower, upper, -1.0)
        right = along(_between(b, d, y - v), _between(a, c, y - v), -1.0)
        per_volume = _KNOT_PX / dot(cross(right, down), bearing)
        to_x, to_y = scaled(cross(down, bearing), per_volume), scaled(cross(bearing, right), per_volume)  # in pixels
        first = np.sqrt(information[i, 0])  # Cholesky
        mixed = information[i, 1] / first
        second = np.sqrt(max(information[i, 2] - mixed**2, 0.0))
        for k in range(3):
            out[i, 0, k], out[i, 1, k], out[i, 2, k] = bearing[k], first * to_x[k] + mixed * to_y[k], second * to_y[k]
    return out
