"""Checks a way through a clip against the clip itself.

Every link of a cross-fade is verified, because neighbouring frames share most of their content. Two things give it
away: frames that should overlap do not match, and both ends' content grows faint towards the middle.
"""

from collections.abc import Sequence
from itertools import combinations

import cv2
import numpy as np

from edgepose.kernels.arrays import Floats, Image
from edgepose.kernels.contrast import band_passes
from edgepose.kernels.pose import Pose
from edgepose.runtime.bridge.chain import Node, Station
from edgepose.runtime.pair.alignment import Alignment, align
from edgepose.runtime.pair.engine import FAR

_LEAST_PROMISE = 0.25
_USUAL_BREADTH = 60.0  # of views that overlap wholly, but are blurred
_MAX_MISS_RAD = np.radians(10)


def agreement(way: Sequence[Station], frames: Sequence[Node]) -> float:
    """From 0 to 1: the worse of the two."""
    doubt = max(_doubt(first, second) for first, second in combinations(way, 2))
    persistence = _least_gain(way[0].node, frames) * _least_gain(way[-1].node, frames[::-1])
    return min(1 - doubt, persistence)


def _doubt(first: Station, second: Station) -> float:
    """The share of the first that the second should show, and does not."""
    between = first.pose.inverse() @ second.pose
    expected = Pose(between.rotation, between.position / first.scale)
    promise = first.node.source.promise(second.node.picture, expected)
    if promise < _LEAST_PROMISE:
        return 0.0
    found = align(first.node.source, second.node.picture, expected, FAR)
    shown = found.support.breadth / _USUAL_BREADTH if found and found.angle_to(expected) < _MAX_MISS_RAD else 0.0
    return promise - float(np.clip(shown, 0, promise))


def _least_gain(end: Node, frames: Sequence[Node]) -> float:
    """How faint an end's landmarks get in the frames that follow it, against the first of those."""
    links = (end.link(frame) for frame in frames[: 2 * len(frames) // 3 + 1 : 2])
    gains = [
        _gain(end, frame, link.alignment) for frame, link in zip(frames[::2], links, strict=False) if link.alignment
    ]
    return min(sum(gains[-2:]) / len(gains[-2:]) / gains[0], 1.0) if gains else 1.0


def _gain(end: Node, frame: Node, found: Alignment) -> float:
    matches, anchor = found.matches, end.source.anchor
    gains = _strength(frame.picture.grey, matches.pixels) / _strength(
        anchor.grey, anchor.landmarks.pixels[matches.numbers]
    )
    return float(np.median((gains * matches.scores)[found.inliers]))


def _strength(grey: Image, pixels: Floats) -> Floats:
    """At a scale that a moving camera's blur leaves alone, and over the brightness, which its exposure changes."""
    level = band_passes(grey)[2]
    x, y = (pixels / 4).astype(int).T
    return np.sqrt(cv2.blur(level * level, (5, 5))[y, x] + 0.01) / (cv2.blur(grey, (41, 41))[4 * y, 4 * x] + 5.0)
