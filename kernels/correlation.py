"""Slides patches of the map's features over the image's features."""

import numpy as np

from edgepose.kernels.arrays import Bools, Floats, Ints
from edgepose.kernels.jit import inline, kernel

ROW = 128  # values in one row of a patch, at either level. A constant, so that the loops unroll into vector registers.
_TOGETHER = 4


@kernel
def bounded(features: Floats, longest: float) -> Floats:
    """Each cell's feature f, as `longest * f / sqrt(1 + f.f)`."""
    height, width, channels = features.shape
    shortened = np.empty_like(features)
    source, target = features.reshape(-1), shortened.reshape(-1)
    for cell in range(height * width):
        start, squared = np.uint64(cell * channels), np.float32(1)
        for k in range(np.uint64(channels)):
            squared += source[start + k] * source[start + k]
        gain = np.float32(longest) / np.sqrt(squared)
        for k in range(np.uint64(channels)):
            target[start + k] = gain * source[start + k]
    return shortened


@kernel
def correlate(map_features: Floats, image_features: Floats, corners: Ints, starts: Ints, rows: int, columns: int) -> Floats:
    """`scores[i, y, x]`: the dot product of patch i with the image's patch whose corner is `starts[i] + (x, y)`.

    Features are (height, width, channels). They count as zero beyond the image.
    """
    height, width, channels = image_features.shape
    size = ROW // channels
    length = size * ROW
    scores = np.zeros((len(corners), rows, columns), np.float32)
    patch = np.empty(length, np.float32)
    strip = np.zeros((rows + size + _TOGETHER) * ROW, np.float32)
    for i in range(len(corners)):
        left, top = starts[i, 0], starts[i, 1]
        for row in range(size):
            _copy(patch[row * ROW :], map_features[corners[i, 1] + row].reshape(-1), corners[i, 0] * channels)
        first, end = max(1 - size - top, 0), min(height - top, rows)
        for x in range(max(1 - size - left, 0), min(width - left, columns)):
            # In a strip as wide as the patch, each step down is a step along memory, and a score is one dot product.
            for y in range(first, end + size - 1):
                if 0 <= top + y < height:
                    _copy(strip[y * ROW :], image_features[top + y].reshape(-1), (left + x) * channels)
                else:
                    strip[y * ROW : (y + 1) * ROW] = 0
            for y in range(first, end, _TOGETHER):
                sums = _four_dots(patch, strip[y * ROW :])
                for k in range(min(_TOGETHER, end - y)):
                    scores[i, y + k, x] = sums[k]
    return scores


@inline
def _copy(target: Floats, line: Floats, start: int) -> None:
    if start >= 0 and start + ROW <= len(line):
        source = line[start:]
        for k in range(ROW):
            target[k] = source[k]
    else:
        for k in range(ROW):
            target[k] = line[start + k] if 0 <= start + k < len(line) else 0


@inline
def _four_dots(patch: Floats, strip: Floats) -> tuple[float, float, float, float]:
    a = b = c = d = np.float32(0)
    for k in range(len(patch)):
        a += patch[k] * strip[k]
        b += patch[k] * strip[k + ROW]
        c += patch[k] * strip[k + 2 * ROW]
        d += patch[k] * strip[k + 3 * ROW]
    return a, b, c, d


@kernel
def in_sight(visible: Bools, origins: Floats, rows: int, columns: int) -> Bools:
    """Whether each shift puts its patch's anchor on a visible cell. `origins` are the anchors at shift (0, 0)."""
    inside = np.zeros((len(origins), rows, columns), np.bool_)
    for i in range(len(origins)):
        left, top = int(np.floor(origins[i, 0] + 0.5)), int(np.floor(origins[i, 1] + 0.5))
        for y in range(max(-top, 0), min(visible.shape[0] - top, rows)):
            for x in range(max(-left, 0), min(visible.shape[1] - left, columns)):
                inside[i, y, x] = visible[top + y, left + x]
    return inside
