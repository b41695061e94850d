"""Poses along a row of frames, by linking each to a later one."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from edgepose.kernels.arrays import Floats
from edgepose.kernels.geometry.pose import Pose, Sigmas, covariance_at
from edgepose.models.pair import PairNetwork, Proposal
from edgepose.runtime.estimators.pair.alignment import Alignment
from edgepose.runtime.estimators.pair.engine import NARROW_SEARCH, Attempt, starts_from
from edgepose.runtime.estimators.pair.keyframing import make_keyframe, patch_pixels
from edgepose.runtime.estimators.pair.picture import Picture
from edgepose.runtime.estimators.pair.source import Source

_ROUNDS = 3
_MAX_SKIPPED = 3  # frames in a row that show nothing, as blur makes them
_UNKNOWN = np.eye(6)


@dataclass(frozen=True)
class Link:
    """`first_from_second`, in the units of the first one's ranges."""

    pose: Pose
    covariance: Floats
    alignment: Alignment | None  # None if it is only the network's guess


class View:
    """A frame, with the links from it that have been worked out."""

    def __init__(self, picture: Picture, network: PairNetwork, range_m: Floats | None = None) -> None:
        self.picture, self._network, self._range_m = picture, network, range_m
        self._links: WeakKeyDictionary[View, Link] = WeakKeyDictionary()
        self._scene: Proposal | None = None

    @cached_property
    def source(self) -> Source:
        return Source(make_keyframe(self.picture, Pose.identity(), self._network, self._range_m, self._scene))

    def link(self, other: "View", near: Pose | None = None) -> Link:
        """The network runs unless the link is found `near` a pose."""
        if other not in self._links:
            attempt, rough = Attempt(other.picture), Pose.identity()
            if not (near and attempt.converge(self.source, near, _ROUNDS, NARROW_SEARCH)):
                self._scene = proposal = self._network.propose(self.picture.network_input, other.picture.network_input)
                starts = list(starts_from(proposal, self.source, other.picture))
                rough = starts[0]
                attempt.converge_from_any(self.source, starts, _ROUNDS)
            estimate = attempt.verified(np.inf)
            if estimate.pose and estimate.covariance is not None:
                self._links[other] = Link(estimate.pose, estimate.covariance, attempt.best)
            else:
                self._links[other] = Link(rough, _UNKNOWN, None)
        return self._links[other]

    def scale_from(self, alignment: Alignment) -> float:
        """The factor that brings its guessed ranges to those that an alignment of its picture found."""
        keyframe, matches, inliers = self.source.keyframe, alignment.matches, alignment.inliers
        points = matches.rays.origins + matches.rays.directions * alignment.fit.ranges_m[:, None]
        nearest = np.linalg.norm(matches.pixels[inliers, None] - patch_pixels(keyframe.camera), axis=-1).argmin(axis=1)
        ranges_m = np.linalg.norm(points[inliers] - alignment.pose.position, axis=1)
        return float(np.median(ranges_m / keyframe.patch_ranges_m[nearest]))


@dataclass(frozen=True)
class PoseNode:
    """A node of the pose graph: a view whose pose is known."""

    view: View
    pose: Pose
    covariance: Floats
    alignment: Alignment | None = None  # that placed it
    unit: float = 1.0  # of that alignment's lengths
    links: int = 0

    @cached_property
    def scale(self) -> float:
        """Of its view's ranges."""
        return self.unit * self.view.scale_from(self.alignment) if self.alignment else self.unit

    def step(self, view: View) -> "PoseNode":
        link = self.view.link(view)
        pose = self.pose @ Pose(link.pose.rotation, self.scale * link.pose.position)
        turned = np.kron(np.diag([self.scale, 1]), self.pose.rotation)
        covariance = (
            covariance_at(pose.position - self.pose.position, self.covariance) + turned @ link.covariance @ turned.T
        )
        return PoseNode(view, pose, covariance, link.alignment, self.scale, self.links + 1)


def find_way(
    start: PoseNode, views: Sequence[View], longest_hop: int, firm_rad: float = np.inf
) -> list[PoseNode] | None:
    """To the last view, over verified links that are as long as they can be. None if there is no way.

    A link that is less sure than `firm_rad` gives way to a shorter one that is surer.
    """
    nodes, left = [start], list(views)
    while left:
        hops = [min(longest_hop, len(left))]
        while hops[-1] > 1:
            hops.append((hops[-1] + 1) // 2)
        hops += [hop for hop in range(2, min(_MAX_SKIPPED + 1, len(left)) + 1) if hop not in hops]
        sigmas = dict[int, float]()
        for hop in hops:
            if (link := nodes[-1].view.link(left[hop - 1])).alignment:
                sigmas[hop] = Sigmas.of(link.covariance).turn_rad
                if sigmas[hop] < firm_rad:
                    break
        if not sigmas:
            return None
        hop = min(sigmas, key=sigmas.__getitem__)
        nodes.append(nodes[-1].step(left[hop - 1]))
        del left[:hop]
    return nodes
