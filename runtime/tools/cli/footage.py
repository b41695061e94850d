"""The images that a command is given, with their calibration, readings and guesses."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from edgepose.errors import EdgeposeError
from edgepose.kernels.geometry.camera import Camera
from edgepose.maps.readers.camera_file import read_camera
from edgepose.maps.readers.pose_file import Trajectory, read_poses
from edgepose.maps.readers.recordings.recording import Recording, Size
from edgepose.runtime.replay.feed import Event, Exposure, readings_of, rig_feed
from edgepose.runtime.replay.rig import names_of
from edgepose.runtime.replay.run_file import is_run
from edgepose.runtime.replay.run_footage import RunFootage, open_recording
from edgepose.runtime.service.config import CABIN, LIDAR, Config
from edgepose.runtime.tools.cli.output import explain


@dataclass(frozen=True)
class Footage:
    """What is replayed to a service's road cameras, or to its cabin's."""

    recordings: Mapping[str, Recording]  # by the name of the service's camera
    guesses: Trajectory
    guesses_file: Path | None

    @staticmethod
    def open(
        path: Path, stream: str | None, guesses: Path | None, camera: str | None, config: Config | None
    ) -> "Footage":
        """For one `camera`, or else for every road camera that the config and the recording both have."""
        if config and camera and camera not in config.cameras:
            raise EdgeposeError(f"--camera: the config has no {camera}, only {', '.join(config.cameras)}")
        camera = CABIN if config and not config.lidar else camera
        recordings = _of_run(path, stream or camera, config) if is_run(path) else _matched(path, stream, camera, config)
        guesses = guesses or next(filter(Path.is_file, [path / "guesses.txt"]), None)
        return Footage(recordings, read_poses(guesses) if guesses else Trajectory({}), guesses)

    @property
    def first(self) -> Recording:
        return next(iter(self.recordings.values()))

    @property
    def files(self) -> list[Path | None]:
        return [self.guesses_file, *(file for each in self.recordings.values() for file in files_of(each))]

    @property
    def frame_count(self) -> int:
        return sum(recording.frame_count for recording in self.recordings.values())

    def events(self, sizes: Mapping[str, Size] | None = None) -> Iterator[Event]:
        if isinstance(self.first, RunFootage) and not self.guesses_file:
            happenings = self.first.happenings(self.recordings)
            return ((stamp, Exposure(*each) if isinstance(each, tuple) else each) for stamp, each in happenings)
        shots = {name: each.frames(sizes[name] if sizes else None) for name, each in self.recordings.items()}
        return rig_feed(shots, self.guesses.between, () if CABIN in self.recordings else readings_of(self.first))


def _of_run(path: Path, camera: str | None, config: Config | None) -> dict[str, Recording]:
    first = open_recording(path, camera)
    others = [name for name in first.streams() if name not in (LIDAR, CABIN) and (not config or name in config.road)]
    return {str(first.stream): first} | {name: open_recording(path, name) for name in others if not camera}


def _matched(path: Path, stream: str | None, camera: str | None, config: Config | None) -> dict[str, Recording]:
    """A table takes the stream that it names, or the one of its own name. The first camera may take the usual one."""
    names = [camera] if camera else list(config.road) if config else [LIDAR]
    known, recordings = names_of(open_recording(path).streams()), dict[str, Recording]()
    for name in names:
        named = config.road[name].stream if config and name in config.road else None
        if not (named and named.partition(":")[0] in known):
            named = next((each for each in known if name in (known[each], each)), None)
        if name == names[0]:
            recordings[name] = open_recording(path, stream or named)
        elif named:
            recordings[name] = open_recording(path, named)
        else:
            explain(f"{path} has no camera for [cameras.{name}]; that table's `stream` can name one.")
    return recordings


def camera_of(recording: Recording, file: Path | None) -> Camera:
    return read_camera(file, recording.image_size()) if file else recording.camera()


def files_of(recording: Recording) -> list[Path]:
    """Those that no output may replace."""
    return [recording.path, *recording.image_files.values()]
