"""Recorded drives, in the layouts that users have them in."""

from os import PathLike
from pathlib import Path

from edgepose.errors import needing_extra
from edgepose.maps.readers import cloud_files, image_files
from edgepose.maps.readers.recordings.argoverse import Argoverse
from edgepose.maps.readers.recordings.image_folder import ImageFolder
from edgepose.maps.readers.recordings.kitti import KittiOdometry, KittiRaw
from edgepose.maps.readers.recordings.recording import Choice as Choice
from edgepose.maps.readers.recordings.recording import Recording
from edgepose.maps.readers.recordings.rig_folders import RigFolders

_BAG_SUFFIXES = (".bag", ".mcap", ".db3")


def find_recording(path: Path, choice: Choice) -> Recording | None:
    """None if it has none of the known layouts."""
    if layout := next((kind for kind in (KittiRaw, KittiOdometry, Argoverse) if kind.is_in(path)), None):
        return layout(path, choice)
    if not (parts := _bag_parts(path)):
        return None
    with needing_extra("tools", f"{path}: reading it"):
        from edgepose.maps.readers.recordings.bag import Bag
    return Bag(path, choice, parts)


def open_recording(source: str | PathLike[str], stream: str | None = None) -> Recording:
    """Or a plain folder of images. `stream` names the camera, if there are several."""
    path, choice = Path(source), Choice(stream)
    return find_recording(path, choice) or (RigFolders if RigFolders.is_in(path) else ImageFolder)(path, choice)


def _bag_parts(path: Path) -> list[Path]:
    """A folder that also holds clouds or images is taken for those."""
    if path.suffix.lower() in _BAG_SUFFIXES:
        return [path]
    if (path / "metadata.yaml").is_file() and any(set(each.suffixes) & set(_BAG_SUFFIXES) for each in path.iterdir()):
        return [path]
    parts = sorted(each for each in path.glob("[!.]*") if each.suffix.lower() in _BAG_SUFFIXES)
    others = (*cloud_files.SUFFIXES, *image_files.SUFFIXES)
    return [] if parts and any(each.suffix.lower() in others for each in path.rglob("*")) else parts
