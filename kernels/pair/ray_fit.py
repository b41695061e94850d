"""Fits a camera's pose to sightings of points that lie on known rays, at ranges that are known only roughly.

A point has the ray's origin o and direction d, and a range r. The error of log r is s z + B c: z is the point's own,
and the six c are shared, because guessed ranges are wrong over whole regions. Its sighting is a bearing b and a 2x3
matrix A (`sightings.py`), at a time t from -1/2 to 1/2 of a rolling shutter's readout, in which the scene turns by w.
With the noise scale k:

    p = exp(t w) camera_from_world (o + d r exp(-s z - B c))
    e = A p / (k b.p)                                   the reprojection error, in standard deviations
    chi2 = |e|^2 + z^2
    minimise |c|^2 + |w / 3 degrees|^2 + the sum of chi2 / (1 + chi2 / 9)        (Geman and McClure's loss)

Each iteration is a reweighted Gauss-Newton step of bundle adjustment, with the points eliminated by their Schur
complement (Triggs et al., "Bundle Adjustment: A Modern Synthesis", 2000). A step x holds a shift u and a turn a, which
move p to about p + u + a x p, and then changes of w and c. With J = de/dx, g = de/dz, n = 1 + |g|^2 and
m = (1 + chi2 / 9)^-2:

    z <- z - (g.e + z) / n                              first, at most twice, and kept within +-4
    H = sum m J' (I - g g' / n) J + the priors' information
    H x = -sum m J' (e - g (g.e + z) / n) - the priors' gradient - v sum m d(log n)/dx / 2

s / sqrt(n) is the standard deviation that is left of log r. It, H, z and chi2 are from before the last step.

The last term is Laplace's, from integrating each z out, and H gets its curvature in u. Without it, a longer shift with
a turn against it would always cost less, because that lets smaller z explain the same errors of the guesses. So that it
cancels just that bias, whatever s was told, v is the variance that the z are seen to have:

    v = sum m z^2 / sum m (1 - 1 / n)

With exact ranges this is PnP. With loose ones it is the epipolar constraint, with a scale from the ranges' mean. A pure
rotation is not degenerate: without parallax g is zero, and the prior holds z.

The method is local, so a start that is many standard deviations off needs noise scales that begin large. Ranges must be
positive. A point with b.p <= 0, or whose sighting is NaN, is left out and has an infinite chi2.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from edgepose.kernels.arrays import Floats, Ints
from edgepose.kernels.geometry.pose import Pose
from edgepose.kernels.geometry.small import Vector, along, cross, dot, scaled, solve_symmetric, take_step, transformed
from edgepose.kernels.jit import inline, kernel
from edgepose.kernels.pair.facets import turned

INLIER = 11.0  # as a chi-square
SOFTNESS = 9.0  # of Geman and McClure's loss, in the same unit
SHAPES = 6
MAX_VARIANCE = 2.0  # v
USUAL_READOUT_RAD = np.radians(3.0)  # of w
_MAX_RANGE_ERROR = 4.0
_UNKNOWNS = 9 + SHAPES
_PRIORS = np.array([1e-3] * 6 + [USUAL_READOUT_RAD**-2] * 3 + [1.0] * SHAPES)
_SETTLED = 0.5  # the fall in the loss, under which a step is not repeated

# The unknowns that a fit may change.
GLOBAL_SHUTTER = np.array([*range(6), *range(9, _UNKNOWNS)])
ROLLING_SHUTTER = np.arange(_UNKNOWNS)
READOUT_ONLY = np.arange(6, 9)
RANGES_ONLY = np.arange(0)


@dataclass(frozen=True)
class Rays:
    origins: Floats  # (n, 3)
    directions: Floats  # (n, 3), of unit length
    ranges_m: Floats
    log_range_sigmas: Floats  # s
    shapes: Floats  # B: (n, SHAPES)

    @property
    def points(self) -> Floats:
        return self.origins + self.directions * self.ranges_m[:, None]


@dataclass(frozen=True)
class ViewState:
    world_from_camera: Pose  # at the middle row
    readout: Floats = field(default_factory=lambda: np.zeros(3))  # w
    shape: Floats = field(default_factory=lambda: np.zeros(SHAPES))  # c


@dataclass(frozen=True)
class RayFit:
    state: ViewState
    free: Ints  # the unknowns that were fitted
    normal: Floats  # H of all unknowns, with the right-hand side that the last step left as one more row
    chi_squares: Floats  # of each sighting: |e|^2 + z^2
    range_errors: Floats  # z
    ranges_m: Floats  # that they lead to
    log_range_sigmas: Floats  # that are left

    @property
    def world_from_camera(self) -> Pose:
        return self.state.world_from_camera

    @property
    def readout_rad(self) -> float:
        return math.hypot(*self.state.readout.tolist())

    @cached_property
    def spread(self) -> Floats:
        """The covariance of the free unknowns, of which the first six are a step in the camera's frame."""
        return np.linalg.inv(self.normal.take(self.free, axis=0).take(self.free, axis=1))

    @cached_property
    def covariance(self) -> Floats:
        """Of the pose, in the world."""
        turn = np.zeros((6, 6))
        turn[:3, :3] = turn[3:, 3:] = self.world_from_camera.rotation
        return turn @ self.spread[:6, :6] @ turn.T

    @cached_property
    def released(self) -> Floats:
        """The next step, were every unknown free."""
        return solve_symmetric(self.normal, self.normal[_UNKNOWNS, :_UNKNOWNS])

    @property
    def readout_chi_square(self) -> float:
        """How strongly the sightings speak for a turn during the readout: Rao's test if w was held, or else Wald's."""
        if len(self.free) < _UNKNOWNS:
            return float(self.released @ self.normal[_UNKNOWNS, :_UNKNOWNS])
        return float(self.state.readout @ solve_symmetric(self.spread[6:9, 6:9].copy(), self.state.readout))


