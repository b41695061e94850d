"""Measures a camera's mount, time offset, focal length and readout time, from a drive with known vehicle poses.

An image stamped t is taken from `vehicle(t - offset) @ mount`. Its fit, in the vehicle's frame, is a step z from the
mount so far. With u the camera's rate of motion, and S what the optics do to the fit, the corrections d give

    z = d_mount - u d_offset - S d_optics

and each fit also has its own evidence on d_optics. At a constant u, the offset is one with the mount.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from edgepose.kernels.arrays import Bools, Floats
from edgepose.kernels.geometry.pose import Pose
from edgepose.maps.readers.pose_file import Trajectory
from edgepose.maps.readers.recordings.recording import Shot
from edgepose.runtime.estimators.lidar.basins import ROUGH
from edgepose.runtime.estimators.lidar.localizer import Localizer
from edgepose.runtime.estimators.request import Optics, Request, Start

_MOUNT, _OFFSET, _FOCAL, _READOUT = slice(0, 6), 6, 7, 8  # in a correction
_OPTICS = slice(_FOCAL, _READOUT + 1)
_WIDEST = np.array([10.0] * 3 + [1.0] * 6)  # a prior that only keeps the equations solvable
_KNOWN = np.array([np.inf] * 6 + [0.015, 0.015, 0.010])  # With a larger standard deviation, a value is left as it was.
_SHARED = np.array([0.04] * 3 + [np.radians(0.07)] * 3 + [0.002, 0.002, 0.002])  # errors that no drive averages out
_NEAR = np.diag(np.square([0.2] * 3 + [np.radians(0.5)] * 3))
_LEAST_FRAMES, _LEAST_AGREEING_SHARE = 8, 0.7
_OUTLIER = 22.5  # squared standard deviations: 99.9 % with six degrees of freedom
_ALIKE_M, _LEAST_WEIGHT = 3.0, 0.02  # Frames within this much road share their errors, and so count as one.
_RATE_S = 0.05
_STRETCHES, _ITERATIONS, _MOST_PASSES, _SETTLED = 6, 10, 6, 0.25


@dataclass(frozen=True)
class Calibration:
    vehicle_from_camera: Pose
    time_offset_s: float = 0.0  # by which the stamps are late
    focal_scale: float = 1.0
    readout_s: float = 0.0

    @property
    def scalars(self) -> Floats:
        return np.array([self.time_offset_s, self.focal_scale, self.readout_s])

    def corrected(self, step: Floats) -> "Calibration":
        return Calibration(self.vehicle_from_camera.moved(step[_MOUNT]), *(self.scalars + step[_OFFSET:]).tolist())


@dataclass(frozen=True)
class Calibrated:
    """A standard deviation is None if the drive does not show that value, which is then as it was given."""

    calibration: Calibration
    mount_sigmas: Floats  # along and about the vehicle's axes
    time_offset_sigma_s: float | None
    focal_sigma: float | None
    readout_sigma_s: float | None
    frames: int  # that agree
    speed_mps: float  # their mean


@dataclass(frozen=True)
class _Equations:
    """`values = jacobians @ correction`, for each frame: six rows for its pose, and two for its optics."""

    values: Floats
    jacobians: Floats
    informations: Floats
    places: Floats  # of the vehicle

    def solve(self, weights: Floats, is_free: Bools, held: Floats) -> tuple[Floats, Floats]:
        """The correction, which is `held` where it is not free, and the variances of the free part."""
        free, correction = self.jacobians[..., is_free], np.where(is_free, 0.0, held)
        weighted = np.einsum("n,nij,nik->njk", weights, free, self.informations)
        covariance = np.linalg.inv((weighted @ free).sum(axis=0) + np.diag(_WIDEST[is_free] ** -2))
        correction[is_free] = covariance @ np.einsum("njk,nk->j", weighted, self.values - self.jacobians @ correction)
        return correction, covariance.diagonal()

    def misses(self, correction: Floats) -> Floats:
        """Of the poses, in squared standard deviations."""
        residuals = (self.values - self.jacobians @ correction)[:, _MOUNT]
        return np.einsum("ni,nij,nj->n", residuals, self.informations[:, _MOUNT, _MOUNT], residuals)


def calibrate_camera(
    localizer: Localizer, shots: Callable[[], Iterable[Shot]], map_from_vehicle: Trajectory, given: Calibration
) -> Calibrated:
    """The `given` mount may be 2 m and 10 degrees off. A fit leans towards its start, so it is repeated until it rests.

    Raises `ValueError` if the images do not give one calibration.
    """
    found = given
    for number in range(_MOST_PASSES):
        equations = _equations(_sightings(localizer, shots(), map_from_vehicle, found, _NEAR if number else ROUGH))
        back = np.r_[np.zeros(6), given.scalars - found.scalars]
        is_known = _robust_fit(equations, np.full(len(_KNOWN), True), back)[1] < _KNOWN
        correction, sigmas = _robust_fit(equations, is_known, back)
        found = found.corrected(correction)
        if number and (np.abs(correction[is_known]) < _SETTLED * sigmas).all():
            break
    agreeing, count = int(np.count_nonzero(equations.misses(correction) < _OUTLIER)), len(equations.values)
    if agreeing < _LEAST_AGREEING_SHARE * count:
        raise ValueError(
            f"only {agreeing} of {count} images agree on one mount; "
            "are the poses good to a few centimetres in this map?"
        )
    known = dict(zip(np.flatnonzero(is_known).tolist(), sigmas.tolist(), strict=True))
    speed_mps = float(np.linalg.norm(equations.jacobians[:, :3, _OFFSET], axis=1).mean())
    return Calibrated(
        found, sigmas[_MOUNT], known.get(_OFFSET), known.get(_FOCAL), known.get(_READOUT), agreeing, speed_mps
    )


def _sightings(
    localizer: Localizer, shots: Iterable[Shot], path: Trajectory, so_far: Calibration, covariance: Floats
) -> Iterator[tuple[Floats, ...]]:
    """Each valid frame's part of the `_Equations`."""
    mount = so_far.vehicle_from_camera
    for stamp, load in shots:
        before, vehicle, after = (path.between(stamp - so_far.time_offset_s + step) for step in (-_RATE_S, 0, _RATE_S))
        if vehicle is None:
            continue
        before_camera, after_camera = (vehicle.inverse() @ (pose or vehicle) @ mount for pose in (before, after))
        rate = before_camera.step_to(after_camera) / (_RATE_S * (1 + bool(before and after)))
        optics = Optics(so_far.focal_scale, so_far.readout_s, tuple((rate.reshape(2, 3) @ mount.rotation).flat))
        result = localizer.measure(load(), Request(stamp, (Start.around(vehicle @ mount, covariance),), optics=optics))
        estimate, evidence = result.estimate, result.optics
        if estimate.pose is None or estimate.covariance is None or evidence is None:
            continue
        turn, jacobian, information = np.kron(np.eye(2), vehicle.rotation.T), np.zeros((8, 9)), np.zeros((8, 8))
        jacobian[:6], jacobian[6:, _OPTICS] = np.c_[np.eye(6), -rate, -turn @ evidence.sensitivity], np.eye(2)
        information[:6, :6], information[6:, 6:] = (
            np.linalg.inv(turn @ estimate.covariance @ turn.T),
            evidence.information,
        )
        liked = evidence.estimate - (optics.focal_scale, optics.readout_s)
        yield np.r_[mount.step_to(vehicle.inverse() @ estimate.pose), liked], jacobian, information, vehicle.position


