"""The LiDAR estimator."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

from edgepose.errors import EdgeposeError
from edgepose.kernels.arrays import Floats, Image
from edgepose.kernels.camera import Camera
from edgepose.kernels.patches import FINE, LEVELS, Level
from edgepose.kernels.pose import Pose, Prior
from edgepose.kernels.surfaces import ImageFeatures
from edgepose.kernels.warp import Warp
from edgepose.maps.lidar_map import LidarMap
from edgepose.models.matcher import Matcher
from edgepose.runtime.estimate import Estimate, Reason
from edgepose.runtime.lidar.stage import ALIGN, CONFIRM, SEARCH, Fit, Stage, run_stage
from edgepose.runtime.lidar.verify import MIN_SCORE, Meeting, loosest_axis, straddling, verify
from edgepose.runtime.lidar.views import at_usual_height, choose_view, widened

ROUGH_BOUNDS = np.array([2.0] * 3 + [np.radians(10.0)] * 3)  # of a rough guess's error, along and about each axis
ROUGH = np.diag(ROUGH_BOUNDS**2 / 3)

_CANDIDATES = 2
_CANDIDATE_SHARE = 0.8  # of the search's best score
_CONFIRM_ROUNDS = 2
_BLANK_GREY_LEVELS = 1.0  # standard deviation


@dataclass
class _Frame:
    """The work on one image."""

    features: Future[dict[Level, ImageFeatures]]
    timings_ms: dict[str, float] = field(default_factory=dict)
    stages: int = 0

    @contextmanager
    def timed(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.timings_ms[name] = self.timings_ms.get(name, 0.0) + 1e3 * (time.perf_counter() - start)


class _EmptyViewError(Exception):
    """Too little of the map is in view."""


class Localizer:
    """Finds `map_from_camera` for the images of one camera. It keeps nothing from one image to the next."""

    def __init__(self, lidar_map: LidarMap, camera: Camera, matcher: Matcher | None = None) -> None:
        self.map, self.camera, self.matcher = lidar_map, camera, matcher or Matcher()
        self._view = choose_view(camera)
        self._search_view = widened(self._view)
        self._warp = Warp(camera, self._view)
        self._workers = ThreadPoolExecutor(3, "edgepose-lidar")  # the image, and two views of the map

    def localize(self, image: Image, guess: Pose, covariance: Floats = ROUGH) -> Estimate:
        """The smaller the guess's 6x6 `covariance`, the fewer stages run."""
        start = time.perf_counter()
        self._check(image, guess)
        if image[::16, ::16].std(axis=(0, 1)).max() < _BLANK_GREY_LEVELS:
            return Estimate(reason=Reason.BLANK_IMAGE)
        frame = _Frame(self._workers.submit(self._describe, image))
        try:
            estimate = self._measure(frame, guess, covariance)
        except _EmptyViewError:
            estimate = Estimate(reason=Reason.EMPTY_MAP)
        self.prefetch(estimate.pose or guess)
        return replace(estimate, timings_ms=frame.timings_ms | {"total": 1e3 * (time.perf_counter() - start)})

    def prefetch(self, map_from_camera: Pose) -> Future[None]:
        """Start to read the map around a pose. `localize` does so for the frames that follow."""
        return self.map.prefetch(FINE.cells(self._view), map_from_camera.position)

    def warm_up(self) -> None:
        """Compile or load every kernel and size every buffer, so that the first frame is as fast as the rest."""
        noise = np.random.default_rng(0).integers(256, size=(self.camera.height, self.camera.width, 3), dtype=np.uint8)
        image, pose = self._workers.submit(self._describe, noise).result(), Pose.identity()
        for stage, camera in ((SEARCH, self._search_view), (ALIGN, self._view)):
            view = self.map.render(FINE.cells(camera), replace(pose, position=self.map.file.some_point() - (0, 0, 9)))
            view.buffer[:] = np.random.default_rng(0).uniform(0.05, 0.1, view.buffer.shape).astype("f4").view("i4")
            run_stage(stage, view, self.matcher.describe_map(view)[stage.level], image[stage.level], Prior(pose, 1, 1))

    def _measure(self, frame: _Frame, guess: Pose, covariance: Floats) -> Estimate:
        starts, candidates = [guess], list[Fit]()
        # An even covariance has no loosest axis, and then the best bet is where the camera looks.
        axis = loosest_axis(covariance[:3, :3] + 1e-6 * np.outer(guess.rotation[:, 2], guess.rotation[:, 2]))
        if not ALIGN.reaches(covariance):
            viewpoint = at_usual_height(self.map, guess)
            best, *others = self._run(frame, SEARCH, [(viewpoint, guess)])[0][:_CANDIDATES]
            starts = [best.pose, *(fit.pose for fit in others if fit.score > _CANDIDATE_SHARE * best.score)]
        if not CONFIRM.reaches(covariance):
            candidates = [fit for fits in self._run(frame, ALIGN, [(start, start) for start in starts]) for fit in fits]
            best = max(candidates, key=lambda fit: fit.score / fit.patches)
            starts, axis = [best.pose], loosest_axis(best.covariance)
        centre = starts[0]
        for _ in range(_CONFIRM_ROUNDS):
            ahead, behind = self._run(frame, CONFIRM, [(viewpoint, centre) for viewpoint in straddling(centre, axis)])
            meeting = Meeting.of(ahead[0], behind[0])
            if meeting.settled or meeting.score < MIN_SCORE / 2:
                break
            centre, axis = meeting.pose, loosest_axis(ahead[0].covariance + behind[0].covariance)
        return verify(meeting, candidates, guess, frame.stages)

    def _run(self, frame: _Frame, stage: Stage, attempts: Sequence[tuple[Pose, Pose]]) -> list[list[Fit]]:
        """The fits of each attempt: a pose to draw the map from, and one to search around. They run side by side."""

        def attempt(viewpoint: Pose, expected: Pose) -> list[Fit]:
            view = self.map.render(FINE.cells(self._search_view if stage is SEARCH else self._view), viewpoint)
            features = self.matcher.describe_map(view)[stage.level]
            prior = Prior(expected, stage.radius_m, stage.angle_rad)
            return run_stage(stage, view, features, frame.features.result()[stage.level], prior)

        with frame.timed(stage.name):
            others = [self._workers.submit(attempt, *poses) for poses in attempts[1:]]
            fits = [attempt(*attempts[0]), *(other.result() for other in others)]
        frame.stages += 1
        if not any(fits) or (stage is CONFIRM and not all(fits)):
            raise _EmptyViewError
        return fits

    def _describe(self, image: Image) -> dict[Level, ImageFeatures]:
        features = self.matcher.describe_image(self._warp(image), self._warp.visible)
        return {level: ImageFeatures.of(features[level], level, self._view, self._warp.visible) for level in LEVELS}

    def _check(self, image: Image, guess: Pose) -> None:
        if image.dtype != np.uint8 or image.ndim < 2 or image.shape[2:] not in ((), (3,)):
            raise EdgeposeError(f"an image must be 8-bit grey or BGR, not {image.dtype} of shape {image.shape}")
        if image.shape[:2] != (self.camera.height, self.camera.width):
            size, calibrated = f"{image.shape[1]}x{image.shape[0]}", f"{self.camera.width}x{self.camera.height}"
            raise EdgeposeError(f"the image is {size}, but the calibration is for {calibrated}")
        if not np.isfinite(guess.matrix).all():
            raise EdgeposeError("the guess is not finite")
