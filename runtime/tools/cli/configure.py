"""`edgepose configure`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edgepose.errors import EdgeposeError
from edgepose.runtime.tools.cli.options import JsonOption, LeaveOutOption, StreamOption


def configure(
    drive: Annotated[Path, Argument(help="A recording that holds its cameras' calibrations.")],
    map: Annotated[Path, Option(help="From `edgepose map build`.")],
    out: Annotated[Path, Option(help="The service's TOML file to write. The calibrations go beside it.")],
    trajectory: Annotated[
        Path | None, Option(help="From `map build --trajectory`, to measure the camera's height above the road.")
    ] = None,
    stream: StreamOption = None,
    leave_out: LeaveOutOption = None,
    json: JsonOption = False,
) -> None:
    """Write a service's config, with the calibration and mount of every camera in a recording."""
    from edgepose.maps.readers.pose_file import read_poses
    from edgepose.maps.store.lidar_map import LidarMap
    from edgepose.runtime.replay.rig import open_rig
    from edgepose.runtime.replay.run_footage import open_recording
    from edgepose.runtime.tools.cli.output import explain, to_json
    from edgepose.runtime.tools.configuring import height_above_road, write_config

    if out.exists():
        raise EdgeposeError(f"{out}: exists, and may hold your own settings; delete it, or write to another file")
    recording = open_recording(drive, stream)
    rig = open_rig(recording, leave_out or (), explain)
    with LidarMap(map) as lidar_map:
        height_m = height_above_road(lidar_map, read_poses(trajectory)) if trajectory else None
        if trajectory and height_m is None:
            raise EdgeposeError(f"{trajectory}: its poses are not 0.1 to 6 m above a road of {map}")
        can_start = lidar_map.file.crs and any(recording.fixes())
    files = write_config(out, rig, map, height_m)
    if any(view.mount is None for view in rig.values()):
        explain(f"{drive} does not say where its camera is on the vehicle, so the camera's pose will be published.")
    if not can_start:
        explain("Without GNSS fixes and a map with a coordinate system, the first start needs `start` or a `guess`.")
    if json:
        cameras = {name: {"stream": view.recording.stream, "camera": str(files[name])} for name, view in rig.items()}
        print(to_json({"config": str(out), "cameras": cameras, "height_m": height_m}))
        return
    for name, view in rig.items():
        print(
            f"frame.{name}: {view.recording.stream or drive}, {view.camera.width}x{view.camera.height}, {files[name]}"
        )
    print(f"Wrote {out}")
