"""Carries a pose through a clip, in as few links as its motion allows."""

from collections.abc import Sequence
from itertools import pairwise

import cv2
import numpy as np

from edgepose.kernels.arrays import Floats
from edgepose.runtime.estimators.bridge.chain import PoseNode, View

_FLOW_SIZE = (96, 64)
_HOP = 0.25  # of the image's width
_LEAST_LINKS = 3


def cross(start: PoseNode, frames: Sequence[View], end: View, most_tries: int) -> list[PoseNode]:
    """A link that is not verified is halved, while tries are left. After that, the network's guess stands in for it."""
    views = [start.view, *frames, end]
    travelled = np.pad(_travelled(frames), 1, "edge")
    links = int(np.clip(np.ceil(travelled[-1] / _HOP), _LEAST_LINKS, most_tries))
    marks = np.linspace(0, travelled[-1], links + 1)[1:-1]
    stops = sorted({int(np.abs(travelled[1:-1] - mark).argmin()) + 1 for mark in marks} | {len(views) - 1})
    way, here, spare = [start], 0, most_tries - len(stops)
    while stops:
        if spare >= 2 and stops[0] > here + 1 and not views[here].link(views[stops[0]]).alignment:
            between = np.abs(travelled[here + 1 : stops[0]] - (travelled[here] + travelled[stops[0]]) / 2)
            stops.insert(0, here + 1 + int(between.argmin()))
            spare -= 2
        else:
            here = stops.pop(0)
            way.append(way[-1].step(views[here]))
    return way


def _travelled(frames: Sequence[View]) -> Floats:
    """How far the picture has moved by each frame, in widths. Generated clips often stand still and then rush."""
    flow = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    flow.setFinestScale(1)
    small = [cv2.resize(frame.picture.grey, _FLOW_SIZE, interpolation=cv2.INTER_AREA) for frame in frames]
    moves = [np.linalg.norm(flow.calc(a, b, None), axis=-1).mean() / _FLOW_SIZE[0] for a, b in pairwise(small)]
    return np.cumsum([0.0, *moves])
