"""What the service publishes, and the checksum that ends each message. docs/messages.md is the reference."""

import zlib

from msgspec import Struct, msgpack

from edgepose.runtime.integrity.status import Status
from edgepose.runtime.service.protocol.clock import Clock

VERSION = 1
HEALTH, STATE = "health", "state"
_WIDEST_CRC = 0xFFFFFFFF  # so that it is encoded in four bytes

Vector = tuple[float, float, float]


class Header(Struct, kw_only=True):
    version: int = VERSION
    boot_id: int = 0
    seq: int = 0
    clock: Clock = Clock.MONOTONIC
    publish_ns: int = 0


class _Posed(Header, kw_only=True):
    camera: str
    capture_ns: int
    status: Status
    source: str | None  # what gave the pose
    reason: str | None  # why it is not measured
    parent_frame: str
    child_frame: str
    position: Vector | None = None
    orientation: tuple[float, float, float, float] | None = None
    covariance: list[float] | None = None
    estimator_ms: float | None = None
    protection_m: float | None = None  # a bound on the position's error


class PoseMessage(_Posed, kw_only=True):
    moved_m: float | None = None  # of the cabin's camera, from where it was enrolled
    moved_deg: float | None = None
    crc: int = _WIDEST_CRC


class StateMessage(_Posed, kw_only=True):
    velocity: Vector | None = None  # along the vehicle's axes
    angular_velocity: Vector | None = None
    rate_covariance: list[float] | None = None
    latitude: float | None = None
    longitude: float | None = None
    crc: int = _WIDEST_CRC


class Percentiles(Struct):
    p50: float
    p99: float
    max: float


class Calibration(Struct, kw_only=True):
    """What is learnt while driving, with the config's part included."""

    focal_scale: float
    focal_sigma: float
    mount_position: Vector | None
    mount_orientation: tuple[float, float, float, float] | None
    mount_turned_deg: float | None  # from the config's
    mount_sigma_deg: float
    time_offset_ms: float | None  # None until the config or the motion has given it
    time_offset_sigma_ms: float
    readout_ms: float
    readout_sigma_ms: float


class CameraHealth(Struct, kw_only=True):
    state: str
    worker_pid: int | None
    provider: str | None
    restarts: int
    frames: int
    measured: int
    deadline_misses: int
    late_inputs: int
    latency_ms: Percentiles | None
    reason: str | None = None  # the estimator's last verdict, in time or not
    refusals: dict[str, int] = {}
    step_ms: float | None = None
    calibration: Calibration | None = None


class Health(Header, kw_only=True):
    """Its first five keys sum up the cameras' own."""

    state: str
    worker_pid: int | None
    provider: str | None
    latency_ms: Percentiles | None
    deadline_misses: int
    cameras: dict[str, CameraHealth]
    drops: dict[str, int]
    watchdog_pid: int
    realtime: bool
    memory_mb: float
    temperature_c: float | None
    recording: bool = False
    sensors: dict[str, str] = {}
    crc: int = _WIDEST_CRC


Message = PoseMessage | StateMessage | Health
_TOPICS: dict[type[Message], str] = {StateMessage: STATE, Health: HEALTH}


def pose_topic(camera: str) -> str:
    return f"pose.{camera}"


def topic_of(message: Message) -> str:
    return pose_topic(message.camera) if isinstance(message, PoseMessage) else _TOPICS[type(message)]


def kind_of(topic: str) -> type[Message]:
    return next((kind for kind, name in _TOPICS.items() if name == topic), PoseMessage)


def sealed(topic: bytes, message: Message) -> bytes:
    body = msgpack.encode(message)[:-4]
    return body + _checksum(topic, body)


def is_intact(topic: bytes, payload: bytes) -> bool:
    return payload[-4:] == _checksum(topic, payload[:-4])


def _checksum(topic: bytes, body: bytes) -> bytes:
    return zlib.crc32(body, zlib.crc32(topic)).to_bytes(4, "big")
