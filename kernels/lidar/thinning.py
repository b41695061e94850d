"""Keeps the matches, or the poses, that are both good and spread out."""

import numpy as np

from edgepose.kernels.arrays import Floats, Ints
from edgepose.kernels.jit import kernel

_CROWDING = 0.5


def thin(pixels: Floats, confidence: Floats, count: int, bucket_px: float) -> Ints:
    """Indices of the best `count`, best first. A match's confidence is discounted for each better one in its bucket."""
    column, row = np.floor(pixels / bucket_px).astype(np.int64).T
    buckets = column + (row << 32)
    order = np.lexsort((-confidence, buckets))
    rank = np.arange(len(order)) - np.searchsorted(buckets[order], buckets[order])
    return order[np.argsort(-confidence[order] / (1 + _CROWDING * rank), kind="stable")[:count]]


@kernel
def best_apart(positions: Floats, scores: Floats, count: int, apart: float) -> Ints:
    """Indices of the best `count`, best first, of which none is within `apart` of a better one."""
    is_left, kept = np.ones(len(scores), np.bool_), np.empty(count, np.int64)
    for found in range(count):
        best = -1
        for i in range(len(scores)):
            if is_left[i] and (best < 0 or scores[i] > scores[best]):
                best = i
        if best < 0:
            return kept[:found]
        kept[found] = best
        for i in range(len(scores)):
            squared = 0.0
            for axis in range(positions.shape[1]):
                squared += (positions[i, axis] - positions[best, axis]) ** 2
            is_left[i] &= squared > apart**2
    return kept
