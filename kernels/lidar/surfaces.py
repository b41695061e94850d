"""For each patch of the map, how likely it is to lie at each place in the image.

Keeping the whole surface, and not only its peak, lets an edge hold a pose in one direction and leave the other free.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edgepose.kernels.arrays import Bools, Floats, Ints
from edgepose.kernels.jit import f32, inline, kernel
from edgepose.kernels.lidar.correlation import correlate
from edgepose.kernels.lidar.patches import Level, Patches
from edgepose.kernels.lidar.windows import Sensor, place_windows
from edgepose.kernels.select import select

OUTLIER_SHARE = 0.15  # of patches, whose true place their surface knows nothing about
_LEAST_PEAK = 6.0
_INDEX_BITS = 0xFFF  # A window has no more cells than these can count.
_LOG_2 = float(np.log(2))
_AT_THE_VIEW = np.eye(3, 4)


@dataclass(frozen=True)
class ImageFeatures:
    level: Level
    sensor: Sensor
    planes: Ints
    step: float  # the value of one in `planes`
    amounts: tuple[float, float] = (0.0, 0.0)  # by which the image differs from its calibration
    velocity: tuple[float, ...] = (0.0,) * 6


@dataclass(frozen=True)
class MapFeatures:
    patches: Patches
    words: Ints
    step: float


class Surfaces(NamedTuple):
    points: Floats  # (3, n) float32, in the frame of the map's view
    origins: Floats  # (2, n) float32: where each window begins, in cells from the principal point
    focal: float  # in cells
    likelihood: Floats  # (n, rows, columns) float32, as a multiple of chance
    drifts: Floats  # as in `Windows`
    promised: float  # what the true pose would score on average, if the surfaces were right about their patches


def match_patches(
    on_map: MapFeatures, image: ImageFeatures, window: tuple[int, int], camera_from_view: Floats = _AT_THE_VIEW
) -> Surfaces:
    """Search a `window` of columns and rows around where the camera would see each patch."""
    patches, sensor, (columns, rows) = on_map.patches, image.sensor, window
    starts, firsts, origins, drifts = place_windows(
        patches.points,
        patches.anchors,
        patches.corners,
        sensor,
        camera_from_view,
        image.amounts,
        np.array(image.velocity, float),
        window,
    )
    scores = correlate(on_map.words, image.planes, patches.corners, starts, image.level.patch_cells, rows, columns)
    gain, unseen = on_map.step * image.step, image.level.unseen
    promised = _to_likelihood(scores, gain, firsts, sensor.visible, sensor.visible_sums, unseen)
    points = np.ascontiguousarray(patches.points.T, np.float32)
    return Surfaces(points, origins, sensor.focal, scores.view(np.float32), drifts, promised)


@inline
def _exp2(x: float) -> float:
    """To 1e-4, for x over -126. Unlike the library's, it vectorises."""
    whole = np.floor(x)
    part = x - whole
    power = f32(0.999925) + part * (f32(0.695834) + part * (f32(0.226067) + part * f32(0.078025)))
    return power * np.int32((np.int32(whole) + 127) << 23).view(np.float32)


@inline
def _log2(x: float) -> float:
    """To 1e-3, likewise."""
    bits = np.float32(x).view(np.int32)
    part = np.int32(bits & 0x7FFFFF | 0x3F800000).view(np.float32) - f32(1)
    above = part * (f32(1.42286) + part * (f32(-0.58208) + part * f32(0.15922)))
    return f32(f32(np.int32((bits >> 23) - 127)) + above)


@inline
def _copy_window(visible: Bools, left: int, top: int, window: Bools) -> None:
    window[:] = False
    first, end = max(-left, 0), min(visible.shape[1] - left, window.shape[1])
    for y in range(max(-top, 0), min(visible.shape[0] - top, window.shape[0])):
        for x in range(first, end):
            window[np.uint64(y), np.uint64(x)] = visible[np.uint64(top + y), np.uint64(left + x)]


@kernel
def _to_likelihood(scores: Ints, gain: float, firsts: Ints, visible: Bools, sums: Ints, unseen: float) -> float:
    """In place, to float32: a softmax with a mean of one over the visible cells. Returns the sum of mean(L log L)."""
    count, rows, columns = scores.shape
    window, size, promised = np.ones((rows, columns), np.bool_), rows * columns, 0.0
    seen, is_whole, weights = window.reshape(-1), True, np.empty(size, np.float32)
    every, to_bits = scores.reshape(count, size), f32(gain / _LOG_2)
    for i in range(count):
        left, top, values = firsts[i, 0], firsts[i, 1], every[i]
        right, bottom, shown = left + columns, top + rows, 0
        if min(left, top) >= 0 and right <= visible.shape[1] and bottom <= visible.shape[0]:
            shown = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
        if shown < size:
            _copy_window(visible, left, top, window)
        elif not is_whole:
            seen[:] = True
        is_whole, most, total, cells, entropy = shown == size, np.int32(-(2**30)), f32(1e-30), f32(0), f32(0)
        for k in range(size):
            most = max(most, np.int32(values[k] + (np.int32(seen[k]) - 1 << 30)))  # NEON would branch on a choice.
        for k in range(size):
            below = min(max(to_bits * f32(np.int32(values[k] - most)), f32(-40)), f32(0))
            weights[k] = f32(seen[k]) * _exp2(below)
            total, cells = total + weights[k], cells + f32(seen[k])
        scale = f32(1 - OUTLIER_SHARE) * cells / total
        for k in range(size):
            likelihood = select(seen[k], scale * weights[k] + f32(OUTLIER_SHARE), f32(unseen))
            values[k] = np.float32(likelihood).view(np.int32)
            entropy += likelihood * _log2(likelihood)
        promised += entropy
    return promised * _LOG_2 / size


@kernel
def find_peaks(surfaces: Surfaces, each: int, unseen: float) -> tuple[Ints, Floats, Floats]:
    """Up to `each` peaks of every surface: their patch, their unit bearing, and their share of the probability."""
    count, rows, columns = surfaces.likelihood.shape
    owners, bearings, shares = np.empty(count * each, np.int64), np.empty((count * each, 3)), np.empty(count * each)
    found, left = 0, np.empty((rows, columns), np.float32)
    every, flat = surfaces.likelihood.reshape(count, -1), left.reshape(-1)
    bits = flat.view(np.int32)
    for i in range(count):
        for k in range(len(flat)):
            flat[k] = select(every[i, k] == f32(unseen), f32(0), every[i, k])
        for _ in range(each):
            most = np.int32(0)  # Positive floats order as integers, whose maximum vectorises, and carries the index.
            for k in range(len(bits)):
                most = max(most, np.int32(bits[k] & ~_INDEX_BITS | k))
            top, centre = divmod(most & _INDEX_BITS, columns)
            if not left[top, centre] >= _LEAST_PEAK:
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
