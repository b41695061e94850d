"""The LiDAR estimator."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from itertools import groupby

import numpy as np

from edgepose.errors import EdgeposeError
from edgepose.kernels.arrays import Floats, Image
from edgepose.kernels.geometry.camera import Camera
from edgepose.kernels.geometry.pose import Pose
from edgepose.kernels.lidar.patches import COARSE, FINE
from edgepose.maps.store.lidar_map import LOOK_AHEAD_M, LidarMap, warm_view
from edgepose.models.matcher import Matcher
from edgepose.runtime.estimators.images import check_image, is_blank, thumbnail
from edgepose.runtime.estimators.lidar.basins import ROUGH
from edgepose.runtime.estimators.lidar.evidence import summarise
from edgepose.runtime.estimators.lidar.fitter import Fitter
from edgepose.runtime.estimators.lidar.focal_rivals import against_rivals
from edgepose.runtime.estimators.lidar.helper import new_helper
from edgepose.runtime.estimators.lidar.search import Finding, NothingThereError, OutOfTimeError, Search
from edgepose.runtime.estimators.lidar.sight import Described, Sight
from edgepose.runtime.estimators.lidar.stage import ALIGN, SEARCH, Drawing, run_stage
from edgepose.runtime.estimators.request import Optics, Request, Result, Start
from edgepose.runtime.estimators.stopwatch import Stopwatch
from edgepose.runtime.integrity.estimate import Estimate, Evidence
from edgepose.runtime.integrity.lidar import Check
from edgepose.runtime.integrity.status import Reason

SOURCE = "lidar"
_REFINED_LONG_SHOTS = 2
_FOCAL_SCALES, _MAX_READOUT_S = (0.5, 2.0), 1.0


class Localizer:
    """Finds `map_from_camera` for the images of one camera. No result depends on an earlier image."""

    def __init__(self, lidar_map: LidarMap, camera: Camera, matcher: Matcher | None = None) -> None:
        self.map, self.camera, self.matcher = lidar_map, camera, matcher or Matcher()
        self.runs_on = self.matcher.runs_on
        self.sight = Sight(lidar_map, camera, self.matcher)
        self.view = self.sight.view
        self._check, self._helper = Check(*self.matcher.decisions), new_helper()
        self._drawn_ahead: Drawing | None = None
        self._prefetched_at = np.full(3, np.inf)

    def for_camera(self, camera: Camera) -> "Localizer":
        """For another camera, on the same map, matcher and threads."""
        other = Localizer(self.map, camera, self.matcher)
        other._helper = self._helper
        return other

    def _locate(self, search: Search) -> Finding:
        """The method: coarse to fine, and then a test against rivals. Any stage may run out of time."""
        best = search.coarse() if search.start.stage == "search" else search.fine()
        best = search.settle(best)
        if not search.has_no_rival(best):
            best = search.challenge(best)
        return search.verify(best)

    def localize(self, image: Image, guess: Pose, covariance: Floats = ROUGH, optics: Optics | None = None) -> Estimate:
        """With no limit on time. The smaller the guess's 6x6 `covariance`, the fewer stages run."""
        check_guess(guess)
        return self.measure(image, Request(0.0, (Start.around(guess, covariance),), optics=optics)).estimate

    def measure(self, image: Image, request: Request) -> Result:
        """The best that fits the budget: a pose, hypotheses to go on from, or the refusal that came nearest."""
        watch = Stopwatch()
        check_image(image, self.camera)
        if is_blank(image):
            return Result(watch.stop(Estimate(reason=Reason.BLANK_IMAGE)), SOURCE)
        described = self.describe(image, request.optics, request.starts[0].stage == "search")
        fitter = Fitter(self.sight, described, self._helper, watch, self._drawn_ahead)
        findings, small = list[Finding](), thumbnail(image)
        try:
            for tried, last in self._attempts(fitter, request):  # noqa: B007
                findings.append(last)
                if last.estimate.pose or last.hypotheses:
                    break
        finally:
            described.wait()
        is_promising = last.estimate.pose or (last.hypotheses and last.hypotheses.is_plausible)
        estimate = last.estimate if is_promising else max((each.estimate for each in findings), key=_nearness)
        told = last if last.estimate.pose else findings[0]  # A prediction comes first.
        optics = told.optics(request.optics) if request.optics else None
        result = Result(estimate, SOURCE, 0.0, tried, last.hypotheses, (), small, optics, told.partial)
        if request.doubts_focal and request.optics:
            result = against_rivals(result, request.optics, partial(self._fit_under, fitter))
        return replace(result, estimate=watch.stop(result.estimate), steps=fitter.steps)

    def draw_ahead(self, map_from_camera: Pose) -> None:
        """Draw and describe the map now, for a start that will have this `viewpoint`."""
        try:
            self._drawn_ahead = self.sight.draw(FINE, map_from_camera)
        except EdgeposeError:  # The frame that needs a damaged tile reports it.
            self._drawn_ahead = None

    def prefetch(self, map_from_camera: Pose) -> Future[None]:
        """Start to read the map around a pose. `localize` does so for the frames that follow."""
        self._prefetched_at = map_from_camera.position
        return self.map.prefetch(self.sight.map_cameras[FINE], map_from_camera.position)

    def warm_up(self) -> None:
        """Compile or load every kernel and size every buffer, so that the first frame is as fast as the rest."""
        noise = np.random.default_rng(0).integers(256, size=(self.camera.height, self.camera.width, 3), dtype=np.uint8)
        image, pose = self.describe(noise), Pose(np.eye(3), self.map.file.origin)
        for stage in (SEARCH, ALIGN):
            view = warm_view(self.sight.map_cameras[stage.level], pose, self.map.has_intensity)
            fits = run_stage(stage, Drawing.of(view, self.matcher, stage.level), image.at(stage.level), pose)
        if fits:
            summarise(fits[0], fits, 0)

    def describe(self, image: Image, optics: Optics | None = None, for_search: bool = False) -> Described:
        """It returns at once if there is a core to spare."""
        optics = optics or Optics()
        is_sane = _FOCAL_SCALES[0] <= optics.focal_scale <= _FOCAL_SCALES[1] and abs(optics.readout_s) <= _MAX_READOUT_S
        if not (is_sane and len(optics.velocity) == 6 and sum(map(abs, optics.velocity)) < 1e6):
            raise EdgeposeError(f"{optics}: needs a focal scale of 0.5 to 2, a readout within 1 s, and 6 finite rates")
        return Described(self.sight, image, optics, COARSE if for_search else FINE, self._helper)

    def _fit_under(self, fitter: Fitter, start: Start, optics: Optics) -> Estimate:
        other = replace(fitter, image=fitter.image.under(optics))
        estimate = self._attempt(Search(other, self._check, start, 0.0)).estimate
        fitter.steps = other.steps
        return estimate

    def _attempts(self, fitter: Fitter, request: Request) -> Iterator[tuple[int, Finding]]:
        """Each with the number of starts that have been looked at, until the time is up."""
        tried = 0
        for is_long_shot, starts in groupby(request.starts, lambda start: start.is_long_shot):
            searches = [Search(fitter, self._check, start, request.step_ms) for start in starts]
            if is_long_shot:
                looked_at = _glance(searches)
                searches = sorted(searches[:looked_at], key=lambda each: -each.coarse_score)[:_REFINED_LONG_SHOTS]
                tried += looked_at
            for search in searches:
                finding = self._attempt(search)
                if finding.estimate.reason is Reason.UNCONFIRMED and not finding.hypotheses:
                    return  # Not even its first stage fitted.
                tried += not is_long_shot
                yield tried, finding
            if not searches:
                return

    def _attempt(self, search: Search) -> Finding:
        try:
            return self._locate(search)
        except OutOfTimeError:
            return search.unfinished()
        except NothingThereError as error:
            return Finding(Estimate(reason=error.reason))
        finally:
            if search.stages and np.abs(search.start.pose.position - self._prefetched_at).max() > LOOK_AHEAD_M / 5:
                self.prefetch(search.start.pose)


def check_guess(guess: Pose) -> None:
    if not (np.isfinite(guess.rotation).all() and np.isfinite(guess.position).all()):
        raise EdgeposeError("the guess is not finite")


def _glance(searches: Sequence[Search]) -> int:
    """Runs their coarse stages, until one looks right or the time is up. Returns how many it ran."""
    for count, search in enumerate(searches):
        try:
            if search.glance():
                return count + 1
        except OutOfTimeError:
            return count
    return len(searches)


def _nearness(refusal: Estimate) -> tuple[bool, float]:
    assert isinstance(refusal.evidence, Evidence)
    return refusal.evidence.patches > 0, refusal.evidence.score
