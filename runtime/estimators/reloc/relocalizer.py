"""The relocaliser."""

from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache

import numpy as np

from edgepose.kernels.arrays import Image
from edgepose.kernels.geometry.averaging import average_poses
from edgepose.kernels.geometry.camera import Camera
from edgepose.kernels.geometry.pose import Pose
from edgepose.kernels.pair.retrieval import differences, likeness, signature
from edgepose.maps.store.keyframe import decode_features, decode_keyframe
from edgepose.maps.store.keyframe_file import Keyframes
from edgepose.models.pair import PairNetwork
from edgepose.runtime.estimators.images import is_blank
from edgepose.runtime.estimators.pair.engine import Attempt, is_convincing
from edgepose.runtime.estimators.pair.picture import Picture, optics_of
from edgepose.runtime.estimators.pair.source import Source
from edgepose.runtime.estimators.reloc.rough_pose import rough_pose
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
        patches = picture.patches
        distances = differences(self.keyframes.signatures, signature(patches, self.keyframes.words))
        nearest = np.argpartition(distances, min(RETRIEVED, len(distances) - 1))[:RETRIEVED].tolist()
        return sorted(sorted(nearest), key=lambda n: -likeness(patches, decode_features(self.keyframes.record(n))))

    def _measure(self, picture: Picture, watch: Stopwatch) -> Estimate:
        with watch.stage("retrieve"):
            ready = self._helper.submit(picture.prepare)  # while the backbone runs
            numbers = self.retrieve(picture)
            ready.result()
        with watch.stage("align"):
            return self._align(Attempt(picture), numbers)

    def _align(self, attempt: Attempt, numbers: list[int]) -> Estimate:
        sources = [self._helper.submit(self._prepared, number) for number in numbers[: 2 * _JOINED + 1]]
        _find(attempt, sources)
        nearest = [source.result() for source in sources]
        is_borne_out = attempt.found and (attempt.join(nearest, _JOINED) or attempt.is_seconded)
        if not (best := attempt.best):
            return attempt.verified(0.0)
        estimate = attempt.verified(reloc_max_sigma_m(best.usual_range_m))
        # With three more unknowns, one keyframe's landmarks can fit a pose that is far off.
        if estimate.pose and best.is_rolling and not (is_borne_out or is_convincing(best)):
            return Estimate(reason=Reason.NO_GRIP, evidence=estimate.evidence)
        return estimate

    def _prepared(self, number: int) -> Source:
        return self.source(number).prepare()


def _find(attempt: Attempt, sources: list[Future[Source]]) -> None:
    """The likeliest keyframes, each from its own rough pose; then the nearest, from the mean of them all."""
    rough = list[tuple[Pose, float]]()
    for source in sources[:_TRIED_ALONE]:
        rough.append(rough_pose(source.result(), attempt.picture))
        if _is_sure_from(attempt, source.result(), rough[-1][0], _ROUNDS_ALONE):
            return
    nearest = [source.result() for source in sources]
    if not (mean := attempt.found):
        rough += [rough_pose(each, attempt.picture) for each in nearest[_TRIED_ALONE:_ASKED]]
        poses, weights = zip(*rough, strict=True)
        origins = np.array([each.keyframe.world_from_camera.position for each in nearest[:_ASKED]])
        mean = average_poses(poses, origins, np.array(weights))
    left = [each for each in nearest if not attempt.has_support_of(each)]
    left.sort(key=lambda each: -each.covisibility(attempt.picture, mean))
    any(_is_sure_from(attempt, each, mean, _ROUNDS) for each in left[:_TRIED_FROM_THE_MEAN])


def _is_sure_from(attempt: Attempt, source: Source, start: Pose, last_round: int) -> bool:
    """Of a pose with much support, or that two keyframes agree on."""
    attempt.converge(source, start, min(_ROUNDS_EACH, last_round - attempt.rounds))
    best = attempt.best
    return best is not None and best.is_accepted and (is_convincing(best) or attempt.is_seconded)
