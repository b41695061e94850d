"""One stage: warp an anchor's landmarks to a pose, find them in a picture, and fit the pose to what was found."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from edgepose.kernels.arrays import Bools, Floats, Ints
from edgepose.kernels.camera import Camera
from edgepose.kernels.contrast import Atlas, contrasts
from edgepose.kernels.patch_search import search_patches
from edgepose.kernels.pose import Pose
from edgepose.kernels.ray_fit import Rays
from edgepose.maps.anchor import Anchor
from edgepose.runtime.pair.picture import Picture, optics_of

_NEIGHBOURS = np.array([[0.0, 0], [1, 0], [0, 1]])
_MAX_STRETCH = 3.5
_MARGIN_PX = 4


@dataclass(frozen=True)
class Stage:
    name: str
    level: int
    window: tuple[int, int]  # columns and rows of that level's pixels
    patches: int
    min_score: float


SEARCH = Stage("search", 2, (32, 32), 200, 0.5)
ALIGN = Stage("align", 1, (16, 16), 300, 0.55)
CONFIRM = Stage("confirm", 0, (16, 16), 400, 0.6)


class Source:
    """An anchor, made ready to be looked for."""

    def __init__(self, anchor: Anchor) -> None:
        self.anchor, marks = anchor, anchor.landmarks
        # Each landmark and two points a pixel away on its surface, in the anchor's frame, for a range of 1 m.
        bearings = anchor.camera.bearings(marks.pixels[:, None] + _NEIGHBOURS)
        self.facets = bearings * np.exp(marks.slopes @ _NEIGHBOURS.T)[..., None]
        self.directions = bearings[:, 0] @ anchor.world_from_camera.rotation.T

    @cached_property
    def atlas(self) -> Atlas:
        return Atlas.of(contrasts(self.anchor.grey))

    @cached_property
    def network_input(self) -> Floats:
        return np.concatenate([self.anchor.features, optics_of(self.anchor.camera).canvas.lens], -1, dtype=np.float32)


@dataclass(frozen=True)
class Matches:
    """Those of a source's landmarks that were found."""

    source: Source
    camera: Camera  # of the picture
    stage: Stage
    sought: int
    numbers: Ints
    pixels: Floats
    scores: Floats
    information: Floats
    sightings: Floats

    @cached_property
    def rays(self) -> Rays:
        anchor, numbers = self.source.anchor, self.numbers
        origins = np.tile(anchor.world_from_camera.position, (len(numbers), 1))
        marks = anchor.landmarks
        return Rays(origins, self.source.directions[numbers], marks.ranges_m[numbers], marks.spreads[numbers])


def find_landmarks(
    stage: Stage, source: Source, ranges_m: Floats, picture: Picture, world_from_camera: Pose
) -> Matches:
    """Around where they would be, at these ranges and from this pose."""
    camera, camera_from_anchor = picture.camera, world_from_camera.inverse() @ source.anchor.world_from_camera
    facets = camera.project(camera_from_anchor.apply((source.facets * ranges_m[:, None, None]).reshape(-1, 3)))
    x, y, x_right, y_right, x_down, y_down = facets.reshape(-1, 6).T
    a, b, c, d = x_right - x, x_down - x, y_right - y, y_down - y
    area, squares = a * d - b * c, a * a + b * b + c * c + d * d
    usual = (camera.fx / source.anchor.camera.fx) ** 2
    usable: Bools = (
        (x > _MARGIN_PX) & (x < camera.width - _MARGIN_PX) & (y > _MARGIN_PX) & (y < camera.height - _MARGIN_PX)
    )
    usable &= (squares < _MAX_STRETCH * area) & (area < usual * _MAX_STRETCH**2) & (area > usual / _MAX_STRETCH**2)
    numbers = np.flatnonzero(usable)[: stage.patches]
    warps = (np.column_stack([d, -b, -c, a])[numbers] / area[numbers, None]).reshape(-1, 2, 2)

    centres, expected = source.anchor.landmarks.pixels[numbers], facets[::3][numbers]
    found = search_patches(
        source.atlas, centres, warps, picture.target(stage.level), stage.level, expected, stage.window
    )
    good = np.flatnonzero(found.scores >= stage.min_score)
    sightings = picture.optics.table.sightings(found.pixels[good], found.information[good])
    return Matches(
        source,
        camera,
        stage,
        len(numbers),
        numbers[good],
        found.pixels[good],
        found.scores[good],
        found.information[good],
        sightings,
    )
