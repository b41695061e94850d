"""What one clip says about the pose, and how well it holds together."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from edgepose.models.pair import PairNetwork
from edgepose.runtime.estimators.bridge.audit import agreement
from edgepose.runtime.estimators.bridge.chain import PoseNode, View, find_way
from edgepose.runtime.estimators.bridge.crossing import cross
from edgepose.runtime.estimators.bridge.interpose import Medoid, medoid
from edgepose.runtime.estimators.pair.picture import Picture

MIN_AGREEMENT = 0.5
_LONGEST_HOP, _MOST_TRIES = 8, 7
_FIRM_RAD = math.radians(0.7)  # Six such links are as unsure as a valid pose may be.
_LEAST_WEIGHT, _INCONSISTENT_WEIGHT = 0.02, 0.2


@dataclass(frozen=True)
class Testimony:
    arrival: PoseNode
    is_real: bool
    verified_share: float  # of its links
    agreement: float
    medoid: Medoid

    @property
    def fault(self) -> str | None:
        return "broken" if self.verified_share < 1 else "inconsistent" if self.agreement < MIN_AGREEMENT else None

    @property
    def weight(self) -> float:
        return _INCONSISTENT_WEIGHT if self.fault == "inconsistent" else max(self.verified_share**3, _LEAST_WEIGHT)


def hear(start: PoseNode, pictures: Sequence[Picture], end: View, is_real: bool, network: PairNetwork) -> Testimony:
    """A real clip is searched for a verified way. Any other gets a few links, because many have no such way."""
    frames = [View(picture, network) for picture in pictures]
    way = find_way(start, [*frames, end], _LONGEST_HOP, _FIRM_RAD) if is_real else None
    way = way or cross(start, frames, end, _MOST_TRIES)
    share = sum(node.alignment is not None for node in way[1:]) / (len(way) - 1)
    return Testimony(way[-1], is_real, share, agreement(way) if share == 1 else 0.0, medoid(way, network))
