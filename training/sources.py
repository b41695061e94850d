"""The public recordings that the shipped matcher is trained and validated on, each pinned to a commit."""

import shutil
import subprocess
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from edgepose.errors import EdgeposeError
from edgepose.maps.readers.image_files import read_image
from edgepose.maps.readers.kitti_calibration import Matrices, parse_matrices, read_matrices
from edgepose.maps.readers.recordings import open_recording
from edgepose.maps.readers.recordings.kitti import with_skew
from edgepose.training.capture import Capture
from edgepose.training.nuscenes import nuscenes_capture
from edgepose.training.recordings import KittiView, kitti_capture, kitti_sweeps, recording_capture
from edgepose.training.xviz import read_updates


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
_RAW_0002 = Source("GwangRyul/kitti-data", "f022fae62b", "2011_09_26")
_RAW_0005 = Source("WardLin-siyu/kitti_practice", "ed96cbdade", "2011_09_26")
_RAW_0009 = Source(
    "AbdelazizHamadi/3D-scene-reconstruction-using-camera-Lidar-with-KITTI-dataset",
    "00bc059cab",
    "KITTI_SAMPLE/RAW/2011_09_26",
)
_ODOMETRY_04 = replace(_RAW_0009, folder="KITTI_SAMPLE/ODOMETRY/sequences/04")
_CLIPS = Source("hasanari/sane", "4ee8d7295d", "app/test_dataset")
_QUEUE = Source("udacity/SFND_3D_Object_Tracking", "3f2864369a", "images/KITTI/2011_09_26")
_OBJECTS = Source("Aiuan/KITTI-learning", "b487db5f2f", "kitti/object")
_MORE_OBJECTS = Source("Jeremy26/visual_fusion_course", "ea5098fb89", "data")
_OBJECTS_60_TO_80 = Source("supervisely-ecosystem/demo-pointcloud-project", "3fd165680b", "project/ds1")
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

# KITTI's calibration for odometry sequences 00 to 02
_ODOMETRY_01_CALIBRATION = (
    "P0: 718.856 0 607.1928 0 0 718.856 185.2157 0 0 0 1 0\n"
    "Tr: 0.00042768024 -0.99996724849 -0.00808449168 -0.01198459928 -0.00721062651 0.00808119847 -0.99994131645 "
    "-0.05403984730 0.99997386459 0.00048594858 -0.00720693369 -0.29219686487"
)
# Object frames from 2011-09-28 and 09-29, each with a frame of that day in `_OBJECTS`. Frame 1 is from 09-26.
_SAME_DAY = {65: 6, 70: 0, 74: 0, 76: 6}


def _files(folder: Path, pattern: str) -> list[Path]:
    return sorted(folder.glob(pattern))


def _view(images: Iterable[Path], projection: str) -> KittiView:
    return KittiView([read_image(path) for path in images], projection)


def _raw_calibration(downloads: Path) -> Matrices:
    """Of 2011-09-26, the day of all the raw drives here."""
    return read_matrices(_RAW_0005.fetched(downloads) / f"calib_{name}_to_cam.txt" for name in ("cam", "velo"))


def _raw_0001(downloads: Path, out: Path) -> None:
    root = _RAW_0001.fetched(downloads)
    views = {"": _view(_files(root, "related_images/*/*.png"), "P_rect_02")}
    sweeps = kitti_sweeps(_files(root, "pointcloud/*.pcd"))
    kitti_capture(sweeps, views, _raw_calibration(downloads)).write(out / "raw-0001")


def _raw_0002(downloads: Path, out: Path) -> None:
    updates = read_updates(_RAW_0002.fetched(downloads))
    views = {n: KittiView([each.image(f"image_0{n}") for each in updates], f"P_rect_0{n}", (1242, 375)) for n in "23"}
    sweeps = [with_skew(each.sweep) for each in updates if each.sweep]
    kitti_capture(sweeps, views, _raw_calibration(downloads)).write(out / "raw-0002")


def _raw_0005(downloads: Path, out: Path) -> None:
    root = _RAW_0005.fetched(downloads) / "2011_09_26_drive_0005_sync"
    views = {n: _view(_files(root, f"image_0{n}/data/*.png"), f"P_rect_0{n}") for n in "23"}
    sweeps = kitti_sweeps(_files(root, "velodyne_points/data/*.bin"))
    kitti_capture(sweeps, views, _raw_calibration(downloads)).write(out / "raw-0005")


def _odometry_04(downloads: Path, out: Path) -> None:
    root = _ODOMETRY_04.fetched(downloads)
    views = {n: _view(_files(root, f"image_{n}/*.png"), f"P{n}") for n in "23"}
    sweeps = kitti_sweeps(_files(root, "velodyne/*.bin"), skewed=False)
    kitti_capture(sweeps, views, read_matrices([root / "calib.txt"])).write(out / "odometry-04")


