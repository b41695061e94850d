"""The LiDAR estimator."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from edgepose.errors import EdgeposeError
from edgepose.kernels.arrays import Floats, Image
from edgepose.kernels.camera import Camera
from edgepose.kernels.patches import FINE, LEVELS, Level
from edgepose.kernels.pose import Pose
from edgepose.kernels.surfaces import ImageFeatures
from edgepose.kernels.warp import Warp
from edgepose.maps.lidar_map import LidarMap, warm_view
from edgepose.models.matcher import Matcher
from edgepose.runtime.estimate import Estimate
from edgepose.runtime.images import check_image, is_blank
from edgepose.runtime.lidar.fit import Fit, best_first, distinct
from edgepose.runtime.lidar.reach import ROUGH
from edgepose.runtime.lidar.stage import ALIGN, CONFIRM, SEARCH, Stage, run_stage
from edgepose.runtime.lidar.verify import MIN_SCORE, MIN_SCORE_OF_SEARCH, verify
from edgepose.runtime.lidar.views import at_usual_height, choose_view, to_both_sides, widened
from edgepose.runtime.status import Reason
from edgepose.runtime.stopwatch import Stopwatch

_SEARCHES, _CANDIDATES = 2, 2
_HOPELESS, _CONVINCING = 0.35, 1.3  # scores: below the one or above the other, a further look changes nothing


@dataclass
class _Frame:
    """The work on one image."""

    features: Future[dict[Level, ImageFeatures]]
    watch: Stopwatch
    stages: int = 0


class _EmptyViewError(Exception):
    """Too little of the map is in view."""


class Localizer:
    """Finds `map_from_camera` for the images of one camera. It keeps nothing from one image to the next."""

    def __init__(self, lidar_map: LidarMap, camera: Camera, matcher: Matcher | None = None) -> None:
        self.map, self.camera, self.matcher = lidar_map, camera, matcher or Matcher()
        self.runs_on = self.matcher.runs_on
        self.view = choose_view(camera)
        self._search_view = widened(self.view)
        self._warp = Warp(camera, self.view)
        self._helper = ThreadPoolExecutor(2, "edgepose-lidar")  # for the image, and for a second view

    def localize(self, image: Image, guess: Pose, covariance: Floats = ROUGH) -> Estimate:
        """The smaller the guess's 6x6 `covariance`, the fewer stages run."""
        watch = Stopwatch()
        check_image(image, self.camera)
        if not np.isfinite(guess.matrix).all():
            raise EdgeposeError("the guess is not finite")
        if is_blank(image):
            return watch.stop(Estimate(reason=Reason.BLANK_IMAGE))
        frame = _Frame(self._helper.submit(self.describe, image), watch)
        try:
            estimate = self._measure(frame, guess, covariance)
        except _EmptyViewError:
            estimate = Estimate(reason=Reason.EMPTY_MAP)
        self.prefetch(estimate.pose or guess)
        return watch.stop(estimate)

    def prefetch(self, map_from_camera: Pose) -> Future[None]:
        """Start to read the map around a pose. `localize` does so for the frames that follow."""
        return self.map.prefetch(FINE.cells(self.view), map_from_camera.position)

    def warm_up(self) -> None:
        """Compile or load every kernel and size every buffer, so that the first frame is as fast as the rest."""
        noise = np.random.default_rng(0).integers(256, size=(self.camera.height, self.camera.width, 3), dtype=np.uint8)
        image = self._helper.submit(self.describe, noise).result()
        pose = Pose(np.eye(3), self.map.file.origin)
        for stage, camera in ((SEARCH, self._search_view), (ALIGN, self.view)):
            view = warm_view(FINE.cells(camera), pose, self.map.has_intensity)
            fits = run_stage(stage, view, self.matcher.describe_map(view, stage.level), image[stage.level], pose)
        if fits:
            verify([fits], pose, 0, MIN_SCORE)

    def _measure(self, frame: _Frame, guess: Pose, covariance: Floats) -> Estimate:
        is_near = ALIGN.reach.covers(covariance)
        if is_near:
            rankings = [self._run(frame, CONFIRM if CONFIRM.reach.covers(covariance) else ALIGN, [guess])]
        else:
            rankings = [aligned := self._search(frame, guess), self._run(frame, CONFIRM, [aligned[0].pose])]
        best = rankings[-1][0]
        if not best.settled and best.score > _HOPELESS:
            rankings.append(self._run(frame, CONFIRM, [best.pose]))
        return verify(rankings, guess, frame.stages, MIN_SCORE if is_near else MIN_SCORE_OF_SEARCH)

    def _search(self, frame: _Frame, guess: Pose) -> list[Fit]:
        viewpoint, aligned = guess, list[Fit]()
        for _ in range(_SEARCHES):
            found = self._run(frame, SEARCH, to_both_sides(at_usual_height(self.map, viewpoint)), around=guess)
            starts = [fit.pose for fit in distinct(found)[:_CANDIDATES]]
            aligned = best_first(aligned + self._run(frame, ALIGN, starts))
            if aligned[0].score >= MIN_SCORE:
                break
            viewpoint = found[0].pose  # Even a failed search has mostly turned the camera the right way.
        if MIN_SCORE <= aligned[0].score < _CONVINCING:
            aligned += self._run(frame, ALIGN, aligned[0].along_its_valley())
        return best_first(aligned)

    def _run(self, frame: _Frame, stage: Stage, viewpoints: Sequence[Pose], around: Pose | None = None) -> list[Fit]:
        """Draws the map from each viewpoint, side by side, and searches near it or `around` another pose."""

        def attempt(viewpoint: Pose) -> list[Fit]:
            view = self.map.render(FINE.cells(self._search_view if stage is SEARCH else self.view), viewpoint)
            features = self.matcher.describe_map(view, stage.level)
            return run_stage(stage, view, features, frame.features.result()[stage.level], around or viewpoint)

        with frame.watch.stage(stage.name):
            others = [self._helper.submit(attempt, viewpoint) for viewpoint in viewpoints[1:]]
            fits = attempt(viewpoints[0]) + [fit for other in others for fit in other.result()]
        frame.stages += 1
        if not fits:
            raise _EmptyViewError
        return best_first(fits)

    def describe(self, image: Image) -> dict[Level, ImageFeatures]:
        features = self.matcher.describe_image(self._warp(image), self._warp.visible)
        return {level: ImageFeatures.of(features[level], level, self.view, self._warp.visible) for level in LEVELS}
