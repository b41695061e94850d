"""A drive in one folder: `map`, `camera.yaml`, `images/` and `truth.txt`. Training and evaluation read these.

A rig is one such folder for each camera, `NAME.CAMERA`. Each also has `mount.txt`, which is `vehicle_from_camera`, and
`vehicle.txt`, the vehicle's poses.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from shutil import copyfile
from tempfile import TemporaryDirectory

from edgepose.errors import EdgeposeError
from edgepose.kernels.arrays import Image
from edgepose.kernels.clouds.cloud import Cloud
from edgepose.kernels.geometry.camera import Camera
from edgepose.kernels.geometry.pose import Pose
from edgepose.maps.build.from_clouds import build_map
from edgepose.maps.readers.camera_file import read_camera, write_camera
from edgepose.maps.readers.cloud_files import read_cloud
from edgepose.maps.readers.image_files import read_image, write_image
from edgepose.maps.readers.pose_file import Trajectory, read_one_pose, read_poses, write_poses
from edgepose.maps.readers.posed_images import Frame, list_posed_images
from edgepose.maps.readers.recordings.recording import Choice
from edgepose.maps.readers.recordings.rig_folders import RigFolders

TRUTH, MOUNT, VEHICLE = "truth.txt", "mount.txt", "vehicle.txt"
_FIRST = "front"


@dataclass(frozen=True)
class Drive:
    name: str
    map: Path
    camera: Camera
    frames: tuple[Frame, ...]
    vehicle_from_camera: Pose | None = None
    map_from_vehicle: Trajectory | None = None

    def image(self, frame: Frame) -> Image:
        return read_image(frame.image, (self.camera.width, self.camera.height))


@dataclass(frozen=True)
class View:
    """One camera of a rig, with its stamped images."""

    camera: Camera
    vehicle_from_camera: Pose
    shots: Iterable[tuple[float, Image]]


def is_drive(folder: Path) -> bool:
    return (folder / TRUTH).is_file()


def read_drive(folder: Path) -> Drive:
    frames = tuple(list_posed_images(folder / "images", folder / TRUTH))
    drive = Drive(folder.name, folder / "map", read_camera(folder / "camera.yaml"), frames)
    if not (folder / MOUNT).exists():
        return drive
    vehicle = read_poses(folder / VEHICLE) if (folder / VEHICLE).exists() else None
    return replace(drive, vehicle_from_camera=read_one_pose(str(folder / MOUNT)), map_from_vehicle=vehicle)


def rig_folders(path: Path) -> dict[str, Path]:
    """By camera, `front` first: the folders `path.CAMERA`, or else `path` itself, whose camera is called `front`."""
    if not RigFolders.is_in(path):
        return {_FIRST: path}
    names = sorted(RigFolders(path, Choice()).streams(), key=lambda name: name != _FIRST)
    folders = {name: Path(f"{path}.{name}") for name in names}
    if lacking := [folder for folder in folders.values() if not (folder / MOUNT).exists()]:
        raise EdgeposeError(f"{lacking[0]}: has no {MOUNT}, which each camera of a rig needs")
    return folders


@contextmanager
def open_drives(folders: Iterable[Path]) -> Iterator[list[Drive]]:
    """A drive with a `map.laz` in place of a map gets a temporary one."""
    with TemporaryDirectory() as scratch:
        yield [replace(read_drive(each), map=map_of(each, Path(scratch, str(n)))) for n, each in enumerate(folders)]


def map_of(folder: Path, spare: Path) -> Path:
    """A drive's map. If it has only a `map.laz`, one is built as `spare`."""
    if (folder / "map").exists():
        return folder / "map"
    build_map(read_cloud(folder / "map.laz"), spare)
    return spare


def write_drive(
    folder: Path, clouds: Iterable[Cloud], camera: Camera, frames: Iterable[tuple[float, Image, Pose]]
) -> None:
    build_map(clouds, folder / "map")
    write_frames(folder, camera, frames)


def write_rig(stem: Path, clouds: Iterable[Cloud], views: Mapping[str, View], vehicle: Trajectory) -> None:
    """A view with no name is written as `stem` itself. An image is left out if the vehicle has no pose for it."""
    folders = [stem.with_name(f"{stem.name}.{name}") if name else stem for name in views]
    build_map(clouds, folders[0] / "map")
    for folder, view in zip(folders, views.values(), strict=True):
        write_poses(folder / MOUNT, {0.0: view.vehicle_from_camera})
        write_poses(folder / VEHICLE, vehicle.poses)
        if folder != folders[0]:
            copyfile(folders[0] / "map", folder / "map")
        posed = ((stamp, image, vehicle.between(round(stamp, 3))) for stamp, image in view.shots)
        frames = ((stamp, image, pose @ view.vehicle_from_camera) for stamp, image, pose in posed if pose)
        write_frames(folder, view.camera, frames)


def write_frames(folder: Path, camera: Camera, frames: Iterable[tuple[float, Image, Pose]]) -> None:
    """The truth comes last, so that an interrupted folder is not taken for a drive."""
    write_camera(folder / "camera.yaml", camera)
    truth = {}
    for stamp, image, pose in frames:
        write_image(folder / "images" / f"{stamp:.3f}.jpg", image)
        truth[round(stamp, 3)] = pose
    write_poses(folder / TRUTH, truth)
