"""The relocaliser."""

from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import lru_cache

import numpy as np

from edgepose.kernels.arrays import Image
from edgepose.kernels.geometry.averaging import average_poses
from edgepose.kernels.geometry.camera import Camera
from edgepose.kernels.geometry.pose import Pose
from edgepose.kernels.pair.retrieval import differences, likeness, signature
from edgepose.maps.store.keyframe import decode_features, decode_keyframe, quantised
from edgepose.maps.store.keyframe_file import Keyframes
from edgepose.models.pair import PairNetwork
from edgepose.runtime.estimators.images import is_blank
from edgepose.runtime.estimators.pair.engine import Attempt, is_convincing, starts_from
from edgepose.runtime.estimators.pair.picture import Picture, optics_of
from edgepose.runtime.estimators.pair.source import Source
from edgepose.runtime.estimators.stopwatch import Stopwatch
from edgepose.runtime.integrity.estimate import Estimate
from edgepose.runtime.integrity.pair import reloc_max_sigma_m
from edgepose.runtime.integrity.status import Reason

RETRIEVED = 10
_ASKED, _TRIED_ALONE, _TRIED_FROM_THE_MEAN, _JOINED = 4, 3, 2, 2
_ROUNDS_EACH, _ROUNDS_ALONE, _ROUNDS = 2, 4, 6


class Relocalizer:
    """Finds `world_from_camera`. It keeps nothing from one image to the next, but for a cache of keyframes."""

    def __init__(self, keyframes: Keyframes, camera: Camera, network: PairNetwork | None = None) -> None:
        self.keyframes, self.camera, self.network = keyframes, camera, network or PairNetwork()
        self.runs_on = self.network.runs_on
        self._helper = ThreadPoolExecutor(1, "edgepose-reloc")
        self.source = lru_cache(RETRIEVED)(lambda number: Source(decode_keyframe(keyframes.record(number))))

    def relocalize(self, image: Image) -> Estimate:
        watch = Stopwatch()
        picture = Picture(self.camera, image, self.network)
        estimate = Estimate(reason=Reason.BLANK_IMAGE) if is_blank(picture.grey) else self._measure(picture, watch)
        return watch.stop(estimate)

    def warm_up(self) -> None:
        """Compile or load every kernel, so that the first frame is as fast as the rest."""
        keyframe = self.source(0).keyframe
        optics_of(self.camera)
        self._measure(Picture(keyframe.camera, keyframe.grey, self.network), Stopwatch())

    def retrieve(self, picture: Picture) -> list[int]:
        """Likeliest first."""
        distances = differences(self.keyframes.signatures, signature(picture.patches, self.keyframes.words))
        nearest = np.argpartition(distances, min(RETRIEVED, len(distances) - 1))[:RETRIEVED].tolist()
        codes = quantised(picture.patches)
        return sorted(sorted(nearest), key=lambda n: -likeness(codes, decode_features(self.keyframes.record(n))))

    def _measure(self, picture: Picture, watch: Stopwatch) -> Estimate:
        with watch.stage("retrieve"):
            ready = self._helper.submit(picture.prepare)  # while the backbone runs
            numbers = self.retrieve(picture)
            ready.result()
        with watch.stage("align"):
            return self._align(Attempt(picture), numbers)

    def _align(self, attempt: Attempt, numbers: list[int]) -> Estimate:
        rough = [self._helper.submit(self._rough_pose, attempt, numbers[0])]
        self.source(numbers[0]).prepare()
        neighbours = self._helper.submit(lambda: [self.source(n).prepare() for n in numbers[1 : 2 * _JOINED + 1]])
        if not self._is_sure_from(attempt, numbers[0], rough[0].result()[0]):
            rough += [self._helper.submit(self._rough_pose, attempt, number) for number in numbers[1:_ASKED]]
            try:
                self._ask_the_rest(attempt, numbers, rough)
            finally:
                wait([each for each in rough if not each.cancel()])
        sources = neighbours.result()
        if attempt.best is None:
            return attempt.verified(0.0)
        if attempt.found:
            attempt.join([self.source(numbers[0]), *sources], _JOINED)
        return attempt.verified(reloc_max_sigma_m(attempt.best.usual_range_m))

    def _rough_pose(self, attempt: Attempt, number: int) -> tuple[Pose, float]:
        """The network's, and its weight."""
        proposal = attempt.propose(self.source(number), self.network)
        return next(starts_from(proposal, self.source(number), attempt.picture)), float(proposal.trust.sum())

    def _ask_the_rest(self, attempt: Attempt, numbers: list[int], rough: list[Future[tuple[Pose, float]]]) -> None:
        """The next likeliest keyframes, each from its own rough pose; then the nearest, from the mean of them all."""
        for number, each in zip(numbers[1:_TRIED_ALONE], rough[1:], strict=False):
            if self._is_sure_from(attempt, number, each.result()[0]):
                return
        mean = attempt.found
        if mean is None:
            poses, weights = zip(*(each.result() for each in rough), strict=True)
            origins = np.array([self.source(number).keyframe.world_from_camera.position for number in numbers[:_ASKED]])
            mean = average_poses(poses, origins, np.array(weights))
        left = [number for number in numbers[: 2 * _JOINED + 1] if not attempt.has_support_of(self.source(number))]
        left.sort(key=lambda number: -self.source(number).covisibility(attempt.picture, mean))
        for number in left[:_TRIED_FROM_THE_MEAN]:
            if self._is_sure_from(attempt, number, mean, _ROUNDS):
                return

    def _is_sure_from(self, attempt: Attempt, number: int, start: Pose, last_round: int = _ROUNDS_ALONE) -> bool:
        """Of a pose with much support, or that two keyframes agree on."""
        attempt.converge(self.source(number), start, min(_ROUNDS_EACH, last_round - attempt.rounds))
        best = attempt.best
        return best is not None and best.is_accepted and (is_convincing(best) or attempt.is_seconded)
