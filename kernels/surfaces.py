"""For each patch of the map, how likely it is to lie at each place in the image; and the poses that this favours.

Keeping the whole surface, and not only its peak, lets an edge hold a pose in one direction and leave the other free.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edgepose.kernels.arrays import Bools, Floats, Ints
from edgepose.kernels.camera import Camera
from edgepose.kernels.correlation import correlate, in_sight, to_planes
from edgepose.kernels.jit import f32, inline, kernel
from edgepose.kernels.patches import Level, Patches
from edgepose.kernels.small import as_float32, column, cross, solve_symmetric, take_step, transformed

OUTLIER_SHARE = 0.15  # of patches, whose true place their surface knows nothing about
_UNSEARCHED = 0.5  # the likelihood of a place beyond a patch's window
_LEAST_PEAK = 6.0  # above any level's `unseen`
_NEAR_M = 0.5


@dataclass(frozen=True)
class ImageFeatures:
    level: Level
    cells: Camera
    planes: Floats
    visible: Bools

    @staticmethod
    def of(features: Floats, level: Level, view: Camera, visible: Bools) -> "ImageFeatures":
        """From a tower's features, and the pixels of the `view` that are `visible`."""
        return ImageFeatures(level, level.cells(view), to_planes(features), level.at_cells(visible))


class Surfaces(NamedTuple):
    points: Floats  # (3, n) float32, in the frame of the map's view
    origins: Floats  # (2, n) float32: where each window begins, in cells from the principal point
    focal: float  # in cells
    likelihood: Floats  # (n, rows, columns) float32, as a multiple of chance


def match_patches(
    patches: Patches,
    map_features: Floats,
    image: ImageFeatures,
    window: tuple[int, int],
) -> Surfaces:
    """Search a `window` of columns and rows around where the image would show each patch from the view's pose."""
    cells, (columns, rows) = image.cells, window
    expected = cells.fx * patches.points[:, :2] / patches.points[:, 2:] + (cells.cx, cells.cy)
    first_shift = np.rint(expected - patches.anchors - (columns / 2 - 0.4, rows / 2 - 0.4)).astype(np.int64)
    origins = patches.anchors + first_shift
    scores = correlate(
        map_features,
        image.planes,
        patches.corners,
        patches.corners + first_shift,
        image.level.patch_cells,
        rows,
        columns,
    )
    inside = in_sight(image.visible, origins, rows, columns)
    _to_logits(scores, inside)
    likelihood = np.exp(scores, out=scores)  # NumPy's exponential is vectorised, and Numba's is not.
    _normalise(likelihood, inside, image.level.unseen)
    points, origins = (np.ascontiguousarray(a.T, np.float32) for a in (patches.points, origins - (cells.cx, cells.cy)))
    return Surfaces(points, origins, float(cells.fx), likelihood)


@kernel
def _to_logits(scores: Floats, inside: Bools) -> None:
    """At most 0 and at least -30, so that their exponentials neither overflow nor turn denormal."""
    for i in range(len(scores)):
        values, seen = scores[i].reshape(-1), inside[i].reshape(-1)
        for k in range(len(values)):
            values[k] = max(values[k] + f32(1000), f32(0)) if seen[k] else f32(0)
        most = values[_largest(values)]
        for k in range(len(values)):
            values[k] = max(values[k] - most, f32(-30))


@kernel
def _normalise(likelihood: Floats, inside: Bools, unseen: float) -> None:
    """To a mean of one over the image."""
    for i in range(len(likelihood)):
        values, seen = likelihood[i].reshape(-1), inside[i].reshape(-1)
        total, count = f32(1e-30), f32(0)
        for k in range(len(values)):
            total += values[k] if seen[k] else f32(0)
            count += f32(seen[k])
        gain = f32(1 - OUTLIER_SHARE) * count / total
        for k in range(len(values)):
            values[k] = gain * values[k] + f32(OUTLIER_SHARE) if seen[k] else f32(unseen)


