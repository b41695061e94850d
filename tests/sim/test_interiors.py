import cv2
import numpy as np

from edgepose import Camera
from edgepose.sim.cabin_sensor import random_fisheye
from edgepose.sim.interior import AnyInterior, Interior


def test_random_lenses_cover_110_to_190_degrees():
    across = []
    for seed in range(40):
        lens = random_fisheye(np.random.default_rng(seed))
        ends = lens.bearings(np.array([[0, lens.cy], [lens.width - 1, lens.cy]]))
        across.append(np.degrees(np.arccos(ends[:, 2]).sum()))
    assert 108 < min(across) < 120
    assert 180 < max(across) < 192


def test_a_dark_cabin_keeps_its_exposure_so_near_things_are_brighter():
    interior = AnyInterior(0, 0.15, empty=True)
    far, near = (interior.shot(interior.moved(0, 0, z, 0, 0, 0)) for z in (0, 0.3))
    height, width = far.image.shape
    middle = np.s_[height // 3 : -height // 3, width // 3 : -width // 3]
    assert np.median(far.image) < 30
    assert near.image[middle].mean() > 1.15 * far.image[middle].mean()


def test_a_carried_camera_goes_far_and_stays_out_of_the_trim():
    interior = AnyInterior(1, 0.05)
    poses = [interior.carried(0.7, 80) for _ in range(40)]
    assert 0.5 < max(pose.distance_to(interior.mount)[0] for pose in poses) <= 0.7
    assert min(np.nanmin(interior.shot(pose).range_m) for pose in poses) > 0.05


def test_a_rolling_shutter_sees_each_row_from_its_own_pose():
    interior = Interior(0, camera=Camera(64, 49, 40.0, 40.0, 31.5, 24.0))
    rolled = interior.shot(interior.mount, (0.04, 0, 0, 0, 20, 0)).range_m
    for row, share in ((0, -0.5), (24, 0), (48, 0.5)):
        still = interior.shot(interior.moved(0.04 * share, 0, 0, 0, 20 * share, 0)).range_m
        assert np.allclose(rolled[row], still[row], atol=1e-4, equal_nan=True)
    assert cv2.norm(np.nan_to_num(rolled[0]), np.nan_to_num(still[0])) > 0.1
