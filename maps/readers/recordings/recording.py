"""What every recording offers. A layout fills in what it holds."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from edgepose.errors import EdgeposeError
from edgepose.kernels.arrays import Floats, Image
from edgepose.kernels.clouds.cloud import Sweep
from edgepose.kernels.geometry.camera import Camera
from edgepose.kernels.geometry.pose import Pose
from edgepose.maps.readers.image_files import read_image
from edgepose.maps.readers.pose_file import Trajectory

Size = tuple[int, int]
Shot = tuple[float, Callable[[], Image]]  # a stamp, and what decodes the image


@dataclass(frozen=True)
class Choice:
    """Where a recording has several of a kind."""

    camera: str | None = None
    lidar: str | None = None
    poses: str | None = None


@dataclass(frozen=True)
class GnssFix:
    stamp: float
    latitude: float
    longitude: float
    altitude_m: float | None
    sigma_m: float
    course_deg: float | None = None
    speed_mps: float | None = None


@dataclass(frozen=True)
class WheelSpeed:
    stamp: float
    speed_mps: float
    yaw_rate_rps: float


@dataclass(frozen=True)
class Inertial:
    """Along the vehicle's axes."""

    stamp: float
    angular_velocity: tuple[float, float, float]
    linear_acceleration: tuple[float, float, float] | None


class Recording:
    kind = ""

    def __init__(self, path: Path, choice: Choice) -> None:
        self.path, self.choice = path, choice

    @property
    def image_files(self) -> Mapping[float, Path]:
        return {}

    @property
    def frame_count(self) -> int:
        return len(self.image_files)

    @property
    def sweep_count(self) -> int:
        return 0

    def streams(self) -> list[str]:
        """The names of its cameras."""
        return []

    @property
    def stream(self) -> str | None:
        """The one that was chosen."""
        return None

    def frames(self, size: Size | None = None) -> Iterator[Shot]:
        """In time order. An image of another `size` is an error."""
        return ((stamp, partial(read_image, path, size)) for stamp, path in self.image_files.items())

    def image_size(self) -> Size:
        for _, load in self.frames():
            return load().shape[1::-1]
        raise EdgeposeError(f"{self.path}: holds no image")

    def camera(self) -> Camera:
        raise EdgeposeError(f"{self.path}: holds no calibration; give one with --camera")

    def sweeps(self) -> Iterator[Sweep]:
        return iter(())

    def lidar_poses(self) -> Trajectory | None:
        """`map_from_lidar`, with z up, if it has poses that are good enough to map with."""
        return None

    def lidar_from_camera(self) -> Pose:
        raise EdgeposeError(f"{self.path}: does not say where its camera is mounted")

    def vehicle_from_lidar(self) -> Pose:
        return Pose.identity()

    def vehicle_from_camera(self) -> Pose | None:
        """None if it does not say."""
        try:
            return self.vehicle_from_lidar() @ self.lidar_from_camera()
        except EdgeposeError:
            return None

    def antenna(self) -> Floats | None:
        """Where the fixes are taken, in the vehicle's frame."""
        return None

    def fixes(self) -> Iterator[GnssFix]:
        return iter(())

    def wheel_speeds(self) -> Iterator[WheelSpeed]:
        return iter(())

    def inertials(self) -> Iterator[Inertial]:
        return iter(())

    def choose(
        self, names: Iterable[str], wanted: str | None, what: str, option: str, usual: Iterable[str] = ()
    ) -> str:
        """The one that is `wanted`, or else the only one, or else the first `usual` one."""
        names = sorted(set(names))
        if wanted is not None:
            found = [name for name in names if name.strip("/") == wanted.strip("/")]
        else:
            found = names if len(names) == 1 else [name for name in usual if name in names]
        if not found:
            problem = (
                f"holds no {what} {wanted or ''}".strip() if wanted or not names else f"holds more than one {what}"
            )
            raise EdgeposeError(
                f"{self.path}: {problem}" + (f"; with {option}, name one of {', '.join(names)}" if names else "")
            )
        return found[0]
