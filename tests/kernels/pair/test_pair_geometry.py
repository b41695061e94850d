import cv2
import numpy as np
import poselib
import pytest
from scipy.optimize import least_squares
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from edgepose import Camera, Pose
from edgepose.kernels.geometry.averaging import average_poses
from edgepose.kernels.pair.bundle import Bundle, adjust
from edgepose.kernels.pair.contrast import Atlas, contrasts
from edgepose.kernels.pair.facets import Facets, Projector
from edgepose.kernels.pair.landmarks import find_corners, image_circle, place_corners
from edgepose.kernels.pair.patch_search import Target, cut_patches, search_patches
from edgepose.kernels.pair.ray_fit import GLOBAL_SHUTTER, INLIER, ROLLING_SHUTTER, SHAPES, Rays, ViewState, fit_rays
from edgepose.kernels.pair.retrieval import differences
from edgepose.kernels.pair.sightings import LensTable

FISHEYE = Camera(640, 480, 205.0, 210.0, 319.5, 239.5, "fisheye", (-0.01, 0.002, 0.0, 0.0))
PINHOLE = Camera(640, 480, 500.0, 500.0, 319.5, 239.5)
ANNEALING = np.array([200.0, 50, 20, 8, 4, 2, 1, 1, 1, 1, 1, 1])


def test_a_sighting_measures_errors_in_standard_deviations_of_its_pixel():
    rng = np.random.default_rng(0)
    pixels, errors = rng.uniform(100, 400, (50, 2)), rng.normal(0, 0.3, (50, 2))
    sightings = LensTable.of(FISHEYE).sightings(pixels, np.tile([4.0, 1.0, 2.0], (50, 1)))
    assert np.abs(FISHEYE.project(sightings[:, 0]) - pixels).max() < 0.02
    measured = np.einsum("nij,nj->ni", sightings[:, 1:], FISHEYE.bearings(pixels + errors))
    assert (measured**2).sum(axis=1) == pytest.approx(
        ((errors @ [[4, 1], [1, 2]]) * errors).sum(axis=1), rel=0.1, abs=0.03
    )


def test_warped_patches_are_found_to_a_fraction_of_a_pixel_in_other_light():
    rng = np.random.default_rng(0)
    image = cv2.resize(rng.uniform(0, 255, (120, 160)), (640, 480), interpolation=cv2.INTER_CUBIC).clip(0, 255)
    warp = cv2.getRotationMatrix2D((320.3, 240), 35, 1.2)
    other = cv2.warpAffine(image, warp, (640, 480), flags=cv2.INTER_CUBIC) * np.linspace(0.2, 0.6, 640)
    centres = rng.uniform((220, 160), (420, 320), (100, 2))
    truth, warps = centres @ warp[:, :2].T + warp[:, 2], np.tile(np.linalg.inv(warp[:, :2]), (100, 1, 1))
    patches = cut_patches([Atlas.of(contrasts(image.astype(np.uint8)))], np.zeros(100, int), centres, warps, 0)
    target = Target.of(contrasts(other.astype(np.uint8))[0])
    found = search_patches(patches, target, 0, truth + rng.uniform(-5, 5, (100, 2)), (16, 16))
    assert np.less(np.percentile(np.linalg.norm(found.pixels - truth, axis=1), [50, 95]), [0.3, 1]).all()
    assert not search_patches(patches, target, 0, truth + 5000, (16, 16)).scores.any()


def test_a_dim_soft_edge_has_landmarks_that_hold_across_it_and_not_along_it():
    rng, across = np.random.default_rng(0), np.array([0.8, 0.6])

    def edge(offset, gain):
        grey = 3 + gain * (1 + np.tanh((PINHOLE.pixel_grid() @ across - offset) / 3))
        return np.rint(grey + rng.normal(0, 0.3, grey.shape)).astype(np.uint8)

    centres = find_corners(image := edge(400, 12), np.ones(image.shape, bool), 30)
    assert len(centres) == 30 and np.abs(centres @ across - 400).max() < 9  # half a patch, and the blur
    patches = cut_patches([Atlas.of(contrasts(image))], np.zeros(30, int), centres, np.tile(np.eye(2), (30, 1, 1)), 0)
    found = search_patches(patches, Target.of(contrasts(edge(403, 7))[0]), 0, centres, (16, 16))
    assert np.median(np.abs((found.pixels - centres) @ across - 3)) < 0.5
    (x, y), information = across, np.median(found.information, axis=0)
    assert information @ (x * x, 2 * x * y, y * y) > 10 * information @ (y * y, -2 * x * y, x * x)


