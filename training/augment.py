"""Spoils images and map views in the ways that other cameras, other LiDARs and other days do."""

import cv2
import numpy as np
from numpy.random import Generator

from edgepose.kernels.arrays import Image
from edgepose.kernels.geometry.pose import Pose, rotation_from_vector
from edgepose.kernels.lidar.zbuffer import MapView


def spoil_image(image: Image, rng: Generator) -> Image:
    height, width = image.shape[:2]
    if rng.random() < 0.3:
        image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.4, 1.1))
    elif rng.random() < 0.3:
        image = cv2.addWeighted(image, 1.7, cv2.GaussianBlur(image, (0, 0), 1.0), -0.7, 0)

    if rng.random() < 0.1:  # a turn during the exposure
        image = cv2.blur(image, (2 * int(rng.integers(1, 3)) + 1, 1))

    saturation = 0.0 if rng.random() < 0.2 else rng.uniform(0.2, 1.3)
    mix = saturation * (np.eye(3) + rng.normal(0, rng.choice([0.05, 0.2]), (3, 3))) + (1 - saturation) / 3
    image = cv2.transform(image, mix + (1 - mix.sum(axis=1, keepdims=True)) / 3)
    gains = np.exp(rng.normal(0, 0.3) + rng.normal(0, 0.06, 3) * (saturation > 0))
    veil = rng.uniform(0, 0.3) * (rng.random() < 0.3)
    curve = (np.linspace(0, 1, 256)[:, None] ** np.exp(rng.uniform(-0.6, 0.7)) * gains) * (1 - veil) + 0.5 * veil
    image = cv2.LUT(image, (255 * curve).clip(0, 255).astype(np.uint8)[None])

    if rng.random() < 0.3:  # shadows that have nothing to do with the map
        blobs = rng.normal(0, 1, (rng.integers(3, 14), rng.integers(3, 14))).astype(np.float32)
        shade = cv2.resize(blobs, (width, height), interpolation=cv2.INTER_CUBIC) * np.float32(rng.uniform(1, 15))
        light = 1 - np.float32(rng.uniform(0.2, 0.65)) * shade.clip(0, 1)
        image = cv2.multiply(image, cv2.merge([light] * 3), dtype=cv2.CV_8U)
    noise = (rng.random((height, width), np.float32) - 0.5) * np.float32(rng.exponential(5))
    image = cv2.add(image, cv2.merge([noise] * 3), dtype=cv2.CV_8U)

    if rng.random() < 0.1:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(15, 60))]
        image = cv2.imdecode(cv2.imencode(".jpg", image, quality)[1], cv2.IMREAD_COLOR)

    if rng.random() < 0.25:  # something in the way
        rows, columns = rng.integers(16, height // 2), rng.integers(16, width // 4)
        (top, from_top), (left, from_left) = rng.integers(height - rows, size=2), rng.integers(width - columns, size=2)
        pasted = image[from_top : from_top + rows, from_left : from_left + columns]
        image[top : top + rows, left : left + columns] = pasted[:, ::-1].copy()
    return image


def spoil_points(view: MapView, rng: Generator) -> MapView:
    """For a view whose surfaces have not been closed yet."""
    buffer, shape = view.buffer, view.buffer.shape
    curve = 255 * np.linspace(0, 1, 256) ** np.exp(rng.normal(0, 0.35)) * rng.uniform(0.7, 1.2)
    shades = curve[view.intensity] + rng.standard_normal(shape) * rng.exponential(8)
    if rng.random() < 0.5:  # beams and sweeps that disagree
        streaks = rng.standard_normal((shape[0] // rng.integers(1, 4), shape[1] // rng.integers(4, 24)))
        shades += cv2.resize(streaks, shape[::-1]) * rng.exponential(15)
    buffer = np.where(buffer > 0, buffer - view.intensity + shades.clip(0, 255).astype(np.int32), 0)
    if rng.random() < 0.25:  # a sparser map
        buffer[rng.random(shape) < rng.uniform(0.1, 0.6)] = 0
    if rng.random() < 0.15:  # stray points
        strays = rng.integers(buffer.size, size=(2, rng.integers(5, 150)))
        buffer.flat[strays[0]] = np.maximum(buffer.flat[strays[0]], buffer.flat[strays[1]])
    slope = Pose(rotation_from_vector(rng.normal(0, [0.05, 0.05, 0]) * (rng.random() < 0.25)), np.zeros(3))
    has_intensity = view.has_intensity and rng.random() > 0.4
    return MapView(buffer, view.camera, slope @ view.map_from_camera, has_intensity)
