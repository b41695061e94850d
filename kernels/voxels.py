"""Thins point clouds to one point a voxel, and sorts them into tiles."""

import numpy as np

from edgepose.kernels.arrays import Floats, Ints
from edgepose.kernels.jit import inline, kernel
from edgepose.kernels.tiles import TILE_AXIS_BITS, TILE_VOXEL_BITS, VOXEL_KEY_BITS, VOXEL_M


@inline
def _spread(byte: int) -> int:
    """Put two zeros after each bit."""
    byte = (byte | byte << 8) & 0x00F00F
    byte = (byte | byte << 4) & 0x0C30C3
    return (byte | byte << 2) & 0x249249


@kernel
def voxel_keys(points: Floats) -> Ints:
    """The tile's key, then the voxel's place on a Z curve: the last three bits tell apart a 2x2x2 block of voxels."""
    keys = np.empty(len(points), np.int64)
    for i in range(len(points)):
        tile, voxel = 0, 0
        for axis in range(3):
            index = int(np.floor(points[i, axis] / VOXEL_M))
            tile = tile << TILE_AXIS_BITS | (index >> TILE_VOXEL_BITS) + 2 ** (TILE_AXIS_BITS - 1)
            voxel = voxel << 1 | _spread(index & 2**TILE_VOXEL_BITS - 1)
        keys[i] = tile << VOXEL_KEY_BITS | voxel
    return keys


def sum_by_key(keys: Ints, rows: Floats) -> tuple[Ints, Floats]:
    """The distinct keys, ascending, and the sum of each one's rows."""
    return _sum_runs(keys, rows, np.argsort(keys))


@kernel
def _sum_runs(keys: Ints, rows: Floats, order: Ints) -> tuple[Ints, Floats]:
    count = 0
    for i in range(len(order)):
        count += i == 0 or keys[order[i]] != keys[order[i - 1]]
    distinct, sums = np.empty(count, np.int64), np.zeros((count, rows.shape[1]))
    run = -1
    for i in order:
        if run < 0 or keys[i] != distinct[run]:
            run += 1
            distinct[run] = keys[i]
        for column in range(rows.shape[1]):
            sums[run, column] += rows[i, column]
    return distinct, sums
