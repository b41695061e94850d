"""The service's TOML file. docs/configuration.md is the reference."""

import grp
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct, field

from edgepose.errors import EdgeposeError, blame
from edgepose.models.provider import PRECISIONS, Precision, Provider
from edgepose.runtime.service.protocol.clock import Clock
from edgepose.runtime.service.protocol.endpoints import default_inputs, default_poses, ipc_path, leaves_the_board
from edgepose.runtime.service.protocol.inputs import ChildFrame, Latitude, Longitude, Position, Quaternion, check_unit
from edgepose.runtime.service.protocol.keys import read_public_key, read_secret_key

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

MAX_BYTES = 100_000
MAX_ROAD_CAMERAS, MAX_NAME_LENGTH = 8, 32
LIDAR, CABIN = "lidar", "cabin"  # the cameras that have a table of their own
_SENSORS = ("gnss", "odometry", "imu", "keyframes")  # `health` lists them beside the cameras
_CHOICES: dict[str, type[Enum]] = {"clock": Clock, "precision": Precision, "provider": Provider}
RATES_HZ, HEIGHTS_M = (1, 120), (0.1, 6)
_Rate = Annotated[float, Meta(ge=RATES_HZ[0], le=RATES_HZ[1])]
_Offset = Annotated[float, Meta(ge=-30, le=30)]
_Endpoints = Annotated[list[str], Meta(min_length=1, max_length=8)]


