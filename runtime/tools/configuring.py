"""Writes a service's config from what a recording says of its vehicle."""

import os
from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from edgepose.errors import EdgeposeError
from edgepose.maps.atomic import check_writable, write_bytes
from edgepose.maps.readers.camera_file import write_camera
from edgepose.maps.readers.pose_file import Trajectory
from edgepose.maps.readers.recordings.recording import Recording
from edgepose.maps.store.lidar_map import LidarMap
from edgepose.runtime.replay.rig import RigView
from edgepose.runtime.service.config import HEIGHTS_M, LIDAR, RATES_HZ, State, table_of
from edgepose.runtime.tools.toml_text import placement, toml_text

_SAMPLES = 30  # frames, or places


def height_above_road(lidar_map: LidarMap, cameras: Trajectory) -> float | None:
    """None unless it is one that a camera can have."""
    places = cameras.positions[:: len(cameras.positions) // _SAMPLES + 1]
    heights = [place[2] - road for place in places if (road := lidar_map.road_height(place)) is not None]
    height_m = round(float(np.median(heights or [0])), 2)
    return height_m if HEIGHTS_M[0] <= height_m <= HEIGHTS_M[1] else None


def write_config(path: Path, rig: Mapping[str, RigView], lidar_map: Path, height_m: float | None) -> dict[str, Path]:
    """Gives each camera's calibration file. The config comes last, so it never names one that is missing."""
    files = {name: path.with_name(f"{path.stem}.{name}.yaml") for name in rig}
    tables = {table_of(name): _camera_table(view, files[name]) for name, view in rig.items()}
    first = rig[LIDAR]
    if height_m is None and first.mount and 1 <= first.mount.position[2] <= HEIGHTS_M[1]:
        height_m = round(float(first.mount.position[2]), 2)  # The vehicle's origin is then near the road.
    map_name = (
        str(lidar_map) if lidar_map.is_absolute() else os.path.relpath(lidar_map.resolve(), path.parent.resolve())
    )
    tables[LIDAR] = {"map": map_name, **tables[LIDAR], "height_m": height_m, "last_pose": f"{path.stem}.last-pose.json"}
    if (antenna := first.recording.antenna()) is not None and first.mount:
        tables["gnss"] = {"antenna": antenna.round(3).tolist()}
    tables["state"] = {"rate_hz": State().rate_hz}

    for file in files.values():
        if file.exists():
            raise EdgeposeError(f"{file}: exists, and may be a better calibration; delete it, or name another config")
    check_writable(path)
    for name, view in rig.items():
        write_camera(files[name], view.camera)
    write_bytes(path, toml_text(tables).encode())
    return files


def _camera_table(view: RigView, file: Path) -> dict[str, Any]:
    return {
        "camera": file.name,
        "stream": view.recording.choice.camera or view.recording.stream,
        "mount": view.mount and placement(view.mount),
        "rate_hz": _rate_hz(view.recording),
    }


def _rate_hz(recording: Recording) -> float | None:
    gaps_s = np.diff([stamp for stamp, _ in islice(recording.frames(), _SAMPLES)])
    return round(float(np.clip(1 / np.median(gaps_s), *RATES_HZ)), 1) if len(gaps_s) else None
