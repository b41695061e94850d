"""Checks a way through a clip against the clip itself.

Every link of a dissolve or a morph is verified, because neighbouring frames share most of their content. Frames
further apart that should overlap then do not match.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from edgepose.kernels.geometry.pose import Pose
from edgepose.runtime.estimators.bridge.chain import PoseNode
from edgepose.runtime.estimators.pair.alignment import align
from edgepose.runtime.estimators.pair.engine import WIDE_SEARCH

_LEAST_COVISIBILITY = 0.25
_USUAL_BREADTH = 60.0  # of views that overlap wholly, but are blurred
_MAX_ERROR_RAD = np.radians(10)


def agreement(way: Sequence[PoseNode]) -> float:
    """From 0 to 1. One pair of frames may fail, as a blurred one does."""
    doubts = sorted(_doubt(first, second) for first, second in combinations(way, 2) if second.links > first.links + 1)
    return 1 - doubts[-2:][0] if doubts else 1.0


def _doubt(first: PoseNode, second: PoseNode) -> float:
    """The share of the first that the second should show, and does not."""
    between = first.pose.inverse() @ second.pose
    expected = Pose(between.rotation, between.position / first.scale)
    covisibility = first.view.source.covisibility(second.view.picture, expected)
    if covisibility < _LEAST_COVISIBILITY:
        return 0.0
    found = align(first.view.source, second.view.picture, expected, WIDE_SEARCH)
    shown = found.support.breadth / _USUAL_BREADTH if found and found.angle_to(expected) < _MAX_ERROR_RAD else 0.0
    return covisibility - float(np.clip(shown, 0, covisibility))
