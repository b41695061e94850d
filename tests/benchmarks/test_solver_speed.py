import cv2
import numpy as np
import poselib
import pytest

from edgepose.kernels.pose import Pose
from edgepose.kernels.ransac import solve_pose
from tests.scenes import CAMERA, INTRINSICS, POSELIB_CAMERA, random_matches

THRESHOLD_PX, CONFIDENCE, PROBLEMS = 3.0, 0.9999, 20


def edgepose(m):
    return solve_pose(m.bearings, m.points, THRESHOLD_PX / CAMERA.fx, confidence=CONFIDENCE).world_from_camera


def poselib_ransac(m):
    options = {"max_reproj_error": THRESHOLD_PX, "success_prob": CONFIDENCE, "min_iterations": 0}
    pose, _ = poselib.estimate_absolute_pose(m.pixels, m.points, POSELIB_CAMERA, options | {"dyn_num_trials_mult": 1.0})
    return Pose.from_matrix(pose.Rt).inverse()


def opencv_epnp(m):
    options = {"iterationsCount": 1000, "reprojectionError": THRESHOLD_PX, "confidence": CONFIDENCE}
    _, turn, shift, _ = cv2.solvePnPRansac(m.points, m.pixels, INTRINSICS, None, flags=cv2.SOLVEPNP_EPNP, **options)
    return Pose(cv2.Rodrigues(turn)[0], shift.ravel()).inverse()


@pytest.mark.parametrize("solver", [edgepose, poselib_ransac, opencv_epnp])
@pytest.mark.parametrize(("count", "inlier_share"), [(200, 0.5), (2000, 0.25), (2000, 0.5), (2000, 0.8), (20000, 0.5)])
def test_solver(benchmark, solver, count, inlier_share):
    problems = [random_matches(100 + seed, count, inlier_share) for seed in range(PROBLEMS)]
    benchmark.group = f"{PROBLEMS} poses, each from {count} matches, {inlier_share:.0%} right"
    poses = benchmark.pedantic(lambda: [solver(m) for m in problems], rounds=3, warmup_rounds=1)
    metres, radians = np.median([m.truth.distance_to(pose) for m, pose in zip(problems, poses, strict=True)], axis=0)
    benchmark.extra_info |= {"median_mm": round(1e3 * metres, 2), "median_mdeg": round(1e3 * np.degrees(radians), 2)}
    assert metres < 0.1