@kernel
def find_peaks(surfaces: Surfaces, each: int) -> tuple[Ints, Floats, Floats]:
    """Up to `each` peaks of every surface: their patch, their unit bearing, and their share of the probability."""
    count, rows, columns = surfaces.likelihood.shape
    owners, bearings, shares = np.empty(count * each, np.int64), np.empty((count * each, 3)), np.empty(count * each)
    found = 0
    for i in range(count):
        left = surfaces.likelihood[i].copy()
        for _ in range(each):
            top, centre = divmod(_largest(left.reshape(-1)), columns)
            if left[top, centre] < _LEAST_PEAK:
                break
            total, u, v = 0.0, 0.0, 0.0
            for y in range(max(top - 2, 0), min(top + 3, rows)):
                for x in range(max(centre - 2, 0), min(centre + 3, columns)):
                    if abs(y - top) < 2 and abs(x - centre) < 2:
                        total, u, v = total + left[y, x], u + x * left[y, x], v + y * left[y, x]
                    left[y, x] = 0
            u, v = u / total + surfaces.origins[0, i], v / total + surfaces.origins[1, i]
            length = np.sqrt(u * u + v * v + surfaces.focal**2)
            bearings[found, 0], bearings[found, 1], bearings[found, 2] = u / length, v / length, surfaces.focal / length
            owners[found], shares[found] = i, total / (rows * columns)
            found += 1
    return owners[:found], bearings[:found], shares[:found]


@inline
def _largest(values: Floats) -> int:
    bits, most = values.view(np.int32), np.int32(0)  # Non-negative floats order as integers, whose maximum vectorises.
    for k in range(len(bits)):
        most = max(most, bits[k])
    k = 0
    while bits[k] != most:
        k += 1
    return k


@kernel
def score_poses(surfaces: Surfaces, transforms: Floats) -> Floats:
    """The log-likelihood over chance of each `camera_from_view` (m, 3, 4), summed over the patches."""
    count, rows, columns = surfaces.likelihood.shape
    points, origins, focal, likelihood = (
        surfaces.points,
        surfaces.origins,
        f32(surfaces.focal),
        surfaces.likelihood,
    )
    scores, xs, ys = np.zeros(len(transforms)), np.empty(count, np.float32), np.empty(count, np.float32)
    for n in range(len(transforms)):
        matrix = as_float32(transforms[n])
        for i in range(count):
            x, y, z = transformed(matrix, column(points, i))
            xs[i] = focal * x / z - origins[0, i] if z > _NEAR_M else f32(-1)
            ys[i] = focal * y / z - origins[1, i]
        product = 1.0
        for i in range(count):
            if 0 <= xs[i] < columns - 1 and 0 <= ys[i] < rows - 1:
                u, v = np.uint32(xs[i]), np.uint32(ys[i])
                right, down = xs[i] - f32(u), ys[i] - f32(v)
                upper = likelihood[i, v, u] + right * (likelihood[i, v, u + 1] - likelihood[i, v, u])
                lower = likelihood[i, v + 1, u] + right * (likelihood[i, v + 1, u + 1] - likelihood[i, v + 1, u])
                product *= upper + down * (lower - upper)
            else:
                product *= _UNSEARCHED
            if i % 64 == 63 or i == count - 1:  # One logarithm serves many patches.
                scores[n], product = scores[n] + np.log(product), 1.0
    return scores


