"""Runs the LiDAR estimator over a drive with known poses. The truth makes the guesses, and never reaches it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.random import Generator

from edgepose.kernels.geometry.pose import Pose
from edgepose.maps.drive import Drive
from edgepose.maps.readers.posed_images import Frame
from edgepose.runtime.estimators.lidar.basins import ROUGH_BOUNDS
from edgepose.runtime.estimators.lidar.localizer import Localizer
from edgepose.runtime.integrity.estimate import Estimate
from edgepose.runtime.replay.feed import feed
from edgepose.runtime.replay.tracker import Tracker
from edgepose.runtime.tools.batch import followed
from edgepose.runtime.tools.evaluation import CHI_SQUARED_95, Accuracy, Latency, evaluate

_ELSEWHERE_M = (6.0, 20.0)


@dataclass(frozen=True)
class Outcome:
    frame: Frame
    estimate: Estimate
    timed: bool = True  # False for a frame that starts a track


Trial = Callable[[Localizer, Drive, Generator], Iterator[Outcome]]


@dataclass(frozen=True)
class Summary:
    accuracy: Accuracy
    covered_share: float | None  # of valid frames, whose error is inside their 95 % ellipsoid
    latency_ms: Latency


def from_rough_guesses(localizer: Localizer, drive: Drive, rng: Generator) -> Iterator[Outcome]:
    for frame in drive.frames:
        yield _attempt(localizer, drive, frame, rough_guess(frame.map_from_camera, rng))


def tracked(localizer: Localizer, drive: Drive, rng: Generator) -> Iterator[Outcome]:
    guesses = {frame.stamp: rough_guess(frame.map_from_camera, rng) for frame in drive.frames}
    shots = ((frame.stamp, partial(drive.image, frame)) for frame in drive.frames)
    for frame, result in zip(
        drive.frames, followed(Tracker(localizer, time_offset_s=0.0), feed(shots, guesses.get)), strict=True
    ):
        yield Outcome(frame, result.estimate, timed=not result.starting)


def from_down_the_road(localizer: Localizer, drive: Drive, rng: Generator) -> Iterator[Outcome]:
    """The same street, but too far along it: the hardest kind of wrong place."""
    for frame in drive.frames:
        truth = frame.map_from_camera
        shift = truth.rotation[:, 2] * rng.choice([-1, 1]) * rng.uniform(*_ELSEWHERE_M)
        yield _attempt(localizer, drive, frame, rough_guess(Pose(truth.rotation, truth.position + shift), rng))


def in_map_of(other: Drive) -> Trial:
    """For a localizer with one drive's camera and the `other` drive's map."""

    def trial(localizer: Localizer, drive: Drive, rng: Generator) -> Iterator[Outcome]:
        for frame in drive.frames:
            place = other.frames[rng.integers(len(other.frames))]
            yield _attempt(localizer, drive, frame, rough_guess(place.map_from_camera, rng))

    return trial


def summarise(outcomes: Iterable[Outcome]) -> Summary:
    poses, truths, covered, times_ms = [], [], [], []
    for outcome in outcomes:
        estimate, truth = outcome.estimate, outcome.frame.map_from_camera
        poses.append(estimate.pose)
        truths.append(truth)
        if estimate.pose is not None and estimate.covariance is not None:
            covered.append(estimate.pose.squared_sigmas_to(truth, estimate.covariance) < CHI_SQUARED_95)
        if outcome.timed and estimate.timings_ms:
            times_ms.append(estimate.timings_ms["total"])
    return Summary(evaluate(poses, truths), float(np.mean(covered)) if covered else None, Latency.of(times_ms))


def rough_guess(truth: Pose, rng: Generator) -> Pose:
    return truth.moved(rng.uniform(-ROUGH_BOUNDS, ROUGH_BOUNDS))


def _attempt(localizer: Localizer, drive: Drive, frame: Frame, guess: Pose) -> Outcome:
    return Outcome(frame, localizer.localize(drive.image(frame), guess))
