"""Finds warped patches of one image in another, to a fraction of a pixel, by normalised cross-correlation.

The patch T is 12x12 samples of the source through an affine warp, with zero mean and unit length. At each place x of a
window in the target I (Lewis, "Fast Normalized Cross-Correlation", 1995):

    score(x) = sum T(u) I(x + u) / sqrt(sum I(x + u)^2 + 0.01)

The mean of I under the patch is not removed, so both images must be band-passed (`contrast.py`). An edge scores alike
all along itself, so the best x is that of score(x) - 0.12 |x - middle|^2 / (half the window's side)^2. There, central
differences give the score's gradient g and minus its Hessian, whose eigenvalues are K >= k. Along each eigenvector, in
pixels of the level that is searched:

    d = g / max(eigenvalue, 0.15 K)                     kept within one pixel
    peak = x + d
    s = min(score(x) + g.d / 2, 0.995)
    variance = 2 (1 - s) / 12 / K + 0.15^2              and along the edge, with k - 0.08 K for K

So an edge holds its match across itself only. No variance is over that of a point anywhere in the window. There is no
peak if the best x is on the border of the part of the window that lies in the image, or if no score is positive.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edgepose.kernels.arrays import Bools, Floats, Ints
from edgepose.kernels.box_filter import MAX_SIDE, box_row
from edgepose.kernels.jit import f32, inline, kernel
from edgepose.kernels.lidar.correlation import correlate_patches, to_planes
from edgepose.kernels.pair.contrast import Atlas
from edgepose.kernels.select import select

PATCH_PX = 12
_MIDDLE = (PATCH_PX - 1) / 2
_INDEPENDENT = 12.0  # of a patch's pixels, as far as its errors go
_FLOOR_PX = 0.15  # what the warp and the interpolation leave
_PULL = 0.12  # towards the window's middle
_FALSE_CURVATURE, _LEAST_CURVATURE = 0.08, 0.15  # along an edge, as shares of that across it
_PLACE_BITS = 12  # A window has at most this many bits' worth of places.


@dataclass(frozen=True)
class Target:
    """One level of the image that is searched."""

    planes: Floats
    gains: Floats  # by a patch's top left corner: one over its length

    @staticmethod
    def of(contrast: Floats) -> "Target":
        return Target(to_planes(contrast[..., None]), _gains(contrast))


@dataclass(frozen=True)
class Found:
    pixels: Floats  # (n, 2), of the whole image
    scores: Floats  # up to 1; 0 where there is no peak
    information: Floats  # (n, 3): xx, xy and yy, per square pixel


def cut_patches(atlases: Sequence[Atlas], hosts: Ints, centres: Floats, warps: Floats, level: int) -> Floats:
    """Patch i is from `atlases[hosts[i]]`. `warps` (n, 2, 2) take a step in the target to one in that image."""
    patches = np.empty((len(centres), PATCH_PX, PATCH_PX, 1), np.float32)
    for host, atlas in enumerate(atlases):
        _cut(atlas.pixels, atlas.bounds, centres, warps * 2**level, hosts == host, patches)
    return patches


def search_patches(patches: Floats, target: Target, level: int, expected: Floats, window: tuple[int, int]) -> Found:
    """`window` is columns and rows of `level`."""
    step = 2**level
    starts = np.rint(expected / step - (_MIDDLE + (np.array(window) - 1) / 2)).astype(np.int64)
    products = correlate_patches(patches, target.planes, starts, window[1], window[0])
    peaks = _peaks(products, target.gains, starts)
    return Found(step * (peaks[:, :2] + _MIDDLE), peaks[:, 2], peaks[:, 3:] / step**2)


@kernel
def _gains(contrast: Floats) -> Floats:
    gains, columns = np.empty_like(contrast), np.zeros(contrast.shape[1] + MAX_SIDE, np.float32)
    for y in range(len(contrast)):
        box_row(contrast, y, PATCH_PX, 0, True, columns, gains[y])
        for x in range(contrast.shape[1]):
            gains[y, x] = f32(1) / np.sqrt(abs(gains[y, x]) + f32(0.01))
    return gains


@kernel
def _cut(atlas: Floats, bounds: Floats, centres: Floats, warps: Floats, chosen: Bools, patches: Floats) -> None:
    """Each of zero mean and unit length, from the level with the nearest scale.

    NEON cannot gather, so the loads have a loop to themselves, and the loops around it have no branch.
    """
    size, pixels, stride = PATCH_PX**2, atlas.reshape(-1), np.uint64(atlas.shape[1])
    columns, rows = (np.arange(size) % PATCH_PX).astype(np.float32), (np.arange(size) // PATCH_PX).astype(np.float32)
    places, shares, near = np.empty(size, np.uint32), np.empty((3, size), np.float32), np.empty((4, size), np.float32)
    flat, width, one = patches.reshape(len(centres), size), np.int32(atlas.shape[1]), np.uint64(1)
    for i in range(len(centres)):
        if not chosen[i]:
            continue
        a, b, c, d = warps[i, 0, 0], warps[i, 0, 1], warps[i, 1, 0], warps[i, 1, 1]
        level = min(max(int(np.rint(0.5 * np.log2(abs(a * d - b * c) + 1e-9))), 0), len(bounds) - 1)
        shrink, image, patch = 0.5**level, pixels[int(bounds[level, 0]) * width :], flat[i]
        right, bottom = f32(bounds[level, 1] - 1.001), f32(bounds[level, 2] - 1.001)
        x0, y0 = f32(shrink * (centres[i, 0] - _MIDDLE * (a + b))), f32(shrink * (centres[i, 1] - _MIDDLE * (c + d)))
        a, b, c, d = f32(shrink * a), f32(shrink * b), f32(shrink * c), f32(shrink * d)
        for k in range(len(places)):
            x, y = x0 + a * columns[k] + b * rows[k], y0 + c * columns[k] + d * rows[k]
            inside = (x >= 0) & (x <= right) & (y >= 0) & (y <= bottom)
            x, y = select(inside, x, f32(0)), select(inside, y, f32(0))
            places[k] = np.int32(y) * width + np.int32(x)
            shares[0, k], shares[1, k], shares[2, k] = x - np.floor(x), y - np.floor(y), select(inside, f32(1), f32(0))
        for k in range(len(places)):
            at = np.uint64(places[k])
            near[0, k], near[1, k] = image[at], image[at + one]
            near[2, k], near[3, k] = image[at + stride], image[at + stride + one]
        total, squares = f32(0), f32(0)
        for k in range(len(places)):
            upper = near[0, k] + shares[0, k] * (near[1, k] - near[0, k])
            lower = near[2, k] + shares[0, k] * (near[3, k] - near[2, k])
            value = shares[2, k] * (upper + shares[1, k] * (lower - upper))
            patch[k], total, squares = value, total + value, squares + value * value
        mean = total / f32(size)
        gain = f32(1) / np.sqrt(max(squares - total * mean, f32(1e-6)))
        for k in range(len(patch)):
            patch[k] = (patch[k] - mean) * gain


@kernel
def _peaks(products: Floats, gains: Floats, starts: Ints) -> Floats:
    """For each patch: its corner's x and y, its score, and the information that the peak's shape gives."""
    count, height, width = products.shape
    peaks, pulls, own = np.zeros((count, 6)), np.empty(height * width, np.float32), np.empty(height * width, np.float32)
    for k in range(len(pulls)):
        pulls[k] = _PULL * (((2 * (k % width) + 1) / width - 1) ** 2 + ((2 * (k // width) + 1) / height - 1) ** 2)
    for i in range(count):
        scores, flat, left, top = products[i], products[i].reshape(height * width), starts[i, 0], starts[i, 1]
        x0, x1 = max(-left, 0), min(gains.shape[1] - PATCH_PX + 1 - left, width)
        y0, y1 = max(-top, 0), min(gains.shape[0] - PATCH_PX + 1 - top, height)
        if x1 <= x0:
            continue
        own[:] = 0
        for row in range(y0, y1):
            line, gain = own[row * width + x0 :], gains[top + row, left + x0 :]
            for k in range(np.uint64(x1 - x0)):
                line[k] = gain[k]
        best = np.int32(0)  # The score is in the high bits and its place in the low ones, so one maximum finds both.
        for k in range(len(flat)):
            flat[k] *= own[k]
            key = np.int32(np.int32(np.int32((flat[k] - pulls[k]) * f32(1 << 17)) << _PLACE_BITS) | np.int32(k))
            best = max(best, key)
        y, x = divmod(best & ((1 << _PLACE_BITS) - 1), width)
        if x0 < x < x1 - 1 and y0 < y < y1 - 1:
            _describe_peak(scores, x, y, peaks[i])
            peaks[i, 0], peaks[i, 1] = peaks[i, 0] + left, peaks[i, 1] + top
    return peaks


@inline
def _describe_peak(scores: Floats, x: int, y: int, peak: Floats) -> None:
    best = scores[y, x]
    slope_x, slope_y = (scores[y, x + 1] - scores[y, x - 1]) / 2, (scores[y + 1, x] - scores[y - 1, x]) / 2
    xx, yy = 2 * best - scores[y, x + 1] - scores[y, x - 1], 2 * best - scores[y + 1, x] - scores[y - 1, x]
    xy = (scores[y - 1, x + 1] + scores[y + 1, x - 1] - scores[y + 1, x + 1] - scores[y - 1, x - 1]) / 4
    spread = np.sqrt((xx - yy) ** 2 / 4 + xy * xy) + 1e-9
    sharp, blunt = (xx + yy) / 2 + spread, (xx + yy) / 2 - spread
    if not sharp > 1e-4:
        return
    u = np.sqrt(0.5 + (xx - yy) / (4 * spread))  # (u, v) points across the edge
    v = np.copysign(np.sqrt(max(1 - u * u, 0.0)), xy)
    slope_across, slope_along = u * slope_x + v * slope_y, u * slope_y - v * slope_x
    across = min(max(slope_across / sharp, -1.0), 1.0)
    along = min(max(slope_along / max(blunt, _LEAST_CURVATURE * sharp), -1.0), 1.0)
    score = min(best + (slope_across * across + slope_along * along) / 2, 0.995)
    noise, least = 2 * (1 - score) / _INDEPENDENT, 2 * np.pi / scores.size
    most = max(1 / (noise / sharp + _FLOOR_PX**2), least)
    less = max(1 / (noise / max(blunt - _FALSE_CURVATURE * sharp, 1e-9) + _FLOOR_PX**2), least)
    peak[0], peak[1], peak[2] = x + u * across - v * along, y + v * across + u * along, score
    peak[3], peak[4], peak[5] = less + (most - less) * u * u, (most - less) * u * v, less + (most - less) * v * v
