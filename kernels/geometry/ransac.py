"""A camera's pose from matches of bearings and 3D points, many of them wrong: P3P in RANSAC."""

from dataclasses import dataclass

import numpy as np

from edgepose.kernels.arrays import Bools, Floats, Ints
from edgepose.kernels.geometry.p3p import Triple, p3p
from edgepose.kernels.geometry.pose import Pose, Prior, covariance_in_parent
from edgepose.kernels.geometry.refine import find_inliers, refine, score
from edgepose.kernels.geometry.small import column, dot, unit
from edgepose.kernels.jit import inline, kernel

MIN_INLIERS = 6
_LOCAL_INLIERS = 150  # are enough for local optimisation
_PREVIEW = 128  # A hypothesis is tried on this many matches before it earns the rest.
_TICKETS = 2048


@dataclass(frozen=True)
class Solution:
    world_from_camera: Pose
    information: Floats  # on a step in the camera's frame
    inliers: Bools
    iterations: int

    @property
    def covariance(self) -> Floats:
        """Of `Pose.moved` steps."""
        return covariance_in_parent(self.world_from_camera, self.information)


def solve_pose(
    bearings: Floats,
    points: Floats,
    threshold_rad: float,
    prior: Prior | None = None,
    confidence: float = 0.9999,
    max_iterations: int = 10_000,
    seed: int = 0,
) -> Solution | None:
    """From unit `bearings` and world `points`, both (n, 3). None if no pose has `MIN_INLIERS`.

    The search stops once a better pose would have been drawn with that `confidence`. A prior is the first hypothesis,
    and hypotheses beyond its bounds are dropped unscored. Matches with a NaN are outliers.
    """
    if bearings.shape != points.shape or points.shape[1:] != (3,):
        raise ValueError(f"bearings {bearings.shape} and points {points.shape} must both be (n, 3)")
    order, rays, offsets, centre = _shuffled(_doubles(bearings), _doubles(points), seed)
    if len(order) < MIN_INLIERS:
        return None
    transform, radius_m, angle_rad = _bounds(prior, centre)
    iterations = _search(transform, rays, offsets, threshold_rad, radius_m, angle_rad, confidence, max_iterations, seed)
    information = refine(transform, rays, offsets, len(order), threshold_rad, 20)
    inliers = np.zeros(len(points), np.bool_)
    inliers[order] = find_inliers(transform, rays, offsets, threshold_rad)
    if np.count_nonzero(inliers) < MIN_INLIERS:
        return None
    rotation = transform[:, :3].T.copy()
    pose = Pose(rotation, centre - rotation @ transform[:, 3])
    return Solution(pose, information, inliers, iterations)


def draw_poses(bearings: Floats, points: Floats, weights: Floats, prior: Prior, draws: int, seed: int = 0) -> Floats:
    """RANSAC's hypotheses (m, 3, 4), for a caller with a better score than a count of inliers.

    Matches are drawn in proportion to their `weights`. The prior comes first.
    """
    if len(weights) < 3:
        return _bounds(prior, np.zeros(3))[0][None]
    rays, offsets = _lottery(_doubles(bearings), _doubles(points), _doubles(weights))
    return _draw_all(rays, offsets, *_bounds(prior, np.zeros(3)), draws, seed)


def _doubles(array: Floats) -> Floats:
    return np.ascontiguousarray(array, np.float64)


def _bounds(prior: Prior | None, centre: Floats) -> tuple[Floats, float, float]:
    if prior is None:
        return np.eye(3, 4), np.inf, np.pi
    transform = Pose(prior.pose.rotation, prior.pose.position - centre).inverse().matrix[:3]
    return transform, float(prior.radius_m), float(prior.angle_rad)


@inline
def _random_below(state: Ints, end: int) -> int:
    state[0] = state[0] * 6364136223846793005 + 1442695040888963407
    return (state[0] >> 33 & 0x7FFFFFFF) * end >> 31


