"""The hot loops that can run on NEON do. A branch in one is enough to make it scalar."""

import re

import numba
import numpy as np
import pytest

from edgepose.kernels.geometry import refine
from edgepose.kernels.lidar import channels, correlation, occlusion, surface_scores, surfaces, zbuffer

LINE, PLANE, BLOCK = (np.zeros((4,) * axes, np.float32) for axes in (1, 2, 3))
KEYS, CORNERS, POSE = PLANE.view(np.int32), PLANE.astype(np.int64), np.eye(3, 4)
SURFACES = surfaces.Surfaces(PLANE, PLANE, 1.0, BLOCK, BLOCK, 1.0)
WORDS = BLOCK.view(np.int32)
HOT = [  # a kernel, arguments of its types, and the instructions that must have four lanes
    (zbuffer.draw_points, (KEYS, PLANE, PLANE.astype(np.uint16), LINE.astype(np.uint8)), ["fdiv"]),
    (occlusion._close, (KEYS, 1.0), ["smax", "smin"]),
    (channels._map_channels, (PLANE, PLANE, 1.0, True), ["fdiv"]),
    (correlation.correlate, (BLOCK, BLOCK, CORNERS, CORNERS, 1, 1, 1), ["fmla"]),
    (correlation.correlate, (WORDS, WORDS, CORNERS, CORNERS, 1, 1, 1), ["sdot"]),
    (surfaces._to_likelihood, (WORDS, 1.0, CORNERS, PLANE > 0, KEYS, 1.0), ["smax", "fmla"]),
    (surface_scores.score_poses, (SURFACES, POSE[None], 1), ["fdiv"]),
    (refine.score, (POSE, PLANE, PLANE, 1, 1.0), ["fdiv"]),
]


@pytest.mark.parametrize(("kernel", "arguments", "wanted"), HOT, ids=[each[0].__name__ for each in HOT])
def test_its_loops_have_four_lanes(kernel, arguments, wanted):
    fresh = numba.jit(**kernel.targetoptions)(kernel.py_func)  # One from the cache has no assembly to show.
    fresh.compile(signature := tuple(map(numba.typeof, arguments)))
    assert set(wanted) <= set(re.findall(r"(\w+)\s+v\d+\.4s", fresh.inspect_asm(signature)))
