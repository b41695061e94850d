"""KITTI's synchronised raw drives, and its odometry sequences."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from edgepose.errors import EdgeposeError, blame
from edgepose.kernels.arrays import Floats
from edgepose.kernels.clouds.cloud import Sweep
from edgepose.kernels.geometry.camera import Camera
from edgepose.kernels.geometry.pose import Pose
from edgepose.maps.readers.camera_file import read_camera
from edgepose.maps.readers.cloud_files import read_cloud
from edgepose.maps.readers.kitti_calibration import lidar_from_camera, read_matrices
from edgepose.maps.readers.pose_file import Trajectory, read_poses
from edgepose.maps.readers.recordings.recording import GnssFix, Inertial, Recording, WheelSpeed

SWEEP_S = 0.1


def read_sweep(path: Path, stamp: float, skewed: bool) -> Sweep:
    cloud = next(read_cloud(path))
    sweep = Sweep(stamp, cloud.points, cloud.intensity)
    return with_skew(sweep) if skewed else sweep


def with_skew(sweep: Sweep) -> Sweep:
    """A raw sweep turns clockwise, and faces forward at its stamp."""
    return replace(sweep, delays_s=np.arctan2(sweep.points[:, 1], sweep.points[:, 0]) * (-SWEEP_S / 2 / np.pi))


def _stamped(folder: Path, pattern: str, stamps: Sequence[float]) -> dict[float, Path]:
    """A file's name is its row among the stamps."""
    paths = sorted(path for path in folder.glob(pattern) if path.stem.isdecimal())
    if paths and int(paths[-1].stem) >= len(stamps):
        raise EdgeposeError(f"{paths[-1]}: the drive has only {len(stamps)} stamps")
    return {stamps[int(path.stem)]: path for path in paths if np.isfinite(stamps[int(path.stem)])}


class _Kitti(Recording):
    _SKEWED, _PROJECTION = False, ""

    @property
    def _calibration(self) -> list[Path]:
        raise NotImplementedError

    @property
    def _sweep_files(self) -> Mapping[float, Path]:
        raise NotImplementedError

    @property
    def stream(self) -> str:
        return self.choose(
            self.streams(), self.choice.camera, "camera", "--stream", ["image_02", "image_2", "image_00", "image_0"]
        )

    @property
    def sweep_count(self) -> int:
        return len(self._sweep_files)

    def streams(self) -> list[str]:
        return sorted(path.name for path in self.path.glob("image_*[0-3]") if path.is_dir())

    def camera(self) -> Camera:
        return read_camera(f"{self._calibration[0]}:{self._PROJECTION}{self.stream[-1]}", self.image_size())

    def lidar_from_camera(self) -> Pose:
        try:
            return lidar_from_camera(read_matrices(self._calibration), self._PROJECTION + self.stream[-1])
        except (KeyError, ValueError) as error:
            raise EdgeposeError(f"{self._calibration[-1]}: does not place the LiDAR ({error})") from error

    def sweeps(self) -> Iterator[Sweep]:
        return (read_sweep(path, stamp, self._SKEWED) for stamp, path in self._sweep_files.items())


class KittiRaw(_Kitti):
    kind, _SKEWED, _PROJECTION = "KITTI raw", True, "P_rect_0"

    @staticmethod
    def is_in(path: Path) -> bool:
        return any(path.glob("image_0[0-3]/timestamps.txt")) or (path / "velodyne_points").is_dir()

    @property
    def _calibration(self) -> list[Path]:
        folder = self.path if (self.path / "calib_cam_to_cam.txt").exists() else self.path.resolve().parent
        return [folder / "calib_cam_to_cam.txt", folder / "calib_velo_to_cam.txt"]

    @cached_property
    def image_files(self) -> Mapping[float, Path]:
        return self._files(self.stream, "*.png") if self.streams() else {}

    @cached_property
    def _sweep_files(self) -> Mapping[float, Path]:
        return self._files("velodyne_points", "*.bin")

    def fixes(self) -> Iterator[GnssFix]:
        for stamp, row in self._oxts():
            latitude, longitude, altitude_m, _, _, yaw, _, _, speed = row[:9].tolist()
            yield GnssFix(
                stamp, latitude, longitude, altitude_m, max(row[23], 1.0), (90 - np.degrees(yaw)) % 360, speed
            )

    def wheel_speeds(self) -> Iterator[WheelSpeed]:
        return (WheelSpeed(stamp, row[8], row[22]) for stamp, row in self._oxts())

    def inertials(self) -> Iterator[Inertial]:
        return (Inertial(stamp, tuple(row[17:20].tolist()), tuple(row[11:14].tolist())) for stamp, row in self._oxts())

    def _oxts(self) -> Iterator[tuple[float, Floats]]:
        for stamp, path in self._files("oxts", "*.txt").items():
            with blame(path):
                row = np.array(path.read_text().split(), float).reshape(30)
            yield stamp, row

    def _files(self, name: str, pattern: str) -> dict[float, Path]:
        if not (self.path / name).is_dir():
            return {}
        with blame(file := self.path / name / "timestamps.txt"):
            times = np.array(
                [line.strip() or "NaT" for line in file.read_text("utf-8-sig").splitlines()], "datetime64[us]"
            )
        return _stamped(
            file.parent / "data", pattern, ((times - np.datetime64(0, "us")) / np.timedelta64(1, "s")).tolist()
        )


class KittiOdometry(_Kitti):
    kind, _PROJECTION = "KITTI odometry", "P"

    @staticmethod
    def is_in(path: Path) -> bool:
        return (path / "times.txt").is_file() and (path / "calib.txt").is_file()

    @property
    def _calibration(self) -> list[Path]:
        return [self.path / "calib.txt"]

    @cached_property
    def _stamps(self) -> list[float]:
        with blame(self.path / "times.txt"):
            return list(map(float, (self.path / "times.txt").read_text("utf-8-sig").split()))

    @cached_property
    def image_files(self) -> Mapping[float, Path]:
        return _stamped(self.path / self.stream, "*.png", self._stamps) if self.streams() else {}

    @cached_property
    def _sweep_files(self) -> Mapping[float, Path]:
        return _stamped(self.path / "velodyne", "*.bin", self._stamps)

    def lidar_poses(self) -> Trajectory | None:
        """Its poses are of camera 0, with y down. The map's frame is the first sweep's."""
        folder = self.path.resolve()
        file = next(
            filter(Path.is_file, (folder / "poses.txt", folder.parent.parent / "poses" / f"{folder.name}.txt")), None
        )
        if file is None:
            return None
        with blame(self._calibration[0], KeyError):
            mount = lidar_from_camera(read_matrices(self._calibration), "P0")
        poses = zip(self._stamps, read_poses(file).poses.values(), strict=False)
        return Trajectory({stamp: mount @ pose @ mount.inverse() for stamp, pose in poses})
