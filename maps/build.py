"""Turns point clouds into a map file."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np

from edgepose.errors import EdgeposeError
from edgepose.kernels.arrays import Floats, Ints
from edgepose.kernels.voxels import MAX_REACH_M, TILE_M, VOXEL_KEY_BITS, Cloud, sum_by_key, tile_corner, voxel_keys
from edgepose.maps.tile_file import COARSE, DETAIL, STEP_M, Block, block_keys, write_tile_file

MAX_VOXELS = 100_000_000


def build_map(clouds: Iterable[Cloud], out: Path) -> int:
    """Write the mean of the points in each voxel, and return how many voxels that is. Clouds share one frame."""
    origin, has_intensity = None, True
    parts: list[tuple[Ints, Floats]] = []
    for cloud in clouds:
        finite = np.isfinite(cloud.points).all(axis=1)
        if not finite.any():
            continue
        if origin is None:
            origin = np.round(np.median(cloud.points[finite][::97].astype(np.float64), axis=0) / TILE_M) * TILE_M
        has_intensity &= cloud.intensity is not None
        rows = np.ones((np.count_nonzero(finite), 5))  # x, y, z, intensity, count
        rows[:, :3] = cloud.points[finite] - origin
        if cloud.intensity is not None:
            rows[:, 3] = np.nan_to_num(cloud.intensity[finite], posinf=0, neginf=0)
        if np.abs(rows[:, :3]).max() > MAX_REACH_M:
            raise EdgeposeError(f"{out}: points lie over {MAX_REACH_M / 1000:.0f} km apart, which one map cannot hold")
        parts.append(sum_by_key(voxel_keys(rows), rows))
        # Merging only when the rest has outgrown the first part keeps the total work near-linear.
        if sum(len(keys) for keys, _ in parts) > 2 * len(parts[0][0]):
            parts = [_merged(parts, out)]
    if origin is None:
        raise EdgeposeError(f"{out}: the sources hold no finite point")

    keys, sums = _merged(parts, out)
    sums /= sums[:, 4:].copy()
    has_intensity &= bool(np.ptp(sums[:, 3]) > 1e-9 * np.abs(sums[:, 3]).max())
    write_tile_file(out, origin, has_intensity, _blocks(keys, sums[:, :3], _ranks(sums[:, 3])))
    return len(keys)


def _merged(parts: list[tuple[Ints, Floats]], out: Path) -> tuple[Ints, Floats]:
    if len(parts) > 1:
        parts = [sum_by_key(np.concatenate([keys for keys, _ in parts]), np.concatenate([sums for _, sums in parts]))]
    if len(parts[0][0]) > MAX_VOXELS:
        raise EdgeposeError(f"{out}: over {MAX_VOXELS:,} voxels; split the area into several maps")
    return parts[0]


def _ranks(intensity: Floats) -> Ints:
    """Each value's rank, from 0 to 255, so that no sensor's unit or gain curve matters."""
    edges = np.quantile(intensity[:: len(intensity) // 200_000 + 1], np.arange(1, 256) / 256)
    return ((np.searchsorted(edges, intensity, "left") + np.searchsorted(edges, intensity, "right")) // 2).astype(
        np.uint8
    )


def _blocks(keys: Ints, points: Floats, intensity: Ints) -> Iterator[tuple[int, Block]]:
    # One point of each 2x2x2 block of voxels is coarse. Drawing it at random keeps surfaces where they are.
    starts = np.flatnonzero(np.diff(keys >> 3, prepend=-1))
    levels = np.full(len(keys), DETAIL, np.uint8)
    levels[np.random.default_rng(0).integers(starts, np.append(starts[1:], len(keys)))] = COARSE

    bounds = np.flatnonzero(np.diff(keys >> VOXEL_KEY_BITS, prepend=-1, append=-1))
    for start, end in pairwise(bounds):
        tile = keys[start] >> VOXEL_KEY_BITS
        steps = np.rint((points[start:end] - tile_corner(int(tile))) / STEP_M).clip(0, 2**16 - 1).astype(np.uint16)
        for level in (COARSE, DETAIL):
            chosen = levels[start:end] == level
            if chosen.any():
                yield int(block_keys(tile, level)), Block(steps[chosen].T, intensity[start:end][chosen])
