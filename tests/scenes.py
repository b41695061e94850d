"""Seeded problems that both the tests and the benchmarks use."""

from dataclasses import dataclass

import numpy as np

from edgepose.kernels.camera import Camera
from edgepose.kernels.pose import Pose

CAMERA = Camera(1242, 375, 720.0, 720.0, 610.0, 173.0)
INTRINSICS = np.array([[CAMERA.fx, 0, CAMERA.cx], [0, CAMERA.fy, CAMERA.cy], [0, 0, 1]])
POSELIB_CAMERA = {"model": "PINHOLE", "width": 1242, "height": 375, "params": [720.0, 720.0, 610.0, 173.0]}
ALONG_X = np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])  # a level camera that looks along the map's x axis


@dataclass(frozen=True)
class Matches:
    truth: Pose
    pixels: np.ndarray
    bearings: np.ndarray
    points: np.ndarray
    right: np.ndarray


def random_pose(rng, metres=10.0):
    return Pose.from_quaternion(rng.uniform(-metres, metres, 3), rng.normal(size=4))


def random_matches(seed, count=1000, inlier_share=0.5, noise_px=1.0):
    rng = np.random.default_rng(seed)
    truth = random_pose(rng)
    pixels = rng.uniform((0, 0), (CAMERA.width, CAMERA.height), (count, 2))
    points = truth.apply(CAMERA.bearings(pixels) * rng.uniform(4, 60, (count, 1)))
    right = rng.random(count) < inlier_share
    wrong = rng.uniform((0, 0), (CAMERA.width, CAMERA.height), (count, 2))
    pixels = np.where(right[:, None], pixels + rng.normal(0, noise_px, (count, 2)), wrong)
    return Matches(truth, pixels, CAMERA.bearings(pixels), points, right)