def _clips(downloads: Path, out: Path) -> None:
    """Folder 2 is left out, because it is from the validation drive, and folder 4, which is part of drive 0005."""
    for root in _files(_CLIPS.fetched(downloads), "[0135]_drive_*"):
        views = {"": _view(_files(root, "image/*.png"), "P_rect_03")}
        sweeps = kitti_sweeps(_files(root, "bin_data/*.bin"))
        kitti_capture(sweeps, views, _raw_calibration(downloads)).write(out / f"clip-{root.name.split('_')[2]}")


def _queue(downloads: Path, out: Path) -> None:
    root = _QUEUE.fetched(downloads)
    for scan in _files(root, "velodyne_points/data/*.bin")[::26]:
        views = {"": _view([root / f"image_02/data/{scan.stem}.png"], "P_rect_02")}
        kitti_capture(kitti_sweeps([scan]), views, _raw_calibration(downloads)).write(out / f"queue-{scan.stem[-3:]}")


def _objects(downloads: Path, out: Path) -> None:
    """By the benchmark's own mapping, no frame of its training split here is from raw drive 0009 or 0013."""
    first = _OBJECTS.fetched(downloads)
    for root, split, images in (
        (first / "training", "training", "image_2"),
        (first / "testing", "testing", "image_2"),
        (_MORE_OBJECTS.fetched(downloads), "training", "img"),
        (_OBJECT_38.fetched(downloads), "training", "image_2"),
        (_OBJECTS_60_TO_80.fetched(downloads), "training", "image_2"),
    ):
        for scan in _files(root, "velodyne/*.bin"):
            calibration = root / "calib" / f"{scan.stem}.txt"
            if not calibration.exists():
                calibration = first / f"training/calib/{_SAME_DAY.get(int(scan.stem), 1):06d}.txt"
            views = {"": _view([root / images / f"{scan.stem}.png"], "P2")}
            capture = kitti_capture(kitti_sweeps([scan]), views, read_matrices([calibration]))
            capture.write(out / f"object-{split}-{scan.stem}")


def _kitti_360(downloads: Path, out: Path) -> None:
    root = _KITTI_360.fetched(downloads)
    matrices = read_matrices(root / "calibration" / name for name in ("perspective.txt", "calib_cam_to_velo.txt"))
    for scan in _files(root, "data_3d_raw/*/velodyne_points/data/*.bin"):
        views = {
            n: _view(root.glob(f"data_2d_raw/*/image_0{n}/data_rect/{scan.stem}.png"), f"P_rect_0{n}") for n in "01"
        }
        kitti_capture(kitti_sweeps([scan]), views, matrices).write(out / f"kitti360-{scan.stem[-4:]}")


def _write_whole_and_apart(capture: Capture, stem: Path) -> None:
    capture.write(stem)
    capture.apart().write(stem.with_name(f"{stem.name}-apart"))


def _raw_0009(downloads: Path, out: Path) -> None:
    recording = open_recording(_RAW_0009.fetched(downloads) / "2011_09_26_drive_0009_sync")
    views = {"": _view(recording.image_files.values(), "P_rect_02")}
    capture = kitti_capture(list(recording.sweeps()), views, _raw_calibration(downloads))
    _write_whole_and_apart(capture, out / "raw-0009")


def _argoverse(downloads: Path, out: Path) -> None:
    _write_whole_and_apart(recording_capture(open_recording(_ARGOVERSE.fetched(downloads))), out / "argoverse")


def _odometry_01(downloads: Path, out: Path) -> None:
    """Its scans and its grey images come from two copies."""
    views = {"": _view(_files(_ODOMETRY_01_IMAGES.fetched(downloads), "image_l/*.png"), "P0")}
    sweeps = kitti_sweeps(_files(_ODOMETRY_01.fetched(downloads), "*.bin"), skewed=False)
    capture = kitti_capture(sweeps, views, parse_matrices(_ODOMETRY_01_CALIBRATION, ""))
    _write_whole_and_apart(capture, out / "odometry-01")


def _nuscenes(downloads: Path, out: Path) -> None:
    """Scene 0006. Its vehicle's calibration is the first in another copy's tables."""
    capture = nuscenes_capture(_NUSCENES.fetched(downloads), _NUSCENES_TABLES.fetched(downloads))
    _write_whole_and_apart(capture, out / "nuscenes")


Converter = Callable[[Path, Path], None]  # (downloads, out): writes drives as folders of `out`

TRAINING: tuple[Converter, ...] = (_objects, _kitti_360, _clips, _queue, _odometry_04, _raw_0001, _raw_0002, _raw_0005)
VALIDATION: tuple[Converter, ...] = (_raw_0009, _argoverse, _odometry_01, _nuscenes)