def fit_rays(
    rays: Rays, sightings: Floats, times: Floats, start: ViewState, noise_scales: Floats, free: Ints = GLOBAL_SHUTTER
) -> RayFit:
    """`sightings` are from `LensTable`. Each iteration takes them to be `noise_scales[k]` times as uncertain."""
    transform, pose = np.zeros((3, 4)), start.world_from_camera
    transform[:, :3] = pose.rotation.T
    extras = np.concatenate([start.readout, start.shape])
    given = (rays.origins - pose.position, rays.directions, rays.ranges_m, rays.log_range_sigmas, rays.shapes)
    normal, points = _fit(transform, extras, *given, sightings, times, noise_scales, free)
    pose = Pose(transform[:, :3].T.copy(), pose.position - transform[:, 3] @ transform[:, :3])
    return RayFit(ViewState(pose, extras[:3], extras[3:]), free, normal, *points)


@inline
def row_of(array: Floats, i: int, k: int) -> Vector:
    return (array[i, k, 0], array[i, k, 1], array[i, k, 2])


@inline
def reprojection(sightings: Floats, i: int, towards: Vector, per_noise: float) -> tuple[float, float, Vector, Vector]:
    """e, and its gradients by the point. They are NaN if that is behind the bearing."""
    seen, first, second = row_of(sightings, i, 0), row_of(sightings, i, 1), row_of(sightings, i, 2)
    depth = dot(seen, towards)
    per_depth = 1 / depth if depth > 0 else np.nan
    e_a, e_b, gain = dot(first, towards) * per_depth, dot(second, towards) * per_depth, per_depth * per_noise
    return (
        e_a * per_noise,
        e_b * per_noise,
        scaled(along(first, seen, -e_a), gain),
        scaled(along(second, seen, -e_b), gain),
    )


