"""Rigid transforms in plain NumPy. A pose is named `parent_from_child`."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from edgepose.kernels.arrays import Floats


def cross_matrix(vector: Floats) -> Floats:
    x, y, z = vector.tolist()
    return np.array([[0.0, -z, y], [z, 0.0, -x], [-y, x, 0.0]])


# These four use Python's own floats, which at this size is several times faster than arrays.
def rotation_from_quaternion(xyzw: ArrayLike) -> Floats:
    x, y, z, w = np.asarray(xyzw, dtype=np.float64).tolist()
    squared = x * x + y * y + z * z + w * w
    k = 2 / squared if squared else math.nan
    return np.array(
        [
            [1 - k * (y * y + z * z), k * (x * y - z * w), k * (x * z + y * w)],
            [k * (x * y + z * w), 1 - k * (x * x + z * z), k * (y * z - x * w)],
            [k * (x * z - y * w), k * (y * z + x * w), 1 - k * (x * x + y * y)],
        ]
    )


def quaternion_from_rotation(rotation: Floats) -> Floats:
    """The unit quaternion x, y, z, w with w >= 0."""
    (a, b, c), (d, e, f), (g, h, i) = rotation.tolist()
    outer = (  # 4 q q^T, whose largest row gives q with the least rounding
        (1 + a - e - i, b + d, c + g, h - f),
        (b + d, 1 - a + e - i, f + h, c - g),
        (c + g, f + h, 1 - a - e + i, d - b),
        (h - f, c - g, d - b, 1 + a + e + i),
    )
    row = outer[max(range(4), key=lambda k: outer[k][k])]
    return np.array(row) / math.copysign(math.hypot(*row), row[3])


def rotation_from_vector(vector: ArrayLike) -> Floats:
    x, y, z = np.asarray(vector, dtype=np.float64).tolist()
    angle = math.hypot(x, y, z)
    gain = math.sin(angle / 2) / angle if angle else 0.0
    return rotation_from_quaternion((gain * x, gain * y, gain * z, math.cos(angle / 2)))


def vector_from_rotation(rotation: Floats) -> Floats:
    *axis, w = quaternion_from_rotation(rotation).tolist()
    sine = math.hypot(*axis)
    return np.array(axis) * (2 * math.atan2(sine, w) / sine if sine else 0.0)


@dataclass(frozen=True, eq=False)
class Pose:
    """Maps a point in the child frame to `rotation @ point + position` in the parent frame."""

    rotation: Floats
    position: Floats

    @staticmethod
    def identity() -> Pose:
        return Pose(np.eye(3), np.zeros(3))

    @staticmethod
    def from_matrix(matrix: Floats) -> Pose:
        """From a 3x4 or 4x4 matrix."""
        return Pose(np.array(matrix[:3, :3], dtype=np.float64), np.array(matrix[:3, 3], dtype=np.float64))

    @staticmethod
    def from_quaternion(position: ArrayLike, xyzw: ArrayLike) -> Pose:
        return Pose(rotation_from_quaternion(xyzw), np.array(position, dtype=np.float64))

    @property
    def matrix(self) -> Floats:
        matrix = np.eye(4)
        matrix[:3, :3], matrix[:3, 3] = self.rotation, self.position
        return matrix

    @property
    def quaternion(self) -> Floats:
        return quaternion_from_rotation(self.rotation)

    @property
    def heading(self) -> float:
        """Of a camera in a map: the angle from the map's x axis to where it looks, seen from above."""
        return float(np.arctan2(self.rotation[1, 2], self.rotation[0, 2]))

    def __matmul__(self, other: Pose) -> Pose:
        return Pose(self.rotation @ other.rotation, self.rotation @ other.position + self.position)

    def inverse(self) -> Pose:
        return Pose(self.rotation.T.copy(), -self.position @ self.rotation)

    def apply(self, points: Floats) -> Floats:
        return points @ self.rotation.T + self.position

    def moved(self, step: Floats) -> Pose:
        """Shifted by `step[:3]` and turned on the spot by `step[3:]`, both along the parent's axes."""
        return Pose(rotation_from_vector(step[3:]) @ self.rotation, self.position + step[:3])

    def step_to(self, other: Pose) -> Floats:
        """The step for which `self.moved(step)` is `other`. Covariances describe such steps."""
        return np.concatenate([other.position - self.position, vector_from_rotation(other.rotation @ self.rotation.T)])

    def distance_to(self, other: Pose) -> tuple[float, float]:
        """Metres and radians."""
        step = self.step_to(other).tolist()
        return math.hypot(*step[:3]), math.hypot(*step[3:])

    def equals(self, other: Pose) -> bool:
        return np.array_equal(self.position, other.position) and np.array_equal(self.rotation, other.rotation)

    def squared_sigmas_to(self, other: Pose, covariance: Floats) -> float:
        """The squared Mahalanobis distance."""
        step = self.step_to(other)
        return float(step @ np.linalg.solve(covariance, step))


# A level camera's rotation in a vehicle, whose frame has x forward, y left and z up.
LOOKING_FORWARD = Pose(np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]]), np.zeros(3))


def covariance_in_parent(parent_from_camera: Pose, information: Floats) -> Floats:
    """From the information on a step in the camera's frame, of which only the lower triangle is read."""
    values, vectors = np.linalg.eigh(information)
    root = (parent_from_camera.rotation @ vectors.reshape(2, 3, 6)).reshape(6, 6) / np.sqrt(np.maximum(values, 1e-9))
    return root @ root.T


def covariance_at(lever: Floats, covariance: Floats) -> Floats:
    """Of a frame that is fixed to the one described, `lever` away along the parent's axes."""
    jacobian = np.eye(6)
    jacobian[:3, 3:] = -cross_matrix(lever)
    return jacobian @ covariance @ jacobian.T


@dataclass(frozen=True)
class Sigmas:
    """A pose's standard deviations, along and about its least certain directions."""

    position_m: float
    turn_rad: float

    @staticmethod
    def of(covariance: Floats) -> Sigmas:
        variances = np.linalg.eigvalsh((covariance[:3, :3], covariance[3:, 3:]))[:, -1].tolist()
        return Sigmas(*(max(variance, 0.0) ** 0.5 for variance in variances))


@dataclass(frozen=True)
class Prior:
    """The true pose is within these bounds of `pose`."""

    pose: Pose
    radius_m: float
    angle_rad: float
