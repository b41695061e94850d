"""The classical pipeline: SIFT, a ratio test, and PoseLib."""

import cv2
import numpy as np
import poselib

from edgepose import Pose

MIN_INLIERS = 15
_FOCAL_PX = 500.0  # of the plane that bearings are put on, so that PoseLib can take any lens
_PLANE = {"model": "SIMPLE_PINHOLE", "width": 1, "height": 1, "params": [_FOCAL_PX, 0, 0]}
_SIFT, _MATCHER = cv2.SIFT_create(2000), cv2.BFMatcher()


class Features:
    def __init__(self, camera, grey):
        """A dim image is stretched first, or SIFT would find next to nothing."""
        points, descriptors = _SIFT.detectAndCompute(cv2.normalize(grey, None, 0, 255, cv2.NORM_MINMAX), None)
        self.pixels = np.reshape([point.pt for point in points], (-1, 2))
        self.bearings = camera.bearings(self.pixels)
        ahead = self.bearings[:, 2] > 0.15
        self.pixels, self.bearings = self.pixels[ahead], self.bearings[ahead]
        self.descriptors = descriptors[ahead] if len(points) else np.empty((0, 128), np.float32)
        self.on_plane = _FOCAL_PX * self.bearings[:, :2] / self.bearings[:, 2:]
        self.threshold = 3 * _FOCAL_PX / camera.fx

    def match(self, other):
        if min(len(self.pixels), len(other.pixels)) < 2:
            return np.empty((2, 0), int)
        pairs = _MATCHER.knnMatch(self.descriptors, other.descriptors, k=2)
        good = [(best.queryIdx, best.trainIdx) for best, second in pairs if best.distance < 0.8 * second.distance]
        return np.reshape(good, (-1, 2)).astype(int).T


def absolute_pose(query, numbers, points):
    known = np.isfinite(points).all(axis=1)
    options = {"max_reproj_error": query.threshold, "min_iterations": 0, "max_iterations": 10_000}
    pose, report = poselib.estimate_absolute_pose(query.on_plane[numbers[known]], points[known], _PLANE, options, {})
    return Pose(pose.R, pose.t).inverse() if report["num_inliers"] >= MIN_INLIERS else None


def relative_pose(reference, query, range_m):
    """Without `range_m`, the translation has unit length."""
    ours, theirs = query.match(reference)
    if range_m is not None:
        x, y = np.rint(reference.pixels[theirs]).astype(int).T
        return absolute_pose(query, ours, reference.bearings[theirs] * range_m[y, x, None])
    options = {"max_epipolar_error": query.threshold / 2, "min_iterations": 0, "max_iterations": 10_000}
    pose, report = poselib.estimate_relative_pose(
        query.on_plane[ours], reference.on_plane[theirs], _PLANE, _PLANE, options, {}
    )
    return Pose(pose.R, pose.t) if report["num_inliers"] >= MIN_INLIERS else None


class SiftMap:
    """Each keyframe's points are triangulated with the keyframes before and after it."""

    def __init__(self, camera, keyframes):
        self.camera, poses = camera, [pose for _, pose in keyframes]
        self.features = [Features(camera, cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)) for path, _ in keyframes]
        self.points = [np.full(features.bearings.shape, np.nan) for features in self.features]
        for i, features in enumerate(self.features):
            for j in (i - 1, i + 1, i - 2, i + 2):
                if 0 <= j < len(poses) and (pairs := features.match(self.features[j])).size:
                    views = [poses[k].inverse().matrix[:3] for k in (i, j)]
                    seen = [
                        self.features[k].on_plane[numbers].T / _FOCAL_PX
                        for k, numbers in zip((i, j), pairs, strict=True)
                    ]
                    points = cv2.triangulatePoints(*views, *seen)
                    points, good = points / points[3], True
                    for view, plane in zip(views, seen, strict=True):
                        x, y, z = view @ points
                        good &= (z > 0) & (_FOCAL_PX * np.hypot(*(plane - (x / z, y / z))) < features.threshold)
                    self.points[i][pairs[0, good]] = points[:3, good].T

    def locate(self, grey, retrieved):
        query = Features(self.camera, grey)
        matches = [(query.match(self.features[number]), self.points[number]) for number in retrieved]
        numbers = np.concatenate([ours for (ours, _), _ in matches])
        return absolute_pose(query, numbers, np.concatenate([points[theirs] for (_, theirs), points in matches]))