@pytest.mark.parametrize("camera", [FISHEYE, PINHOLE])
def test_facets_are_shown_where_the_lens_puts_them_at_their_rows_time(camera):
    rng, readout = np.random.default_rng(0), np.radians([3.0, -6, 2])
    pixels = rng.uniform(60, 420, (50, 1, 2)) + np.array([[0, 0], [1, 0], [0, 1]])
    turns = Rotation.from_rotvec(-(pixels[:, 0, 1:] / camera.height - 0.5) * readout).as_matrix()
    facets = Facets(np.zeros((50, 3)), np.einsum("nij,nkj->nki", turns, camera.bearings(pixels)).copy())
    projector = Projector.of(camera, LensTable.of(camera).knots)
    numbers, shown, warps = projector.show(facets, np.ones(50), Pose.identity(), readout, 1.0)
    assert len(numbers) == 50 and np.abs(shown - pixels[:, 0]).max() < 0.4 and np.abs(warps - np.eye(2)).max() < 0.03


def sighted(rng, truth, sigma, readout=(0, 0, 0)):
    directions, guessed_m = PINHOLE.bearings(rng.uniform((150, 100), (490, 380), (300, 2))), rng.uniform(1, 3, 300)
    ranges_m = guessed_m * np.exp(rng.normal(0, sigma, 300))
    points, times = truth.inverse().apply(directions * ranges_m[:, None]), np.zeros(300)
    for _ in range(4):
        pixels = PINHOLE.project(Rotation.from_rotvec(times[:, None] * readout).apply(points))
        times = pixels[:, 1] / PINHOLE.height - 0.5
    pixels += rng.normal(0, 0.3, (300, 2))
    pixels[:60] += rng.uniform(5, 15, (60, 2)) * rng.choice([-1, 1], (60, 2))
    rays = Rays(np.zeros((300, 3)), directions, guessed_m, np.full(300, sigma), np.zeros((300, SHAPES)))
    return rays, pixels, (LensTable.of(PINHOLE).sightings(pixels, np.tile([0.3**-2, 0, 0.3**-2], (300, 1))), times)


def test_a_turn_during_the_readout_is_noticed_and_measured():
    truth, readout = Pose.identity().moved(np.array([0.2, -0.05, 0.05, 0.02, -0.05, 0.1])), np.radians([4.0, -8, 3])
    rays, _, sightings = sighted(np.random.default_rng(0), truth, 0.01, readout)
    fit = fit_rays(rays, *sightings, ViewState(truth), ANNEALING, ROLLING_SHUTTER)
    assert np.abs(fit.state.readout - readout).max() < np.radians(0.2) and fit.readout_chi_square > 1000
    assert np.less(fit.world_from_camera.distance_to(truth), (0.003, 0.002)).all()
    rays, _, sightings = sighted(np.random.default_rng(0), truth, 0.01)
    assert fit_rays(rays, *sightings, ViewState(truth), ANNEALING, GLOBAL_SHUTTER).readout_chi_square < 12


def test_bundle_adjustment_agrees_with_scipy():
    """The guesses are far better than they are told to be, so that Laplace's term vanishes."""
    rng, hosts = np.random.default_rng(0), np.arange(30) % 3
    steps = np.vstack([np.zeros(6), rng.normal(0, 0.1, (2, 6))])
    bearings, logs = FISHEYE.bearings(rng.uniform(150, 400, (30, 2))), rng.normal(0, 0.2, 30)
    landmarks, views = np.nonzero(hosts[:, None] != np.arange(3))

    def pixels_of(steps, logs):
        turns = Rotation.from_rotvec(steps[:, 3:])
        points = steps[hosts, :3] + turns[hosts].apply(bearings * np.exp(logs)[:, None])
        return FISHEYE.project(turns[views].inv().apply(points[landmarks] - steps[views, :3]))

    pixels, guesses = pixels_of(steps, logs) + rng.normal(0, 0.05, (60, 2)), logs + rng.normal(0, 0.02, 30)

    def misses(x):
        errors = pixels_of(np.append(np.zeros(6), x[:12]).reshape(3, 6), x[12:]) - pixels
        return np.append(errors / 0.3, (x[12:] - guesses) / 0.1)

    theirs = least_squares(misses, np.append(steps[1:], logs)).x
    sightings = LensTable.of(FISHEYE).sightings(pixels, np.tile([0.3**-2, 0, 0.3**-2], (60, 1)))
    starts = [Pose.identity().moved(1.05 * step) for step in steps]
    priors = [(pose, np.full(6, sigma)) for pose, sigma in zip(starts, (1e-7, 1e3, 1e3), strict=True)]
    bundle = Bundle(hosts, bearings, guesses, np.full(30, 0.1), landmarks.copy(), views.copy(), sightings)
    ours = adjust(bundle, starts, guesses, priors, ANNEALING[2:])
    assert np.ravel([Pose.identity().step_to(pose) for pose in ours.poses[1:]]) == pytest.approx(theirs[:12], abs=2e-4)
    assert ours.logs == pytest.approx(theirs[12:], abs=3e-3)


