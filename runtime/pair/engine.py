"""Measures a picture's pose against an anchor: a network proposes, geometry measures, and a check decides."""

from collections.abc import Iterator, Sequence

import numpy as np

from edgepose.kernels.pose import Pose
from edgepose.kernels.ransac import solve_pose
from edgepose.models.canvas import PATCH_PX
from edgepose.models.pair import PairNetwork, Proposal
from edgepose.runtime.estimate import Estimate, PairEvidence
from edgepose.runtime.pair.alignment import Alignment, align
from edgepose.runtime.pair.picture import Picture
from edgepose.runtime.pair.stage import ALIGN, CONFIRM, SEARCH, Source, Stage
from edgepose.runtime.pair.verify import MIN_SUPPORT, verify

NEAR, FAR = (ALIGN, CONFIRM), (SEARCH, ALIGN, CONFIRM)

_HOPELESS, _CONVINCING = -8.0, 90.0  # support: below the one or above the other, a further round changes nothing
_SETTLED_RAD, _FOLLOWED_RAD = np.radians([1.0, 2.5])  # and the same share of the landmarks' range
_TRUSTED_PATCHES, _PATCH_SHARE = 70, 0.6


class Attempt:
    """The work on one picture. Each round aligns it from a start, and `best` is the best so far."""

    def __init__(self, picture: Picture, max_rounds: int) -> None:
        self.picture, self.rounds, self.max_rounds = picture, 0, max_rounds
        self.best: Alignment | None = None
        self._asked_network = False

    def converge(self, source: Source, start: Pose, stages: Sequence[Stage] = FAR) -> bool:
        """Align again from each result until it stays put. True if it then has the support that the check asks for.

        A first result can lie where only a part of the scene fits, as with a turn that passes for a shift.
        """
        last_support = -np.inf
        while self.rounds < self.max_rounds:
            self.rounds += 1
            found = align(source, self.picture, start, stages)
            if found is None or found.support < _HOPELESS:
                break
            metres, radians = start.distance_to(found.pose)
            settled = max(radians, metres / found.usual_range_m) < (_SETTLED_RAD if stages is FAR else _FOLLOWED_RAD)
            if settled or found.support > _CONVINCING:
                if self.best is None or found.support > self.best.support:
                    self.best = found
                if found.support >= MIN_SUPPORT:
                    return True
            if found.support < last_support or (settled and stages is FAR):
                break
            start, stages, last_support = found.pose, FAR, found.support
        return False

    def find(self, source: Source, network: PairNetwork) -> bool:
        """From scratch."""
        self._asked_network = True
        proposal = network.propose(source.network_input, self.picture.network_input)
        return any(self.converge(source, start) for start in starts_from(proposal, source, self.picture))

    def verified(self, max_sigma_m: float) -> Estimate:
        return verify(self.best, PairEvidence(self.rounds, self._asked_network), max_sigma_m)


def starts_from(proposal: Proposal, source: Source, picture: Picture) -> Iterator[Pose]:
    """The pose that fits the network's patch matches, and the one that it regressed."""
    anchor, trusted = source.anchor, np.argsort(-proposal.trust)[:_TRUSTED_PATCHES]
    points = source.network_input[..., -4:-1].reshape(-1, 3)[trusted] * anchor.patch_ranges_m[trusted, None]
    threshold = _PATCH_SHARE * PATCH_PX / picture.optics.canvas.camera.fx
    solved = solve_pose(proposal.bearings[trusted], points, threshold, None, 0.999, 300)
    if solved:
        yield anchor.world_from_camera @ solved.world_from_camera
    yield anchor.world_from_camera @ proposal.first_from_second
