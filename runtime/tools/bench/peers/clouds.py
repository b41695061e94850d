"""Drawing a map beside NumPy, and building one beside small-gicp."""

import os
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import small_gicp

from edgepose.kernels.arrays import Floats, Ints
from edgepose.kernels.clouds.cloud import Cloud
from edgepose.kernels.clouds.tiles import VOXEL_M
from edgepose.kernels.clouds.voxels import COLUMNS, place_points
from edgepose.kernels.geometry.pose import LOOKING_FORWARD
from edgepose.kernels.lidar.zbuffer import NEAR_M, draw_points, new_buffer, projection_matrix
from edgepose.maps.atomic import atomic_write
from edgepose.maps.build.from_clouds import build_map
from edgepose.runtime.tools.bench.peers.race import race_jobs
from edgepose.runtime.tools.bench.results import Peer
from edgepose.sim import drives
from edgepose.sim.matches import CAMERA
from edgepose.sim.street import make_street

_POINTS, _HALF_M, _STEPS_A_METRE = 1_000_000, 80, 400
_VIEW = CAMERA.scaled(1 / 4)  # about the size at which the estimator draws the map
_SURVEY_M, _SURVEY_M_A_FRAME = 300.0, 3.75  # A shorter benchmark has a shorter survey.


def race_projections() -> Iterator[Peer]:
    rng, rotation = np.random.default_rng(0), LOOKING_FORWARD.rotation
    around = rng.uniform((-_HALF_M, -_HALF_M, -2), (_HALF_M, _HALF_M, 8), (_POINTS, 3))
    pixels = rng.uniform(0, (_VIEW.width - 1, _VIEW.height - 1), (_POINTS, 2))
    ahead = _VIEW.bearings(pixels) * rng.uniform(4, _HALF_M, (_POINTS, 1)) @ rotation.T
    matrix = projection_matrix(_VIEW, rotation.T)
    projection = np.column_stack([matrix / _STEPS_A_METRE, matrix @ np.full(3, -_HALF_M)]).astype(np.float32)
    for layout, points in (("all around", around), ("all in view", ahead)):
        keys, rows = np.empty(_POINTS, np.int64), np.empty((_POINTS, COLUMNS), np.float32)
        place_points(points, np.zeros(_POINTS, np.float32), np.zeros(3), keys, rows)
        steps = (points[np.argsort(keys)] + _HALF_M) * _STEPS_A_METRE  # in a map file's order
        given = projection, np.ascontiguousarray(steps.T, np.uint16), rng.integers(256, size=_POINTS, dtype=np.uint8)
        ours, theirs = partial(_draw, *given), partial(_draw_with_numpy, *given)
        yield race_jobs(f"projection, {layout}: NumPy", ours, theirs, lambda a, b: np.mean(a == b) > 0.97, 20)


def race_map_building(seed: int, frames: int, folder: Path) -> Peer:
    """From posed sweeps in memory to the voxels' means on disk. Ours also keeps intensity, and sorts into tiles."""
    sweeps = list(drives.survey(make_street(seed, min(_SURVEY_M_A_FRAME * frames, _SURVEY_M)), seed))
    ours, theirs = partial(build_map, sweeps, folder / "ours"), partial(_thin, sweeps, folder / "theirs")
    return race_jobs("map building: small-gicp", ours, theirs, lambda a, b: abs(a - b) < 0.01 * b, 5)


def _draw(projection: Floats, xyz: Ints, intensity: Ints) -> Ints:
    draw_points(buffer := new_buffer(_VIEW), projection, xyz, intensity)
    return buffer


def _draw_with_numpy(projection: Floats, xyz: Ints, intensity: Ints) -> Ints:
    """`maximum.at` is several times faster than sorting by depth."""
    u, v, depth = projection[:, :3] @ xyz.astype(np.float32) + projection[:, 3:]
    inverse = 1 / np.maximum(depth, np.float32(1e-6))
    u *= inverse
    v *= inverse
    seen = np.flatnonzero((depth > NEAR_M) & (u >= 0) & (u < _VIEW.width) & (v >= 0) & (v < _VIEW.height))
    buffer, keys = new_buffer(_VIEW), inverse[seen].view(np.int32) & ~0xFF | intensity[seen]
    np.maximum.at(buffer.reshape(-1), v[seen].astype(np.int32) * _VIEW.width + u[seen].astype(np.int32), keys)
    return buffer


def _thin(sweeps: Sequence[Cloud], path: Path) -> int:
    points = np.concatenate([sweep.points for sweep in sweeps])
    means = small_gicp.voxelgrid_sampling(points, VOXEL_M, len(os.sched_getaffinity(0))).points()
    with atomic_write(path) as file:
        np.save(file, means[:, :3].astype(np.float32))
    return len(means)