@kernel
def climb(surfaces: Surfaces, transform: Floats, blurs: Floats, stiffness: Floats) -> Floats:
    """Newton steps in place, one on the surfaces blurred by each of `blurs`, in cells.

    `stiffness` (6,) damps a step's shift and turn. Returns the lower triangle of the last step's information.
    """
    information, gradient = np.zeros((6, 6)), np.zeros(6)
    damped, weights = np.zeros((6, 6)), np.empty((2, 64))
    for blur in blurs:
        information[:], gradient[:], damped[:] = 0, 0, 0
        for i in range(len(surfaces.likelihood)):
            point = transformed(transform, column(surfaces.points, i))
            if point[2] < _NEAR_M:
                continue
            gain = surfaces.focal / point[2]
            x, y = gain * point[0] - surfaces.origins[0, i], gain * point[1] - surfaces.origins[1, i]
            pull_x, pull_y, xx, xy, yy = _slope_and_curvature(surfaces.likelihood[i], x, y, blur, weights)
            du, dv = (gain, 0.0, -gain * point[0] / point[2]), (0.0, gain, -gain * point[1] / point[2])
            u, v = du + cross(point, du), dv + cross(point, dv)
            for a in range(6):
                gradient[a] += pull_x * u[a] + pull_y * v[a]
                with_u, with_v, pulled = xx * u[a] + xy * v[a], xy * u[a] + yy * v[a], pull_x * u[a] + pull_y * v[a]
                for b in range(a + 1):
                    information[a, b] += with_u * u[b] + with_v * v[b]
                    # On a slope with no curvature, Newton's step has no end. The squared slope bounds it.
                    damped[a, b] += 0.5 * pulled * (pull_x * u[b] + pull_y * v[b])
        for a in range(6):
            damped[a, a] += stiffness[a]
        take_step(transform, solve_symmetric(information + damped, gradient))
    return information


@inline
def _slope_and_curvature(
    likelihood: Floats, x: float, y: float, blur: float, weights: Floats
) -> tuple[float, float, float, float, float]:
    """Of the log of the blurred surface at (x, y): the gradient, and the part of minus the Hessian that is positive."""
    rows, columns = likelihood.shape
    if not (0 <= x <= columns - 1 and 0 <= y <= rows - 1):
        return 0.0, 0.0, 0.0, 0.0, 0.0
    left, right, flat_x, flat_xx = _gaussian(x, blur, columns, weights[0])
    top, bottom, flat_y, flat_yy = _gaussian(y, blur, rows, weights[1])
    total = mean_x = mean_y = xx = xy = yy = 0.0
    for v in range(top, bottom):
        row = row_x = row_xx = 0.0
        for u in range(left, right):
            value = weights[0, u - left] * likelihood[v, u]
            row, row_x, row_xx = row + value, row_x + value * (u - x), row_xx + value * (u - x) ** 2
        weight, dy = weights[1, v - top], v - y
        total, mean_x, mean_y = total + weight * row, mean_x + weight * row_x, mean_y + weight * row * dy
        xx, xy, yy = xx + weight * row_xx, xy + weight * row_x * dy, yy + weight * row * dy * dy
    mean_x, mean_y = mean_x / total, mean_y / total
    # Moments are taken against those of a flat surface, so that a window's edge pulls at nothing.
    xx, xy, yy = flat_xx - xx / total + mean_x**2, mean_x * mean_y - xy / total, flat_yy - yy / total + mean_y**2
    middle, apart = (xx + yy) / 2, np.sqrt((xx - yy) ** 2 / 4 + xy * xy) + 1e-12
    larger, smaller = max(middle + apart, 0.0) / blur**4, max(middle - apart, 0.0) / blur**4
    even, uneven = (larger + smaller) / 2, (larger - smaller) / (2 * apart)
    pull_x, pull_y = (mean_x - flat_x) / blur**2, (mean_y - flat_y) / blur**2
    return pull_x, pull_y, even + uneven * (xx - middle), uneven * xy, even + uneven * (yy - middle)


@inline
def _gaussian(centre: float, blur: float, size: int, weights: Floats) -> tuple[int, int, float, float]:
    """Fills `weights`. Returns the cells that they span, and their mean and variance about the centre."""
    start, end = max(int(np.ceil(centre - 3.3 * blur)), 0), min(int(centre + 3.3 * blur) + 1, size)
    weight, ratio = 1.0, np.exp(-(start - centre + 0.5) / blur**2)
    decay = np.exp(-1 / blur**2)
    total = first = second = 0.0
    for k in range(end - start):
        offset = start + k - centre
        weights[k], total, first, second = weight, total + weight, first + weight * offset, second + weight * offset**2
        weight, ratio = weight * ratio, ratio * decay
    return start, end, first / total, second / total - (first / total) ** 2
