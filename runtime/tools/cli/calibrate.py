"""`edgepose calibrate`"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from edgepose.errors import EdgeposeError, blame
from edgepose.models.provider import Provider
from edgepose.runtime.tools.cli.options import (
    ImagesOption,
    JsonOption,
    ModelOption,
    OptionalCameraOption,
    PrecisionOption,
    ProviderOption,
    StreamOption,
    check_outputs,
)

if TYPE_CHECKING:
    from edgepose.kernels.geometry.camera import Camera
    from edgepose.maps.readers.pose_file import Trajectory
    from edgepose.maps.readers.recordings.recording import Recording
    from edgepose.runtime.estimators.lidar.calibration import Calibration
    from edgepose.runtime.service.config import Config


@dataclass(frozen=True)
class _Given:
    recording: "Recording"
    camera: "Camera"
    calibration: "Calibration"
    file: Path | None  # of the camera


def calibrate(
    images: ImagesOption,
    poses: Annotated[Path, Option(help="The vehicle's poses in the map, or those of `map build --trajectory`.")],
    map: Annotated[Path | None, Option(help="From `edgepose map build`.")] = None,
    config: Annotated[Path | None, Option(help="A service's TOML file: refine each of its road cameras.")] = None,
    mount: Annotated[
        str | None,
        Option(help="The camera's rough pose in the poses' frame: `tx ty tz qx qy qz qw`, or a file with one pose."),
    ] = None,
    camera: OptionalCameraOption = None,
    out: Annotated[
        Path | None, Option(help="The refined calibration to write, or with --config, a refined config beside it.")
    ] = None,
    stream: StreamOption = None,
    model: ModelOption = None,
    provider: ProviderOption = Provider.AUTO,
    precision: PrecisionOption = None,
    json: JsonOption = False,
) -> None:
    """Refine each camera's mount, focal length, time offset and readout time, from a drive with known poses."""
    from edgepose.maps.readers.camera_file import write_camera
    from edgepose.maps.readers.pose_file import read_poses
    from edgepose.maps.store.lidar_map import LidarMap
    from edgepose.models.matcher import Matcher
    from edgepose.runtime.estimators.lidar.localizer import Localizer
    from edgepose.runtime.estimators.start_up import take_over
    from edgepose.runtime.service.config import LIDAR, read_config, table_of
    from edgepose.runtime.tools.calibrating import refine
    from edgepose.runtime.tools.cli.footage import files_of
    from edgepose.runtime.tools.cli.output import progress_bars, to_json, watching
    from edgepose.runtime.tools.toml_text import toml_lines

    path, settings = read_poses(poses), read_config(config) if config else None
    if settings and settings.lidar and not (mount or camera):
        rig, map, model = _rig_of(settings, images, stream), map or settings.lidar.map, model or settings.lidar.model
        path = _of_vehicle(path, rig[LIDAR]) if settings.lidar.mount else path
    elif map and not settings:
        rig = {LIDAR: _one_camera(images, stream, camera, mount)}
    else:
        raise EdgeposeError("give --map, or else a --config with a [lidar] table, and then no --camera or --mount")
    files = {name: out.with_name(f"{out.stem}.{name}.yaml") if config else out for name in rig} if out else {}
    if config and out and out.resolve().parent != config.resolve().parent:
        raise EdgeposeError(f"{out}: must be beside {config}, so that the paths in it stay right")
    used = [file for given in rig.values() for file in (given.file, *files_of(given.recording))]
    check_outputs([config and out, *files.values()], [poses, map, config, Path(mount) if mount else None, *used])

    take_over()
    with LidarMap(map) as lidar_map, progress_bars() as progress:
        first, refined = Localizer(lidar_map, rig[LIDAR].camera, Matcher(model, provider, precision)), {}
        for name, given in rig.items():
            with blame(Path(f"{poses}, for [{table_of(name)}]") if config else poses):
                localizer = first.for_camera(given.camera)
                refined[name] = refine(localizer, given.recording, path, given.calibration, watching(progress))
    keys = {name: {"camera": None} | each.keys() for name, each in refined.items()}
    for name, file in files.items():
        write_camera(file, refined[name].camera)
        keys[name]["camera"] = file.name if config else str(file)
    if settings and not settings.road[LIDAR].mount:  # The camera's own pose is published, and that must stay so.
        keys[LIDAR]["mount"] = None
    if config and out:
        _write_config(out, config, keys)

    if json:
        facts = {name: each.facts() for name, each in refined.items()}
        print(to_json({"cameras": facts} if config else facts[LIDAR]))
        return
    for name, each in refined.items():
        remarks = [*each.remarks(), *["--out writes the calibration with that focal length."] * (not out)]
        print(f"[{table_of(name)}]\n" * bool(config) + "".join(f"# {line}\n" for line in remarks), end="")
        print(toml_lines(keys[name]), end="")


def _one_camera(images: Path, stream: str | None, camera: Path | None, mount: str | None) -> _Given:
    from edgepose.kernels.geometry.pose import Pose
    from edgepose.maps.readers.pose_file import read_one_pose
    from edgepose.runtime.estimators.lidar.calibration import Calibration
    from edgepose.runtime.replay.run_footage import open_recording
    from edgepose.runtime.tools.cli.footage import camera_of

    recording, rough = open_recording(images, stream), read_one_pose(mount, "--mount") if mount else Pose.identity()
    return _Given(recording, camera_of(recording, camera), Calibration(rough), camera)


def _rig_of(config: "Config", images: Path, stream: str | None) -> dict[str, _Given]:
    from edgepose.kernels.geometry.pose import Pose
    from edgepose.runtime.estimators.lidar.calibration import Calibration
    from edgepose.runtime.service.channels import pose_of
    from edgepose.runtime.tools.cli.footage import Footage, camera_of

    rig = {}
    for name, recording in Footage.open(images, stream, None, None, config).recordings.items():
        table = config.road[name]
        mount = pose_of(table.mount) or Pose.identity()
        given = Calibration(mount, time_offset_s=(table.time_offset_ms or 0.0) / 1e3, readout_s=table.readout_ms / 1e3)
        rig[name] = _Given(recording, camera_of(recording, table.camera), given, table.camera)
    return rig


def _of_vehicle(path: "Trajectory", first: _Given) -> "Trajectory":
    """Poses whose z axis is not up are the first camera's, which `map build` placed by the recording's own mount."""
    from edgepose.maps.readers.pose_file import Trajectory

    if all(abs(pose.rotation[2]).argmax() == 2 and pose.rotation[2, 2] > 0 for pose in path.poses.values()):
        return path
    mount = first.recording.vehicle_from_camera() or first.calibration.vehicle_from_camera
    return Trajectory({stamp: pose @ mount.inverse() for stamp, pose in path.poses.items()})


def _write_config(out: Path, config: Path, keys: Mapping[str, Mapping[str, Any]]) -> None:
    """With every other key as it was."""
    from msgspec import toml

    from edgepose.maps.atomic import write_bytes
    from edgepose.runtime.service.config import table_of
    from edgepose.runtime.tools.toml_text import toml_text

    fields = toml.decode(config.read_text("utf-8-sig"))
    further = {table_of(name): table for name, table in fields.pop("cameras", {}).items()}
    tables = {name: fields.pop(name) for name in list(fields) if isinstance(fields[name], dict)} | further
    for name, refined in keys.items():
        tables[table_of(name)] |= {key: value for key, value in refined.items() if value is not None}
    write_bytes(out, toml_text({"": fields} | tables).encode())
