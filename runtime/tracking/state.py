"""The vehicle's state for a planner, which wants no steps in it."""

import math
from dataclasses import dataclass

import numpy as np

from edgepose.kernels.arrays import Floats
from edgepose.kernels.geometry.pose import Pose
from edgepose.runtime.integrity.protection import protection_m
from edgepose.runtime.tracking.motion import RATES, Motion
from edgepose.runtime.tracking.sighting import Placed, both_ways

_BLEND_S = 0.15  # the time constant with which a correction is let in,
_MAX_BLEND_MPS = 1.2  # and the speed that this never exceeds
_MAX_BLENDED_M, _MAX_GAP_S = 1.0, 0.25  # A larger correction is better known at once.


@dataclass(frozen=True)
class State:
    stamp: float
    pose: Pose  # in the map: the vehicle's, or the camera's if it has no mount
    covariance: Floats
    velocity: Floats  # m/s, of the vehicle along its own axes
    angular_velocity: Floats  # rad/s, about them
    rate_covariance: Floats  # 6x6, of those two

    @property
    def protection_m(self) -> float:
        return protection_m(self.covariance)


class Smoother:
    """Goes on from its last pose at the filter's rates, and closes the gap to the filter's pose by degrees. What is
    left of the gap is added to the covariance."""

    def __init__(self) -> None:
        self._last: tuple[float, Pose, Floats] | None = None

    def state(self, placed: Placed, motion: Motion) -> State:
        (pose, covariance), rates, stamp = placed, motion.state[RATES], motion.stamp
        if self._last and 0 <= (dt := stamp - self._last[0]) <= _MAX_GAP_S:
            gap = pose.step_to(self._last[1].moved(dt * (rates + self._last[2]) / 2))
            if (gap_m := math.hypot(*gap[:3].tolist())) <= _MAX_BLENDED_M:
                gap *= max(math.exp(-dt / _BLEND_S), 1 - _MAX_BLEND_MPS * dt / max(gap_m, 1e-9))
                pose, covariance = pose.moved(gap), covariance + np.outer(gap, gap)
        self._last = stamp, pose, rates
        axes = both_ways(motion.pose.rotation)
        of_rates = axes.T @ motion.state_covariance[RATES, RATES] @ axes
        return State(
            stamp, pose, covariance, rates[:3] @ motion.pose.rotation, rates[3:] @ motion.pose.rotation, of_rates
        )