class Table(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A key that is not known is a mistake."""


_Table = TypeVar("_Table", bound=Table)


class Placement(Table, frozen=True):
    position: Position
    orientation: Quaternion

    def __post_init__(self) -> None:
        check_unit(self.orientation)


class StartPlacement(Placement, frozen=True):
    child_frame: ChildFrame = "camera"


class Sockets(Table, frozen=True):
    poses: str | _Endpoints = field(default_factory=default_poses)
    inputs: str | _Endpoints = field(default_factory=default_inputs)
    group: str | None = None  # whose members may use the ipc:// sockets
    secret_key: Path | None = None
    subscriber_keys: tuple[Path, ...] = ()
    sender_keys: tuple[Path, ...] = ()

    def endpoints(self, role: Literal["poses", "inputs"]) -> list[str]:
        named = self.poses if role == "poses" else self.inputs
        return [named] if isinstance(named, str) else named

    def client_keys(self, role: Literal["poses", "inputs"]) -> tuple[Path, ...]:
        return self.subscriber_keys if role == "poses" else self.sender_keys

    @property
    def local_inputs(self) -> str | None:
        return next(filter(ipc_path, self.endpoints("inputs")), None)


class Networks(Table, frozen=True):
    provider: Provider = Provider.AUTO
    precision: Precision | None = None

    def __post_init__(self) -> None:
        if self.precision and self.precision not in PRECISIONS.get(self.provider, Precision):
            raise ValueError(f"`precision` must be {' or '.join(PRECISIONS[self.provider])} on {self.provider.value}")


class Supervision(Table, frozen=True):
    hang_s: Annotated[float, Meta(ge=0.3, le=60)] = 1.0
    start_s: Annotated[float, Meta(ge=1, le=3600)] = 180.0
    realtime_priority: Annotated[int, Meta(ge=0, le=99)] = 10


class CameraTable(Table, frozen=True, kw_only=True):
    deadline_ms: Annotated[float, Meta(ge=15, le=200)] = 50.0
    rate_hz: _Rate = 10.0
    video: Path | None = None  # a V4L2 device or a file


class Gnss(Table, frozen=True):
    crs: str | None = None
    origin: tuple[Latitude, Longitude] | None = None
    antenna: tuple[_Offset, _Offset, _Offset] = (0.0, 0.0, 0.0)

    def __post_init__(self) -> None:
        if self.crs and self.origin:
            raise ValueError("give `crs` or `origin`, not both")


class RoadCamera(CameraTable, frozen=True, kw_only=True):
    camera: Path
    mount: Placement | None = None  # vehicle_from_camera
    stream: str | None = None  # which of a recording's cameras `replay` sends as this one
    time_offset_ms: Annotated[float, Meta(ge=-500, le=500)] | None = None  # by which its stamps are late, if known
    readout_ms: Annotated[float, Meta(ge=-100, le=100)] = 0.0  # of a rolling shutter, from the top row to the bottom


class Lidar(RoadCamera, frozen=True, kw_only=True):
    """The first road camera, and what they all share."""

    map: Path
    model: Path | None = None
    height_m: Annotated[float, Meta(ge=HEIGHTS_M[0], le=HEIGHTS_M[1])] = 1.65  # of the camera, above the road
    start: StartPlacement | None = None
    last_pose: Path | None = None
    keyframes: Path | None = None
    keyframes_model: Path | None = None
    predict_s: Annotated[float, Meta(ge=0, le=10)] = 2.0


class Cabin(CameraTable, frozen=True, kw_only=True):
    reference: Path
    model: Path | None = None
    deadline_ms: Annotated[float, Meta(ge=15, le=50)] = 50.0
    rate_hz: _Rate = 30.0
    own_worker: bool = False


class State(Table, frozen=True):
    rate_hz: Annotated[float, Meta(ge=1, le=200)] = 100.0


class Config(Table, frozen=True, kw_only=True):
    clock: Clock = Clock.MONOTONIC
    sockets: Sockets = field(default_factory=Sockets)
    networks: Networks = Networks()
    watchdog: Supervision = Supervision()
    gnss: Gnss = Gnss()
    lidar: Lidar | None = None
    further: dict[str, RoadCamera] = field(default_factory=dict, name="cameras")
    cabin: Cabin | None = None
    state: State | None = None

    @property
    def road(self) -> dict[str, RoadCamera]:
        """The cameras that are on the map. That of the [lidar] table goes first."""
        return {LIDAR: self.lidar, **self.further} if self.lidar else {}

    @property
    def cameras(self) -> dict[str, CameraTable]:
        """The cabin goes first."""
        return {CABIN: self.cabin, **self.road} if self.cabin else {**self.road}

    def to_json(self) -> str:
        return msgspec.json.encode(self, enc_hook=str).decode()

    @staticmethod
    def from_json(text: str) -> "Config":
        return msgspec.json.decode(text, type=Config, dec_hook=_paths_from(Path()))


class KeyedError(EdgeposeError):
    """What is wrong with one key's value, or with the file that it names."""


def table_of(camera: str) -> str:
    return camera if camera in (LIDAR, CABIN) else f"cameras.{camera}"


@contextmanager
def under_key(key: str) -> Iterator[None]:
    try:
        yield
    except KeyedError:
        raise
    except (EdgeposeError, ValueError) as error:
        raise KeyedError(f"{key}: {error}") from error


def read_config(path: Path) -> Config:
    """Paths in it are from its own folder."""
    with blame(path, KeyedError, RecursionError):
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"over {MAX_BYTES:,} bytes, which is too large for a config")
        fields = tomllib.loads(path.read_text("utf-8-sig"))
        if isinstance(further := fields.get("cameras"), dict):  # one by one, as an error would not say in which
            for name, table in further.items():
                _converted(table, RoadCamera, path, f"cameras.{name}")
        config = _converted(fields, Config, path)
        if config.lidar and config.lidar.last_pose and config.lidar.last_pose.resolve() == path.resolve():
            raise KeyedError("lidar.last_pose: is this config, which would be overwritten")
        check_config(config)
    return config


