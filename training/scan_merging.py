"""Makes a static map of LiDAR sweeps: odometry, compensation for motion, and removal of what moved."""

from collections.abc import Sequence

import cv2
import numpy as np
import small_gicp

from edgepose.kernels.arrays import Bools, Floats, Ints
from edgepose.kernels.pose import Pose
from edgepose.kernels.voxels import Cloud, sum_by_key, voxel_keys

_MIN_RANGE_M, _MAX_RANGE_M = 2.7, 80.0
_AZIMUTH_BINS, _ELEVATION_BINS, _ELEVATION_RAD = 900, 120, np.radians([-30.0, 30.0])
_WITNESS_RANGE_M = 35.0  # Further off, beams pass on both sides of a pole.
_BODY_CENTRE_M, _BODY_HALF_M = (0.0, 0.0, -0.5), (2.0, 1.1, 1.0)  # the vehicle, from its LiDAR


def in_range(scan: Cloud) -> Cloud:
    """Without the vehicle itself, and without mirror images below the road."""
    distance = np.linalg.norm(scan.points, axis=1)
    keep = (distance > _MIN_RANGE_M) & (distance < _MAX_RANGE_M) & (scan.points[:, 2] > -2.3 - 0.06 * distance)
    return _subset(scan, keep)


def compensated(scan: Cloud, step: Floats) -> Cloud:
    """A clockwise sweep as it would be if taken all at once, when it faced forward. `step` is the motion in a sweep."""
    phase = -np.arctan2(scan.points[:, 1], scan.points[:, 0])[:, None] / (2 * np.pi)
    return Cloud(scan.points + phase * (step[:3] + np.cross(step[3:], scan.points)), scan.intensity)


def odometry(scans: Sequence[Cloud], skewed: bool) -> tuple[list[Pose], list[Cloud]]:
    """`first_from_scan` for each of the consecutive scans, and the scans, compensated if they are `skewed`."""
    first, tree = _prepared(scans[0])
    second, _ = _prepared(scans[1])
    starts = [Pose(np.eye(3), np.array([ahead_m, 0, 0])).matrix for ahead_m in (0.0, 0.7, 1.4, 2.1)]
    tries = [small_gicp.align(first, second, tree, start, max_correspondence_distance=0.5) for start in starts]
    motion = Pose.from_matrix(max(tries, key=lambda result: result.num_inliers).T_target_source)

    model = small_gicp.GaussianVoxelMap(0.7)
    poses: list[Pose] = []
    for scan in scans:
        cloud, _ = _prepared(compensated(scan, Pose.identity().step_to(motion)) if skewed else scan)
        pose = Pose.identity()
        if poses:
            pose = Pose.from_matrix(small_gicp.align(model, cloud, (poses[-1] @ motion).matrix).T_target_source)
            pose = Pose.from_quaternion(pose.position, pose.quaternion)  # Or rounding errors would compound.
            motion = poses[-1].inverse() @ pose
        model.insert(cloud, pose.matrix)
        poses.append(pose)
    if not skewed:
        return poses, list(scans)
    around = [(max(i - 1, 0), min(i + 1, len(poses) - 1)) for i in range(len(poses))]
    steps = [Pose.identity().step_to(poses[a].inverse() @ poses[b]) / (b - a) for a, b in around]
    return poses, [compensated(scan, step) for scan, step in zip(scans, steps, strict=True)]


def static_cloud(scans: Sequence[Cloud], poses: Sequence[Pose]) -> Cloud:
    """The scans merged into voxels, without those that the sensor saw through or drove through."""
    rows = np.concatenate(
        [
            np.column_stack([pose.apply(scan.points), np.asarray(scan.intensity), np.ones(len(scan.points))])
            for scan, pose in zip(scans, poses, strict=True)
        ]
    )
    _, sums = sum_by_key(voxel_keys(rows), rows)
    merged = Cloud(sums[:, :3] / sums[:, 4:], sums[:, 3] / sums[:, 4])
    seen_through, seen, driven_through = np.zeros((3, len(sums)), np.int32)
    for scan, pose in zip(scans, poses, strict=True):
        points = pose.inverse().apply(merged.points).astype(np.float32)
        driven_through += (np.abs(points - _BODY_CENTRE_M) < _BODY_HALF_M).all(axis=1)
        bins, distance = _bins(points)
        beyond = np.where(distance < _WITNESS_RANGE_M, _range_image(scan.points).ravel()[bins] - distance, np.inf)
        seen_through += (beyond > 0.4 + 0.01 * distance) & np.isfinite(beyond)
        seen += np.abs(beyond) < 0.25
    return _subset(merged, ((seen_through < 2) | (2 * seen_through <= seen)) & (driven_through == 0))


def _subset(scan: Cloud, keep: Bools) -> Cloud:
    return Cloud(scan.points[keep], None if scan.intensity is None else scan.intensity[keep])


def _prepared(scan: Cloud) -> tuple[small_gicp.PointCloud, small_gicp.KdTree]:
    return small_gicp.preprocess_points(scan.points.astype(np.float64), 0.3, num_neighbors=15)


def _bins(points: Floats) -> tuple[Ints, Floats]:
    x, y, z = points.T
    distance = np.sqrt(x * x + y * y + z * z)
    column = ((np.arctan2(y, x) / (2 * np.pi) + 0.5) * _AZIMUTH_BINS).astype(np.int32) % _AZIMUTH_BINS
    row = (np.arcsin(z / distance) - _ELEVATION_RAD[0]) / np.ptp(_ELEVATION_RAD) * _ELEVATION_BINS
    return row.astype(np.int32).clip(0, _ELEVATION_BINS - 1) * _AZIMUTH_BINS + column, distance


def _range_image(points: Floats) -> Floats:
    """The nearest return around each direction, so that neither an edge nor a grazing road looks like free space."""
    bins, distance = _bins(points.astype(np.float32))
    image = np.full((_ELEVATION_BINS, _AZIMUTH_BINS), np.inf, np.float32)
    np.minimum.at(image.reshape(-1), bins, distance)
    return np.where(np.isfinite(image), cv2.erode(image, np.ones((3, 3), np.uint8)), np.inf)
