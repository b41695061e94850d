"""The pose that most clips agree on, and how far they scatter."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edgepose.kernels.arrays import Floats
from edgepose.kernels.geometry.pose import Pose

_KERNEL_RAD, _ITERATIONS = np.radians(15), 10
_SHARED_RAD = np.radians(8)  # about each axis: the error that clips have in common, which their spread cannot show


@dataclass(frozen=True)
class Consensus:
    pose: Pose
    covariance: Floats
    spread_deg: float  # the weighted root mean square of the clips' angles to it


def find_consensus(poses: Sequence[Pose], weights: Floats, range_m: float) -> Consensus:
    """A robust mean from the weighted medoid. More clips do not shrink the covariance, because generators err alike."""
    angles = np.array([[pose.distance_to(other)[1] for other in poses] for pose in poses])
    centre = poses[int((angles @ weights).argmin())]
    for _ in range(_ITERATIONS):
        steps = np.array([centre.step_to(pose) for pose in poses])
        near = weights / (1 + (steps[:, 3:] ** 2).sum(axis=1) / _KERNEL_RAD**2) ** 2
        centre = centre.moved(near @ steps / near.sum())
    scatter = (steps.T * weights) @ steps / weights.sum()
    shared_m = np.hypot(_SHARED_RAD * range_m, 0.3 * np.linalg.norm(centre.position))
    covariance = scatter + np.diag(np.repeat([shared_m, _SHARED_RAD], 3) ** 2)
    return Consensus(centre, covariance, float(np.degrees(np.sqrt(np.trace(scatter[3:, 3:])))))
