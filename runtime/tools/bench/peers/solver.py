"""The pose solver, beside PoseLib and OpenCV."""

from collections.abc import Iterator

import cv2
import numpy as np
import poselib

from edgepose.kernels.arrays import Floats
from edgepose.kernels.geometry.camera import Camera
from edgepose.kernels.geometry.pose import Pose
from edgepose.kernels.geometry.ransac import solve_pose
from edgepose.runtime.tools.bench.peers.race import race
from edgepose.runtime.tools.bench.results import Peer
from edgepose.runtime.tools.evaluation import WRONG_M
from edgepose.sim.matches import CAMERA, Matches, random_matches

_THRESHOLD_PX, _CONFIDENCE, _PROBLEMS = 3.0, 0.9999, 60
# The least and the most matches, and the share of them that is right. The first is what the estimators pass.
_SIZES = ((200, 400, 0.5), (2000, 2000, 0.25), (2000, 2000, 0.8), (20_000, 20_000, 0.5))
_LENS = {"model": "PINHOLE", "width": 1, "height": 1, "params": [CAMERA.fx, CAMERA.fy, CAMERA.cx, CAMERA.cy]}


def race_solvers(frames: int) -> Iterator[Peer]:
    peers = {"PoseLib": _poselib, "OpenCV": lambda m: epnp_ransac(CAMERA, m.pixels, m.points, _THRESHOLD_PX)}
    _ours(random_matches(0))
    for least, most, share in _SIZES:
        counts = np.linspace(least, most, min(frames, _PROBLEMS), dtype=int).tolist()
        problems = (random_matches(100 + seed, count, share) for seed, count in enumerate(counts))
        job = f"solver, {least}{f' to {most}' * (most > least)} matches, {share:.0%} right"
        yield from race(job, _ours, peers, ((matches, matches.truth) for matches in problems), WRONG_M)


def epnp_ransac(camera: Camera, pixels: Floats, points: Floats, threshold_px: float) -> Pose | None:
    intrinsics = np.array([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]])
    options = {"iterationsCount": 1000, "reprojectionError": threshold_px, "confidence": _CONFIDENCE}
    found, turn, shift, _ = cv2.solvePnPRansac(points, pixels, intrinsics, None, flags=cv2.SOLVEPNP_EPNP, **options)
    return Pose(cv2.Rodrigues(turn)[0], shift.ravel()).inverse() if found else None


def _ours(matches: Matches) -> Pose | None:
    solution = solve_pose(matches.bearings, matches.points, _THRESHOLD_PX / CAMERA.fx, confidence=_CONFIDENCE)
    return solution.world_from_camera if solution else None


def _poselib(matches: Matches) -> Pose:
    """Without its usual minimum of iterations, which would only slow it down."""
    options = {
        "max_reproj_error": _THRESHOLD_PX,
        "success_prob": _CONFIDENCE,
        "min_iterations": 0,
        "dyn_num_trials_mult": 1.0,
    }
    pose, _ = poselib.estimate_absolute_pose(matches.pixels, matches.points, _LENS, options)
    return Pose.from_matrix(pose.Rt).inverse()
