"""The LiDAR estimator."""

from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np

from edgepose.errors import EdgeposeError
from edgepose.kernels.arrays import Floats, Image
from edgepose.kernels.geometry.camera import Camera
from edgepose.kernels.geometry.pose import Pose
from edgepose.kernels.geometry.warp import Warp
from edgepose.kernels.lidar.patches import FINE, LEVELS, Level
from edgepose.kernels.lidar.surfaces import ImageFeatures
from edgepose.maps.store.lidar_map import LidarMap, warm_view
from edgepose.models.matcher import Matcher
from edgepose.runtime.estimators.images import check_image, is_blank, thumbnail
from edgepose.runtime.estimators.lidar.basins import ROUGH
from edgepose.runtime.estimators.lidar.evidence import weigh
from edgepose.runtime.estimators.lidar.fitter import Fitter
from edgepose.runtime.estimators.lidar.search import NothingThereError, OutOfTimeError, Search
from edgepose.runtime.estimators.lidar.stage import ALIGN, SEARCH, run_stage
from edgepose.runtime.estimators.lidar.views import above_road, at_usual_height, choose_view, widened
from edgepose.runtime.estimators.request import Hypotheses, Request, Result, Start
from edgepose.runtime.estimators.stopwatch import Stopwatch
from edgepose.runtime.integrity.estimate import Estimate, Evidence
from edgepose.runtime.integrity.status import Reason

SOURCE = "lidar"


class Localizer:
    """Finds `map_from_camera` for the images of one camera. It keeps nothing from one image to the next."""

    def __init__(self, lidar_map: LidarMap, camera: Camera, matcher: Matcher | None = None) -> None:
        self.map, self.camera, self.matcher = lidar_map, camera, matcher or Matcher()
        self.runs_on = self.matcher.runs_on
        self.view = choose_view(camera)
        self._warp = Warp(camera, self.view)
        self._helper = ThreadPoolExecutor(2, "edgepose-lidar")  # for the image, and for a second view or half of one

    def for_camera(self, camera: Camera) -> "Localizer":
        """For another camera, on the same map, matcher and threads."""
        other = Localizer(self.map, camera, self.matcher)
        other._helper = self._helper
        return other

    def _locate(self, search: Search, start: Start) -> Estimate:
        """The method: coarse to fine, and then a test against rivals. Any stage may run out of time."""
        best = search.coarse(at_usual_height(self.map, start.pose)) if start.stage == "search" else search.fine()
        best = search.settle(best)
        if not search.has_no_rival(best):
            best = search.challenge(best)
        return search.verify(best)

    def localize(self, image: Image, guess: Pose, covariance: Floats = ROUGH) -> Estimate:
        """With no limit on time. The smaller the guess's 6x6 `covariance`, the fewer stages run."""
        check_guess(guess)
        return self.measure(image, Request(0.0, (Start.around(guess, covariance),))).estimate

    def measure(self, image: Image, request: Request) -> Result:
        """The best that fits the budget: a pose, hypotheses to go on from, or the refusal that came nearest."""
        watch = Stopwatch()
        check_image(image, self.camera)
        if is_blank(image):
            return Result(watch.stop(Estimate(reason=Reason.BLANK_IMAGE)), SOURCE)
        features = self._helper.submit(self.describe, image)
        fitter, estimates = Fitter(self.map, self.matcher, self.view, self._helper, features, watch), list[Estimate]()
        small = thumbnail(image)
        for start in request.starts:
            estimate, hypotheses = self._attempt(fitter, start, request.step_ms)
            if estimate.reason is Reason.UNCONFIRMED and not hypotheses:  # Not even its first stage fitted.
                break
            estimates.append(estimate)
            if estimate.pose or hypotheses:
                break
        if not (estimate.pose or (hypotheses and hypotheses.is_plausible)):
            estimate = max(estimates, key=_nearness)
        features.result()  # The image may be overwritten once this returns.
        return Result(watch.stop(estimate), SOURCE, fitter.steps, len(estimates), hypotheses, thumbnail=small)

    def prefetch(self, map_from_camera: Pose) -> Future[None]:
        """Start to read the map around a pose. `localize` does so for the frames that follow."""
        return self.map.prefetch(FINE.cells(self.view), map_from_camera.position)

    def warm_up(self) -> None:
        """Compile or load every kernel and size every buffer, so that the first frame is as fast as the rest."""
        noise = np.random.default_rng(0).integers(256, size=(self.camera.height, self.camera.width, 3), dtype=np.uint8)
        image = self._helper.submit(self.describe, noise).result()
        pose = Pose(np.eye(3), self.map.file.origin)
        for stage, camera in ((SEARCH, widened(self.view)), (ALIGN, self.view)):
            view = warm_view(FINE.cells(camera), pose, self.map.has_intensity)
            fits = run_stage(
                stage, view, self.matcher.describe_map(view, stage.level), partial(image.__getitem__, stage.level), pose
            )
        if fits:
            weigh(fits[0], fits, 0)

    def describe(self, image: Image) -> dict[Level, ImageFeatures]:
        features = self.matcher.describe_image(self._warp(image), self._warp.visible)
        return {level: ImageFeatures.of(features[level], level, self.view, self._warp.visible) for level in LEVELS}

    def _attempt(self, fitter: Fitter, start: Start, step_ms: float) -> tuple[Estimate, Hypotheses | None]:
        pose = start.pose if start.height_m is None else above_road(self.map, start.pose, start.height_m)
        if pose is None:
            return Estimate(reason=Reason.EMPTY_MAP), None
        start = replace(start, pose=pose)
        search = Search(fitter, start, step_ms)
        try:
            return self._locate(search, start), None
        except OutOfTimeError:
            return search.unfinished()
        except NothingThereError as error:
            return Estimate(reason=error.reason), None
        finally:
            self.prefetch(pose)


def check_guess(guess: Pose) -> None:
    if not np.isfinite(guess.matrix).all():
        raise EdgeposeError("the guess is not finite")


def _nearness(refusal: Estimate) -> tuple[bool, float]:
    assert isinstance(refusal.evidence, Evidence)
    return refusal.evidence.patches > 0, refusal.evidence.score
