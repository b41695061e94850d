"""A grey image's local contrast at several scales, which light and exposure hardly change.

Light multiplies, and a sensor's noise grows with its root, so grey levels g become 16 sqrt(g + 4). At each level I of
that image's Gaussian pyramid, of which the finest is blurred by 0.8 pixels:

    band = I - mean of I over 11x11
    contrast = band / sqrt(mean of band^2 over 9x9 + floor)
    floor = (0.4 mean of |band| over every third row and column)^2 + 0.25
"""

from dataclasses import dataclass

import cv2
import numpy as np

from edgepose.kernels.arrays import Floats, Image
from edgepose.kernels.box_filter import MAX_SIDE, box_row
from edgepose.kernels.jit import f32, kernel

LEVELS = 4  # Pixel x of level n is pixel x * 2**n of the image.
_FINEST_BLUR, _SURROUND_PX, _GAIN_PX = 0.8, 11, 9
_FLOOR_SHARE = 0.4  # Contrast under this share of the image's usual one is not amplified,
_FLOOR = 0.25  # nor is that of the steps between grey levels.
_TONES = 16 * np.sqrt(np.arange(256, dtype=np.float32) + 4)


def pyramid(grey: Image) -> list[Floats]:
    levels = [cv2.LUT(grey, _TONES)]
    while len(levels) < LEVELS:
        levels.append(cv2.pyrDown(levels[-1]))
    return levels


def band_pass(levels: list[Floats], level: int) -> Floats:
    return _less_surround(levels[level] if level else cv2.GaussianBlur(levels[0], (5, 5), _FINEST_BLUR))


def contrast(levels: list[Floats], level: int) -> Floats:
    band = band_pass(levels, level)
    return _levelled(band, (_FLOOR_SHARE * float(np.abs(band[::3, ::3]).mean())) ** 2 + _FLOOR)


def band_passes(grey: Image) -> list[Floats]:
    levels = pyramid(grey)
    return [band_pass(levels, level) for level in range(LEVELS)]


def contrasts(grey: Image) -> list[Floats]:
    levels = pyramid(grey)
    return [contrast(levels, level) for level in range(LEVELS)]


@kernel
def _less_surround(level: Floats) -> Floats:
    band, columns = np.empty_like(level), np.zeros(level.shape[1] + MAX_SIDE, np.float32)
    for y in range(len(level)):
        box_row(level, y, _SURROUND_PX, _SURROUND_PX // 2, False, columns, band[y])
        for x in range(level.shape[1]):
            band[y, x] = level[y, x] - band[y, x] * f32(1 / _SURROUND_PX**2)
    return band


@kernel
def _levelled(band: Floats, floor: float) -> Floats:
    out, columns = np.empty_like(band), np.zeros(band.shape[1] + MAX_SIDE, np.float32)
    for y in range(len(band)):
        box_row(band, y, _GAIN_PX, _GAIN_PX // 2, True, columns, out[y])
        for x in range(band.shape[1]):
            out[y, x] = band[y, x] / np.sqrt(abs(out[y, x]) * f32(1 / _GAIN_PX**2) + f32(floor))
    return out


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
