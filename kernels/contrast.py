"""A grey image's local contrast at several scales, which light and exposure hardly change."""

from dataclasses import dataclass

import cv2
import numpy as np

from edgepose.kernels.arrays import Floats, Image

LEVELS = 4  # Pixel x of level n is pixel x * 2**n of the image.
_FINEST_BLUR, _SURROUND_PX, _GAIN_PX = 0.8, 11, 9
_FLOOR_SHARE = 0.3  # Contrast under this share of the image's usual one is not amplified.


def band_passes(grey: Image) -> list[Floats]:
    levels = [grey.astype(np.float32)]
    while len(levels) < LEVELS:
        levels.append(cv2.pyrDown(levels[-1]))
    levels[0] = cv2.GaussianBlur(levels[0], (5, 5), _FINEST_BLUR)
    return [cv2.subtract(level, cv2.blur(level, (_SURROUND_PX,) * 2)) for level in levels]


def contrasts(grey: Image) -> list[Floats]:
    levels = band_passes(grey)
    for level in levels:
        energy = cv2.blur(cv2.multiply(level, level), (_GAIN_PX,) * 2)
        energy += _FLOOR_SHARE**2 * energy[::4, ::4].mean() + 0.01
        level /= cv2.sqrt(energy, energy)
    return levels


@dataclass(frozen=True)
class Atlas:
    """Every level in one array, so that a kernel can choose among them."""

    pixels: Floats
    bounds: Floats  # of each level: its top row, width and height

    @staticmethod
    def of(levels: list[Floats]) -> "Atlas":
        tops = np.cumsum([0, *(len(level) for level in levels)])
        pixels = np.zeros((tops[-1], levels[0].shape[1]), np.float32)
        for top, level in zip(tops, levels, strict=False):
            pixels[top : top + len(level), : level.shape[1]] = level
        return Atlas(
            pixels, np.array([(top, *level.shape[::-1]) for top, level in zip(tops, levels, strict=False)], float)
        )
