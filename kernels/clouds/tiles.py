"""How space is cut into tiles and voxels."""

import numpy as np

from edgepose.kernels.arrays import Floats, Ints

VOXEL_M = 0.1
TILE_VOXEL_BITS = 8
TILE_M = VOXEL_M * 2**TILE_VOXEL_BITS
TILE_AXIS_BITS = 13
MAX_REACH_M = TILE_M * (2 ** (TILE_AXIS_BITS - 1) - 1)  # from the origin, along each axis
VOXEL_KEY_BITS = 3 * TILE_VOXEL_BITS
IN_TILE = 2**VOXEL_KEY_BITS - 1  # masks the part of a voxel's key that places it in its tile


def tile_keys(tiles: Ints) -> Ints:
    """One sortable number for each tile's (..., 3) index."""
    x, y, z = np.moveaxis(tiles.astype(np.int64) + 2 ** (TILE_AXIS_BITS - 1), -1, 0)
    return (x << TILE_AXIS_BITS | y) << TILE_AXIS_BITS | z


def tile_corner(key: int | Ints) -> Floats:
    """Where the tile with that key begins, in metres from the origin."""
    fields = np.stack([key >> 2 * TILE_AXIS_BITS, key >> TILE_AXIS_BITS, key], -1) & 2**TILE_AXIS_BITS - 1
    return (fields - 2 ** (TILE_AXIS_BITS - 1)) * TILE_M
