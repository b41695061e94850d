"""Repeatable noise in space, for textures and foliage."""

import numpy as np

from edgepose.kernels.jit import inline, kernel


@inline
def speckle(x: float, y: float, z: float) -> float:
    """One value in [0, 1) for each unit cube."""
    mixed = int(np.floor(x)) * 73856093 ^ int(np.floor(y)) * 19349663 ^ int(np.floor(z)) * 83492791
    mixed = (mixed ^ mixed >> 13) * 1274126177
    return ((mixed ^ mixed >> 16) & 0xFFFF) / 65536.0


@kernel
def smooth(x: float, y: float, z: float) -> float:
    """Speckle, blended between the cubes' corners: about -0.5 to 0.5."""
    fx, fy, fz = x - np.floor(x), y - np.floor(y), z - np.floor(z)
    total = 0.0
    for corner in range(8):
        i, j, k = corner & 1, corner >> 1 & 1, corner >> 2
        total += speckle(x + i, y + j, z + k) * (fx if i else 1 - fx) * (fy if j else 1 - fy) * (fz if k else 1 - fz)
    return total - 0.5
