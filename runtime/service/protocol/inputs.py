"""What the service takes in. docs/messages.md is the reference."""

import math
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from edgepose.runtime.service.protocol.clock import Clock

Encoding = Literal["grey", "bgr", "nv12", "jpeg"]
ChildFrame = Literal["camera", "vehicle"]  # whose pose in the map it is. The camera is that of the [lidar] table.

# Every number has bounds, which also keep out NaN and infinity.
Coordinate = Annotated[float, Meta(ge=-1e8, le=1e8)]
Position = tuple[Coordinate, Coordinate, Coordinate]
_Part = Annotated[float, Meta(ge=-1.01, le=1.01)]
Quaternion = tuple[_Part, _Part, _Part, _Part]
Latitude = Annotated[float, Meta(ge=-90, le=90)]
Longitude = Annotated[float, Meta(ge=-180, le=180)]
_Speed = Annotated[float, Meta(ge=-150, le=150)]
_Spin = Annotated[float, Meta(ge=-40, le=40)]
_Force = Annotated[float, Meta(ge=-2000, le=2000)]


def check_unit(orientation: Quaternion) -> None:
    if abs(math.hypot(*orientation) - 1) > 0.02:
        raise ValueError(f"`orientation` has length {math.hypot(*orientation):.3g}, not 1")


class Input(Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    capture_ns: Annotated[int, Meta(ge=0, le=2**63 - 1)]
    version: Literal[1] = 1
    clock: Clock | None = None  # If it is given, it must be the service's.
    boot_id: int | None = None
    seq: int | None = None
    crc: int | None = None


class Frame(Input, kw_only=True):
    encoding: Encoding
    width: int
    height: int
    recorded_ns: int | None = None  # its stamp in the recording that it is replayed from

    @property
    def raw_bytes(self) -> int | None:
        """None for JPEG."""
        halves = {"grey": 2, "bgr": 6, "nv12": 3}.get(self.encoding)
        return halves and halves * self.width * self.height // 2


class Fix(Input, kw_only=True):
    latitude: Latitude | None = None
    longitude: Longitude | None = None
    altitude_m: Coordinate | None = None
    course_deg: Annotated[float, Meta(ge=-360, le=360)] | None = None  # clockwise from true north
    position: Annotated[list[Coordinate], Meta(min_length=2, max_length=3)] | None = None
    heading_rad: Annotated[float, Meta(ge=-7, le=7)] | None = None  # from the map's x axis towards its y axis
    speed_mps: _Speed | None = None
    sigma_m: Annotated[float, Meta(gt=0, le=1e4)] = 2.0

    def __post_init__(self) -> None:
        if not (self.latitude is None) == (self.longitude is None) == (self.position is not None):
            raise ValueError("a fix has either `latitude` and `longitude`, or `position`")
        if (self.heading_rad if self.position is None else self.course_deg) is not None:
            raise ValueError("`course_deg` goes with `latitude`, and `heading_rad` with `position`")


class Odometry(Input, kw_only=True):
    speed_mps: _Speed
    yaw_rate_rps: _Spin | None = None


class Imu(Input, kw_only=True):
    angular_velocity: tuple[_Spin, _Spin, _Spin]
    linear_acceleration: tuple[_Force, _Force, _Force] | None = None


class PoseGuess(Input, kw_only=True):
    position: Position
    orientation: Quaternion
    child_frame: ChildFrame = "camera"

    def __post_init__(self) -> None:
        check_unit(self.orientation)


Aid = Fix | Odometry | Imu | PoseGuess
AID_TOPICS: dict[type[Aid], str] = {Fix: "gnss", Odometry: "odometry", Imu: "imu", PoseGuess: "guess"}


def framed(image: Any, capture_ns: int, recorded_ns: int | None = None) -> tuple[Frame, memoryview]:
    """An 8-bit grey or BGR array, as it is sent."""
    encoding: Encoding = "grey" if image.ndim == 2 else "bgr"
    height, width = image.shape[:2]
    frame = Frame(capture_ns=capture_ns, encoding=encoding, width=width, height=height, recorded_ns=recorded_ns)
    return frame, memoryview(image if image.flags.c_contiguous else image.tobytes()).cast("B")


def frame_topic(camera: str) -> str:
    return f"frame.{camera}"
