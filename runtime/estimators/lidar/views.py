"""Chooses the pinhole view in which a camera's images meet the map, and where to draw the map from."""

from dataclasses import replace

import numpy as np

from edgepose.errors import EdgeposeError
from edgepose.kernels.geometry.camera import Camera
from edgepose.kernels.geometry.pose import Pose
from edgepose.kernels.lidar.patches import MAP_CELL_PX
from edgepose.kernels.lidar.zbuffer import MapView
from edgepose.maps.store.lidar_map import LidarMap
from edgepose.models.matcher import SIZE_MULTIPLE_PX

_PIXELS = 117_000  # at most, whatever the camera, which bounds the frame time
_MAX_FOCAL_PX = 480.0  # Beyond this, a map has no more detail to give.
_TOP_LEFT, _BOTTOM_RIGHT = np.array([-1.1, -0.36]), np.array([1.1, 0.36])  # the widest view, as tangents
_MIN_SIDE_PX = 64
_MARGIN_PX = 56
_LEAST_FILLED_SHARE, _SKY_ROWS = 0.02, 1

_LOOKING_DOWN = Camera(16, 16, 8.0, 8.0, 7.5, 7.5)
_USUAL_HEIGHT_M = (1.4, 2.0)
_MAX_LIFT_M = 2.2
_ASIDE_M = 1.0


def choose_view(camera: Camera) -> Camera:
    """Shares the camera's centre and axes."""
    x, y = np.linspace(_TOP_LEFT, _BOTTOM_RIGHT, 201).T
    pixels = camera.project(np.stack(np.broadcast_arrays(x, y[:, None], 1.0), -1))
    u, v = pixels[..., 0], pixels[..., 1]
    seen = (u >= 0) & (u <= camera.width) & (v >= 0) & (v <= camera.height)
    x, y = x[seen.any(axis=0)], y[seen.any(axis=1)]
    span = np.array([np.ptp(x), np.ptp(y)]) if seen.any() else np.zeros(2)
    if span.min() * _MAX_FOCAL_PX < _MIN_SIDE_PX:
        raise EdgeposeError("the camera sees under 9 degrees around its axis; is its calibration in pixels?")
    focal = min(np.sqrt(_PIXELS / span.prod()), _MAX_FOCAL_PX)
    width, height = np.rint(span * focal / SIZE_MULTIPLE_PX).astype(int) * SIZE_MULTIPLE_PX
    cx, cy = (width - 1) / 2 - focal * x.mean(), (height - 1) / 2 - focal * y.mean()
    return Camera(int(width), int(height), focal, focal, cx, cy)


def widened(view: Camera) -> Camera:
    """With a margin for what the camera would see if it were turned."""
    width, height = view.width + 2 * _MARGIN_PX, view.height + 2 * _MARGIN_PX
    return replace(view, width=width, height=height, cx=view.cx + _MARGIN_PX, cy=view.cy + _MARGIN_PX)


def trimmed(view: MapView) -> MapView:
    """Without the nearly empty rows at its top. A LiDAR sees little of the sky."""
    step, camera = SIZE_MULTIPLE_PX // MAP_CELL_PX, view.camera
    is_filled = np.count_nonzero(view.buffer, axis=1) > _LEAST_FILLED_SHARE * camera.width
    top = max(int(is_filled.argmax()) - _SKY_ROWS, 0) // step * step
    top = min(top, camera.height - 2 * step)
    return replace(
        view, buffer=view.buffer[top:], camera=replace(camera, height=camera.height - top, cy=camera.cy - top)
    )


def at_usual_height(lidar_map: LidarMap, guess: Pose) -> Pose:
    """A better place to draw the map from than a guess that may be under the road. It does not limit the answer."""
    above = Pose(np.diag([1.0, -1, -1]), guess.position + np.array([0, 0, _MAX_LIFT_M]))
    inverse_depth = lidar_map.project(_LOOKING_DOWN, above).inverse_depth
    below = np.sort(inverse_depth[inverse_depth > 0])
    if len(below) < 8:
        return guess
    height_m = 1 / below[len(below) // 4] - _MAX_LIFT_M
    lift_m = np.clip(np.clip(height_m, *_USUAL_HEIGHT_M) - height_m, -_MAX_LIFT_M, _MAX_LIFT_M)
    return Pose(guess.rotation, guess.position + np.array([0, 0, lift_m]))


def above_road(lidar_map: LidarMap, guess: Pose, height_m: float) -> Pose | None:
    """The guess's own z, which may be NaN, only chooses between floors. None off the map."""
    road_m = lidar_map.road_height(guess.position - (0, 0, height_m))
    return None if road_m is None else Pose(guess.rotation, np.append(guess.position[:2], road_m + height_m))


def to_both_sides(pose: Pose) -> list[Pose]:
    """Seen from aside, lines on the road have other slopes, so a view finds only poses about this near to it."""
    aside = _ASIDE_M * np.array([-np.sin(pose.heading), np.cos(pose.heading), 0.0])
    return [Pose(pose.rotation, pose.position + aside), Pose(pose.rotation, pose.position - aside)]
