"""What the tracker is told of the vehicle, whose frame has x forward, y left and z up."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from edgepose.errors import EdgeposeError
from edgepose.kernels.geometry.pose import LOOKING_FORWARD, Pose
from edgepose.maps.coordinates import Projection

FIRST_CAMERA = "lidar"
MAX_CAMERAS = 8


@dataclass(frozen=True)
class RigCamera:
    mount: Pose | None = None  # vehicle_from_camera. Without it, the camera's pose is published, and not the vehicle's.
    height_m: float = 1.65  # above the road
    time_offset_s: float | None = None  # by which its stamps are late, if that is known
    readout_s: float = 0.0  # from the top row to the bottom one

    @property
    def vehicle_from_camera(self) -> Pose:
        return self.mount or LOOKING_FORWARD


@dataclass(frozen=True)
class Vehicle:
    cameras: Mapping[str, RigCamera] = field(default_factory=lambda: {FIRST_CAMERA: RigCamera()})
    antenna: tuple[float, float, float] = (0.0, 0.0, 0.0)
    projection: Projection | None = None  # of fixes into the map

    def __post_init__(self) -> None:
        if not 1 <= len(self.cameras) <= MAX_CAMERAS:
            raise EdgeposeError(f"a rig has 1 to {MAX_CAMERAS} cameras, not {len(self.cameras)}")
        if self.is_rig and (loose := [name for name, camera in self.cameras.items() if camera.mount is None]):
            raise EdgeposeError(f"each camera of a rig needs a mount, and {loose[0]} has none")

    @property
    def is_rig(self) -> bool:
        return len(self.cameras) > 1

    @property
    def is_timed(self) -> bool:
        return all(camera.time_offset_s is not None for camera in self.cameras.values())

    @property
    def first(self) -> str:
        """The camera that keyframes, and guesses of a camera's pose, are for."""
        return next(iter(self.cameras))

    def from_camera(self, map_from_camera: Pose, camera: str | None = None) -> Pose:
        """`map_from_vehicle`, from the pose of the first camera or another."""
        return map_from_camera @ self.cameras[camera or self.first].vehicle_from_camera.inverse()
