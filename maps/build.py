"""Turns point clouds into a map file."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from os import PathLike
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from edgepose.errors import blame
from edgepose.kernels.arrays import Bools, Floats, Ints
from edgepose.kernels.cloud import Cloud
from edgepose.kernels.jit import kernel
from edgepose.kernels.tiles import MAX_REACH_M, TILE_M, VOXEL_KEY_BITS, tile_corner
from edgepose.maps.atomic import check_writable
from edgepose.maps.coordinates import is_same_system
from edgepose.maps.tile_file import COARSE, DETAIL, STEP_M, Block, block_keys, write_tile_file
from edgepose.maps.voxel_runs import VoxelRuns

_LEVELS = np.arange(1, 256) / 256


def build_map(clouds: Iterable[Cloud], file: str | PathLike[str]) -> int:
    """Write the mean of the points in each voxel, and return how many voxels that is. Clouds share one frame."""
    check_writable(out := Path(file))
    origin, has_intensity, crs = None, True, ""
    with blame(out), TemporaryFile(dir=out.resolve().parent) as scratch:
        runs = VoxelRuns(scratch)
        for cloud in clouds:
            finite = np.isfinite(cloud.points @ np.ones(3, cloud.points.dtype))
            if not finite.any():
                continue
            if origin is None:
                origin = np.round(np.median(cloud.points[finite][::97].astype(np.float64), axis=0) / TILE_M) * TILE_M
            if crs and cloud.crs and not is_same_system(crs, cloud.crs):
                raise ValueError("its sources are in different coordinate systems; project them into one")
            has_intensity, crs = has_intensity and cloud.intensity is not None, crs or cloud.crs or ""
            runs.add(_rows(cloud, slice(None) if finite.all() else finite, origin))
        if origin is None:
            raise ValueError("the sources hold no finite point")
        runs.flush()

        sample = runs.intensities
        has_intensity &= bool(np.ptp(sample) > 1e-9 * np.abs(sample).max())
        edges, rng = np.quantile(sample[:: len(sample) // 200_000 + 1], _LEVELS), np.random.default_rng(0)
        blocks = (
            block
            for keys, means in runs.merged()
            for block in _blocks(keys, means[:, :3], _ranks(means[:, 3], edges), rng)
        )
        return write_tile_file(out, origin, has_intensity, blocks, crs)


def _rows(cloud: Cloud, kept: Bools | slice, origin: Floats) -> Floats:
    points = cloud.points[kept]
    rows = np.ones((len(points), 5))  # x, y, z, intensity, count
    np.subtract(points, origin, out=rows[:, :3])
    if max(rows.max(), -rows.min()) > MAX_REACH_M:
        raise ValueError(f"points lie over {MAX_REACH_M / 1000:.0f} km apart, which one map cannot hold")
    if cloud.intensity is not None:
        rows[:, 3] = np.nan_to_num(cloud.intensity[kept], posinf=0, neginf=0)
    return rows


@kernel
def _ranks(intensity: Floats, edges: Floats) -> Ints:
    """Each value's rank, from 0 to 255, so that no sensor's unit or gain curve matters."""
    ranks = np.empty(len(intensity), np.uint8)
    for i in range(len(ranks)):
        below = not_above = 0
        for bit in range(7, -1, -1):
            below += (edges[below + (1 << bit) - 1] < intensity[i]) << bit
            not_above += (edges[not_above + (1 << bit) - 1] <= intensity[i]) << bit
        ranks[i] = (below + not_above) // 2
    return ranks


def _blocks(keys: Ints, points: Floats, intensity: Ints, rng: np.random.Generator) -> Iterator[tuple[int, Block]]:
    # One point of each 2x2x2 block of voxels is coarse. Drawing it at random keeps surfaces where they are.
    starts = np.flatnonzero(np.diff(keys >> 3, prepend=-1))
    levels = np.full(len(keys), DETAIL, np.uint8)
    levels[rng.integers(starts, np.append(starts[1:], len(keys)))] = COARSE

    bounds = np.flatnonzero(np.diff(keys >> VOXEL_KEY_BITS, prepend=-1, append=-1))
    for start, end in pairwise(bounds):
        tile = keys[start] >> VOXEL_KEY_BITS
        steps = np.rint((points[start:end] - tile_corner(int(tile))) / STEP_M).clip(0, 2**16 - 1).astype(np.uint16)
        for level in (COARSE, DETAIL):
            chosen = levels[start:end] == level
            if chosen.any():
                yield int(block_keys(tile, level)), Block(steps[chosen].T, intensity[start:end][chosen])
