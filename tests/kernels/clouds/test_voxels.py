import numpy as np
import pytest

from edgepose.kernels.clouds.voxels import COLUMNS, COUNT, INTENSITY, merge_by_key, place_points, to_steps


def voxels_of(points, intensity):
    keys, rows = np.empty(len(points), np.int64), np.empty((len(points), COLUMNS), np.float32)
    count = place_points(points, intensity.astype(np.float32), np.zeros(3), keys, rows)
    return merge_by_key(keys[:count], rows[:count])


@pytest.mark.parametrize(("count", "outlier_m"), [(5000, 1), (5000, 90_000), (60_000, 1)])
def test_each_voxel_holds_the_mean_of_its_points_however_far_apart_they_lie(count, outlier_m):
    rng = np.random.default_rng(0)
    points = np.vstack([rng.uniform(-0.6, 0.6, (count, 3)), np.full(3, outlier_m + 0.05)])
    intensity = rng.random(len(points))
    keys, means = voxels_of(np.vstack([points, [np.nan, 0, 0]]), np.append(intensity, 1))
    _, owners, counts = np.unique(np.floor(points / 0.1), axis=0, return_inverse=True, return_counts=True)
    assert (np.diff(keys) > 0).all() and sorted(means[:, COUNT]) == sorted(counts)
    assert np.sort(means[:, INTENSITY]) == pytest.approx(
        np.sort(np.bincount(owners.ravel(), intensity) / counts), abs=1e-6
    )


def test_a_tile_keeps_its_points_and_has_one_coarse_point_in_each_block():
    cells = np.unique(np.random.default_rng(0).integers(240, 256, size=(2000, 3)), axis=0)
    keys, means = voxels_of((cells + 0.25) * 0.1, cells[:, 0])
    xyz, ranks, coarse = to_steps(keys, means, np.sort(means[:, INTENSITY])[np.arange(1, 256) * len(keys) // 256])
    assert np.array_equal(np.unique(xyz.T, axis=0), cells * 256 + 64)
    assert len(np.unique(xyz[:, :coarse].T >> 9, axis=0)) == coarse == len(np.unique(cells >> 1, axis=0))
    assert ranks == pytest.approx((xyz[0] // 256 - 239.5) * 16, abs=10)
