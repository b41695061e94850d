"""Turns a nuScenes scene, kept as an XVIZ log, into a capture."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import small_gicp

from edgepose.kernels.arrays import Floats
from edgepose.kernels.clouds.cloud import Sweep
from edgepose.kernels.geometry.camera import Camera
from edgepose.kernels.geometry.pose import Pose
from edgepose.maps.build.sweep_merging import in_range
from edgepose.maps.drive import View
from edgepose.maps.readers.pose_file import Trajectory
from edgepose.training.capture import Capture
from edgepose.training.xviz import Update, read_updates

_CAMERAS = ("front", "front_left", "front_right", "back", "back_left", "back_right")
_FULL_SIZE, _KEPT_SCALE = (1600, 900), 0.25
_SWEEP_S, _TRIGGER_LAG_S = 0.05, 0.002
_VOXEL_M, _PAIRING_M, _NEIGHBOURS, _PASSES = 0.2, 0.4, 6, 2


def nuscenes_capture(log: Path, tables: Path) -> Capture:
    """`tables` is a folder with `sensor.json` and `calibrated_sensor.json`."""
    updates, sensors = read_updates(log), _first_calibrations(tables)
    keyframes, sweeps = [each for each in updates if each.sweep], [each.sweep for each in updates if each.sweep]
    vehicle_from_lidar = _mount(sensors["lidar_top"])
    vehicle = _registered({each.stamp: each.map_from_vehicle for each in updates}, sweeps, vehicle_from_lidar)
    views = {name: _view(name, sensors[f"cam_{name}"], keyframes) for name in _CAMERAS}
    return Capture(vehicle, vehicle_from_lidar, sweeps, views)


def _first_calibrations(tables: Path) -> dict[str, Any]:
    channels = {row["token"]: row["channel"].lower() for row in json.loads((tables / "sensor.json").read_bytes())}
    rows = json.loads((tables / "calibrated_sensor.json").read_bytes())
    return {channels[row["sensor_token"]]: row for row in reversed(rows)}


def _mount(calibration: Any) -> Pose:
    return Pose.from_quaternion(calibration["translation"], np.roll(calibration["rotation"], -1))


def _view(name: str, calibration: Any, keyframes: Sequence[Update]) -> View:
    """A sweep turns clockwise and ends on the left, at its stamp. A camera fires as the beam crosses its axis."""
    (fx, _, cx), (_, fy, cy), _ = calibration["camera_intrinsic"]
    mount = _mount(calibration)
    early_s = (mount.heading - np.pi / 2) % (2 * np.pi) / (2 * np.pi) * _SWEEP_S - _TRIGGER_LAG_S
    shots = [(update.stamp - early_s, update.image(f"cam_{name}")) for update in keyframes]
    return View(Camera(*_FULL_SIZE, fx, fy, cx, cy).scaled(_KEPT_SCALE), mount, shots)


def _registered(flat: dict[float, Pose], sweeps: Sequence[Sweep], vehicle_from_lidar: Pose) -> Trajectory:
    """The published poses have no height. They are moved to where the sweeps agree, smoothly between sweeps."""

    def prepared(points: Floats) -> tuple[small_gicp.PointCloud, small_gicp.KdTree]:
        return small_gicp.preprocess_points(points, _VOXEL_M, num_neighbors=15)

    def fitted(number: int, start: Pose, others: Sequence[int]) -> Pose:
        target, tree = prepared(np.concatenate([(start.inverse() @ poses[n]).apply(points[n]) for n in others]))
        found = small_gicp.align(target, prepared(points[number])[0], tree, max_correspondence_distance=_PAIRING_M)
        return start @ Pose.from_matrix(found.T_target_source)

    stamps = [sweep.stamp for sweep in sweeps]
    points = [vehicle_from_lidar.apply(in_range(sweep).points.astype(float)) for sweep in sweeps]
    poses = [flat[stamps[0]]]
    for number in range(1, len(sweeps)):
        step = flat[stamps[number - 1]].inverse() @ flat[stamps[number]]
        along_road = Pose(step.rotation, step.position * [1, 1, 0])
        poses.append(fitted(number, poses[-1] @ along_road, range(number)[-_NEIGHBOURS:]))
    for number in [*range(len(sweeps))] * _PASSES:
        around = [n for n in range(len(sweeps)) if 0 < abs(n - number) <= _NEIGHBOURS]
        poses[number] = fitted(number, poses[number], around)
    steps = np.array([flat[stamp].step_to(pose) for stamp, pose in zip(stamps, poses, strict=True)])
    between = np.transpose([np.interp(list(flat), stamps, column) for column in steps.T])
    return Trajectory({stamp: pose.moved(step) for (stamp, pose), step in zip(flat.items(), between, strict=True)})
