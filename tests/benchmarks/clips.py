"""Bad clips between two grey views, as a video generator makes them when it fails."""

import cv2
import numpy as np

_STEPS = np.linspace(0, 1, 24)


def cross_fade(a, b):
    return [cv2.addWeighted(a, 1 - share, b, share, 0) for share in _STEPS]


def morph(a, b):
    """A cross-fade along the optical flow."""
    flow = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    forward, backward = (cv2.GaussianBlur(flow.calc(x, y, None), (0, 0), 15) for x, y in ((a, b), (b, a)))
    grid = np.dstack(np.meshgrid(np.arange(a.shape[1]), np.arange(a.shape[0]))).astype(np.float32)

    def warped(image, shift):
        return cv2.remap(image, (grid - shift).astype(np.float32), None, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)

    return [cv2.addWeighted(warped(a, s * forward), 1 - s, warped(b, (1 - s) * backward), s, 0) for s in _STEPS]


def sliding_fade(a, b, widths=0.5):
    """A cross-fade that also pans."""

    def slid(image, share):
        shift = np.array([[1, 0, share * a.shape[1] * widths], [0, 1, 0]])
        return cv2.warpAffine(image, shift, a.shape[::-1], borderMode=cv2.BORDER_REFLECT)

    return [cv2.addWeighted(slid(a, s), 1 - s, slid(b, s - 1), s, 0) for s in _STEPS]


def cut_away(real, elsewhere):
    """A real clip whose middle is from another place."""
    return [*real[:7], *(cv2.resize(frame, real[0].shape[::-1]) for frame in elsewhere[:10]), *real[-7:]]


def cropped(frames, size=(512, 288)):
    """As a generator with another frame would give them."""
    height = frames[0].shape[1] * size[1] // size[0]
    top = (len(frames[0]) - height) // 2
    return [cv2.resize(frame[top : top + height], size, interpolation=cv2.INTER_AREA) for frame in frames]
