"""Pairs with true poses, from places that the pair network was not trained on.

The real ones are public, and are checked out under $EDGEPOSE_DOWNLOADS when first needed.
"""

import os
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pytest

from edgepose import Camera, Pose
from edgepose.sim.cabin import make_cabin
from edgepose.sim.cabin_camera import CAMERA, Stage, random_daylight
from edgepose.training.sources import Source

KITCHEN = Source("andyzeng/tsdf-fusion-python", "3f22a940d9", "data")
KITCHEN_POSES = Source("tsattler/visloc_pseudo_gt_limitations", "22b7c48a0e", "pgt/sfm/7scenes")
TURNING = Source("jmstark/gpu_odometry", "aec7c85367", "data")
FOUNTAIN = Source("YuePanEdward/EasySFM", "4fe0ec70cc", "test_data/images_25")
FOUNTAIN_POSES = Source(
    "openMVG/SfM_quality_evaluation", "e2772f8163", "Benchmarking_Camera_Calibration_2008/fountain-P11/gt_dense_cameras"
)
FISHEYE = Source("sourishg/fisheye-stereo-calibration", "e3074ab16e", "imgs")
FOUNTAIN_CAMERA = Camera(768, 512, 689.87, 691.04, 379.80, 251.33)
KITCHEN_CAMERA = Camera(640, 480, 525.5, 525.5, 319.5, 239.5)
TURNING_CAMERA = Camera(
    640, 480, 517.3, 516.5, 318.6, 255.3, "radial-tangential", (0.2624, -0.9531, -0.0054, 0.0026, 1.1633)
)


@dataclass
class Case:
    """A reference, and images with their true `reference_from_camera`."""

    camera: Camera
    image: np.ndarray
    range_m: np.ndarray | None
    queries: list
    query_camera: Camera | None = None


def downloads():
    if "EDGEPOSE_DOWNLOADS" not in os.environ:
        pytest.skip("needs EDGEPOSE_DOWNLOADS, a folder for public data")
    return Path(os.environ["EDGEPOSE_DOWNLOADS"])


def fetched(source):
    return source.fetched(downloads())


def cabins(shifted, first_seed=20, count=11, queries=20):
    """Each image has its own people, luggage and daylight."""
    bearings = CAMERA.bearings(CAMERA.pixel_grid())
    for seed in range(first_seed, first_seed + count):
        cabin, rng = make_cabin(seed), np.random.default_rng([seed, shifted])
        poses = [cabin.vehicle_from_camera] + [cabin.moved_camera(rng, shifted) for _ in range(queries)]
        shots = [Stage(cabin, cabin.load(rng)).photograph(bearings, pose, random_daylight(rng), rng) for pose in poses]
        truths = [(shot.image, poses[0].inverse() @ pose) for shot, pose in zip(shots, poses, strict=True)]
        yield Case(CAMERA, shots[0].image, shots[0].range_m, truths[1:])


def dimmed(path, rng):
    grey = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
    return (grey * rng.uniform(0.25, 0.45) + rng.normal(0, 2, grey.shape)).clip(0, 255).astype(np.uint8)


def nearby(camera, frames, range_of, references, queries=10):
    """`frames` are paths and poses. Queries are within 0.3 m and 30 degrees, and over five frames away."""
    rng = np.random.default_rng(0)
    for number in references:
        moves = [
            (path, frames[number][1].inverse() @ pose) for n, (path, pose) in enumerate(frames) if abs(n - number) > 5
        ]
        moves = [each for each in moves if np.less(each[1].distance_to(Pose.identity()), (0.3, np.radians(30))).all()]
        chosen = [moves[i] for i in rng.permutation(len(moves))[:queries]]
        yield Case(camera, dimmed(frames[number][0], rng), range_of(number), [(dimmed(p, rng), t) for p, t in chosen])


def kitchen_frames():
    root, poses = fetched(KITCHEN), {}
    for line in (fetched(KITCHEN_POSES) / "redkitchen_train.txt").read_text().splitlines():
        name, w, x, y, z, *position, _ = line.split()
        if name.startswith("seq-01/"):
            poses[root / name[7:].replace("png", "jpg")] = Pose.from_quaternion(position, [x, y, z, w]).inverse()
    return sorted(poses.items())


