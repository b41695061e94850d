"""Turns recordings in the KITTI, KITTI-360 and Argoverse layouts into drives."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from edgepose.errors import blame
from edgepose.kernels.arrays import Floats
from edgepose.kernels.camera import Camera
from edgepose.kernels.pose import Pose
from edgepose.kernels.voxels import Cloud
from edgepose.maps.cloud_files import read_cloud
from edgepose.maps.drive import write_drive
from edgepose.maps.image_files import read_image
from edgepose.maps.pose_file import Trajectory
from edgepose.training.scan_merging import compensated, in_range, odometry, static_cloud

_SWEEP_S = 0.1
_TYPICAL_SWEEP_STEP = np.array([0.7, 0, 0, 0, 0, 0])  # for a lone scan, whose speed is unknown


@dataclass(frozen=True)
class KittiView:
    """One rectified camera's images, in the order of the scans."""

    name: str
    images: Sequence[Path]
    projection: str  # its matrix's key in the calibration


def convert_kitti(
    out: Path, scans: Sequence[Path], views: Sequence[KittiView], calibration: Sequence[Path], skewed: bool
) -> None:
    """One drive for each view, from consecutive scans or from a single one."""
    clouds = [in_range(next(read_cloud(path))) for path in scans]
    if len(clouds) > 1:
        poses, clouds = odometry(clouds, skewed)
    else:
        poses, clouds = [Pose.identity()], [compensated(clouds[0], _TYPICAL_SWEEP_STEP * skewed)]
    merged = static_cloud(clouds, poses)
    matrices = _read_matrices(calibration)
    for view in views:
        projection = matrices[view.projection].reshape(3, 4)
        (fx, _, cx), (_, fy, cy), _ = projection[:, :3].tolist()
        height, width = read_image(view.images[0]).shape[:2]
        camera_from_rectified = Pose(np.eye(3), np.linalg.solve(projection[:, :3], projection[:, 3]))
        lidar_from_camera = (camera_from_rectified @ _rectified_from_lidar(matrices)).inverse()
        frames = (
            (i * _SWEEP_S, read_image(path), pose @ lidar_from_camera)
            for i, (path, pose) in enumerate(zip(view.images, poses, strict=True))
        )
        write_drive(out / view.name, [merged], Camera(width, height, fx, fy, cx, cy), frames)


def convert_argoverse(out: Path, log: Path, camera_name: str) -> None:
    """Argoverse 1, with its own poses. Images are halved, which leaves more detail than the matcher uses."""
    vehicle_poses = Trajectory(
        {_argoverse_stamp(path): _argoverse_pose(path) for path in (log / "poses").glob("*.json")}
    )
    scans = {
        path: pose
        for path in sorted((log / "lidar").glob("*.ply"))
        if (pose := vehicle_poses.at(_argoverse_stamp(path)))
    }
    rig = json.loads((log / "vehicle_calibration_info.json").read_bytes())
    vehicle_from_lidar = Pose(np.eye(3), np.array(rig["vehicle_SE3_up_lidar_"]["translation"]))
    in_vehicle = (next(read_cloud(path)) for path in scans)
    clouds = [in_range(Cloud(scan.points - vehicle_from_lidar.position, scan.intensity)) for scan in in_vehicle]
    merged = static_cloud(clouds, [pose @ vehicle_from_lidar for pose in scans.values()])

    lens = next(entry["value"] for entry in rig["camera_data_"] if entry["key"].endswith(camera_name))
    mount = lens["vehicle_SE3_camera_"]
    vehicle_from_camera = Pose.from_quaternion(mount["translation"], np.roll(mount["rotation"]["coefficients"], -1))
    images = sorted((log / camera_name).glob("*.jpg"))
    height, width = read_image(images[0]).shape[:2]
    keys = ("focal_length_x_px_", "focal_length_y_px_", "focal_center_x_px_", "focal_center_y_px_")
    camera = Camera(width, height, *(lens[key] for key in keys)).scaled(0.5)  # The images are undistorted.
    size, start = (camera.width, camera.height), _argoverse_stamp(images[0])
    frames = (
        (stamp - start, cv2.resize(read_image(path), size, interpolation=cv2.INTER_AREA), pose @ vehicle_from_camera)
        for path in images
        if (pose := vehicle_poses.at(stamp := _argoverse_stamp(path)))
    )
    write_drive(out, [merged], camera, frames)


def _argoverse_stamp(path: Path) -> float:
    return int(path.stem.rpartition("_")[2]) / 1e9


def _argoverse_pose(path: Path) -> Pose:
    fields = json.loads(path.read_bytes())
    return Pose.from_quaternion(fields["translation"], np.roll(fields["rotation"], -1))


def _read_matrices(paths: Sequence[Path]) -> dict[str, Floats]:
    """Lines of `key: numbers`. A file of bare numbers is keyed by its name."""
    matrices = {}
    for path in paths:
        with blame(path):
            for line in path.read_text().splitlines():
                key, _, numbers = line.rpartition(":")
                if numbers.strip() and not key.startswith("calib_time"):
                    matrices[key or path.stem] = np.array(numbers.split(), float)
    return matrices


def _rectified_from_lidar(matrices: dict[str, Floats]) -> Pose:
    if "Tr" in matrices:  # odometry
        return Pose.from_matrix(matrices["Tr"].reshape(3, 4))
    if "Tr_velo_to_cam" in matrices:  # object detection
        camera_from_lidar = Pose.from_matrix(matrices["Tr_velo_to_cam"].reshape(3, 4))
    elif "calib_cam_to_velo" in matrices:  # KITTI-360
        camera_from_lidar = Pose.from_matrix(matrices["calib_cam_to_velo"].reshape(3, 4)).inverse()
    else:  # raw
        camera_from_lidar = Pose(matrices["R"].reshape(3, 3), matrices["T"])
    rectification = matrices["R0_rect" if "R0_rect" in matrices else "R_rect_00"]
    return Pose(rectification.reshape(3, 3), np.zeros(3)) @ camera_from_lidar
