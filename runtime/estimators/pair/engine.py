"""Measures a picture's pose against keyframes: a network proposes, geometry measures, and a check decides."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from edgepose.kernels.geometry.pose import Pose
from edgepose.kernels.geometry.ransac import solve_pose
from edgepose.models.canvas import PATCH_PX
from edgepose.models.pair import PairNetwork, Proposal
from edgepose.runtime.estimators.pair.alignment import Alignment, align, fit_matches
from edgepose.runtime.estimators.pair.matching import FULL_SIZE, HALF_SIZE, QUARTER_SIZE, MatchPass, joined
from edgepose.runtime.estimators.pair.picture import Picture
from edgepose.runtime.estimators.pair.source import Source
from edgepose.runtime.estimators.pair.verify import is_rival, verify
from edgepose.runtime.integrity.estimate import Estimate, PairEvidence

NARROW_SEARCH = (HALF_SIZE, FULL_SIZE)  # within 16 pixels of where the start puts each landmark
WIDE_SEARCH = (QUARTER_SIZE, HALF_SIZE, FULL_SIZE)  # within 64
# A good start needs few patches to correct it, and a bad one shows on them.
FOLLOWING = (replace(HALF_SIZE, patches=100, least_share=0.3), FULL_SIZE)

_HOPELESS = 5.0  # breadth, under which a further round changes nothing
_CONVINCING = 0.02  # of the risk that is allowed: nor does it under this
_SETTLED_RAD, _FOLLOWED_RAD = np.radians([1.0, 2.5])  # and the same share of the landmarks' range
_TRUSTED_PATCHES, _PATCH_SHARE = 70, 0.6


class Attempt:
    """The work on one picture. Each round aligns it from a start, and `best` is the best that has settled.

    A method's `max_rounds` limits the rounds of that call, and `rounds` counts those of all calls.
    """

    def __init__(self, picture: Picture) -> None:
        self.picture, self.rounds = picture, 0
        self.best: Alignment | None = None
        self._supported: list[Alignment] = []
        self._asked_network = False

    @property
    def found(self) -> Pose | None:
        """The best pose, if it has the support that the check asks for."""
        return self.best.pose if self.best and self._supported else None

    @property
    def is_seconded(self) -> bool:
        """Whether a second keyframe gave the best pose too."""
        best = self.best
        return best is not None and any(
            other.matches.source is not best.matches.source and not is_rival(best, other) for other in self._supported
        )

    def has_support_of(self, source: Source) -> bool:
        return any(each.matches.source is source for each in self._supported)

    def propose(self, source: Source, network: PairNetwork) -> Proposal:
        self._asked_network = True
        return network.propose(source.network_input, self.picture.network_input)

    def find(self, source: Source, network: PairNetwork, max_rounds: int) -> bool:
        """From scratch."""
        starts = starts_from(self.propose(source, network), source, self.picture)
        return self.converge_from_any(source, starts, max_rounds)

    def converge_from_any(self, source: Source, starts: Iterable[Pose], max_rounds: int) -> bool:
        """Each start in turn has the rounds that the earlier ones left."""
        last_round = self.rounds + max_rounds
        return any(self.converge(source, start, last_round - self.rounds) for start in starts)

    def converge(self, source: Source, start: Pose, max_rounds: int, passes: Sequence[MatchPass] = WIDE_SEARCH) -> bool:
        """Align again from each result until it stays put. True if it then has the support that the check asks for.

        A first result can lie where only a part of the scene fits, as with a turn that passes for a shift.
        """
        last: Alignment | None = None
        for _ in range(max_rounds):
            self.rounds += 1
            found = align(source, self.picture, last or start, passes)
            if found is None or found.support.breadth < _HOPELESS:
                break
            moved_rad = found.angle_to(last.pose if last else start)
            settled = moved_rad < (_SETTLED_RAD if passes is WIDE_SEARCH else _FOLLOWED_RAD)
            if settled or is_convincing(found):
                if self.best is None or found.rank > self.best.rank:
                    self.best = found
                if found.is_accepted:
                    self._supported.append(found)
                    return True
            is_plausible, is_worse = found.is_plausible, last and found.support.breadth < last.support.breadth
            if is_worse or (settled and passes is WIDE_SEARCH and not is_plausible):
                break
            last, passes = found, NARROW_SEARCH if is_plausible else WIDE_SEARCH
        return False

    def join(self, sources: Iterable[Source], count: int) -> bool:
        """Fit the pose that was found to the `count` of these keyframes that see most of it, too. True if it holds."""
        best = self.best
        assert best is not None
        others = [source for source in sources if source is not best.matches.source]
        matches = [best.matches]
        for source in sorted(others, key=lambda source: -source.covisibility(self.picture, best.pose))[:count]:
            known = [each for each in self._supported if each.matches.source is source]
            found = known[0] if known else align(source, self.picture, best.pose, NARROW_SEARCH)
            if found and found.is_plausible and not is_rival(best, found):
                matches.append(found.matches)
            elif found and found.is_accepted:
                self._supported.append(found)
        if len(matches) > 1:
            together = fit_matches(joined(matches), best.fit.state)
            self.best = together if together.is_accepted else best
        return self.best is not best

    def verified(self, max_sigma_m: float) -> Estimate:
        work = PairEvidence(self.rounds, self._asked_network)
        return verify(self.best, self._supported, work, max_sigma_m)


def is_convincing(alignment: Alignment) -> bool:
    return alignment.risk < _CONVINCING * alignment.matches.picture.decision.max_risk


def starts_from(proposal: Proposal, source: Source, picture: Picture) -> Iterator[Pose]:
    """The pose that fits the network's patch matches, and the one that it regressed."""
    keyframe, trusted = source.keyframe, np.argsort(-proposal.trust)[:_TRUSTED_PATCHES]
    points = source.network_input[..., -4:-1].reshape(-1, 3)[trusted] * keyframe.patch_ranges_m[trusted, None]
    threshold = _PATCH_SHARE * PATCH_PX / picture.optics.canvas.camera.fx
    solved = solve_pose(proposal.bearings[trusted], points, threshold, None, 0.999, 300)
    if solved:
        yield keyframe.world_from_camera @ solved.world_from_camera
    yield keyframe.world_from_camera @ proposal.first_from_second
