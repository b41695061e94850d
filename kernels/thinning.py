"""Keeps the matches that are both confident and spread over the image."""

import numpy as np

from edgepose.kernels.arrays import Floats, Ints

_CROWDING = 0.5


def thin(pixels: Floats, confidence: Floats, count: int, bucket_px: float) -> Ints:
    """Indices of the best `count`, best first. A match's confidence is discounted for each better one in its bucket."""
    column, row = np.floor(pixels / bucket_px).astype(np.int64).T
    buckets = column + (row << 32)
    order = np.lexsort((-confidence, buckets))
    rank = np.arange(len(order)) - np.searchsorted(buckets[order], buckets[order])
    return order[np.argsort(-confidence[order] / (1 + _CROWDING * rank), kind="stable")[:count]]
