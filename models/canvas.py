"""Fits any camera's images to the backbone's input: grey, resized and padded, but not undistorted."""

import cv2
import numpy as np

from edgepose.kernels.arrays import Floats, Image
from edgepose.kernels.geometry.camera import Camera

PATCH_PX, ROWS, COLUMNS = 14, 12, 16
CHANNELS = 384  # that the backbone gives for each patch
WIDTH, HEIGHT = COLUMNS * PATCH_PX, ROWS * PATCH_PX


class Canvas:
    """The image sits at its top left."""

    def __init__(self, camera: Camera) -> None:
        self.camera = camera.scaled(min(WIDTH / camera.width, HEIGHT / camera.height))
        centres = cell_centres(PATCH_PX)
        lens = np.dstack([self.camera.bearings(centres), np.log(self.pitch_rad(centres))])
        inside = (centres < (self.camera.width, self.camera.height)).all(axis=-1) & np.isfinite(lens).all(axis=-1)
        self.lens = np.where(inside[..., None], lens, 0).astype(np.float32)  # each patch's bearing and log pitch, or 0

    def __call__(self, grey: Image) -> Floats:
        """(1, HEIGHT, WIDTH, 1), with zero mean and unit spread, so that a dim image looks like a bright one."""
        small = cv2.resize(grey, (self.camera.width, self.camera.height), interpolation=cv2.INTER_AREA)
        mean, spread = (float(value[0, 0]) for value in cv2.meanStdDev(small))
        canvas = np.zeros((1, HEIGHT, WIDTH, 1), np.float32)
        canvas[0, : small.shape[0], : small.shape[1], 0] = (small - np.float32(mean)) / max(spread, 1.0)
        return canvas

    def patches(self, features: Floats) -> Floats:
        """The backbone's features in one row each, with those of the padding zero."""
        return (features * self.lens.any(axis=-1, keepdims=True)).reshape(-1, CHANNELS)

    def pitch_rad(self, pixels: Floats) -> Floats:
        """The angle that a patch spans at these pixels of the canvas."""
        here, right, below = (self.camera.bearings(pixels + step) for step in ((0, 0), (1, 0), (0, 1)))
        return PATCH_PX * np.sqrt(np.linalg.norm(np.cross(right - here, below - here), axis=-1))


def cell_centres(cell_px: int) -> Floats:
    """(rows, columns, 2) pixels of the canvas."""
    x, y = (np.arange(0, size, cell_px) + (cell_px - 1) / 2 for size in (WIDTH, HEIGHT))
    return np.stack(np.meshgrid(x, y), -1)
