"""A pose that a stage found, and what its likelihood says about it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from edgepose.kernels.arrays import Floats
from edgepose.kernels.geometry.pose import Pose, covariance_in_parent
from edgepose.kernels.lidar.surfaces import Surfaces
from edgepose.kernels.lidar.thinning import best_apart
from edgepose.runtime.estimators.lidar.basins import SAME_PEAK_M

_FULL_VIEW_PATCHES = 300  # Fewer can agree by chance, so means are taken as if the missing ones had scored nothing.
_SETTLED_M, _SETTLED_RAD = 0.35, np.radians(1.2)


@dataclass(frozen=True)
class Fit:
    """A local maximum of the likelihood."""

    viewpoint: Pose  # that the map was drawn from
    camera_from_view: Floats  # 3x4
    information: Floats  # on a step in the camera's frame
    log_likelihood: float  # over chance, summed over the patches
    surfaces: Surfaces
    is_narrow: bool = False  # whether its windows were the small ones

    @cached_property
    def pose(self) -> Pose:
        rotation = self.viewpoint.rotation @ self.camera_from_view[:, :3].T
        return Pose(rotation, self.viewpoint.position - rotation @ self.camera_from_view[:, 3])

    @cached_property
    def move(self) -> Floats:
        return self.viewpoint.step_to(self.pose)

    def metres_from(self, pose: Pose) -> float:
        return math.dist(self.pose.position.tolist(), pose.position.tolist())

    @property
    def counted_patches(self) -> int:
        return max(len(self.surfaces.likelihood), _FULL_VIEW_PATCHES)

    @property
    def score(self) -> float:
        return self.log_likelihood / self.counted_patches

    @property
    def observed_over_expected(self) -> float:
        """The log-likelihood, over what the surfaces' sharpness predicts. It stays high in a plain street."""
        return self.log_likelihood / max(self.surfaces.promised, 1e-6)

    @property
    def settled(self) -> bool:
        """Whether the map was drawn from so near that drawing it again would change little."""
        move = self.move.tolist()
        return bool(math.hypot(*move[:3]) < _SETTLED_M and math.hypot(*move[3:]) < _SETTLED_RAD)

    @cached_property
    def covariance(self) -> Floats:
        """As if the patches' errors were independent, which they are not."""
        return covariance_in_parent(self.pose, self.information)


def best_first(fits: Iterable[Fit]) -> list[Fit]:
    return sorted(fits, key=lambda fit: -fit.score)


def distinct(fits: Sequence[Fit]) -> list[Fit]:
    """Best first, without those that a better one nearly repeats."""
    positions, scores = np.array([fit.pose.position for fit in fits]), np.array([fit.score for fit in fits])
    return [fits[i] for i in best_apart(positions, scores, len(fits), SAME_PEAK_M)]