def kitchen_range(path):
    """The depth camera has a longer focal length, and sits beside the colour one."""
    depth = cv2.imread(str(path).replace("color.jpg", "depth.png"), cv2.IMREAD_ANYDEPTH)
    v, u = np.nonzero((depth > 0) & (depth < 10_000))
    points = np.column_stack([(u - 320) / 585, (v - 240) / 585, np.ones(len(u))]) * depth[v, u, None] / 1000
    points = Pose.from_quaternion([-0.0256, 0, 0.002], [0.0041, -0.0039, -0.0014, 1]).apply(points)
    x, y = np.rint(KITCHEN_CAMERA.project(points)).clip(0, (639, 479)).astype(int).T
    range_m = np.full(depth.shape, np.nan, np.float32)
    np.fmin.at(range_m, (y, x), np.linalg.norm(points, axis=1))
    return range_m


def kitchen(first=10):
    frames = kitchen_frames()
    return nearby(KITCHEN_CAMERA, frames, lambda n: kitchen_range(frames[n][0]), range(first, 1000, 50))


def turning_frames():
    root = fetched(TURNING)
    table = np.loadtxt(root / "groundtruth.txt")
    rows = [line.split() for line in (root / "rgbd_assoc.txt").read_text().splitlines()]
    truths = [table[np.abs(table[:, 0] - float(row[0])).argmin()] for row in rows]
    frames = [(root / row[1], Pose.from_quaternion(t[1:4], t[4:])) for row, t in zip(rows, truths, strict=True)]
    return frames, [root / row[3] for row in rows]


def fountain_frames():
    tables = [np.loadtxt(path, skiprows=4, max_rows=4) for path in sorted(fetched(FOUNTAIN_POSES).glob("*.camera"))]
    poses = [Pose.from_quaternion(table[3], Pose(table[:3], table[3]).quaternion) for table in tables]
    return list(zip(sorted(fetched(FOUNTAIN).glob("*.png")), poses, strict=True))


def swings(frames, starts, degrees=60):
    """The numbers of up to 24 frames from each start, to the first that looks `degrees` away within 300 frames."""
    for start in starts:
        angles = np.degrees(
            np.arccos([pose.rotation[:, 2] @ frames[start][1].rotation[:, 2] / 1.000001 for _, pose in frames])
        )
        (ends,) = np.nonzero(angles[start : start + 300] >= degrees)
        if len(ends):
            yield np.unique(np.linspace(start, start + ends[0], 24).round().astype(int)).tolist()


def turning(first=10):
    frames, depths = turning_frames()
    along_axis = TURNING_CAMERA.bearings(TURNING_CAMERA.pixel_grid())[..., 2]

    def range_of(number):
        depth = cv2.imread(str(depths[number]), cv2.IMREAD_ANYDEPTH)
        return np.where(depth > 0, depth / 5000 / along_axis, np.nan).astype(np.float32)

    return nearby(TURNING_CAMERA, frames, range_of, range(first, len(frames), 36))


def fisheye_stereo():
    """The truth is a calibration from the chessboard in the images."""
    images = [
        [cv2.imread(str(fetched(FISHEYE) / f"{side}{n}.jpg"), 0) for n in range(1, 30)] for side in ("left", "right")
    ]
    board = np.zeros((1, 54, 3))
    board[0, :, :2] = np.mgrid[:9, :6].T.reshape(-1, 2) * 0.02423
    found = [[cv2.findChessboardCornersSB(image, (9, 6))[1] for image in pair] for pair in zip(*images, strict=True)]
    found = [pair for pair in found if pair[0] is not None and pair[1] is not None]
    cameras, boards, size = [], [], images[0][0].shape[::-1]
    home = cv2.fisheye if hasattr(cv2.fisheye, "CALIB_FIX_SKEW") else cv2
    flags = home.CALIB_RECOMPUTE_EXTRINSIC | home.CALIB_FIX_SKEW | home.CALIB_USE_INTRINSIC_GUESS
    for side in range(2):
        corners = [pair[side].reshape(1, -1, 2).astype(float) for pair in found]
        guess = np.array([[230.0, 0, size[0] / 2], [0, 230, size[1] / 2], [0, 0, 1]]), np.zeros(4)
        _, k, d, turns, shifts = cv2.fisheye.calibrate([board] * len(found), corners, size, *guess, flags=flags)
        cameras.append(Camera(*size, k[0, 0], k[1, 1], k[0, 2], k[1, 2], "fisheye", tuple(d.ravel())))
        boards.append([Pose(cv2.Rodrigues(r)[0], t.ravel()) for r, t in zip(turns, shifts, strict=True)])
    steps = [Pose.identity().step_to(left @ right.inverse()) for left, right in zip(*boards, strict=True)]
    truth = Pose.identity().moved(np.median(steps, axis=0))
    return [Case(cameras[0], left, None, [(right, truth)], cameras[1]) for left, right in zip(*images, strict=True)]
