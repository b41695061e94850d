"""Keyframes, made ready to be looked for."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from edgepose.kernels.arrays import Floats, Ints
from edgepose.kernels.geometry.pose import Pose
from edgepose.kernels.pair.contrast import Atlas, contrasts
from edgepose.kernels.pair.facets import Facets
from edgepose.kernels.pair.ray_fit import Rays
from edgepose.maps.store.keyframe import Keyframe
from edgepose.runtime.estimators.pair.keyframing import GUESSED_LOG_RANGE_SIGMA, SHARED_LOG_SCALE_SIGMA
from edgepose.runtime.estimators.pair.picture import Picture, optics_of

_NEIGHBOURS = np.array([[0.0, 0], [1, 0], [0, 1]])
_WIDE_PARALLAX = 0.3  # as a share of the range
_SAMPLED = 8  # One landmark in so many tells what is in view.
_SHAPE_SIGMA = 0.05  # of each shared error of guessed log ranges, against sightings that are taken to be independent


@dataclass(frozen=True)
class Marks:
    """Landmarks in the world, best first."""

    hosts: Ints  # which of the source's parts each is from
    pixels: Floats  # there
    origins: Floats
    corners: Floats  # as in `Facets`
    ranges_m: Floats
    log_range_sigmas: Floats
    shapes: Floats  # as in `Rays`

    @property
    def facets(self) -> Facets:
        return Facets(self.origins, self.corners)

    def rays(self, numbers: Ints) -> Rays:
        arrays = (self.origins, self.corners[:, 0], self.ranges_m, self.log_range_sigmas, self.shapes)
        return Rays(*(array.take(numbers, axis=0) for array in arrays))


class Source:
    """One keyframe, or several that are `merged`."""

    def __init__(self, keyframe: Keyframe, like: "Source | None" = None) -> None:
        """`like` has the same image, whose contrast is then not worked out again."""
        self.keyframe, marks, pose = keyframe, keyframe.landmarks, keyframe.world_from_camera
        self.is_measured = keyframe.log_scale_sigma < SHARED_LOG_SCALE_SIGMA
        self._merged: Sequence[Source] = ()
        self._atlas: Atlas | None = like.atlas if like else None
        bearings = optics_of(keyframe.camera).table.bearings(marks.pixels[:, None] + _NEIGHBOURS)
        corners = (bearings * np.exp(marks.slopes @ _NEIGHBOURS.T)[..., None]) @ pose.rotation.T
        origins, hosts = np.tile(pose.position, (len(marks), 1)), np.zeros(len(marks), np.int64)
        shapes = _shapes(bearings[:, 0], marks.ranges_m, marks.log_range_sigmas)
        ranges_m, sigmas = np.ascontiguousarray(marks.ranges_m), np.ascontiguousarray(marks.log_range_sigmas)
        self.marks = Marks(hosts, marks.pixels, origins, corners, ranges_m, sigmas, shapes)

    @staticmethod
    def merged(parts: Sequence["Source"], shares: Sequence[float]) -> "Source":
        """Their landmarks take turns, as often as their shares say. The first gives the scale, and is `keyframe`."""
        ranks = [np.arange(len(part.marks.hosts) if share else 0) for part, share in zip(parts, shares, strict=True)]
        order = np.argsort(np.concatenate([rank / (share or 1) for rank, share in zip(ranks, shares, strict=True)]))
        arrays = {
            field.name: [getattr(part.marks, field.name)[: len(rank)] for part, rank in zip(parts, ranks, strict=True)]
            for field in fields(Marks)
        }
        arrays["hosts"] = [np.full(len(rank), host) for host, rank in enumerate(ranks)]
        whole = copy(parts[0])
        whole._merged = parts
        whole.marks = Marks(*(np.concatenate(each).take(order, axis=0) for each in arrays.values()))
        return whole

    @property
    def parts(self) -> Sequence["Source"]:
        return self._merged or (self,)

    @property
    def atlas(self) -> Atlas:
        if self._atlas is None:
            self._atlas = Atlas.of(contrasts(self.keyframe.grey))
        return self._atlas

    def prepare(self) -> "Source":
        """Do now what the first pass would."""
        _ = self.atlas
        return self

    def covisibility(self, picture: Picture, world_from_camera: Pose) -> float:
        """The share of its landmarks that a picture would show, with those seen from far aside counting less."""
        facets, ranges_m = self._sample
        seen = picture.optics.projector.show(facets, ranges_m, world_from_camera, np.zeros(3), self.zoom_in(picture))[0]
        aside = np.linalg.norm(world_from_camera.position - self.keyframe.world_from_camera.position) / ranges_m[seen]
        return float(np.sum(1 / (1 + (aside / _WIDE_PARALLAX) ** 2)) / max(len(ranges_m), 1))

    def zoom_in(self, picture: Picture) -> float:
        return picture.camera.fx / self.keyframe.camera.fx

    @property
    def patches(self) -> Floats:
        return optics_of(self.keyframe.camera).canvas.patches(self.keyframe.features)

    @cached_property
    def network_input(self) -> Floats:
        lens = optics_of(self.keyframe.camera).canvas.lens
        return np.concatenate([self.keyframe.features, lens], -1, dtype=np.float32)

    @cached_property
    def _sample(self) -> tuple[Facets, Floats]:
        marks = self.parts[0].marks
        origins, corners, ranges_m = (
            each[::_SAMPLED].copy() for each in (marks.origins, marks.corners, marks.ranges_m)
        )
        return Facets(origins, corners), ranges_m


def _shapes(bearings: Floats, ranges_m: Floats, log_range_sigmas: Floats) -> Floats:
    """A guess is too flat or too deep, tilted, and bent. A measured range shares none of that."""
    x, y, _ = bearings.T
    terms = np.column_stack([np.log(ranges_m), x, y, x * x, x * y, y * y])
    if not len(terms):
        return terms
    terms = (terms - np.nanmean(terms, axis=0)) / (np.nanstd(terms, axis=0) + 1e-9)
    return _SHAPE_SIGMA * terms * (log_range_sigmas[:, None] / GUESSED_LOG_RANGE_SIGMA).clip(max=1) ** 2