@kernel
def _fit(
    transform: Floats,
    extras: Floats,
    origins: Floats,
    directions: Floats,
    ranges: Floats,
    sigmas: Floats,
    shapes: Floats,
    sightings: Floats,
    times: Floats,
    noise_scales: Floats,
    free: Ints,
) -> tuple[Floats, Floats]:
    """In place. Each point gives two rows of a least-squares problem, from which its z is projected out."""
    count, size = len(ranges), _UNKNOWNS + 1
    normal, rows, points = np.zeros((size, size)), np.zeros((size, 2 * count)), np.zeros((4, count))
    own, volume, settled_at = np.empty((2, size)), np.empty((4, size)), np.inf
    for noise_scale in noise_scales:
        if noise_scale == settled_at:
            continue
        volume[:], scatter, observed = 0, 0.0, 1e-9  # Laplace's term: its curvature in u, and then its gradient
        for i in range(count):
            turn, z, shared = scaled(extras, times[i]), points[1, i], 0.0
            origin = turned(transformed(transform, (origins[i, 0], origins[i, 1], origins[i, 2])), turn)
            ray = (directions[i, 0], directions[i, 1], directions[i, 2])
            ray = turned((dot(transform[0], ray), dot(transform[1], ray), dot(transform[2], ray)), turn)
            for k in range(SHAPES):
                shared += shapes[i, k] * extras[3 + k]
            for again in range(3):
                nearness = np.exp(sigmas[i] * z + shared) / ranges[i]
                towards = along(ray, origin, nearness)
                e_a, e_b, slope_a, slope_b = reprojection(sightings, i, towards, 1 / noise_scale)
                near_a, near_b = nearness * dot(slope_a, origin), nearness * dot(slope_b, origin)
                by_a, by_b = sigmas[i] * near_a, sigmas[i] * near_b
                certainty, pull = 1 + by_a**2 + by_b**2, by_a * e_a + by_b * e_b + z
                if again == 2 or not pull * pull > 0.01 * certainty:
                    break
                z = min(max(z - pull / certainty, -_MAX_RANGE_ERROR), _MAX_RANGE_ERROR)
            chi_square, root = e_a**2 + e_b**2 + z**2, np.sqrt(certainty)
            if not chi_square < np.inf:
                points[0, i], points[1, i], points[2, i], points[3, i] = np.inf, 0, ranges[i], sigmas[i]
                rows[:, 2 * i : 2 * i + 2] = 0
                continue
            points[0, i], points[1, i], points[2, i], points[3, i] = chi_square, z, 1 / nearness, sigmas[i] / root
            turn_a, turn_b = cross(towards, slope_a), cross(towards, slope_b)
            for k in range(3):
                own[0, k], own[0, 3 + k], own[0, 6 + k] = nearness * slope_a[k], turn_a[k], times[i] * turn_a[k]
                own[1, k], own[1, 3 + k], own[1, 6 + k] = nearness * slope_b[k], turn_b[k], times[i] * turn_b[k]
            for k in range(SHAPES):
                own[0, 9 + k], own[1, 9 + k] = near_a * shapes[i, k], near_b * shapes[i, k]
            own[0, _UNKNOWNS], own[1, _UNKNOWNS] = by_a * z - e_a, by_b * z - e_b
            weight, drop = 1 / (1 + chi_square / SOFTNESS), 1 / (certainty + root)  # (I - drop g g')^2 = I - g g' / n
            seen, per_volume = weight**2 * (1 - 1 / certainty), sigmas[i] * (weight / certainty) ** 2
            scatter, observed = scatter + (weight * z) ** 2, observed + seen
            for k in range(3):
                volume[3, k] += per_volume * certainty * (by_a * own[0, k] + by_b * own[1, k])
                for j in range(3):
                    volume[j, k] += per_volume * sigmas[i] * (own[0, j] * own[0, k] + own[1, j] * own[1, k])
            for k in range(SHAPES):
                volume[3, 9 + k] += seen * shapes[i, k]
            for k in range(size):
                coupling = by_a * own[0, k] + by_b * own[1, k]
                volume[3, k] -= per_volume * (certainty - 1) * coupling  # g changes with z, which follows x.
                taken = drop * coupling
                rows[k, 2 * i] = weight * (own[0, k] - by_a * taken)
                rows[k, 2 * i + 1] = weight * (own[1, k] - by_b * taken)
        _gram(rows, normal)
        variance = min(scatter / observed, MAX_VARIANCE)
        for k in range(_UNKNOWNS):
            normal[_UNKNOWNS, k] -= variance * volume[3, k]
            for j in range(3):
                normal[j, k] += variance * volume[j, k]
        settled_at = noise_scale if _step(normal, free, transform, extras) < _SETTLED else np.inf
    return normal, points


@kernel
def _gram(rows: Floats, normal: Floats) -> None:
    for j in range(len(rows)):
        for k in range(j + 1):
            first, second, total = rows[j], rows[k], 0.0
            for i in range(len(first)):
                total += first[i] * second[i]
            normal[j, k] = normal[k, j] = total


@kernel
def _step(normal: Floats, free: Ints, transform: Floats, extras: Floats) -> float:
    """Adds the priors, and moves the unknowns that are free. Returns the fall in the loss that it expects."""
    for k in range(_UNKNOWNS):
        normal[k, k] += _PRIORS[k]
        normal[_UNKNOWNS, k] -= _PRIORS[k] * extras[k - 6] if k >= 6 else 0.0
    part, step, fall = np.empty((len(free) + 1, len(free))), np.zeros(_UNKNOWNS), 0.0
    for k in range(len(free)):
        part[len(free), k] = normal[_UNKNOWNS, free[k]]
        for j in range(len(free)):
            part[j, k] = normal[free[j], free[k]]
    solved = solve_symmetric(part, part[len(free)])
    for k in range(len(free)):
        step[free[k]], fall = solved[k], fall + solved[k] * part[len(free), k]
        for j in range(_UNKNOWNS):
            normal[_UNKNOWNS, j] -= normal[j, free[k]] * solved[k]
    take_step(transform, step)
    for k in range(len(extras)):
        extras[k] += step[6 + k]
    return fall
