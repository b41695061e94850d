"""A Kalman filter for a camera that keeps its speed and its rate of turn."""

from dataclasses import dataclass

import numpy as np

from edgepose.kernels.arrays import Floats
from edgepose.kernels.pose import Pose, rotation_from_vector

# Along and about the map's axes, of which z is up.
_FIRST_RATE = np.array([15.0, 15.0, 1.0, 0.1, 0.1, 0.3])  # standard deviations, in m/s and rad/s
_RATE_DRIFT = np.array([1.2, 1.2, 0.4, 0.08, 0.08, 0.12])  # their growth over one second


@dataclass(frozen=True)
class Motion:
    stamp: float
    pose: Pose
    rate: Floats  # a `Pose.moved` step each second
    state_covariance: Floats  # 12x12: of the pose, then the rate

    @staticmethod
    def starting(stamp: float, pose: Pose, covariance: Floats) -> "Motion":
        state = np.diag(np.concatenate([np.zeros(6), _FIRST_RATE**2]))
        state[:6, :6] = covariance
        return Motion(stamp, pose, np.zeros(6), state)

    @property
    def covariance(self) -> Floats:
        return self.state_covariance[:6, :6]

    def predicted(self, stamp: float) -> "Motion":
        dt = stamp - self.stamp
        half_turn = rotation_from_vector([0, 0, self.rate[5] * dt / 2])  # A vehicle goes where it points.
        midway = np.concatenate([half_turn @ self.rate[:3], self.rate[3:]])
        rate = np.concatenate([half_turn @ midway[:3], self.rate[3:]])
        transition = np.eye(12) + dt * np.eye(12, k=6)
        noise = np.kron([[dt**3 / 3, dt**2 / 2], [dt**2 / 2, dt]], np.diag(_RATE_DRIFT**2))
        return Motion(
            stamp, self.pose.moved(dt * midway), rate, transition @ self.state_covariance @ transition.T + noise
        )

    def surprise(self, pose: Pose, covariance: Floats) -> float:
        """The squared Mahalanobis distance of a measurement."""
        return self.pose.squared_sigmas_to(pose, self.covariance + covariance)

    def corrected(self, pose: Pose, covariance: Floats) -> "Motion":
        gain = np.linalg.solve(self.covariance + covariance, self.state_covariance[:6]).T
        change = gain @ self.pose.step_to(pose)
        state = self.state_covariance - gain @ self.state_covariance[:6]
        moved = self.pose.moved(change[:6])
        pose = Pose.from_quaternion(moved.position, moved.quaternion)  # Or rounding errors would add up for ever.
        return Motion(self.stamp, pose, self.rate + change[6:], (state + state.T) / 2)
