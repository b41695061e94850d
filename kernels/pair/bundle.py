"""Bundle adjustment of a few views, and of the ranges of landmarks that lie on rays of those views.

A landmark of the view h has a bearing d there, and a log range l with the prior l0 +- s. The view t sights it as in
`ray_fit.py`. With the views' rotations R and positions p:

    v = R_t' (R_h d + (p_h - p_t) exp(-l))
    e = A v / b.v
    minimise the sum of |e|^2 / (1 + |e|^2 / 9), of ((l - l0) / s)^2, and of the poses' priors

Each iteration first moves every l alone, and then takes a Gauss-Newton step of the poses, as `Pose.moved` does, with
the landmarks eliminated by their Schur complement (Triggs et al., "Bundle Adjustment: A Modern Synthesis", 2000).
That step has Laplace's term too, which `ray_fit.py` explains.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edgepose.kernels.arrays import Floats, Ints
from edgepose.kernels.geometry.pose import Pose
from edgepose.kernels.geometry.small import Vector, along, cross, dot, scaled, solve_symmetric
from edgepose.kernels.jit import inline, kernel
from edgepose.kernels.pair.ray_fit import MAX_VARIANCE, SOFTNESS, reprojection, row_of

_MAX_LOG_STEP = 0.3
_LEAST_DOUBT = 0.03  # the share of a range's prior variance that is left, under which Laplace's term is not curved


@dataclass(frozen=True)
class Bundle:
    hosts: Ints  # for each landmark: h
    bearings: Floats  # d
    prior_logs: Floats  # l0
    prior_sigmas: Floats  # s
    landmarks: Ints  # for each sighting, in rising order
    views: Ints  # t
    sightings: Floats


@dataclass(frozen=True)
class Adjusted:
    poses: list[Pose]
    information: Floats  # on all poses' steps
    logs: Floats
    sigmas: Floats  # of each log range, were the poses exact
    chi_squares: Floats  # of each sighting


def adjust(
    bundle: Bundle, poses: Sequence[Pose], logs: Floats, priors: Sequence[tuple[Pose, Floats]], noise_scales: Floats
) -> Adjusted:
    """Each pose has a prior, with its six standard deviations. There is an iteration for each noise scale."""
    poses, logs, weights = list(poses), logs.copy(), np.concatenate([sigmas for _, sigmas in priors]) ** -2.0
    ends = np.searchsorted(bundle.landmarks, np.arange(len(logs) + 1))
    given = (
        bundle.hosts,
        bundle.bearings,
        bundle.prior_logs,
        bundle.prior_sigmas,
        ends,
        bundle.views,
        bundle.sightings,
    )
    variance = 0.0
    for noise_scale in noise_scales:
        frames = np.array([[*pose.rotation, pose.position] for pose in poses])
        normal, right, volume, sigmas, chi_squares = _reduce(frames, logs, *given, 1 / noise_scale, variance)
        scatter = np.sum(((logs - bundle.prior_logs) / bundle.prior_sigmas) ** 2)
        variance = min(float(scatter / (np.sum(1 - (sigmas / bundle.prior_sigmas) ** 2) + 1e-9)), MAX_VARIANCE)
        right -= variance * volume
        normal = np.tril(normal) + np.tril(normal, -1).T + np.diag(weights)
        right += weights * np.concatenate([pose.step_to(prior) for pose, (prior, _) in zip(poses, priors, strict=True)])
        poses = [
            pose.moved(step) for pose, step in zip(poses, solve_symmetric(normal, right).reshape(-1, 6), strict=True)
        ]
    return Adjusted(poses, normal, logs, sigmas, chi_squares)


@inline
def _to_world(frames: Floats, view: int, vector: Vector) -> Vector:
    x, y, z = row_of(frames, view, 0), row_of(frames, view, 1), row_of(frames, view, 2)
    return (dot(x, vector), dot(y, vector), dot(z, vector))


@inline
def _to_view(frames: Floats, view: int, vector: Vector) -> Vector:
    x, y, z = row_of(frames, view, 0), row_of(frames, view, 1), row_of(frames, view, 2)
    return along(along(scaled(x, vector[0]), y, vector[1]), z, vector[2])


@kernel
def _reduce(
    frames: Floats,
    logs: Floats,
    hosts: Ints,
    bearings: Floats,
    prior_logs: Floats,
    prior_sigmas: Floats,
    ends: Ints,
    views: Ints,
    sightings: Floats,
    per_noise: float,
    variance: float,
) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    """Moves `logs` in place, and gives the poses' normal equations, of which only the lower triangle counts."""
    size = 6 * len(frames)
    normal, right, sigmas = np.zeros((size, size)), np.zeros(size), prior_sigmas.copy()
    chi_squares, row, coupling = np.full(len(views), np.inf), np.empty(12), np.zeros(size)
    involved, volume = np.empty(len(frames), np.bool_), np.zeros(size)
    for i in range(len(logs)):
        if ends[i] == ends[i + 1]:
            logs[i] = prior_logs[i]
            continue
        host, certainty, pull = hosts[i], 1.0, 0.0
        ray = _to_world(frames, host, (bearings[i, 0], bearings[i, 1], bearings[i, 2]))
        involved[:], coupling[:] = False, 0
        for again in range(3):
            logs[i] -= min(max(pull / certainty, -_MAX_LOG_STEP), _MAX_LOG_STEP)
            doubt = 1 / (certainty * prior_sigmas[i] ** 2)
            stiffness = variance * doubt / certainty
            nearness, certainty = np.exp(-logs[i]), prior_sigmas[i] ** -2
            pull = certainty * (logs[i] - prior_logs[i])
            for n in range(ends[i], ends[i + 1]):
                view = views[n]
                aside = scaled(along(row_of(frames, host, 3), row_of(frames, view, 3), -1.0), nearness)
                towards = along(ray, aside, 1.0)
                e_a, e_b, slope_a, slope_b = reprojection(sightings, n, _to_view(frames, view, towards), per_noise)
                if not e_a**2 + e_b**2 < np.inf:
                    continue
                chi_squares[n] = e_a**2 + e_b**2
                weight = (1 + chi_squares[n] / SOFTNESS) ** -2
                for error, own_slope in ((e_a, slope_a), (e_b, slope_b)):
                    slope = _to_world(frames, view, own_slope)
                    by_log = -dot(slope, aside)
                    certainty, pull = certainty + weight * by_log**2, pull + weight * by_log * error
                    if again == 2:
                        host_turn, view_turn = cross(ray, slope), cross(slope, towards)
                        for k in range(3):
                            row[k], row[3 + k] = nearness * slope[k], host_turn[k]
                            row[6 + k], row[9 + k] = -nearness * slope[k], view_turn[k]
                        _add_row(normal, right, coupling, row, host, view, weight, error, by_log)
                        if doubt > _LEAST_DOUBT:
                            row[3:6], row[9:] = 0, 0
                            _add_row(normal, right, coupling, row, host, view, weight * stiffness, 0.0, 0.0)
                        involved[host] = involved[view] = True
        sigmas[i] = certainty**-0.5
        for j in range(size):
            if involved[j // 6]:
                share = coupling[j] / certainty
                right[j] += share * pull
                volume[j] += share * ((j % 6 >= 3) - (sigmas[i] / prior_sigmas[i]) ** 2)
                for k in range(j + 1):
                    normal[j, k] -= share * coupling[k]
    return normal, right, volume, sigmas, chi_squares


@inline
def _add_row(
    normal: Floats,
    right: Floats,
    coupling: Floats,
    row: Floats,
    host: int,
    view: int,
    weight: float,
    error: float,
    by_log: float,
) -> None:
    for j in range(12):
        at, weighted = 6 * host + j if j < 6 else 6 * view + j - 6, weight * row[j]
        right[at] -= weighted * error
        coupling[at] += weighted * by_log
        for k in range(6):
            normal[at, 6 * host + k] += weighted * row[k]
            normal[at, 6 * view + k] += weighted * row[6 + k]
