"""Tells which images show the same things, from the backbone's features."""

import cv2
import numpy as np

from edgepose.kernels.arrays import Floats, Ints
from edgepose.kernels.jit import kernel

WORDS = 16


def learn_words(features: Floats) -> Floats:
    """By k-means, from (n, channels)."""
    cv2.setRNGSeed(0)
    stop = (cv2.TERM_CRITERIA_MAX_ITER, 15, 0)
    return cv2.kmeans(features.astype(np.float32), WORDS, None, stop, 1, cv2.KMEANS_PP_CENTERS)[2]


def signature(features: Floats, words: Floats) -> Ints:
    """The signs of a VLAD descriptor, which rank as well as its values, in 64-bit groups."""
    nearest = np.eye(len(words), dtype=np.float32)[(features @ words.T - (words**2).sum(axis=1) / 2).argmax(axis=1)]
    return np.packbits(nearest.T @ features > nearest.sum(axis=0)[:, None] * words).view("<u8")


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


def likeness(first: Floats, second: Floats) -> float:
    """The summed similarity of the patches that are each other's best. Slower than signatures, and better."""
    similarity = first @ second.T
    best, patches = similarity.argmax(axis=1), np.arange(len(first))
    return float(similarity[patches, best][similarity.argmax(axis=0)[best] == patches].sum()) / first.shape[1]
