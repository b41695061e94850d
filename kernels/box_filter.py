"""Sums over small boxes, a row at a time, for kernels that go on with each row while it is in the cache."""

import numpy as np

from edgepose.kernels.arrays import Floats
from edgepose.kernels.jit import f32, inline, kernel

MAX_SIDE = 12


@inline
def mirrored(index: int, size: int) -> int:
    return max(min(abs(index), 2 * size - 2 - abs(index)), 0)


@kernel
def box_row(image: Floats, y: int, side: int, before: int, squared: bool, columns: Floats, sums: Floats) -> None:
    """Fills `sums` for the boxes that start `before` pixels above and left of row y's. Edges are mirrored.

    Rows must be asked for in order. `columns`, of width + MAX_SIDE zeros at first, carries the work between them.
    """
    height, width = image.shape
    own = columns[before:]
    for row in range(y - before + (side - 1 if y else 0), y - before + side):
        coming, going, gone = image[mirrored(row, height)], image[mirrored(row - side, height)], f32(y > 0)
        for x in range(width):
            own[x] += coming[x] * coming[x] - gone * going[x] * going[x] if squared else coming[x] - gone * going[x]
    for k in range(before):
        columns[k] = own[mirrored(k - before, width)]
    for k in range(width, width + side - 1 - before):
        own[k] = own[mirrored(k, width)]
    for x in range(np.uint64(width)):
        total = f32(0)
        for k in range(MAX_SIDE):
            total += f32(k < side) * columns[x + np.uint64(k)]
        sums[x] = total