@kernel
def _shuffled(bearings: Floats, points: Floats, seed: int) -> tuple[Ints, Floats, Floats, Floats]:
    """The finite matches in random order, so that the first few are a fair preview, and centred, to fit float32."""
    state, order, count = np.full(1, seed + 1), np.empty(len(points), np.int64), 0
    for i in range(len(points)):
        if abs(dot(bearings[i], points[i])) < np.inf:
            place = _random_below(state, count + 1)
            order[count] = order[place]
            order[place], count = i, count + 1
    centre, sample = np.zeros(3), np.empty(min(count, 15))
    rays, offsets = np.empty((3, count), np.float32), np.empty((3, count), np.float32)
    for axis in range(3 if count else 0):
        for i in range(len(sample)):
            sample[i] = points[order[i], axis]
        centre[axis] = np.sort(sample)[len(sample) // 2]
        for i in range(count):
            rays[axis, i], offsets[axis, i] = bearings[order[i], axis], points[order[i], axis] - centre[axis]
    return order[:count], rays, offsets, centre


@kernel
def _lottery(bearings: Floats, points: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The matches, each as often as its weight earns."""
    rays, offsets = np.empty((3, _TICKETS), np.float32), np.empty((3, _TICKETS), np.float32)
    price, i, paid = weights.sum() / _TICKETS, 0, weights[0]
    for ticket in range(_TICKETS):
        while paid < (ticket + 0.5) * price and i < len(weights) - 1:
            i, paid = i + 1, paid + weights[i + 1]
        for axis in range(3):
            rays[axis, ticket], offsets[axis, ticket] = bearings[i, axis], points[i, axis]
    return rays, offsets


@inline
def _three(array: Floats, i: int, j: int, k: int) -> Triple:
    d = np.float64
    return (
        (d(array[0, i]), d(array[1, i]), d(array[2, i])),
        (d(array[0, j]), d(array[1, j]), d(array[2, j])),
        (d(array[0, k]), d(array[1, k]), d(array[2, k])),
    )


@kernel
def _draw(
    bearings: Floats, points: Floats, prior: Floats, radius_m: float, angle: float, state: Ints, out: Floats
) -> int:
    """Solves one random triple, writes the poses that fit the prior to `out`, and returns how many."""
    count = points.shape[1]
    i, j, k = _random_below(state, count), _random_below(state, count), _random_below(state, count)
    rays, kept = _three(bearings, i, j, k), 0
    for n in range(p3p((unit(rays[0]), unit(rays[1]), unit(rays[2])), _three(points, i, j, k), out)):
        trace, squared_m = 0.0, 0.0
        for axis in range(3):
            trace += dot(column(out[n], axis), column(prior, axis))
            squared_m += (
                dot(column(out[n], axis), column(out[n], 3)) - dot(column(prior, axis), column(prior, 3))
            ) ** 2
        if squared_m <= radius_m**2 and trace >= 1 + 2 * np.cos(angle) - 1e-9:
            _assign(out[kept], out[n])
            kept += 1
    return kept


@inline
def _assign(target: Floats, source: Floats) -> None:
    for i in range(3):
        for j in range(4):
            target[i, j] = source[i, j]


@kernel
def _draw_all(
    bearings: Floats, points: Floats, prior: Floats, radius_m: float, angle: float, draws: int, seed: int
) -> Floats:
    state, transforms, count = np.full(1, seed + 1), np.empty((4 * draws + 1, 3, 4)), 1
    _assign(transforms[0], prior)
    for _ in range(draws):
        count += _draw(bearings, points, prior, radius_m, angle, state, transforms[count:])
    return transforms[:count]


@kernel
def _search(
    best: Floats,
    bearings: Floats,
    points: Floats,
    threshold: float,
    radius_m: float,
    angle: float,
    confidence: float,
    max_iterations: int,
    seed: int,
) -> int:
    """Starts from the prior in `best`, leaves the best pose there, and returns the number of triples drawn."""
    count, preview = points.shape[1], min(points.shape[1], _PREVIEW)
    state, prior, candidates = np.full(1, seed + 2), best.copy(), np.empty((4, 3, 4))
    _assign(candidates[0], prior)
    found, iteration, needed = int(radius_m < np.inf), 0, float(max_iterations)
    best_cost, best_raw_cost, least_in_preview = np.inf, np.inf, 0.0
    while True:
        for candidate in candidates[:found]:
            if score(candidate, bearings, points, preview, threshold)[1] < least_in_preview:
                continue
            cost, inliers = score(candidate, bearings, points, count, threshold)
            if cost >= best_raw_cost:
                continue
            # Unrefined poses compete with each other, or a refined one would shut out a better pose's rough start.
            best_raw_cost, expected = cost, inliers * preview / count
            least_in_preview = expected - 3 * np.sqrt(expected)
            if inliers >= MIN_INLIERS:
                subset = min(count, _LOCAL_INLIERS * count // inliers)
                refine(candidate, bearings, points, subset, 2 * threshold, 2)
                refine(candidate, bearings, points, subset, threshold, 2)
                cost, inliers = score(candidate, bearings, points, count, threshold)
            if cost < best_cost:
                best_cost = cost
                _assign(best, candidate)
                all_inliers = min(max(inliers / count, 1e-3) ** 3, 1 - 1e-12)
                needed = min(np.log1p(-confidence) / np.log1p(-all_inliers), max_iterations)
        if iteration >= needed:
            return iteration
        found, iteration = _draw(bearings, points, prior, radius_m, angle, state, candidates), iteration + 1
