"""The camera of the seeded problems, as the oracles want it."""

import numpy as np

from edgepose.sim.matches import CAMERA

INTRINSICS = np.array([[CAMERA.fx, 0, CAMERA.cx], [0, CAMERA.fy, CAMERA.cy], [0, 0, 1]])
POSELIB_CAMERA = {"model": "PINHOLE", "width": 1242, "height": 375, "params": [720.0, 720.0, 610.0, 173.0]}
ALONG_X = np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])  # a level camera that looks along the map's x axis