def check_config(config: Config) -> None:
    sockets, bound = config.sockets, set[str]()
    _check_rig(config)
    if not config.cameras:
        raise KeyedError("there is no camera: add a [lidar] or a [cabin] table")
    for role, clients in (("poses", "subscriber_keys"), ("inputs", "sender_keys")):
        for endpoint in sockets.endpoints(role):  # type: ignore[arg-type]
            with under_key(f"sockets.{role}"):
                curve = leaves_the_board(endpoint) or (sockets.secret_key and not ipc_path(endpoint))
                if curve and not (sockets.secret_key and getattr(sockets, clients)):
                    raise ValueError(f"{endpoint} needs `secret_key` and `{clients}`; `edgepose keys` makes them")
                if endpoint in bound:
                    raise ValueError(f"{endpoint} is named twice")
            bound.add(endpoint)
        with under_key(f"sockets.{clients}"):
            for key in getattr(sockets, clients):
                read_public_key(key)
    if sockets.secret_key:
        with under_key("sockets.secret_key"):
            read_secret_key(sockets.secret_key)
    if sockets.group is not None:
        try:
            grp.getgrnam(sockets.group)
        except KeyError:
            raise KeyedError(f"sockets.group: there is no group {sockets.group!r}") from None
    for name, table in config.cameras.items():
        if table.video and not sockets.local_inputs:
            raise KeyedError(f"{table_of(name)}.video: needs an ipc:// endpoint in sockets.inputs")
        # A device may be plugged in later.
        if table.video and not table.video.is_relative_to("/dev") and not table.video.is_file():
            raise KeyedError(f"{table_of(name)}.video: {table.video} is not a file")


def name_fault(name: str) -> str | None:
    """Why a [cameras.NAME] table cannot have this name."""
    if not re.fullmatch(rf"[A-Za-z0-9_-]{{1,{MAX_NAME_LENGTH}}}", name):
        return f"a name has up to {MAX_NAME_LENGTH} letters, digits, `_` and `-`"
    if taken := next((each for each in (LIDAR, CABIN) if name.startswith(each)), None):
        return f"subscribers of pose.{taken} would hear it too; give it a name that begins otherwise"
    return "that is the name of another sensor" if name in _SENSORS else None


def _check_rig(config: Config) -> None:
    if config.lidar is None and (config.further or config.state):
        raise KeyedError(f"{'cameras' if config.further else 'state'}: needs a [lidar] table, which names the map")
    if len(config.road) > MAX_ROAD_CAMERAS:
        raise KeyedError(
            f"cameras: with that of [lidar] there are {len(config.road)}, and {MAX_ROAD_CAMERAS} is the most"
        )
    for name in config.further:
        if fault := name_fault(name):
            raise KeyedError(f"cameras.{name}: {fault}")
    if config.lidar and (kept := config.lidar.last_pose):
        tables = (*config.cameras.values(), config.sockets)
        named = [value for table in tables for value in msgspec.structs.astuple(table) if isinstance(value, Path)]
        if [path.resolve() for path in named].count(kept.resolve()) > 1:
            raise KeyedError(f"lidar.last_pose: another key names {kept}, which would be overwritten")
    for name, table in config.road.items():
        if config.further and table.mount is None:
            raise KeyedError(f"{table_of(name)}.mount: is missing, and each of several road cameras needs one")


def _converted(fields: Any, kind: type[_Table], file: Path, key: str = "") -> _Table:
    try:
        return msgspec.convert(fields, kind, dec_hook=_paths_from(file.absolute().parent))
    except msgspec.ValidationError as error:
        raise ValueError(_in_toml_terms(str(error), key)) from None


def _paths_from(folder: Path) -> Callable[[type, Any], Path]:
    def to_path(_: type, text: Any) -> Path:
        if not isinstance(text, str):
            raise TypeError("Expected a path, in quotes")
        return folder / Path(text).expanduser()

    return to_path


def _in_toml_terms(error: str, table: str) -> str:
    """`lidar.map: is missing` for ``Object missing required field `map` - at `$.lidar` ``."""
    cause, _, place = error.partition(" - at `$")
    key = table + place.rstrip("`")
    if named := re.fullmatch(r"Object (missing required|contains unknown) field `(.*)`", cause, re.DOTALL):
        key, cause = f"{key}.{named[2]}", "is missing" if named[1] == "missing required" else "is not a known key"
    if choices := _CHOICES.get(key.rpartition(".")[2]):
        *others, last = (choice.value for choice in choices)
        cause = f"{cause.replace('Invalid enum value', 'Cannot be')}; use {', '.join(others)} or {last}"
    cause = cause.replace(" | null", "").replace("`object`", "a table")
    return f"{key.lstrip('.')}: {cause[0].lower()}{cause[1:]}"
