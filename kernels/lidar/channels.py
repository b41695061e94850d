"""What the matcher's two towers are fed: channels within about +-1, and zero where nothing is seen."""

import cv2
import numpy as np

from edgepose.kernels.arrays import Bools, Floats, Image, Ints
from edgepose.kernels.box_filter import mirrored
from edgepose.kernels.clouds.tiles import VOXEL_M
from edgepose.kernels.jit import f32, inline, kernel
from edgepose.kernels.lidar.zbuffer import MapView

IMAGE_CHANNELS, MAP_CHANNELS = 4, 8

_LOG_GREY = np.log(np.arange(256, dtype=np.float32) + 8)
_IMAGE_WINDOW, _MAP_WINDOW = 15, 7


def image_channels(image: Image, visible: Bools) -> Floats:
    """Local contrast, brightness and two colours, all nearly free of exposure and white balance."""
    log_grey = cv2.LUT(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), _LOG_GREY)
    return _image_channels(image, visible, log_grey, *_contrast(log_grey))


def map_channels(view: MapView) -> Floats:
    """Validity, depth, relief at two scales, height, its local steps, intensity and its local contrast."""
    camera, up = view.camera, view.map_from_camera.rotation[2].tolist()
    rise = (up[0] / camera.fx, up[1] / camera.fy, up[2] - up[0] * camera.cx / camera.fx - up[1] * camera.cy / camera.fy)
    raw, blurred = _raw_channels(view.inverse_depth, view.intensity, *rise)
    return _map_channels(raw, blurred, camera.fx * VOXEL_M, view.has_intensity)


@inline
def _squash(value: float) -> float:
    return value / np.sqrt(f32(1) + value * value)


@inline
def _box_means(values: Floats, channels: int, side: int) -> Floats:
    """Of (height, width * channels) values. With constants for both numbers, it is several times as fast as OpenCV."""
    (height, length), reach = values.shape, side // 2
    means, columns = np.empty_like(values), np.zeros(length)
    padded, margin = np.empty(length + 2 * reach * channels, np.float32), reach * channels
    for y in range(-2 * reach, height):
        coming, going = values[mirrored(y + reach, height)], values[mirrored(y - reach - 1, height)]
        gone, line = f32(y > 0), padded[margin:]
        for x in range(length):
            columns[x] += float(coming[x]) - float(gone * going[x])
            line[x] = columns[x]
        if y < 0:
            continue
        for k in range(margin):
            for x in (k - margin, length + k):
                padded[margin + x] = line[mirrored(x // channels, length // channels) * channels + x % channels]
        row = means[y]
        for x in range(length):
            total = f32(0)
            for k in range(side):
                total += padded[np.uint64(x + k * channels)]
            row[x] = total * f32(1 / side**2)
    return means


@kernel
def _contrast(log_grey: Floats) -> tuple[Floats, Floats]:
    """Against the local mean, and its own local mean size."""
    contrast, size = _box_means(log_grey, 1, _IMAGE_WINDOW), np.empty_like(log_grey)
    for y in range(log_grey.shape[0]):
        for x in range(log_grey.shape[1]):
            contrast[y, x] = log_grey[y, x] - contrast[y, x]
            size[y, x] = abs(contrast[y, x])
    return contrast, _box_means(size, 1, _IMAGE_WINDOW)


@kernel
def _image_channels(image: Image, visible: Bools, log_grey: Floats, contrast: Floats, spread: Floats) -> Floats:
    height, width = visible.shape
    count, grey, blue, red = 1e-6, 0.0, 0.0, 0.0
    for y in range(0, height, 4):
        for x in range(0, width, 4):
            if visible[y, x]:
                b, g, r = f32(image[y, x, 0]), f32(image[y, x, 1]), f32(image[y, x, 2])
                count, grey = count + 1, grey + log_grey[y, x]
                blue, red = blue + (b - g) / (b + g + r + 40), red + (r - g) / (b + g + r + 40)
    mean_grey, mean_blue, mean_red = f32(grey / count), f32(blue / count), f32(red / count)

    channels = np.empty((height, width, IMAGE_CHANNELS), np.float32)
    out, bgr, shown = channels.reshape(-1), image.reshape(-1), visible.reshape(-1)
    greys, contrasts, spreads = log_grey.reshape(-1), contrast.reshape(-1), spread.reshape(-1)
    for i in range(height * width):
        b, g, r, gain = f32(bgr[3 * i]), f32(bgr[3 * i + 1]), f32(bgr[3 * i + 2]), f32(shown[i])
        per_light = f32(1) / (b + g + r + f32(40))
        out[4 * i] = gain * _squash(f32(0.6) * contrasts[i] / (spreads[i] + f32(0.04)))
        out[4 * i + 1] = gain * _squash(f32(0.6) * (greys[i] - mean_grey))
        out[4 * i + 2] = gain * _squash(f32(4) * ((b - g) * per_light - mean_blue))
        out[4 * i + 3] = gain * _squash(f32(4) * ((r - g) * per_light - mean_red))
    return channels


@kernel
def _raw_channels(
    inverse_depth: Floats, intensity: Ints, rise_x: float, rise_y: float, rise: float
) -> tuple[Floats, Floats]:
    """Validity, inverse depth, height above the camera, and intensity, side by side in each row; and their means."""
    height, width = inverse_depth.shape
    raw = np.empty((height, 4 * width), np.float32)
    for y in range(height):
        row, at_left = raw[y], f32(rise_y * y + rise)
        for x in range(width):
            inverse = inverse_depth[y, x]
            valid, above = f32(inverse > 0), (f32(rise_x) * f32(np.int32(x)) + at_left) / max(inverse, f32(1e-9))
            row[4 * x], row[4 * x + 1], row[4 * x + 2] = valid, valid * inverse, valid * above
            row[4 * x + 3] = valid * f32(intensity[y, x]) / f32(255)
    return raw, _box_means(raw, 4, _MAP_WINDOW)


@kernel
def _map_channels(raw: Floats, blurred: Floats, voxel_px_m: float, has_intensity: bool) -> Floats:
    channels = np.empty((raw.shape[0], raw.shape[1] // 4, MAP_CHANNELS), np.float32)
    out, own, around = channels.reshape(-1), raw.reshape(-1), blurred.reshape(-1)
    for i in range(raw.size // 4):
        valid, inverse, height, shade = own[4 * i], own[4 * i + 1], own[4 * i + 2], own[4 * i + 3]
        share, voxel_px, shaded = around[4 * i] + f32(1e-6), inverse * f32(voxel_px_m), valid * f32(has_intensity)
        relief = inverse * share / (abs(around[4 * i + 1]) + f32(1e-6)) - f32(1)  # zero on any plane
        out[8 * i] = valid
        out[8 * i + 1] = valid * (voxel_px - f32(1)) / (voxel_px + f32(1))
        out[8 * i + 2] = valid * _squash(f32(3) * relief)
        out[8 * i + 3] = valid * _squash(f32(30) * relief)
        out[8 * i + 4] = valid * _squash(f32(0.4) * height)
        out[8 * i + 5] = valid * _squash(f32(10) * (height - around[4 * i + 2] / share))
        out[8 * i + 6] = shaded * (f32(0.15) + f32(0.85) * shade)
        out[8 * i + 7] = shaded * _squash(f32(2.5) * (shade - around[4 * i + 3] / share))
    return channels
