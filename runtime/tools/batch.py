"""Runs an estimator over the images of a recording."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from edgepose.kernels.arrays import Floats, Image
from edgepose.kernels.geometry.pose import Pose
from edgepose.maps.readers.recordings.recording import Shot
from edgepose.runtime.integrity.estimate import Estimate
from edgepose.runtime.integrity.status import Reason
from edgepose.runtime.replay.feed import Event, Exposure
from edgepose.runtime.tracking.sensors import UnusableError

if TYPE_CHECKING:
    from edgepose.runtime.estimators.lidar.localizer import Localizer
    from edgepose.runtime.replay.tracker import Tracker


@dataclass(frozen=True)
class Result:
    stamp: float
    estimate: Estimate
    latency_ms: float  # decoded image in, pose out
    starting: bool = False  # whether a LiDAR track had to start here, with a search
    prediction: tuple[Pose, Floats] | None = None  # that a service would publish in place of a refusal
    camera: str | None = None
    vehicle: tuple[Pose, Floats] | None = None  # as measured, by a tracked camera that has a mount


Watcher = Callable[[Result, Image], None]


def estimate_shots(estimator: Callable[[Image], Estimate], shots: Iterable[Shot]) -> Iterator[Result]:
    return (_timed(stamp, load(), estimator, ()) for stamp, load in shots)


def from_guesses(
    localizer: "Localizer", shots: Iterable[Shot], guesses: Callable[[float], Pose | None], watchers: Iterable[Watcher]
) -> Iterator[Result]:
    for stamp, load in shots:
        if guess := guesses(stamp):
            localizer.prefetch(guess)  # while the image is decoded

        def estimator(image: Image, guess: Pose | None = guess) -> Estimate:
            return localizer.localize(image, guess) if guess else Estimate(reason=Reason.NO_GUESS)

        yield _timed(stamp, load(), estimator, watchers)


def followed(tracker: "Tracker", events: Iterable[Event], watchers: Iterable[Watcher] = ()) -> Iterator[Result]:
    for stamp, event in events:
        if isinstance(event, Exposure):
            image, starting = event(), not tracker.is_following(stamp, event.camera)
            began = time.perf_counter()
            answer = tracker.answer(stamp, image, camera=event.camera)
            took_ms = 1e3 * (time.perf_counter() - began)
            yield _watched(
                Result(stamp, answer.estimate, took_ms, starting, None, event.camera, answer.vehicle), image, watchers
            )
        else:
            with suppress(UnusableError):  # as the service drops it
                tracker.aid(event)


def _timed(stamp: float, image: Image, estimator: Callable[[Image], Estimate], watchers: Iterable[Watcher]) -> Result:
    began = time.perf_counter()
    estimate = estimator(image)
    return _watched(Result(stamp, estimate, 1e3 * (time.perf_counter() - began)), image, watchers)


def _watched(result: Result, image: Image, watchers: Iterable[Watcher]) -> Result:
    for watcher in watchers:
        watcher(result, image)
    return result
