"""A folder of images that are named by their stamps, or one with such `images`, a `camera.yaml` and a `mount.txt`."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from edgepose.kernels.geometry.camera import Camera
from edgepose.kernels.geometry.pose import Pose
from edgepose.maps.readers.camera_file import read_camera
from edgepose.maps.readers.doubts import split_words
from edgepose.maps.readers.image_files import list_images
from edgepose.maps.readers.pose_file import read_one_pose
from edgepose.maps.readers.recordings.recording import Recording


class ImageFolder(Recording):
    kind = "images"

    @cached_property
    def image_files(self) -> Mapping[float, Path]:
        folder, words = split_words(self._source)
        return list_images(folder / ":".join(["images", *words]) if (folder / "images").is_dir() else self._source)

    def camera(self) -> Camera:
        file = split_words(self._source)[0] / "camera.yaml"
        return read_camera(file, self.image_size()) if file.is_file() else super().camera()

    def vehicle_from_camera(self) -> Pose | None:
        file = split_words(self._source)[0] / "mount.txt"
        return read_one_pose(str(file)) if file.is_file() else None

    @property
    def _source(self) -> Path:
        return self.path
