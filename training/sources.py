"""The public recordings that the shipped matcher is trained and validated on, each pinned to a commit."""

import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from edgepose.errors import EdgeposeError
from edgepose.maps.readers.recordings import open_recording
from edgepose.training.nuscenes import convert_nuscenes
from edgepose.training.recordings import KittiView, convert_kitti, convert_recording


@dataclass(frozen=True)
class Source:
    repository: str  # on GitHub
    commit: str
    folder: str

    def fetched(self, downloads: Path) -> Path:
        """The folder, checked out under `downloads` unless it is there already."""
        root = downloads / self.repository.replace("/", "+")
        if not any((root / self.folder).glob("[!.]*")):
            clone = ["clone", "--filter=blob:none", "--no-checkout", f"https://github.com/{self.repository}", str(root)]
            checkout = ["-C", str(root), "checkout", self.commit, "--", self.folder]
            for arguments in [checkout] if (root / ".git").is_dir() else [clone, checkout]:
                if not shutil.which("git") or subprocess.run(["git", *arguments], check=False).returncode:
                    raise EdgeposeError(f"{root}: git could not fetch {self.repository} at {self.commit}")
        return root / self.folder


_RAW_0001 = Source("supervisely-ecosystem/demo-kitti-3d-episodes", "bd8e6d61cd", "project/KITTI")
_RAW_0005 = Source("WardLin-siyu/kitti_practice", "ed96cbdade", "2011_09_26")
_ODOMETRY_04 = Source(
    "AbdelazizHamadi/3D-scene-reconstruction-using-camera-Lidar-with-KITTI-dataset",
    "00bc059cab",
    "KITTI_SAMPLE/ODOMETRY/sequences/04",
)
_CLIPS = Source("hasanari/sane", "4ee8d7295d", "app/test_dataset")
_QUEUE = Source("udacity/SFND_3D_Object_Tracking", "3f2864369a", "images/KITTI/2011_09_26")
_OBJECTS = Source("Aiuan/KITTI-learning", "b487db5f2f", "kitti/object")
_MORE_OBJECTS = Source("Jeremy26/visual_fusion_course", "ea5098fb89", "data")
_OBJECTS_21 = Source("zydczqcnydx/kitti_vis", "91f82ec941", "data/object/kitti")
_OBJECT_38 = Source("AmrElsersy/PointPainting", "8cc1271078", "Kitti_sample")
_KITTI_360 = Source("Atharvadahitule/KITTI-360-3D-OBJECT-DETECTOR-EVALUATION", "31969a80a2", "KITTI-360_sample")
_ODOMETRY_01 = Source("mundheda/Point-Cloud_Occupancy-Grid", "3234ffa60e", "dataset/01")
_ODOMETRY_01_IMAGES = Source("niconielsen32/ComputerVision", "37b279fa44", "VisualOdometry/KITTI_sequence_2")
_ARGOVERSE = Source(
    "ziliHarvey/smart-annotation-pointrcnn", "f74f05b67c", "app/test_dataset/0_drive_0064_sync/sample/argoverse"
)
_NUSCENES = Source("yongwons05/nuscene", "84cc8a0f47", ".")
_NUSCENES_TABLES = Source(
    "tier4/autoware_perception_evaluation", "96b71825a9", "perception_eval/test/sample_data/annotation"
)


def _files(folder: Path, pattern: str) -> list[Path]:
    return sorted(folder.glob(pattern))


def _raw_calibration(downloads: Path) -> list[Path]:
    """Of 2011-09-26, the day of all the raw drives here."""
    return [_RAW_0005.fetched(downloads) / name for name in ("calib_cam_to_cam.txt", "calib_velo_to_cam.txt")]


def _raw_0001(downloads: Path, out: Path) -> None:
    root = _RAW_0001.fetched(downloads)
    view = KittiView("raw-0001", _files(root, "related_images/*/*.png"), "P_rect_02")
    convert_kitti(out, _files(root, "pointcloud/*.pcd"), [view], _raw_calibration(downloads), skewed=True)


def _raw_0005(downloads: Path, out: Path) -> None:
    root = _RAW_0005.fetched(downloads) / "2011_09_26_drive_0005_sync"
    views = [KittiView(f"raw-0005.{n}", _files(root, f"image_0{n}/data/*.png"), f"P_rect_0{n}") for n in (2, 3)]
    convert_kitti(out, _files(root, "velodyne_points/data/*.bin"), views, _raw_calibration(downloads), skewed=True)


