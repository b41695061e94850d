"""How much the LiDAR estimator's answer depends on where it starts. Neither measure compares a pose with the truth."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from edgepose.kernels.arrays import Floats, Image
from edgepose.kernels.geometry.pose import Pose
from edgepose.maps.drive import Drive
from edgepose.runtime.estimators.lidar.fitter import Fitter
from edgepose.runtime.estimators.lidar.helper import AtOnce
from edgepose.runtime.estimators.lidar.localizer import Localizer
from edgepose.runtime.estimators.lidar.stage import CONFIRM
from edgepose.runtime.estimators.stopwatch import Stopwatch
from edgepose.runtime.tools.trials import rough_guess

VIEWPOINT_ERROR_M = 0.4


@dataclass(frozen=True)
class StartDependence:
    frames: int  # that were valid from both guesses
    apart_m: tuple[float, float]  # between the two answers: the median and the 90th percentile
    kept_share: tuple[float, float, float]  # of a viewpoint error, by one stage: sideways, down and forward


def probes(localizer: Localizer, drive: Drive, rng: Generator) -> Iterator[Floats | None]:
    """For each frame: the distance between two guesses' answers, and the kept shares. None if either is refused."""
    for frame in drive.frames:
        image = drive.image(frame)
        first, second = (localizer.localize(image, rough_guess(frame.map_from_camera, rng)).pose for _ in range(2))
        yield np.array([first.distance_to(second)[0], *_kept(localizer, image, first)]) if first and second else None


def summarise(probed: Iterable[Floats | None]) -> StartDependence | None:
    rows = np.array([row for row in probed if row is not None])
    if not len(rows):
        return None
    (median_m, high_m), (sideways, down, forward) = np.percentile(rows[:, 0], [50, 90]), np.median(rows[:, 1:], axis=0)
    return StartDependence(len(rows), (float(median_m), float(high_m)), (float(sideways), float(down), float(forward)))


def _kept(localizer: Localizer, image: Image, answer: Pose) -> Iterator[float]:
    """The map is drawn from both sides of the answer, along each of the camera's axes."""
    fitter = Fitter(localizer.sight, localizer.describe(image), AtOnce(), Stopwatch())
    for axis in answer.rotation.T:
        viewpoints = (Pose(answer.rotation, answer.position + side * VIEWPOINT_ERROR_M * axis) for side in (-1, 1))
        before, after = (next((fit.pose for fit in fitter.fit(CONFIRM, [each])), each) for each in viewpoints)
        yield float((after.position - before.position) @ axis / (2 * VIEWPOINT_ERROR_M))
