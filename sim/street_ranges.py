"""What a depth camera would see of a street."""

import numpy as np

from edgepose.kernels.arrays import Floats
from edgepose.kernels.geometry.pose import Pose
from edgepose.kernels.geometry.small import Vector
from edgepose.kernels.jit import kernel
from edgepose.sim.raycast import SKY, cast
from edgepose.sim.scene import Grid, Scene, Solids


def ranges_m(scene: Scene, bearings: Floats, world_from_camera: Pose) -> Floats:
    """Along each of `bearings` (height, width, 3), with NaN for the sky."""
    return _ranges(scene.solids, scene.grid, tuple(world_from_camera.position), bearings @ world_from_camera.rotation.T)


@kernel
def _ranges(solids: Solids, grid: Grid, origin: Vector, rays: Floats) -> Floats:
    ranges = np.full(rays.shape[:2], np.nan, np.float32)
    for i, j in np.ndindex(ranges.shape):
        if not np.isnan(rays[i, j, 0]):
            distance, hit = cast(solids, grid, origin, (rays[i, j, 0], rays[i, j, 1], rays[i, j, 2]))
            ranges[i, j] = np.nan if hit == SKY else distance
    return ranges
