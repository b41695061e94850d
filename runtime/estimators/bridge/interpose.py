"""InterPose's score of a clip (Cai et al., 2025): how well subsets of its frames agree on the pose."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, reduce
from itertools import combinations, pairwise

import numpy as np

from edgepose.kernels.geometry.pose import Pose
from edgepose.models.pair import PairNetwork
from edgepose.runtime.estimators.bridge.chain import PoseNode

_SUBSETS, _LEFT_OUT = 11, 1


@dataclass(frozen=True)
class Medoid:
    pose: Pose
    mean_distance_rad: float  # to the other subsets' poses


def medoid(way: Sequence[PoseNode], network: PairNetwork) -> Medoid:
    """The subsets are of the frames on a way, which are described already. The network spans the gaps."""

    @cache
    def link(first: int, second: int) -> Pose:
        if second == first + 1:
            return way[first].pose.inverse() @ way[second].pose
        guess = network.propose(*(way[n].view.picture.network_input for n in (first, second))).first_from_second
        return Pose(guess.rotation, way[first].scale * guess.position)

    between = range(1, len(way) - 1)
    subsets = [tuple(between), *combinations(between, max(len(between) - _LEFT_OUT, 0))][:_SUBSETS]
    poses = [reduce(Pose.__matmul__, (link(*hop) for hop in pairwise([0, *each, len(way) - 1]))) for each in subsets]
    mean_distances = [sum(pose_distance(pose, other) for other in poses) / (len(poses) - 1) for pose in poses]
    return Medoid(poses[int(np.argmin(mean_distances))], min(mean_distances))


def pose_distance(a: Pose, b: Pose) -> float:
    """The angle between the rotations, plus that between the translations."""
    return a.distance_to(b)[1] + float(
        np.arctan2(np.linalg.norm(np.cross(a.position, b.position)), a.position @ b.position)
    )
