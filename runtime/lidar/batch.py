"""Localises the images of a folder."""

import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from edgepose.maps.image_files import read_image
from edgepose.maps.pose_file import Trajectory
from edgepose.runtime.batch import Result
from edgepose.runtime.estimate import Estimate
from edgepose.runtime.lidar.localizer import Localizer
from edgepose.runtime.lidar.tracker import Tracker
from edgepose.runtime.status import Reason


def localize_files(
    localizer: Localizer, files: Mapping[float, Path], guesses: Trajectory, track: bool
) -> Iterator[Result]:
    """`files` are by stamp, in time order."""
    tracker = Tracker(localizer)
    for stamp, path in files.items():
        guess, starting = guesses.at(stamp), track and not tracker.is_following(stamp)
        if guess and (starting or not track):
            localizer.prefetch(guess)  # while the image is decoded
        image = read_image(path, (localizer.camera.width, localizer.camera.height))
        start = time.perf_counter()
        if track:
            estimate = tracker.track(stamp, image, guess)
        else:
            estimate = localizer.localize(image, guess) if guess else Estimate(reason=Reason.NO_GUESS)
        yield Result(stamp, estimate, 1e3 * (time.perf_counter() - start), starting)
