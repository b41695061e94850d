"""One matching pass: warp a source's landmarks to a pose, and find them in a picture."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from edgepose.kernels.arrays import Bools, Floats, Ints
from edgepose.kernels.pair.patch_search import cut_patches, search_patches
from edgepose.kernels.pair.ray_fit import Rays, ViewState
from edgepose.runtime.estimators.pair.picture import Picture
from edgepose.runtime.estimators.pair.source import Source
from edgepose.runtime.integrity.pair import FILLED_LOG_RANGE_SIGMA


@dataclass(frozen=True)
class MatchPass:
    level: int  # of the image pyramid
    window: tuple[int, int]  # columns and rows of that level's pixels
    patches: int
    min_score: float
    least_share: float = 0.0  # of the landmarks in view. With fewer inliers, no further pass is worth its time.


QUARTER_SIZE = MatchPass(2, (32, 32), 150, 0.5)
HALF_SIZE = MatchPass(1, (16, 16), 200, 0.55)
FULL_SIZE = MatchPass(0, (16, 16), 400, 0.6)


@dataclass(frozen=True)
class Matches:
    """Those of a source's landmarks that were found."""

    source: Source
    picture: Picture
    match_pass: MatchPass
    sought: Ints  # the landmarks in view
    expected: Floats  # where each of those was looked for
    numbers: Ints
    pixels: Floats
    scores: Floats
    information: Floats
    sightings: Floats
    times: Floats  # in the readout, from -1/2 to 1/2
    rays: Rays

    @property
    def guessed(self) -> Bools:
        """Those whose own range was not measured."""
        return self.rays.log_range_sigmas > 0.99 * FILLED_LOG_RANGE_SIGMA  # It is stored in single precision.

    @property
    def is_guessed(self) -> bool:
        """Whether most are."""
        return 2 * int(np.count_nonzero(self.guessed)) > len(self.numbers)


def joined(several: Sequence[Matches]) -> Matches:
    """Of one picture, from several sources, to be fitted together. The first stands for them all."""

    def whole(parts: Sequence[object], name: str) -> Any:
        return np.concatenate([getattr(part, name) for part in parts])

    rays = Rays(*(whole([matches.rays for matches in several], field.name) for field in fields(Rays)))
    names = ("sought", "expected", "numbers", "pixels", "scores", "information", "sightings", "times")
    return replace(several[0], rays=rays, **{name: whole(several, name) for name in names})


def find_landmarks(
    match_pass: MatchPass, source: Source, ranges_m: Floats, picture: Picture, view: ViewState
) -> Matches:
    """Around where they would be, at these ranges and in this view."""
    marks, level, optics = source.marks, match_pass.level, picture.optics
    sought, expected, warps = optics.projector.show(
        marks.facets, ranges_m, view.world_from_camera, view.readout, source.zoom_in(picture), match_pass.patches
    )
    atlases = [part.atlas for part in source.parts]
    patches = cut_patches(atlases, marks.hosts[sought], marks.pixels.take(sought, axis=0), warps, level)
    found = search_patches(patches, picture.target(level), level, expected, match_pass.window)
    good = np.flatnonzero(found.scores >= match_pass.min_score)
    numbers, pixels, information = sought[good], found.pixels.take(good, axis=0), found.information.take(good, axis=0)
    sightings, times = optics.table.sightings(pixels, information), pixels[:, 1] / picture.camera.height - 0.5
    seen = (numbers, pixels, found.scores[good], information, sightings, times, marks.rays(numbers))
    return Matches(source, picture, match_pass, sought, expected, *seen)
