import numpy as np
import pytest

from edgepose.kernels.voxels import voxel_keys
from edgepose.kernels.zbuffer import NEAR_M, draw_points, new_buffer, projection_matrix
from tests.scenes import ALONG_X, CAMERA

POINTS = 1_000_000
VIEW = CAMERA.scaled(1 / 4)  # the size at which the estimator draws the map


def edgepose(projection, xyz, intensity):
    buffer = new_buffer(VIEW)
    draw_points(buffer, projection, xyz, intensity)
    return buffer


def plain_numpy(projection, xyz, intensity):
    """The same result from the same layout. `maximum.at` is several times faster than sorting by depth."""
    u, v, depth = projection[:, :3] @ xyz.astype(np.float32) + projection[:, 3:]
    inverse = 1 / np.maximum(depth, np.float32(1e-6))
    u *= inverse
    v *= inverse
    seen = np.flatnonzero((depth > NEAR_M) & (u >= 0) & (u < VIEW.width) & (v >= 0) & (v < VIEW.height))
    buffer = new_buffer(VIEW)
    keys = inverse[seen].view(np.int32) & ~0xFF | intensity[seen]
    np.maximum.at(buffer.reshape(-1), v[seen].astype(np.int32) * VIEW.width + u[seen].astype(np.int32), keys)
    return buffer


@pytest.mark.parametrize("project", [edgepose, plain_numpy])
@pytest.mark.parametrize("layout", ["around the camera", "all in view"])
@pytest.mark.parametrize("order", ["map", "random"])
def test_projection(benchmark, project, layout, order):
    rng = np.random.default_rng(0)
    points = rng.uniform((-80, -80, -2), (80, 80, 8), (POINTS, 3))
    if layout == "all in view":
        pixels = rng.uniform(0, (VIEW.width - 1, VIEW.height - 1), (POINTS, 2))
        points = VIEW.bearings(pixels) * rng.uniform(4, 80, (POINTS, 1)) @ ALONG_X.T
    if order == "map":
        points = points[np.argsort(voxel_keys(points))]
    xyz = np.ascontiguousarray(((points + 80) * 400).astype(np.uint16).T)
    matrix = projection_matrix(VIEW, ALONG_X.T)
    projection = np.column_stack([matrix / 400, matrix @ np.full(3, -80)]).astype(np.float32)
    arguments = (projection, xyz, rng.integers(256, size=POINTS, dtype=np.uint8))
    benchmark.group = f"projection of a million points, {layout}, in {order} order"
    buffer = benchmark.pedantic(project, arguments, rounds=20, warmup_rounds=2)
    assert np.mean(buffer == plain_numpy(*arguments)) > 0.97
