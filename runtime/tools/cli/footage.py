"""The images that a command is given, with their calibration, readings and guesses."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from edgepose.kernels.geometry.camera import Camera
from edgepose.maps.readers.camera_file import read_camera
from edgepose.maps.readers.pose_file import Trajectory, read_poses
from edgepose.maps.readers.recordings.recording import Recording, Size
from edgepose.runtime.replay.feed import Event, feed, readings_of
from edgepose.runtime.replay.run_file import is_run
from edgepose.runtime.replay.run_footage import RunFootage, open_recording


@dataclass(frozen=True)
class Footage:
    """What is replayed to one of a service's cameras."""

    recording: Recording
    camera: str
    guesses: Trajectory
    guesses_file: Path | None

    @staticmethod
    def open(path: Path, stream: str | None, guesses: Path | None, camera: str | None) -> "Footage":
        recording = open_recording(path, stream or (camera if is_run(path) else None))
        camera = recording.name if isinstance(recording, RunFootage) else camera or "lidar"
        guesses = guesses or next(filter(Path.is_file, [path / "guesses.txt"]), None)
        return Footage(recording, camera, read_poses(guesses) if guesses else Trajectory({}), guesses)

    @property
    def files(self) -> list[Path | None]:
        return [self.guesses_file, *files_of(self.recording)]

    def events(self, size: Size | None = None) -> Iterator[Event]:
        readings = readings_of(self.recording) if self.camera == "lidar" else ()
        return feed(self.recording.frames(size), self.guesses.between, readings, self.camera)


def camera_of(recording: Recording, file: Path | None) -> Camera:
    return read_camera(file, recording.image_size()) if file else recording.camera()


def files_of(recording: Recording) -> list[Path]:
    """Those that no output may replace."""
    return [recording.path, *recording.image_files.values()]
