"""What a camera's fit says of the vehicle's motion.

    map_from_camera = map_from_vehicle(stamp - delay) @ mount, moved by L (sqrt(s) b + sqrt(1 - s) n)

L L^T is the fit's covariance. n is new in each frame, but b lasts for metres of road and is part of the filter's state,
so many frames of one place do not count as many measurements.
"""

import math
from dataclasses import dataclass

import numpy as np

from edgepose.kernels.arrays import Floats
from edgepose.kernels.geometry.pose import Pose, covariance_at, cross_matrix
from edgepose.runtime.tracking.motion import DELAY, LASTING, MOUNT, POSE, POSITION, RATES, TURN, Motion, of_camera

Placed = tuple[Pose, Floats]  # a pose and its covariance

_LASTING_SHARE = 0.7  # s
# Normalised innovations squared. Errors have heavy tails, so a fit beyond the first counts for less. The second is
# 99.9 % of a Gaussian, and a fit beyond the third is an outlier.
_USUAL_NIS, UNUSUAL_NIS, MAX_NIS = 16.0, 22.5, 60.0


@dataclass(frozen=True)
class Mounting:
    """Where and when a camera sees, apart from the corrections that the filter holds."""

    index: int
    vehicle_from_camera: Pose
    delay_s: float
    is_given: bool = True  # Otherwise the camera may look in any direction.

    def mount_in(self, motion: Motion) -> Pose:
        return self.vehicle_from_camera.moved(motion.state[of_camera(self.index)][MOUNT])

    def delay_in(self, motion: Motion) -> float:
        return self.delay_s + float(motion.state[of_camera(self.index)][DELAY])

    def linearised(self, motion: Motion) -> tuple[Pose, Floats]:
        """The camera's pose in a frame with the motion's stamp, and its derivative by the state."""
        delay_s, rates = self.delay_in(motion), motion.state[RATES]
        vehicle = motion.pose.moved(-delay_s * rates)
        camera, carried = vehicle @ self.mount_in(motion), np.eye(6)
        carried[POSITION, TURN] = -cross_matrix(camera.position - vehicle.position)
        jacobian = np.zeros((6, len(motion.state)))
        jacobian[:, POSE], jacobian[:, RATES] = carried, -delay_s * carried
        own = jacobian[:, of_camera(self.index)]
        own[:, MOUNT], own[:, DELAY] = both_ways(vehicle.rotation), -carried @ rates
        return camera, jacobian

    def expected(self, motion: Motion) -> Placed:
        camera, jacobian = self.linearised(motion)
        return camera, jacobian @ motion.state_covariance @ jacobian.T

    def now(self, motion: Motion) -> Placed:
        """The camera's pose at the motion's stamp."""
        camera = motion.pose @ self.mount_in(motion)
        return camera, covariance_at(camera.position - motion.pose.position, motion.covariance)


@dataclass(frozen=True)
class Sighting:
    stamp: float
    mounting: Mounting
    map_from_camera: Pose
    covariance: Floats

    def applied(self, motion: Motion) -> Motion:
        residual, jacobian, noise = self._linearised(motion)
        spread = jacobian @ motion.state_covariance @ jacobian.T + noise
        excess = max(float(residual @ np.linalg.solve(spread, residual)) / _USUAL_NIS - 1, 0.0)
        return motion.updated(residual, jacobian, noise + excess * self.covariance)

    def started(self, learnt: Motion) -> Motion:
        """A new motion, of which nothing else is known."""
        near = self.map_from_camera @ self.mounting.mount_in(learnt).inverse()
        motion = learnt.restarted(self.stamp, near)
        return self.applied(motion.rolling() if self.mounting.is_given else motion)

    def innovation(self, motion: Motion) -> tuple[Floats, float]:
        """The step from the prediction, and its NIS as if the fit's error were all new: one may change at once, as when
        a lorry pulls away."""
        camera, covariance = self.mounting.expected(motion)
        step = camera.step_to(self.map_from_camera)
        return step, float(step @ np.linalg.solve(covariance + self.covariance, step))

    def nis(self, motion: Motion) -> float:
        return self.innovation(motion)[1]

    def gain(self, motion: Motion) -> float:
        """The variance that it would take off the vehicle's position, summed over the axes."""
        _, jacobian, noise = self._linearised(motion)
        shared = jacobian @ motion.state_covariance
        return float(np.sum(shared[:, POSITION] * np.linalg.solve(shared @ jacobian.T + noise, shared[:, POSITION])))

    def at_its_stamp(self, motion: Motion) -> tuple[Placed, Placed]:
        """The camera and the vehicle, by this fit alone. The motion gives only the rates and the calibration."""
        delay_s, mount, own = (
            self.mounting.delay_in(motion),
            self.mounting.mount_in(motion),
            of_camera(self.mounting.index),
        )
        rates, of_rates, of_own = (
            motion.state[RATES],
            motion.state_covariance[RATES, RATES],
            motion.state_covariance[own, own],
        )
        vehicle = (self.map_from_camera @ mount.inverse()).moved(delay_s * rates)
        camera, axes = vehicle @ mount, both_ways(vehicle.rotation)
        covariance = (
            self.covariance + of_own[DELAY, DELAY] * (np.outer(rates, rates) + of_rates) + delay_s**2 * of_rates
        )
        mounted = covariance + axes @ of_own[MOUNT, MOUNT] @ axes.T
        return (camera, covariance), (vehicle, covariance_at(vehicle.position - camera.position, mounted))

    def _linearised(self, motion: Motion) -> tuple[Floats, Floats, Floats]:
        camera, jacobian = self.mounting.linearised(motion)
        axes, own = both_ways(motion.pose.rotation), of_camera(self.mounting.index)
        root = math.sqrt(_LASTING_SHARE) * axes @ np.linalg.cholesky(axes.T @ self.covariance @ axes)
        jacobian[:, own][:, LASTING] = root
        residual = camera.step_to(self.map_from_camera) - root @ motion.state[own][LASTING]
        return residual, jacobian, (1 - _LASTING_SHARE) * self.covariance


def both_ways(rotation: Floats) -> Floats:
    """Turns both halves of a step."""
    both = np.zeros((6, 6))
    both[POSITION, POSITION] = both[TURN, TURN] = rotation
    return both
