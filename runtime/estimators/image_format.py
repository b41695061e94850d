"""The arrays that count as images. Apart from `images`, so that a sender need not load OpenCV."""

from edgepose.errors import EdgeposeError
from edgepose.kernels.arrays import Image


def check_format(image: Image) -> None:
    if image.dtype != "uint8" or image.ndim < 2 or image.shape[2:] not in ((), (3,)):
        raise EdgeposeError(f"an image must be 8-bit grey or BGR, not {image.dtype} of shape {image.shape}")
