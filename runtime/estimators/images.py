"""What every estimator asks of an image before it starts."""

import cv2

from edgepose.errors import EdgeposeError
from edgepose.kernels.arrays import Image
from edgepose.kernels.geometry.camera import Camera
from edgepose.runtime.estimators.image_format import check_format

_GRID = (12, 24)
_BLANK_GREY_LEVELS = 1.0  # standard deviation


def check_image(image: Image, camera: Camera | None = None) -> None:
    check_format(image)
    if camera and image.shape[:2] != (camera.height, camera.width):
        size, calibrated = f"{image.shape[1]}x{image.shape[0]}", f"{camera.width}x{camera.height}"
        raise EdgeposeError(f"the image is {size}, but the calibration is for {calibrated}")


def is_blank(image: Image) -> bool:
    return bool(cv2.meanStdDev(_samples(image))[1].max() < _BLANK_GREY_LEVELS)


def thumbnail(image: Image) -> bytes:
    """Mean grey levels, in a grid whose cells each have 16 samples."""
    samples = _samples(image)
    grey = samples if image.ndim == 2 else cv2.extractChannel(samples, 1)
    return cv2.resize(grey, _GRID[::-1], interpolation=cv2.INTER_AREA).tobytes()


def _samples(image: Image) -> Image:
    return cv2.resize(image, (4 * _GRID[1], 4 * _GRID[0]), interpolation=cv2.INTER_NEAREST)
