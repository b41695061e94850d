"""Tells which images show the same things, from the backbone's features.

An image's signature holds the signs of its VLAD descriptor (Jegou et al., "Aggregating Local Descriptors into a Compact
Image Representation", 2010). For each word c, over the patches' features f that are nearer to it than to any other:

    bits(c) = sum (f - c) > 0

Signatures compare by Hamming distance, and only if they were made with the same words.
"""

import cv2
import numpy as np

from edgepose.kernels.arrays import Floats, Ints
from edgepose.kernels.jit import kernel

WORDS = 16
_TILE = 16  # patches. A larger product would wake BLAS's threads, which then hold the other core.


def learn_words(features: Floats) -> Floats:
    """By k-means, from (n, channels)."""
    cv2.setRNGSeed(0)
    stop = (cv2.TERM_CRITERIA_MAX_ITER, 15, 0)
    return cv2.kmeans(features.astype(np.float32), WORDS, None, stop, 1, cv2.KMEANS_PP_CENTERS)[2]


def signature(features: Floats, words: Floats) -> Ints:
    """The signs of a VLAD descriptor, which rank as well as its values, in 64-bit groups."""
    closeness = np.einsum("pc,wc->pw", features, words) - (words**2).sum(axis=1) / 2
    nearest = np.eye(len(words), dtype=np.float32)[closeness.argmax(axis=1)]
    return np.packbits(np.einsum("pw,pc->wc", nearest, features) > nearest.sum(axis=0)[:, None] * words).view("<u8")


@kernel
def differences(signatures: Ints, wanted: Ints) -> Ints:
    """Hamming distances."""
    counts = np.zeros(len(signatures), np.int64)
    ones, twos, fours = np.uint64(0x5555555555555555), np.uint64(0x3333333333333333), np.uint64(0x0F0F0F0F0F0F0F0F)
    for i in range(len(signatures)):
        total = np.uint64(0)
        for k in range(len(wanted)):
            bits = signatures[i, k] ^ wanted[k]
            bits -= bits >> np.uint64(1) & ones
            bits = (bits & twos) + (bits >> np.uint64(2) & twos)
            total += (bits + (bits >> np.uint64(4)) & fours) * np.uint64(0x0101010101010101) >> np.uint64(56)
        counts[i] = total
    return counts


def likeness(first: Floats, second: Floats | Ints) -> float:
    """The summed similarity of the patches that are each other's best. Slower than signatures, and better."""
    similarity = similarities(first, second)
    return float(similarity[mutual_matches(similarity)].sum())


def similarities(first: Floats, second: Floats | Ints) -> Floats:
    """The dot product of each patch's features with each of the other image's."""
    rows, columns = (np.asarray(each, np.float32).reshape(-1, _TILE, each.shape[1]) for each in (first, second))
    tiles = rows[:, None] @ np.ascontiguousarray(columns.swapaxes(1, 2))
    return tiles.swapaxes(1, 2).reshape(len(first), len(second))


def mutual_matches(similarity: Floats) -> tuple[Ints, Ints]:
    """Rows and columns that are each other's best. Padding, whose features are zero, matches nothing."""
    best, rows = similarity.argmax(axis=1), np.arange(len(similarity))
    rows = rows[(similarity.argmax(axis=0)[best] == rows) & (similarity[rows, best] > 0)]
    return rows, best[rows]