def _odometry_04(downloads: Path, out: Path) -> None:
    root = _ODOMETRY_04.fetched(downloads)
    views = [KittiView(f"odometry-04.{n}", _files(root, f"image_{n}/*.png"), f"P{n}") for n in (2, 3)]
    convert_kitti(out, _files(root, "velodyne/*.bin"), views, [root / "calib.txt"], skewed=False)


def _clips(downloads: Path, out: Path) -> None:
    """Folder 2 is left out, because it is from the validation drive, and folder 4, which is part of drive 0005."""
    for root in _files(_CLIPS.fetched(downloads), "[0135]_drive_*"):
        view = KittiView(f"clip-{root.name.split('_')[2]}", _files(root, "image/*.png"), "P_rect_03")
        convert_kitti(out, _files(root, "bin_data/*.bin"), [view], _raw_calibration(downloads), skewed=True)


def _queue(downloads: Path, out: Path) -> None:
    root = _QUEUE.fetched(downloads)
    for scan in _files(root, "velodyne_points/data/*.bin")[::26]:
        view = KittiView(f"queue-{scan.stem[-3:]}", [root / f"image_02/data/{scan.stem}.png"], "P_rect_02")
        convert_kitti(out, [scan], [view], _raw_calibration(downloads), skewed=True)


def _objects(downloads: Path, out: Path) -> None:
    """By the benchmark's own mapping, no frame of its training split here is from raw drive 0009 or 0013."""
    first = _OBJECTS.fetched(downloads)
    for root, split, images in (
        (first / "training", "training", "image_2"),
        (first / "testing", "testing", "image_2"),
        (_MORE_OBJECTS.fetched(downloads), "training", "img"),
        (_OBJECTS_21.fetched(downloads), "training", "img"),
        (_OBJECT_38.fetched(downloads), "training", "image_2"),
    ):
        for scan in _files(root, "velodyne/*.bin"):
            view = KittiView(f"object-{split}-{scan.stem}", [root / images / f"{scan.stem}.png"], "P2")
            convert_kitti(out, [scan], [view], [root / "calib" / f"{scan.stem}.txt"], skewed=True)


def _kitti_360(downloads: Path, out: Path) -> None:
    root = _KITTI_360.fetched(downloads)
    calibration = [root / "calibration" / name for name in ("perspective.txt", "calib_cam_to_velo.txt")]
    for scan in _files(root, "data_3d_raw/*/velodyne_points/data/*.bin"):
        images = [_files(root, f"data_2d_raw/*/image_0{n}/data_rect/{scan.stem}.png") for n in (0, 1)]
        views = [KittiView(f"kitti360-{scan.stem[-4:]}.{n}", images[n], f"P_rect_0{n}") for n in (0, 1)]
        convert_kitti(out, [scan], views, calibration, skewed=True)


def _argoverse(downloads: Path, out: Path) -> None:
    convert_recording(out / "argoverse", open_recording(_ARGOVERSE.fetched(downloads)), lambda sweeps, *_: sweeps)


def _odometry_01(downloads: Path, out: Path) -> None:
    """Its scans, its grey images and its day's calibration (2011-10-03) each come from another copy."""
    view = KittiView("odometry-01", _files(_ODOMETRY_01_IMAGES.fetched(downloads), "image_l/*.png"), "P0")
    calibration = [_OBJECTS_21.fetched(downloads) / "calib/000024.txt"]
    convert_kitti(out, _files(_ODOMETRY_01.fetched(downloads), "*.bin"), [view], calibration, skewed=False, imaged=51)


def _nuscenes(downloads: Path, out: Path) -> None:
    """Scene 0006. Its vehicle's calibration is the first in another copy's tables."""
    convert_nuscenes(out / "nuscenes", _NUSCENES.fetched(downloads), _NUSCENES_TABLES.fetched(downloads))


Converter = Callable[[Path, Path], None]  # (downloads, out): writes drives as folders of `out`

TRAINING: tuple[Converter, ...] = (_objects, _kitti_360, _clips, _queue, _odometry_04, _raw_0001, _raw_0005)
VALIDATION: tuple[Converter, ...] = (_argoverse, _odometry_01, _nuscenes)
