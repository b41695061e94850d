"""A recorded run's images and readings, for every command that takes a recording."""

from collections.abc import Callable, Collection, Iterator
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from edgepose.errors import EdgeposeError, blame
from edgepose.kernels.arrays import Image
from edgepose.kernels.geometry.camera import Camera
from edgepose.kernels.geometry.pose import Pose
from edgepose.maps.readers import recordings
from edgepose.maps.readers.image_files import check_size
from edgepose.maps.readers.recordings.recording import Choice, Recording, Shot, Size
from edgepose.runtime.replay.records import Arrival, Reading
from edgepose.runtime.replay.run_file import RunFile, is_run
from edgepose.runtime.service.config import LIDAR
from edgepose.runtime.service.protocol.inputs import Aid, Frame
from edgepose.runtime.service.protocol.pixels import decode


def open_recording(source: str | PathLike[str], stream: str | None = None) -> Recording:
    """A recorded run, a user's recording, or a folder of images. `stream` names the camera, if there are several."""
    path = Path(source)
    return RunFootage(path, Choice(stream)) if is_run(path) else recordings.open_recording(path, stream)


class RunFootage(Recording):
    kind = "edgepose run"

    def __init__(self, path: Path, choice: Choice) -> None:
        super().__init__(path, choice)
        self.file = RunFile(path)
        self.name = self.choose(self.streams(), choice.camera, "camera", "--stream", [LIDAR])

    @property
    def frame_count(self) -> int:
        return self.file.image_count(self.name)

    @property
    def stream(self) -> str:
        return self.name

    def streams(self) -> list[str]:
        return sorted(self.file.run.cameras)

    def frames(self, size: Size | None = None) -> Iterator[Shot]:
        for entry in self.file.entries([self.name]):
            if isinstance(entry.record, Arrival) and entry.pixels:
                yield entry.record.frame.capture_ns / 1e9, partial(self._image, entry.record.frame, entry.pixels, size)

    def camera(self) -> Camera:
        return self.file.run.cameras[self.name]

    def vehicle_from_camera(self) -> Pose | None:
        run = self.file.run
        mount = run.mount if self.name == LIDAR else run.further_mounts.get(self.name)
        return mount.pose if mount else None

    def happenings(self, cameras: Collection[str]) -> Iterator[tuple[float, Aid | tuple[str, Callable[[], Image]]]]:
        """The readings and these cameras' images as they arrived, in one pass through the file."""
        for entry in self.file.entries(cameras):
            if isinstance(record := entry.record, Reading):
                yield record.message.capture_ns / 1e9, record.message
            elif isinstance(record, Arrival) and entry.pixels:
                load = partial(self._image, record.frame, entry.pixels, None)
                yield record.frame.capture_ns / 1e9, (str(entry.camera), load)

    def messages(self) -> Iterator[tuple[float, Aid]]:
        """The vehicle's, as they were sent."""
        readings: Iterator[Any] = (e.record for e in self.file.entries(()) if isinstance(e.record, Reading))
        return ((reading.message.capture_ns / 1e9, reading.message) for reading in readings)

    def _image(self, frame: Frame, pixels: memoryview, size: Size | None) -> Image:
        with blame(self.path):
            image = decode(frame, pixels, colour=True)
            if image is None:
                raise EdgeposeError(f"{self.path}: the JPEG at {frame.capture_ns / 1e9:.3f} s is broken")
            return check_size(image, size)
