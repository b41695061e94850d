"""Turns recordings, and loose files in KITTI's formats, into captures and drives."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from edgepose.kernels.arrays import Image
from edgepose.kernels.clouds.cloud import Sweep
from edgepose.kernels.geometry.camera import Camera
from edgepose.kernels.geometry.pose import Pose
from edgepose.maps.build.lidar_odometry import lidar_odometry
from edgepose.maps.build.survey import Watch, survey
from edgepose.maps.build.sweep_merging import compensated
from edgepose.maps.drive import View, write_drive
from edgepose.maps.readers.kitti_calibration import Matrices, lidar_from_camera
from edgepose.maps.readers.pose_file import Trajectory
from edgepose.maps.readers.recordings.kitti import SWEEP_S, read_sweep
from edgepose.maps.readers.recordings.recording import Recording, Size
from edgepose.training.capture import Capture

_TYPICAL_RATE = np.array([7.0, 0, 0, 0, 0, 0])  # for a lone sweep, whose speed is unknown
_MOST_DETAIL_PX = 1000.0  # a focal length. Images with twice this are halved, which leaves more than the matcher uses.
_KITTI_LIDAR = Pose(np.eye(3), np.array([0.76, 0.0, 1.73]))  # from the road under the rear axle


@dataclass(frozen=True)
class KittiView:
    """One rectified camera's images, in the order of the sweeps. The last sweeps may have none."""

    images: Sequence[Image]
    projection: str  # its matrix's key in the calibration
    shrunk_from: Size | None = None


def convert_recording(out: Path, recording: Recording, watch: Watch) -> None:
    surveyed, (camera, shots) = survey(recording, watch), _shots(recording)
    poses = surveyed.camera_poses()
    write_drive(out, surveyed.clouds(watch), camera, ((at, image, poses[at]) for at, image in shots if at in poses))


def recording_capture(recording: Recording) -> Capture:
    lidar, mount = survey(recording, lambda sweeps, *_: sweeps).map_from_lidar, recording.vehicle_from_lidar()
    camera, shots = _shots(recording)
    view = View(camera, mount @ recording.lidar_from_camera(), list(shots))
    return Capture(_of_vehicle(lidar, mount), mount, list(recording.sweeps()), {"": view})


def kitti_sweeps(scans: Iterable[Path], skewed: bool = True) -> list[Sweep]:
    return [read_sweep(path, number * SWEEP_S, skewed) for number, path in enumerate(scans)]


def kitti_capture(sweeps: Sequence[Sweep], views: Mapping[str, KittiView], matrices: Matrices) -> Capture:
    """From consecutive sweeps, or from a single one."""

    def stamped(view: KittiView) -> View:
        (fx, _, cx, _), (_, fy, cy, _), _ = matrices[view.projection].reshape(3, 4).tolist()
        height, width = view.images[0].shape[:2]
        sx, sy = np.divide((width, height), view.shrunk_from or (width, height)).tolist()
        camera = Camera(width, height, fx * sx, fy * sy, (cx + 0.5) * sx - 0.5, (cy + 0.5) * sy - 0.5)
        shots = [(sweep.stamp, image) for sweep, image in zip(sweeps[: len(view.images)], view.images, strict=True)]
        return View(camera, _KITTI_LIDAR @ lidar_from_camera(matrices, view.projection), shots)

    if len(sweeps) == 1:
        sweeps = [compensated(sweeps[0], _TYPICAL_RATE)]
    vehicle = _of_vehicle(lidar_odometry(sweeps, Pose.identity()), _KITTI_LIDAR)
    return Capture(vehicle, _KITTI_LIDAR, sweeps, {name: stamped(view) for name, view in views.items()})


def _shots(recording: Recording) -> tuple[Camera, Iterator[tuple[float, Image]]]:
    full = recording.camera()
    camera = full.scaled(0.5) if full.fx > 2 * _MOST_DETAIL_PX else full
    return camera, (
        (stamp, cv2.resize(load(), (camera.width, camera.height), interpolation=cv2.INTER_AREA))
        for stamp, load in recording.frames((full.width, full.height))
    )


def _of_vehicle(lidar: Trajectory, vehicle_from_lidar: Pose) -> Trajectory:
    return Trajectory({stamp: pose @ vehicle_from_lidar.inverse() for stamp, pose in lidar.poses.items()})
