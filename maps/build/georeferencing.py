"""Lays a path from odometry onto GNSS fixes, and says how far the result can be trusted.

Level positions are complex numbers, so that a placement is `fix = turn * position + shift`, with |turn| = 1. It starts
as the least quantile of the misses (Rousseeuw, 1984), which fixes that jump cannot pull, and ends as least squares on
the fixes that agree with it.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edgepose.kernels.arrays import Bools, Floats, Ints
from edgepose.kernels.geometry.pose import Pose, rotation_from_vector
from edgepose.maps.coordinates import Projection, utm_of
from edgepose.maps.readers.pose_file import Trajectory
from edgepose.maps.readers.recordings.recording import GnssFix
from edgepose.maps.store.provenance import GnssFit

_Level = NDArray[np.complex128]

_LEAST_SPREAD_M = 3.0  # of the path, or its heading is not known
_MAX_MISS_M = 3.0
_LEAST_AGREEING = 0.75
_SIGMAS_95 = 2.45  # in two dimensions
_TRIALS, _REFITS = 300, 10
_QUANTILE = 40  # per cent. Under a half, so that two equal groups give one group's fit, and none between them.


@dataclass(frozen=True)
class Placement:
    crs: str
    utm_from_path: Pose


def fit_to_fixes(path: Trajectory, fixes: Iterable[GnssFix]) -> tuple[GnssFit | None, Placement | None]:
    """There is no fit if no fix was taken on the path, and no placement if the fit has a refusal."""
    pairs = [(fix, pose.position) for fix in fixes if (pose := path.between(fix.stamp))]
    if not pairs:
        return None, None
    degrees = np.array([(fix.latitude, fix.longitude) for fix, _ in pairs])
    crs = utm_of(*np.percentile(degrees, 50, axis=0, method="nearest").tolist())
    projection = Projection(crs)
    utm = np.nan_to_num([projection.position(*place) for place in degrees], nan=0, posinf=0, neginf=0)
    positions = np.array([position for _, position in pairs])
    ours, theirs = positions[:, :2] @ [1, 1j], utm @ [1, 1j]

    turn, shift, agree = _consensus(ours, theirs)
    misses_m, spread_m = np.abs(turn * ours + shift - theirs), float(ours[agree].std())
    rises_m = np.array([fix.altitude_m for fix, _ in pairs], float) - positions[:, 2]
    rises_m = rises_m[agree & np.isfinite(rises_m)]
    rise_m = float(np.median(rises_m) if len(rises_m) else -positions[:, 2].mean())

    # A receiver's error changes over minutes, so more fixes do not average it away.
    sigma_m = float(np.median([fix.sigma_m for fix, _ in pairs]))
    fit = GnssFit(
        fixes=len(pairs),
        agreeing=int(agree.sum()),
        median_miss_m=_percentile(misses_m, 50),
        p95_miss_m=_percentile(misses_m, 95),
        max_miss_m=_percentile(misses_m, 100),
        p95_height_miss_m=_percentile(np.abs(rises_m - rise_m), 95) if len(rises_m) else None,
        receiver_sigma_m=round(sigma_m, 2),
        trusted_to_m=round(float(np.hypot(_SIGMAS_95 * sigma_m, np.percentile(misses_m, 95))), 2),
        heading_sigma_deg=round(float(np.degrees(np.arctan2(np.hypot(sigma_m, np.median(misses_m)), spread_m))), 2),
        refusal=_refusal(agree, spread_m),
    )
    utm_from_path = Pose(rotation_from_vector([0, 0, np.angle(turn)]), np.array([shift.real, shift.imag, rise_m]))
    return fit, None if fit.refusal else Placement(crs, utm_from_path)


def _consensus(ours: _Level, theirs: _Level) -> tuple[complex, complex, Bools]:
    """The turn, the shift, and the fixes that they were fitted to."""

    def misses_m(chosen: Ints | Bools) -> Floats:
        turn, shift = _least_squares(ours[chosen], theirs[chosen])
        return np.abs(turn * ours + shift - theirs)

    trials = np.random.default_rng(0).integers(len(ours), size=(_TRIALS, 2))
    # A vehicle that stands fits any turn, so the quantile is taken along the way and not over time.
    way_m = np.abs(np.diff(ours, prepend=ours[0])).cumsum()
    spaced = np.searchsorted(way_m, np.linspace(0, way_m[-1], len(ours)))
    misses = misses_m(min(trials, key=lambda pair: np.percentile(misses_m(pair)[spaced], _QUANTILE)))
    for _ in range(_REFITS):
        agree = misses <= max(_MAX_MISS_M, float(misses.min()))
        misses = misses_m(agree)
    return *_least_squares(ours[agree], theirs[agree]), agree


def _least_squares(ours: _Level, theirs: _Level) -> tuple[complex, complex]:
    turn = np.exp(1j * np.angle(np.vdot(ours - ours.mean(), theirs - theirs.mean())))
    return turn, theirs.mean() - turn * ours.mean()


def _refusal(agree: Bools, spread_m: float) -> str | None:
    if agree.mean() < _LEAST_AGREEING:
        return f"only {agree.mean():.0%} of the fixes lie within {_MAX_MISS_M:.0f} m of the path"
    return None if spread_m > _LEAST_SPREAD_M else "the path is too short to give a heading"


def _percentile(values_m: Floats, percent: float) -> float:
    return round(float(np.percentile(values_m, percent)), 2)
