"""A cabin camera's lens, lamp and sensor: from the light that reaches it to the image that it delivers."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from edgepose.kernels.arrays import Floats, Image
from edgepose.kernels.geometry.camera import Camera


@dataclass(frozen=True)
class Sensor:
    gain: float | None = None  # the share of white that a radiance of 1 gives; None exposes each image anew
    highlight_weight: float = 0.0  # how much that exposure heeds the brightest tenth
    gamma: float = 0.6
    black: float = 0.0  # grey levels
    jpeg_quality: int | None = None
    blur_px: float = 0.65
    vignetting: float = 0.15  # the share of light lost at 1 rad off the axis
    lamp: float = 1.0  # its light at one metre
    lamp_falloff: float = 0.25  # its beam is exp(-lamp_falloff * angle²)
    lamp_radius_m: float = 0.5  # Its light is 1 / (range² + radius²), so a small lamp burns near things out.

    def vignette(self, off_axis: Floats) -> Floats:
        return (1 - self.vignetting * off_axis**2) * np.clip((1.72 - off_axis) / 0.08, 0, 1)

    def develop(self, radiance: Floats, vignette: Floats, rng: Generator) -> Image:
        radiance = cv2.GaussianBlur(radiance * vignette, (0, 0), self.blur_px)
        usual = (np.percentile(radiance[::4, ::4][vignette[::4, ::4] > 0], [60, 90]) * [1, self.highlight_weight]).max()
        exposed = radiance * np.float32(self.gain or rng.uniform(0.1, 0.25) / max(usual, 1e-6))
        electrons = np.float32(rng.uniform(2000, 8000))  # at white
        exposed += np.sqrt(exposed * electrons + 9) / electrons * rng.standard_normal(exposed.shape, np.float32)
        image = (self.black + (255 - self.black) * exposed.clip(0, 1) ** np.float32(self.gamma)).astype(np.uint8)
        if self.jpeg_quality is None:
            return image
        return np.asarray(
            cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, self.jpeg_quality])[1], 0)
        )


def random_sensor(rng: Generator, fixed: bool) -> Sensor:
    """A `fixed` one keeps its exposure, and is mostly linear."""
    gamma = 1.0 if fixed and rng.random() < 0.6 else rng.uniform(0.45, 0.9)
    return Sensor(
        gain=np.exp(rng.uniform(np.log(0.15), np.log(1.5))) * gamma**2 if fixed else None,
        highlight_weight=rng.uniform(0.1, 0.3),
        gamma=gamma,
        black=rng.uniform(0, 4),
        jpeg_quality=int(rng.integers(45, 96)) if rng.random() < 0.65 else None,
        blur_px=rng.uniform(0.5, 0.9),
        vignetting=rng.uniform(0, 0.3),
        lamp_falloff=rng.uniform(0, 1),
        lamp_radius_m=rng.uniform(0.03, 0.3),
    )


def random_fisheye(rng: Generator, width: int = 640) -> Camera:
    """110 to 190 degrees across."""
    height, half_rad = round(width * rng.choice([0.75, 0.75, 0.75, 0.625, 0.5625])), np.radians(rng.uniform(55, 95))
    k1 = rng.uniform(-0.03, 0.05)
    focal = width / 2 / (half_rad * (1 + k1 * half_rad**2))
    cx, cy = np.array([width - 1, height - 1]) / 2 + rng.normal(0, 0.006 * width, 2)
    return Camera(width, height, focal, focal, cx, cy, "fisheye", (k1, 0.0, 0.0, 0.0))
