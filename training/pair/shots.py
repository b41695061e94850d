"""Spoils a shot's grey image, as other cameras and other light do."""

import cv2
import numpy as np
from numpy.random import Generator

from edgepose.kernels.arrays import Image
from edgepose.training.augment import spoil_image


def spoilt(grey: Image, rng: Generator) -> Image:
    if rng.random() < 0.6:
        grey = cv2.cvtColor(spoil_image(cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR), rng), cv2.COLOR_BGR2GRAY)
    if rng.random() < 0.3:  # dim
        return (grey * rng.uniform(0.15, 0.5) + rng.normal(0, 1.5, grey.shape)).clip(0, 255).astype(np.uint8)
    return grey
