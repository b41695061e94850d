"""Where in the image each patch is looked for.

An image differs from its calibration by two amounts: the focal scale less one, and the readout time. A point p of the
camera's frame, which would appear at u = f (p_x, p_y) / p_z, drifts by their sum with

    d_focal = g(u) u                                    g is 1 for a pinhole
    d_readout = -r(u) du/dp (v + w x p)                 r runs from -1/2 at the sensor's top row to 1/2 at its bottom
"""

from typing import NamedTuple

import cv2
import numpy as np

from edgepose.kernels.arrays import Bools, Floats, Ints
from edgepose.kernels.geometry.small import along, cross, transformed
from edgepose.kernels.geometry.warp import Warp
from edgepose.kernels.jit import kernel
from edgepose.kernels.lidar.patches import Level
from edgepose.kernels.lidar.zbuffer import NEAR_M


class Sensor(NamedTuple):
    """A camera, as one level's cells see it."""

    focal: float
    centre: tuple[float, float]
    visible: Bools
    visible_sums: Ints  # their integral image
    stretch: Floats  # g
    row_share: Floats  # r

    @staticmethod
    def of(warp: Warp, level: Level) -> "Sensor":
        cells, visible = level.cells(warp.view), level.at_cells(warp.visible)
        stretch, row_share = warp.stretch_and_row_share(cells)
        sums = cv2.integral(visible.view(np.uint8))
        return Sensor(float(cells.fx), (float(cells.cx), float(cells.cy)), visible, sums, stretch, row_share)


class Windows(NamedTuple):
    starts: Ints  # (n, 2): the image's cell on which each patch's corner lies, at the window's first shift
    firsts: Ints  # (n, 2): likewise, its anchor
    origins: Floats  # (2, n) float32: what the anchor would be there without its drift, from the principal point
    drifts: Floats  # (2, 2, n) float32: x and y, for each unit of each amount


@kernel
def place_windows(
    points: Floats,
    anchors: Floats,
    corners: Ints,
    sensor: Sensor,
    camera_from_view: Floats,
    amounts: tuple[float, float],
    velocity: Floats,
    window: tuple[int, int],
) -> Windows:
    """Each is centred on where the camera would see its patch. `velocity` is v and w."""
    count, (height, width), focal = len(points), sensor.visible.shape, sensor.focal
    starts, firsts = np.empty((count, 2), np.int64), np.empty((count, 2), np.int64)
    origins, drifts = np.empty((2, count), np.float32), np.empty((2, 2, count), np.float32)
    for i in range(count):
        point = transformed(camera_from_view, (points[i, 0], points[i, 1], points[i, 2]))
        depth = max(point[2], NEAR_M)
        flow = along(
            (velocity[0], velocity[1], velocity[2]), cross((velocity[3], velocity[4], velocity[5]), point), 1.0
        )
        x = int(min(max(focal * point[0] / depth + sensor.centre[0] + 0.5, 0), width - 1))
        y = int(min(max(focal * point[1] / depth + sensor.centre[1] + 0.5, 0), height - 1))
        for axis in range(2):
            tangent = point[axis] / depth
            drifts[0, axis, i] = sensor.stretch[y, x] * focal * tangent
            drifts[1, axis, i] = -sensor.row_share[y, x] * focal * (flow[axis] - tangent * flow[2]) / depth
            drift = amounts[0] * drifts[0, axis, i] + amounts[1] * drifts[1, axis, i]
            expected = focal * tangent + drift + sensor.centre[axis]
            shift = int(np.rint(expected - anchors[i, axis] - (window[axis] / 2 - 0.4)))
            starts[i, axis], firsts[i, axis] = corners[i, axis] + shift, np.floor(anchors[i, axis] + 0.5) + shift
            origins[axis, i] = anchors[i, axis] + shift - sensor.centre[axis] - drift
    return Windows(starts, firsts, origins, drifts)
