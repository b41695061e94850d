"""A log of Argoverse 1. Its images are undistorted, and its sweeps are compensated, in the vehicle's frame."""

import json
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from edgepose.errors import blame
from edgepose.kernels.clouds.cloud import Sweep
from edgepose.kernels.geometry.camera import Camera
from edgepose.kernels.geometry.pose import Pose
from edgepose.maps.readers.cloud_files import read_cloud
from edgepose.maps.readers.pose_file import Trajectory
from edgepose.maps.readers.recordings.recording import Recording

_RIG = "vehicle_calibration_info.json"
_LENS_KEYS = ("focal_length_x_px_", "focal_length_y_px_", "focal_center_x_px_", "focal_center_y_px_")
_WRONG_SHAPE = (KeyError, TypeError, StopIteration, RecursionError)


class Argoverse(Recording):
    kind = "Argoverse"

    @staticmethod
    def is_in(path: Path) -> bool:
        return (path / _RIG).is_file()

    @cached_property
    def image_files(self) -> Mapping[float, Path]:
        return self._files(self.stream, "*.jpg") if self.streams() else {}

    @property
    def sweep_count(self) -> int:
        return len(self._files("lidar", "*.ply"))

    def streams(self) -> list[str]:
        return sorted(path.name for kind in ("ring_*", "stereo_*") for path in self.path.glob(kind) if path.is_dir())

    def camera(self) -> Camera:
        with blame(self.path / _RIG, *_WRONG_SHAPE):
            fx, fy, cx, cy = (float(self._lens[key]) for key in _LENS_KEYS)
            return Camera(*self.image_size(), fx, fy, cx, cy)

    def vehicle_from_lidar(self) -> Pose:
        with blame(self.path / _RIG, *_WRONG_SHAPE):
            return Pose(np.eye(3), np.array(self._rig["vehicle_SE3_up_lidar_"]["translation"], float))

    def lidar_from_camera(self) -> Pose:
        with blame(self.path / _RIG, *_WRONG_SHAPE):
            mount = self._lens["vehicle_SE3_camera_"]
            return self.vehicle_from_lidar().inverse() @ _pose(mount["translation"], mount["rotation"]["coefficients"])

    def sweeps(self) -> Iterator[Sweep]:
        origin = self.vehicle_from_lidar().position
        for stamp, path in self._files("lidar", "*.ply").items():
            cloud = next(read_cloud(path))
            yield Sweep(stamp, cloud.points - origin, cloud.intensity)

    def lidar_poses(self) -> Trajectory | None:
        poses, mount = {}, self.vehicle_from_lidar()
        for stamp, path in self._files("poses", "*.json").items():
            with blame(path, *_WRONG_SHAPE):
                fields = json.loads(path.read_bytes())
                poses[stamp] = _pose(fields["translation"], fields["rotation"]) @ mount
        return Trajectory(poses) if poses else None

    @property
    def stream(self) -> str:
        return self.choose(
            self.streams(), self.choice.camera, "camera", "--stream", ["ring_front_center", "stereo_front_left"]
        )

    @cached_property
    def _rig(self) -> Any:
        return json.loads((self.path / _RIG).read_bytes())

    @property
    def _lens(self) -> Any:
        return next(entry["value"] for entry in self._rig["camera_data_"] if entry["key"].endswith(self.stream))

    def _files(self, folder: str, pattern: str) -> dict[float, Path]:
        named = ((path.stem.rpartition("_")[2], path) for path in (self.path / folder).glob(pattern))
        return dict(sorted((int(digits) / 1e9, path) for digits, path in named if digits.isdecimal()))


def _pose(position: list[float], wxyz: list[float]) -> Pose:
    return Pose.from_quaternion(position, np.roll(wxyz, -1))
