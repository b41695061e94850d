import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgepose.kernels.geometry.pose import LOOKING_FORWARD, Pose
from edgepose.kernels.lidar.correlation import correlate, image_words, map_words, to_planes
from edgepose.kernels.lidar.patches import FINE, LEVELS
from edgepose.kernels.lidar.surface_climb import blur_weights, climb
from edgepose.kernels.lidar.surface_scores import least_localisability, score_poses
from edgepose.kernels.lidar.surfaces import OUTLIER_SHARE, Surfaces, _to_likelihood, find_peaks

TRUTH = Pose.identity().moved(np.array([0.1, -0.05, 0.2, 0.004, -0.003, 0.005])).matrix[:3]
FOCAL = 180.0


@given(st.sampled_from(LEVELS), st.integers(-60, 60), st.integers(-40, 40))
def test_correlation_agrees_with_opencv_also_beyond_the_images_edges(level, left, top):
    on_map, on_image = np.random.default_rng(0).normal(size=(2, 24, 40, level.channels)).astype(np.float32)
    size = level.patch_cells
    scores = correlate(on_map, to_planes(on_image), np.array([[5, 3]]), np.array([[left, top]]), size, 16, 32)[0]
    window = np.pad(on_image, ((100, 100), (100, 100), (0, 0)))[100 + top :, 100 + left :][: 15 + size, : 31 + size]
    pairs = zip(np.moveaxis(window, 2, 0), np.moveaxis(on_map[3 : 3 + size, 5 : 5 + size], 2, 0), strict=True)
    assert scores == pytest.approx(sum(cv2.matchTemplate(a.copy(), b.copy(), cv2.TM_CCORR) for a, b in pairs), abs=1e-3)


@pytest.mark.parametrize("level", LEVELS, ids=lambda level: level.name)
def test_correlation_in_8_bits_is_that_in_floats_but_for_a_constant(level):
    on_map, on_image = np.random.default_rng(0).normal(size=(2, 24, 40, level.channels)).astype(np.float32)
    on_map[3:11, 5:13, :2], on_image[:8, :, :2] = 5, 5  # the largest products, side by side
    layout = np.array([[5, 3]]), np.array([[-6, -4]]), level.patch_cells, 16, 32
    (words, map_step), (planes, image_step) = map_words(on_map), image_words(on_image)
    exact = correlate(on_map, to_planes(on_image), *layout)
    errors = map_step * image_step * correlate(words, planes, *layout) - exact
    assert np.abs(errors - errors.mean()).max() < 0.005 * np.ptp(exact)


def test_likelihoods_are_a_softmax_over_the_cells_that_are_seen():
    rng, visible = np.random.default_rng(0), np.ones((30, 40), bool)
    visible[20:, 25:] = False
    scores, firsts = rng.integers(-900, 900, (4, 8, 16), np.int32), np.array([[2, 2], [-5, 3], [4, 4], [20, 17]])
    seen = np.array([np.pad(visible, 20)[20 + y :, 20 + x :][:8, :16] for x, y in firsts])
    weights = np.exp(0.01 * scores) * seen
    shares = weights / weights.sum((1, 2), keepdims=True) * seen.sum((1, 2), keepdims=True)
    wanted = np.where(seen, (1 - OUTLIER_SHARE) * shares + OUTLIER_SHARE, 1.5)
    promised = _to_likelihood(scores, 0.01, firsts, visible, cv2.integral(visible.view(np.uint8)), 1.5)
    assert scores.view(np.float32) == pytest.approx(wanted, rel=1e-3)
    assert promised == pytest.approx((wanted * np.log(wanted)).mean((1, 2)).sum(), rel=2e-3)


def surfaces_of(kind):
    """Each patch has a peak where TRUTH puts it, or a ridge through there: along a random edge, or along the road."""
    rng = np.random.default_rng(0)
    points = np.column_stack([rng.uniform((-0.8, -0.25), (0.8, 0.25), (300, 2)), np.ones(300)])
    points *= rng.uniform(8, 40, (300, 1))
    seen = Pose.from_matrix(TRUTH).apply(points)
    landing, origins = FOCAL * seen[:, :2] / seen[:, 2:], np.rint(FOCAL * points[:, :2] / points[:, 2:]) - (16, 12)
    offsets = np.stack(np.meshgrid(np.arange(32), np.arange(24)), -1) - (landing - origins)[:, None, None]
    along = {"peaks": np.zeros((300, 2)), "edges": rng.normal(size=(300, 2)), "road": landing}[kind]
    along = along / np.maximum(np.linalg.norm(along, axis=1, keepdims=True), 1e-9)
    likelihood = np.exp(-((offsets**2).sum(-1) - (offsets * along[:, None, None]).sum(-1) ** 2) / 2)
    likelihood = 0.1 + 0.9 * likelihood / likelihood.mean(axis=(1, 2), keepdims=True)
    drifts = np.zeros((2, 2, 300), "f4")
    return Surfaces(
        points.T.astype("f4", "C"), origins.T.astype("f4", "C"), FOCAL, likelihood.astype("f4"), drifts, 0.0
    )


@pytest.mark.parametrize("kind", ["peaks", "edges"])
def test_climbing_finds_the_pose_even_from_edges_alone(kind):
    surfaces, transform = surfaces_of(kind), np.eye(3, 4)
    climb(surfaces, transform, np.zeros(0), blur_weights(1.5, 1, 1, 0.7, 0.7, 0.7), np.ones(6))
    assert transform == pytest.approx(TRUTH, abs=2e-3)
    found, start = score_poses(surfaces, np.stack([transform, np.eye(3, 4)]), 1)
    assert found > start + 100


def test_peaks_point_at_the_true_bearings():
    surfaces = surfaces_of("peaks")
    owners, bearings, _ = find_peaks(surfaces, 1, FINE.unseen)
    seen = Pose.from_matrix(TRUTH).apply(surfaces.points.T[owners])
    assert len(owners) == 300
    assert bearings == pytest.approx(seen / np.linalg.norm(seen, axis=1, keepdims=True), abs=0.4 / FOCAL)


def test_the_likelihood_granted_outside_the_image_is_no_peak():
    surfaces = surfaces_of("peaks")
    surfaces.likelihood[:100] = 16
    assert find_peaks(surfaces, 1, 16.0)[0].tolist() == list(range(100, 300))


def test_lines_along_the_road_give_no_localisability_along_it_and_peaks_give_some_everywhere():
    rotation = LOOKING_FORWARD.moved(np.array([0, 0, 0, 0, 0, 0.5])).rotation
    heading, each = least_localisability(surfaces_of("road"), TRUTH, rotation)
    assert heading == pytest.approx(0.5, abs=0.02)
    assert abs(each.mean()) < 0.03
    assert least_localisability(surfaces_of("peaks"), TRUTH, rotation)[1].mean() > 0.5