def _equations(sightings: Iterable[tuple[Floats, ...]]) -> _Equations:
    rows = list(sightings)
    if len(rows) < _LEAST_FRAMES:
        raise ValueError(
            f"{len(rows)} images were localised, and {_LEAST_FRAMES} are needed; "
            "the rough mount must be within 2 m and 10 degrees, and the poses in the map's frame"
        )
    return _Equations(*map(np.array, zip(*rows, strict=True)))


def _robust_fit(equations: _Equations, is_free: Bools, held: Floats) -> tuple[Floats, Floats]:
    """The correction, and the free part's standard deviations: by the fit or by a jackknife, whichever is larger."""
    spacing_m = np.linalg.norm(np.gradient(equations.places, axis=0), axis=1)
    shares = np.clip(spacing_m / _ALIKE_M, _LEAST_WEIGHT, 1)
    correction = np.r_[np.median(equations.values[:, _MOUNT], axis=0), 0, 0, 0]
    for _ in range(_ITERATIONS):
        weights = shares / (1 + equations.misses(correction) / _OUTLIER) ** 2
        correction, variances = equations.solve(weights, is_free, held)
    stretches = np.arange(len(weights)) * _STRETCHES // len(weights)
    without = [equations.solve(weights * (stretches != each), is_free, held)[0] for each in range(_STRETCHES)]
    jackknife = (_STRETCHES - 1) * np.var(without, axis=0)[is_free]
    return correction, np.sqrt(np.maximum(variances, jackknife) + _SHARED[is_free] ** 2)
