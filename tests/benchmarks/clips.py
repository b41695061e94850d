"""Bad clips between two grey views, as a video generator makes them when it fails."""

import cv2
import numpy as np

_STEPS = np.linspace(0, 1, 24)


def cross_fade(a, b):
    return [cv2.addWeighted(a, 1 - share, b, share, 0) for share in _STEPS]


def cropped(frames, size=(512, 288)):
    """As a generator with another frame would give them."""
    height = frames[0].shape[1] * size[1] // size[0]
    top = (len(frames[0]) - height) // 2
    return [cv2.resize(frame[top : top + height], size, interpolation=cv2.INTER_AREA) for frame in frames]
