"""Drawn patterns for labels, screens, posters, floors and fabrics. A value is the amount of ink."""

from functools import lru_cache

import cv2
import numpy as np
from numpy.random import Generator

from edgepose.kernels.arrays import Image

_SIDE_PX, _COUNT = 128, 40


@lru_cache(4)
def make_prints(seed: int) -> Image:
    """(count, side, side)"""
    rng, kinds = np.random.default_rng([seed, 12]), (_shapes, _shapes, _clouds, _tiles, _writing)
    drawn = [kinds[number % len(kinds)](rng) for number in range(_COUNT)]
    return np.array([cv2.GaussianBlur(np.rot90(ink, rng.integers(4)).copy(), (0, 0), 0.7) for ink in drawn])


def _clouds(rng: Generator) -> Image:
    """Stretched, they are wood's grain or a curtain's folds."""
    stretch, slope = rng.choice([1, 1, 4, 16]), rng.uniform(0, 1)
    octaves = [rng.standard_normal((max(n // stretch, 1), n), np.float32) / n**slope for n in (4, 9, 20, 48)]
    ink = np.sum([cv2.resize(each, (_SIDE_PX, _SIDE_PX), interpolation=cv2.INTER_CUBIC) for each in octaves], axis=0)
    return (128 + 60 * ink / ink.std()).clip(0, 255).astype(np.uint8)


def _shapes(rng: Generator) -> Image:
    """The dead-leaves model, which has the statistics of photographs."""
    ink = _clouds(rng)
    for size in np.sort(3 / rng.uniform(0.003, 1, rng.integers(8, 90)) ** 0.5)[::-1]:
        corners = rng.uniform(0, _SIDE_PX, 2) + rng.normal(0, size, (rng.integers(3, 9), 2))
        cv2.fillConvexPoly(ink, cv2.convexHull(corners.astype(np.int32)), (int(rng.integers(256)),))
    return ink


def _tiles(rng: Generator) -> Image:
    """Also planks, keys, stripes and the backs of books."""
    shades = rng.normal(110, rng.choice([10, 40, 200]), rng.choice([1, 2, 4, 8, 16], 2)).clip(0, 255).astype(np.uint8)
    ink, joint = cv2.resize(shades, (_SIDE_PX, _SIDE_PX), interpolation=cv2.INTER_NEAREST), rng.choice([0, 255])
    ink[:: _SIDE_PX // shades.shape[0]] = ink[:, :: _SIDE_PX // shades.shape[1]] = joint
    return cv2.addWeighted(ink, 0.85, _clouds(rng), 0.15, 0)


def _writing(rng: Generator) -> Image:
    ink, line_px = np.zeros((_SIDE_PX, _SIDE_PX), np.uint8), int(rng.integers(8, 40))
    for y in range(line_px, _SIDE_PX, line_px):
        text = "".join(map(chr, rng.integers(48, 123, rng.integers(20))))
        cv2.putText(ink, text, (int(rng.integers(30)), y), cv2.FONT_HERSHEY_SIMPLEX, line_px / 35, (255,), line_px // 8)
    return ink if rng.random() < 0.7 else 255 - ink
