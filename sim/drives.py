"""Drives through simulated streets: a mapping run with the LiDAR, and later runs with a camera."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from edgepose.kernels.arrays import Image
from edgepose.kernels.clouds.cloud import Cloud
from edgepose.kernels.geometry.camera import Camera
from edgepose.kernels.geometry.pose import LOOKING_FORWARD, Pose, rotation_from_vector
from edgepose.sim.camera import any_light, photograph, random_light
from edgepose.sim.lidar import Lidar, random_lidar, scan
from edgepose.sim.street import Street

FIRST_TRAINING_SEED = 1_000_000  # Streets with lower seeds are never trained on.
CAMERA = Camera(960, 320, 560.0, 560.0, 479.5, 150.0)
FRAME_PERIOD_S = 0.1
METRES_A_FRAME = 1.1  # 40 km/h

_POSE_NOISE = np.array([0.01, 0.01, 0.005, 0.0004, 0.0004, 0.0004])
_MOST_BLUR = 2.0
_BLURRED = np.array([2.0, 2.0, 0.7, 0.5, 0.5, 2.0])

Shot = tuple[float, Image, Pose]  # stamp, image, and the true map_from_camera


def survey(street: Street, seed: int) -> Iterator[Cloud]:
    """Sweeps in the map's frame, each a little off, of what a forward camera sees."""
    rng = np.random.default_rng([seed, 1])
    lidar = random_lidar(rng)
    lateral_m, height_m = rng.uniform(-0.6, 0.2) * street.road.half_width_m, rng.uniform(1.65, 2.1)
    places = np.arange(-12, street.length_m + 15, rng.uniform(1.8, 3.5))
    return _sweeps(street, lidar, [street.vehicle_pose(x, lateral_m, height_m) for x in places], 0.0, rng)


def survey_all_round(street: Street, seed: int) -> Iterator[Cloud]:
    """From any lane, with any LiDAR. Wide beams and pose errors fatten outlines, as those of real surveys are."""
    rng = np.random.default_rng([seed, 1])
    blur = rng.uniform(0, _MOST_BLUR)
    lidar = replace(random_lidar(rng), beam_rad=1e-3 * blur, sector_rad=np.pi, falloff=rng.uniform(-0.2, 0.5))
    lateral_m, height_m = rng.uniform(-1, 1) * (street.road.half_width_m - 1.3), rng.uniform(1.65, 2.1)
    places = np.arange(-rng.uniform(0, 20), street.length_m + rng.uniform(0, 20), rng.uniform(2, 5))
    return _sweeps(street, lidar, [street.vehicle_pose(x, lateral_m, height_m) for x in places], blur, rng)


def _sweeps(street: Street, lidar: Lidar, path: Sequence[Pose], blur: float, rng: Generator) -> Iterator[Cloud]:
    scene = street.as_mapped()
    for planned in path:
        pose = planned.moved(rng.normal(0, [0, 0.1, 0.02, 0.005, 0.005, 0.01]))
        believed = pose.moved((1 + blur * _BLURRED) * rng.normal(0, _POSE_NOISE))
        cloud = scan(scene, lidar, pose, rng)
        yield Cloud((believed @ pose.inverse()).apply(cloud.points), cloud.intensity)


def weaving(street: Street, stamp: float, seconds: float, height_m: float = 0.0) -> Pose:
    """A vehicle that takes `seconds` for the whole street, and weaves, pitches and changes speed."""
    x = street.length_m * stamp / seconds + 0.8 * np.sin(stamp)
    vehicle = street.vehicle_pose(x, -0.4 * street.road.half_width_m + 0.3 * np.sin(x / 9), height_m)
    return vehicle.moved(np.array([0, 0, 0.01, 0.004, 0.005, 0.01]) * np.sin(stamp * np.array([0, 0, 7, 4, 6, 1.5])))


def drive(street: Street, seed: int, frames: int, camera: Camera = CAMERA) -> Iterator[Shot]:
    """Consecutive frames along the whole street."""
    rng = np.random.default_rng([seed, 2])
    bearings, light = camera.bearings(camera.pixel_grid()), random_light(rng)
    scene = street.as_driven(street.fixtures[:0])
    for frame in range(frames):
        stamp = frame * FRAME_PERIOD_S
        pose = weaving(street, stamp, frames * FRAME_PERIOD_S, 1.6) @ LOOKING_FORWARD
        yield stamp, photograph(scene, bearings, pose, light, rng), pose


def snapshots(street: Street, seed: int, frames: int, camera: Camera) -> Iterator[Shot]:
    """Unrelated frames for training, each with its own lane, mount, light and traffic. Some look aside or back."""
    rng = np.random.default_rng([seed, 3])
    bearings = camera.bearings(camera.pixel_grid())
    for frame in range(frames):
        x = street.length_m * (frame + rng.random()) / frames
        lateral_m = rng.uniform(-1, 1) * (street.road.half_width_m - 1.2)
        vehicle = street.vehicle_pose(x, lateral_m, rng.uniform(1.25, 2.0))
        yaw = rng.normal(np.pi * rng.integers(2), rng.choice([0.05, 0.05, 0.3, 1.2]))
        mount = Pose(
            rotation_from_vector([0, 0, yaw]) @ rotation_from_vector(rng.normal(0, [0.01, 0.02, 0])), np.zeros(3)
        )
        pose = vehicle @ mount @ LOOKING_FORWARD
        count = int(rng.integers(3 * street.road.lanes + 1))
        scene = street.as_driven(street.traffic(rng, x, count, np.sign(np.cos(yaw))))
        yield float(frame), photograph(scene, bearings, pose, any_light(rng), rng), pose