def test_with_exact_ranges_it_agrees_with_poselib():
    truth = Pose.identity().moved(np.array([0.2, -0.05, 0.05, 0.02, -0.05, 0.1]))
    rays, pixels, sightings = sighted(np.random.default_rng(0), truth, 1e-6)
    fit = fit_rays(rays, *sightings, ViewState(truth.moved(np.full(6, 0.01))), ANNEALING)
    lens = {"model": "PINHOLE", "width": 640, "height": 480, "params": [500, 500, 319.5, 239.5]}
    theirs = poselib.estimate_absolute_pose(pixels, rays.points, lens, {"max_reproj_error": 1.5}, {})[0]
    assert max(fit.world_from_camera.distance_to(Pose(theirs.R, theirs.t).inverse())) < 5e-4
    assert (fit.chi_squares[:60] > INLIER).all() and (fit.chi_squares[60:] < INLIER).mean() > 0.97


@pytest.mark.parametrize("shift", [0.0, 0.2])
def test_with_loose_ranges_it_is_never_degenerate_and_its_covariance_is_true(shift):
    truth, sigmas = Pose.identity().moved(np.array([shift, 0, 0, 0.02, -0.05, 0.1])), []
    for seed in range(20):
        rays, _, sightings = sighted(np.random.default_rng(seed), truth, 0.25)
        fit = fit_rays(rays, *sightings, ViewState(truth.moved(np.full(6, 0.003))), ANNEALING[3:])
        assert np.less(fit.world_from_camera.distance_to(truth), (0.015, 0.005)).all()
        sigmas.append(fit.world_from_camera.squared_sigmas_to(truth, fit.covariance))
    assert 2 < np.median(sigmas) < 14


def by_ray_fit(rays, sightings, times, start):
    return fit_rays(rays, sightings, times, ViewState(start), np.ones(12)).world_from_camera


def by_bundle_adjustment(rays, sightings, _, start):
    numbers, logs = np.arange(len(sightings)), np.log(rays.ranges_m)
    bundle = Bundle(0 * numbers, rays.directions, logs, rays.log_range_sigmas, numbers, 0 * numbers + 1, sightings)
    priors = [(Pose.identity(), np.full(6, 1e-7)), (start, np.ones(6))]
    return adjust(bundle, [Pose.identity(), start], logs, priors, np.ones(12)).poses[1]


@pytest.mark.parametrize("fitted", [by_ray_fit, by_bundle_adjustment])
def test_poor_guesses_of_the_ranges_do_not_pass_for_a_longer_shift_with_a_turn_against_it(fitted):
    """Without Laplace's term, the mean is 11 mm and 0.3 degrees off."""
    truth, errors = Pose(np.eye(3), np.array([0.05, 0, 0])), []
    for seed in range(20):
        rays, _, sightings = sighted(np.random.default_rng(seed), truth, 0.25)
        errors.append(truth.step_to(fitted(rays, *sightings, truth)))
    assert np.abs(np.mean(errors, axis=0)).max() < 0.0015


@pytest.mark.parametrize("on_a_line", [False, True])
def test_averaging_rejects_outliers_and_takes_keyframes_on_a_line(on_a_line):
    rng, truth = np.random.default_rng(0), Pose.from_quaternion([0.5, 0, 0], [0.5, 0.5, 0.5, 0.5])
    origins = np.linspace([-4, 0, 0], [5, 0, 0], 10) if on_a_line else rng.normal(0, 3, (10, 3))
    ends = origins + (truth.position - origins) * rng.uniform(0.7, 1.3, (10, 1))
    poses = [Pose(truth.rotation, end).moved(rng.normal(0, 0.02, 6)) for end in ends]
    poses[:4] = [pose.moved(rng.normal(0, [5] * 3 + [1] * 3)) for pose in poses[:3]] + [
        poses[3].moved(9 * np.eye(6)[1])
    ]
    assert np.less(average_poses(poses, origins, np.ones(10)).distance_to(truth), (0.2, 0.04)).all()


def test_differences_are_hamming_distances():
    bits = np.random.default_rng(0).integers(2, size=(20, 640), dtype=np.uint8)
    signatures = np.packbits(bits, axis=1).view("<u8")
    assert differences(signatures, signatures[0]) == pytest.approx(640 * cdist(bits[:1], bits, "hamming")[0])


@pytest.mark.filterwarnings("error")
def test_a_hole_at_the_images_edge_takes_the_guess_at_the_measured_scale():
    guessed_m, measured_m = np.full((480, 640), 2, np.float32), np.full((480, 640), 6, np.float32)
    measured_m[:100] = np.nan
    pixels = np.array([[320.0, 0], [639, 50], [320, 50], [320, 479]])
    landmarks = place_corners(PINHOLE, pixels, guessed_m, 0.25, measured_m)
    assert landmarks.ranges_m == pytest.approx(6)
    assert landmarks.log_range_sigmas == pytest.approx([0.25, 0.25, 0.25, 0.015])


def test_a_fisheyes_dark_rim_is_left_out():
    grey = cv2.circle(np.full((480, 640), 4, np.uint8), (320, 240), 230, 120, -1)
    inside = image_circle(FISHEYE, grey)
    assert inside[240, 320 + 195] and not inside[240, 320 + 220]
    assert image_circle(FISHEYE, np.full((480, 640), 120, np.uint8)).all()
