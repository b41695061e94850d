"""A cabin's keyframes as a frame uses them. They never change: growth makes new ones."""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import lru_cache
from itertools import chain, islice

import numpy as np

from edgepose.kernels.arrays import Floats
from edgepose.kernels.geometry.camera import Camera
from edgepose.kernels.geometry.pose import Pose
from edgepose.kernels.pair.retrieval import likeness
from edgepose.maps.store.cabin_reference import CabinReference
from edgepose.models.pair import PairNetwork
from edgepose.runtime.estimators.cabin.pose_search import PoseSearch
from edgepose.runtime.estimators.pair.alignment import Alignment, align
from edgepose.runtime.estimators.pair.engine import NARROW_SEARCH, Attempt, is_convincing, starts_from
from edgepose.runtime.estimators.pair.matching import QUARTER_SIZE
from edgepose.runtime.estimators.pair.picture import Picture, optics_of
from edgepose.runtime.estimators.pair.source import Source

_APART_PARALLAX = 0.09  # of the landmarks' range
_APART_WIDTH = 0.2  # of the picture, as a turn
_NEAREST, _LEAST_LANDMARKS = 2, 30
_SHARE_STEPS = 3
_MAX_TRIED = 200
_GLANCES = (1, 3)
_ROUNDS_EACH, _SEARCH_ROUNDS, _NETWORK_ROUNDS = 3, 4, 4


def spacings(poses: Sequence[Pose], pose: Pose, camera: Camera, range_m: float) -> Floats:
    """How far a view is from each pose, in units of the distance that is kept between keyframes."""
    shifts_m = np.linalg.norm([each.position for each in poses] - pose.position, axis=1)
    turns = np.arccos((np.array([each.rotation[:, 2] for each in poses]) @ pose.rotation[:, 2]).clip(-1, 1))
    return np.hypot(shifts_m / (_APART_PARALLAX * range_m), turns * camera.fx / (_APART_WIDTH * camera.width))


def spacing(poses: Sequence[Pose], placed: Alignment) -> float:
    return float(spacings(poses, placed.pose, placed.matches.picture.camera, placed.usual_range_m).min())


class Views:
    def __init__(self, camera: Camera, sources: Sequence[Source], search: PoseSearch) -> None:
        """`camera` takes the frames. The first source is the enrolled view."""
        self.camera = camera
        optics_of(camera)
        self.anchor, self._tried = sources[0].prepare(), [source.keyframe.world_from_camera for source in sources]
        self.sources = [self.anchor, *(each for each in sources[1:] if len(each.marks.hosts) >= _LEAST_LANDMARKS)]
        self._poses = [source.keyframe.world_from_camera for source in self.sources[1:]]
        self.range_m = float(np.median(self.anchor.marks.ranges_m))
        self._merged, self._search = lru_cache(8)(Source.merged), search
        sketches = [search.sketches(source.keyframe, source is self.anchor) for source in self.sources]
        self._book = search.among(list(chain.from_iterable(sketches)))

    def reference(self) -> CabinReference:
        return CabinReference(self.camera, self.anchor.keyframe, tuple(each.keyframe for each in self.sources[1:]))

    def would_gain_by(self, placed: Alignment) -> bool:
        """A view that is not convincing is taken at half the spacing, because the next would be out of reach."""
        least = 1 if is_convincing(placed) else 0.5
        return placed.is_accepted and spacing(self._tried, placed) > least

    def without_growth_at(self, pose: Pose) -> "Views":
        """A view from there was of no use, and need not be tried again."""
        views = copy(self)
        views._tried = [*self._tried[-_MAX_TRIED:], pose]
        return views

    def near(self, picture: Picture, pose: Pose) -> Source:
        """The enrolled view and the nearest others, each as far as it shows what a picture from there would."""
        if not self._poses:
            return self.anchor
        nearest = np.argsort(spacings(self._poses, pose, picture.camera, self.range_m))[:_NEAREST]
        parts = (self.anchor, *(self.sources[1 + number] for number in sorted(nearest)))
        seen = [part.covisibility(picture, pose) ** 2 for part in parts]
        return self._merged(parts, tuple(round(_SHARE_STEPS * each / max(*seen, 1e-9)) for each in seen))

    def covisibility(self, picture: Picture, pose: Pose) -> float:
        return max(part.covisibility(picture, pose) for part in self.near(picture, pose).parts)

    def rough_poses(self, picture: Picture) -> Iterator[Pose]:
        return self._search(self._book, picture.grey)

    def find_by_search(self, attempt: Attempt) -> bool:
        """From the likeliest rough pose, or else from the best of the next few."""
        picture, last_round = attempt.picture, attempt.rounds + _SEARCH_ROUNDS
        poses = self.rough_poses(picture)
        for count in _GLANCES:
            glances = [align(self.near(picture, pose), picture, pose, [QUARTER_SIZE]) for pose in islice(poses, count)]
            best = max(filter(None, glances), key=lambda each: each.log_likelihood, default=None)
            rounds = min(_ROUNDS_EACH, last_round - attempt.rounds)
            if best and attempt.converge(self.near(picture, best.pose), best.pose, rounds, NARROW_SEARCH):
                return True
        return False

    def find_by_network(self, attempt: Attempt, network: PairNetwork) -> bool:
        picture, last_round, source = attempt.picture, attempt.rounds + _NETWORK_ROUNDS, self.anchor
        if len(self.sources) > 1:
            patches = picture.patches
            source = max(self.sources, key=lambda each: likeness(patches, each.patches))
        starts = starts_from(attempt.propose(source, network), source, picture)
        return any(attempt.converge(self.near(picture, start), start, last_round - attempt.rounds) for start in starts)
