"""Chooses the points of an image that another view will be measured against, and gives each a place in space.

A dark cabin has few corners, so edges and shading count too. With l and L the smaller and the larger eigenvalue of the
band-passed image's structure tensor (Shi and Tomasi, "Good Features to Track", 1994), at its two finest levels:

    strength = sqrt(r0 r1),  r = l + 0.04 L

A landmark is the strongest pixel of its 6x6 cell, if that is on a ridge of the strength, and stands out from the noise.

Where a sensor measured ranges within 7x7 pixels of a corner, and their logarithms span `step`:

    standard deviation of log range = min(0.015 + step / 4 + (0.03 if its own pixel is a hole), that of the guess)
"""

from dataclasses import dataclass, fields

import cv2
import numpy as np

from edgepose.kernels.arrays import Bools, Floats, Image, Ints
from edgepose.kernels.geometry.camera import Camera
from edgepose.kernels.lidar.thinning import thin
from edgepose.kernels.pair.contrast import band_pass, pyramid

_BUCKETS, _CELL_PX, _BORDER_PX = 133, 6, 8
_EDGE_WORTH, _RIDGE_SHARE = 0.04, 0.8
_FAINTEST = 0.002  # as a share of the strongest landmarks' strength
_MAX_SLANT = 2.5  # as a tangent
_SENSOR_SIGMA = 0.015
_DARK_SHARE = 0.12


@dataclass(frozen=True)
class Landmarks:
    """Best first."""

    pixels: Floats  # (n, 2)
    ranges_m: Floats
    log_range_sigmas: Floats  # the standard deviation of each range's logarithm
    slopes: Floats  # (n, 2): that logarithm's change for each pixel to the right, and down

    def __len__(self) -> int:
        return len(self.pixels)

    def __getitem__(self, chosen: Bools | Ints | slice) -> "Landmarks":
        return Landmarks(*(getattr(self, field.name)[chosen] for field in fields(self)))


def find_corners(grey: Image, allowed: Bools, count: int) -> Floats:
    """And points on edges. They are strong at two scales, and scattered over the image."""
    levels = pyramid(grey)
    fine, coarser = (_strength(band_pass(levels, level)) for level in range(2))
    strength = np.sqrt(fine * cv2.pyrUp(coarser, dstsize=grey.shape[::-1]))
    strength *= allowed & (strength >= _RIDGE_SHARE * cv2.dilate(strength, np.ones((5, 5), np.uint8)))
    rows, columns = (np.array(grey.shape) - 2 * _BORDER_PX) // _CELL_PX
    inner = strength[_BORDER_PX:, _BORDER_PX:][: rows * _CELL_PX, : columns * _CELL_PX]
    cells = inner.reshape(rows, _CELL_PX, columns, _CELL_PX).swapaxes(1, 2).reshape(rows, columns, -1)
    best = cells.max(axis=-1)
    row, column = np.nonzero(best > _FAINTEST * np.quantile(best, 0.99))
    y, x = np.divmod(cells[row, column].argmax(axis=-1), _CELL_PX)
    pixels, strengths = np.column_stack([_CELL_PX * column + x, _CELL_PX * row + y]) + _BORDER_PX, best[row, column]
    # Two cells can share one peak on their border.
    tops = np.zeros(grey.shape, np.float32)
    tops[pixels[:, 1], pixels[:, 0]] = strengths
    alone = strengths >= cv2.dilate(tops, np.ones((_CELL_PX + 1,) * 2, np.uint8))[pixels[:, 1], pixels[:, 0]]
    kept = pixels[alone].astype(np.float64)
    return kept[thin(kept, strengths[alone] ** 0.3, count, (grey.size / _BUCKETS) ** 0.5)]


def _strength(band: Floats) -> Floats:
    right, down = cv2.Sobel(band, -1, 1, 0), cv2.Sobel(band, -1, 0, 1)
    xx, xy, yy = (cv2.blur(product, (5, 5)) for product in (right * right, right * down, down * down))
    mean, spread = (xx + yy) / 2, cv2.magnitude((xx - yy) / 2, xy)
    return (mean - spread + _EDGE_WORTH * (mean + spread)).clip(min=0)


def image_circle(camera: Camera, grey: Image) -> Bools:
    """Well inside a fisheye's dark rim, which moves with the camera, and so would always say that it stood still."""
    if camera.lens != "fisheye":
        return np.ones(grey.shape, np.bool_)
    x, y = np.moveaxis(camera.pixel_grid() - (camera.cx, camera.cy), -1, 0)
    rings = (np.hypot(x, y * camera.fx / camera.fy) / 4).astype(int)
    means = np.bincount(rings.ravel(), grey.ravel()) / np.bincount(rings.ravel()).clip(min=1)
    dark = means.min() + _DARK_SHARE * (np.median(means) - means.min())
    if means[-1] > 0.3 * np.median(means):
        return np.ones(grey.shape, np.bool_)
    return rings < np.flatnonzero(means >= dark)[-1] - 5


def place_corners(
    camera: Camera, pixels: Floats, guessed_m: Floats, guess_sigma: float, measured_m: Floats | None
) -> Landmarks:
    """From images of ranges: a guess, whose log is good to `guess_sigma`, and perhaps a sensor's, with NaN holes."""
    x, y = pixels.astype(int).T
    log_range, sigmas = np.log(guessed_m, dtype=np.float32), np.full(len(pixels), guess_sigma)
    at_corners = log_range[y, x]
    if measured_m is not None:
        measured, known = np.log(measured_m, dtype=np.float32), np.isfinite(measured_m)
        log_range = np.where(known, measured, log_range + np.median((measured - log_range)[known]))
        block = np.ones((7, 7), np.uint8)
        # OpenCV's own border is the largest finite float, which in a hole would pass for a measured range.
        least, most = (
            cv2.erode(np.where(known, measured, np.inf), block, borderType=cv2.BORDER_REPLICATE),
            cv2.dilate(np.where(known, measured, -np.inf), block, borderType=cv2.BORDER_REPLICATE),
        )
        # A corner at a step in depth belongs to the near side, unless it is where two edges merely cross.
        near = np.isfinite(least[y, x])
        step = np.where(near, most[y, x] - least[y, x], 0)
        at_corners = np.where(near & ((step > 0.08) | ~known[y, x]), least[y, x], log_range[y, x])
        sigmas[near] = np.minimum(_SENSOR_SIGMA + 0.25 * step[near] + 0.03 * ~known[y, x][near], guess_sigma)
    smooth = cv2.GaussianBlur(log_range, (0, 0), 2)
    gradients = [
        cv2.medianBlur(cv2.Sobel(smooth, -1, *axis, scale=1 / 8)[::4, ::4].copy(), 5) for axis in ((1, 0), (0, 1))
    ]
    slopes = np.column_stack([gradient[y // 4, x // 4] for gradient in gradients]).astype(np.float64)
    slopes /= np.maximum(np.linalg.norm(slopes, axis=1, keepdims=True) * camera.fx / _MAX_SLANT, 1)
    return Landmarks(pixels, np.exp(at_corners, dtype=np.float64), sigmas, slopes)
