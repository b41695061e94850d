"""Turns posed LiDAR sweeps into the static part of a map, a few at a time."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from edgepose.kernels.arrays import Bools, Floats
from edgepose.kernels.carving import DRIVEN, SEEN, THROUGH, range_image, testify
from edgepose.kernels.cloud import Cloud, Sweep
from edgepose.kernels.pose import Pose, cross_matrix
from edgepose.maps.pose_file import Trajectory

_MIN_RANGE_M, _MAX_RANGE_M = 2.7, 80.0
_GROUND_M, _MIRROR_M, _MAX_GRADE = 10.0, 0.45, 0.06
_WITNESSES = (1, 2, 4, 7, 11, 16, 22, 30)  # sweeps before and after
_RATE_S = 0.04


@dataclass(frozen=True)
class _Placed:
    points: Floats  # (3, n) float32, in the LiDAR's frame
    intensity: Floats | None
    map_from_lidar: Pose
    ranges: Floats


def in_range(sweep: Sweep) -> Sweep:
    """Without the vehicle itself, and without mirror images below the road."""
    distance, z = np.sqrt(np.einsum("ij,ij->i", sweep.points, sweep.points)), sweep.points[:, 2]
    keep = (distance > _MIN_RANGE_M) & (distance < _MAX_RANGE_M)
    near = z[::16][(keep & (distance < _GROUND_M))[::16]]
    if len(near):
        keep &= z > np.percentile(near, 5) - _MIRROR_M - _MAX_GRADE * distance
    return Sweep(sweep.stamp, sweep.points[keep], _kept(sweep.intensity, keep), _kept(sweep.delays_s, keep))


def compensated(sweep: Sweep, rate: Floats) -> Sweep:
    """As if it had been taken all at once, at its stamp. `rate` is a `Pose.moved` step a second, in its own frame."""
    if sweep.delays_s is None:
        return sweep
    kind = sweep.points.dtype
    velocities = rate[:3].astype(kind) + sweep.points @ cross_matrix(rate[3:]).T.astype(kind)
    return replace(sweep, points=sweep.points + sweep.delays_s[:, None].astype(kind) * velocities, delays_s=None)


def static_clouds(sweeps: Iterable[Sweep], map_from_lidar: Trajectory) -> Iterator[Cloud]:
    """Each sweep that has a pose, without what the sweeps around it saw through or drove through."""
    reach = _WITNESSES[-1]
    window: deque[_Placed] = deque(maxlen=2 * reach + 1)
    for sweep in sweeps:
        if placed := _placed(sweep, map_from_lidar):
            window.append(placed)
            if len(window) > reach:
                yield _static(window, len(window) - 1 - reach)
    for number in range(max(len(window) - reach, 0), len(window)):
        yield _static(window, number)


def _placed(sweep: Sweep, trajectory: Trajectory) -> _Placed | None:
    pose = trajectory.between(sweep.stamp)
    if pose is None:
        return None
    before, after = (trajectory.between(sweep.stamp + step) for step in (-_RATE_S, _RATE_S))
    rate = Pose.identity().step_to(before.inverse() @ after) / (2 * _RATE_S) if before and after else np.zeros(6)
    sweep = compensated(in_range(sweep), rate)
    points = np.ascontiguousarray(sweep.points.T, np.float32)
    return _Placed(points, sweep.intensity, pose, range_image(points))


def _static(window: deque[_Placed], number: int) -> Cloud:
    own = window[number]
    counts = np.zeros((3, own.points.shape[1]), np.uint8)
    for other in (number + sign * offset for offset in _WITNESSES for sign in (-1, 1)):
        if 0 <= other < len(window):
            witness = window[other]
            testify(own.points, (witness.map_from_lidar.inverse() @ own.map_from_lidar).matrix, witness.ranges, counts)
    keep = ((counts[THROUGH] < 2) | (2 * counts[THROUGH] <= counts[SEEN] + 1)) & (counts[DRIVEN] == 0)
    return Cloud(own.map_from_lidar.apply(own.points.T[keep]), _kept(own.intensity, keep))


def _kept(values: Floats | None, keep: Bools) -> Floats | None:
    return None if values is None else values[keep]
