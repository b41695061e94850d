"""Finds a camera's rough pose with no network, by trying every turn of a few dozen views on a tiny picture.

The views are the keyframes, and the enrolled one as its ranges say that it would look from a grid of places. A turn is
R = tilt roll, where a tilt's rotation vector is (x, y, 0) and a roll's is (0, 0, z). With the local contrast F of a
view, at sampled bearings b, and G of the picture:

    score(R) = sum F(b) G(project(R' b)) / sqrt(sum F(b)^2)       over the b for which tilt' b is in the picture

A roll only spins the picture, so the tilts need one table, of the cell nearest to each tilt' b, and all rolls and views
are scored by one matrix product for each tilt. G is zero outside the picture, so a block of neighbouring tilts takes
only the samples that one of them keeps inside it.

The tilt must keep over a fifth of the samples in the picture, with x and y each under 85 degrees. The roll must be
within 55 degrees.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np

from edgepose.kernels.arrays import Floats, Image
from edgepose.kernels.geometry.camera import Camera
from edgepose.kernels.geometry.pose import Pose, rotation_from_vector
from edgepose.maps.store.keyframe import Keyframe
from edgepose.models.canvas import COLUMNS, ROWS
from edgepose.runtime.estimators.pair.keyframing import patch_pixels

_CELLS = 2700
_SAMPLE_STEP, _TILT_STEP = 3, 2.4  # in cells
_BLOB = 1.1, 3.0  # a difference of Gaussians, in cells
_MAX_TILT_RAD, _MAX_ROLL_RAD, _ROLLS = np.radians(85), np.radians(55), 16
_MAX_STEPS = 14  # each way
_LEAST_OVERLAP = 0.2
_SHIFT = 0.16  # between the places, as a share of the usual range
_BLOCK_STEPS = 4  # along each side
_APART_RAD = np.radians(15)


@dataclass(frozen=True)
class Sketch:
    pose: Pose
    values: Floats  # F


class PoseSearch:
    def __init__(self, camera: Camera) -> None:
        """Of the pictures that are searched."""
        small = self._small = _shrunk(camera)
        bearings = small.bearings(small.pixel_grid()[1::_SAMPLE_STEP, 1::_SAMPLE_STEP]).reshape(-1, 3)
        self._bearings = bearings[np.isfinite(bearings[:, 0])]

        steps = np.arange(-_MAX_STEPS, _MAX_STEPS + 1) * _TILT_STEP / small.fx
        steps = steps[np.abs(steps) < _MAX_TILT_RAD]
        tilts = np.array([rotation_from_vector([x, y, 0]) for x in steps for y in steps])
        bands = np.arange(len(steps)) // _BLOCK_STEPS
        blocks = (len(steps) * bands[:, None] + bands).ravel()
        x, y = np.moveaxis(np.nan_to_num(np.rint(small.project(self._bearings @ tilts)), nan=-1), -1, 0)
        inside = (x >= 0) & (x < small.width) & (y >= 0) & (y < small.height)
        overlapping = inside.mean(axis=1) > _LEAST_OVERLAP
        cells = np.where(inside, y * small.width + x, small.width * small.height).astype(np.intp)
        members = [np.flatnonzero(overlapping & (blocks == block)) for block in np.unique(blocks[overlapping])]
        self._tilts = tilts[np.concatenate(members)]
        self._inside = [inside[each].astype(np.float32) for each in members]
        self._samples = [np.flatnonzero(inside[each].any(axis=0)) for each in members]
        self._cells = [cells[np.ix_(each, samples)] for each, samples in zip(members, self._samples, strict=True)]

        self._rolls = np.array([rotation_from_vector([0, 0, z]) for z in np.linspace(-1, 1, _ROLLS) * _MAX_ROLL_RAD])
        spun = small.project(np.einsum("pi,rij->prj", small.bearings(small.pixel_grid()).reshape(-1, 3), self._rolls))
        self._spun = np.nan_to_num(np.pad(spun, [(0, 1), (0, 0), (0, 0)], constant_values=-9), nan=-9).astype(
            np.float32
        )

    def sketches(self, keyframe: Keyframe, shifted: bool) -> list[Sketch]:
        """From its own place, and if `shifted` from the 26 around it too."""
        camera, small = keyframe.camera, _shrunk(keyframe.camera)
        usual_m = float(np.median(keyframe.landmarks.ranges_m))
        places = _SHIFT * usual_m * np.array(list(product((0, -1, 1) if shifted else (0,), repeat=3)))[:, None]
        corner, last = patch_pixels(camera)[[0, COLUMNS + 1]]
        ranges_m, distances_m = keyframe.patch_ranges_m.reshape(ROWS, COLUMNS).astype(np.float32), usual_m
        along = (places * self._bearings).sum(axis=-1)
        for _ in range(3):  # Each ray is followed to the surface that the keyframe sees in that direction.
            pixels = camera.project(places + self._bearings * distances_m)
            pixels = np.nan_to_num(pixels, nan=-camera.width).astype(np.float32)
            cells = ((pixels - corner) / (last - corner)).astype(np.float32)
            range_m = cv2.remap(ranges_m, cells, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
            distances_m = (np.sqrt((range_m**2 - (places**2).sum(axis=-1) + along**2).clip(0)) - along)[..., None]
        cells = ((pixels + 0.5) * (small.fx / camera.fx) - 0.5).astype(np.float32)
        values = cv2.remap(_blobs(keyframe.grey, small), cells, None, cv2.INTER_LINEAR)
        return [
            Sketch(keyframe.world_from_camera @ Pose(np.eye(3), place[0]), row)
            for place, row in zip(places, values, strict=True)
        ]

    def among(self, sketches: list[Sketch]) -> "Sketchbook":
        values = np.array([sketch.values for sketch in sketches])
        squares = values**2
        gains = [(np.einsum("ts,vs->tv", inside, squares) + np.float32(1)) ** -0.5 for inside in self._inside]
        seen = [values.take(samples, axis=1) for samples in self._samples]
        return Sketchbook([sketch.pose for sketch in sketches], seen, np.concatenate(gains))

    def __call__(self, book: "Sketchbook", grey: Image) -> Iterator[Pose]:
        """The likeliest poses first, each turned well away from the ones before."""
        rolled = cv2.remap(_blobs(grey, self._small), self._spun, None, cv2.INTER_LINEAR)
        scores, first = np.empty((*book.gains.shape, _ROLLS), np.float32), 0
        for cells, values in zip(self._cells, book.values, strict=True):
            tilts, first = slice(first, first + len(cells)), first + len(cells)
            np.matmul(values, rolled.take(cells, axis=0), out=scores[tilts])  # so small that BLAS wakes no thread
            scores[tilts] *= book.gains[tilts, :, None]
        by_tilt, given = scores.reshape(len(scores), -1), list[Pose]()
        for tilt in np.argsort(-by_tilt.max(axis=1))[:40]:
            view, roll = divmod(int(by_tilt[tilt].argmax()), _ROLLS)
            pose = book.poses[view] @ Pose(self._tilts[tilt] @ self._rolls[roll], np.zeros(3))
            if all(pose.distance_to(other)[1] > _APART_RAD for other in given):
                given.append(pose)
                yield pose


@dataclass(frozen=True)
class Sketchbook:
    poses: list[Pose]
    values: list[Floats]  # for each block: (views, samples)
    gains: Floats  # (tilts, views): one over the length of F


def _shrunk(camera: Camera) -> Camera:
    return camera.scaled((_CELLS / (camera.width * camera.height)) ** 0.5)


def _blobs(grey: Image, small: Camera) -> Floats:
    """Local contrast, at a scale that half a step does not blur."""
    larger = cv2.resize(grey, (4 * small.width, 4 * small.height), interpolation=cv2.INTER_LINEAR).astype(np.float32)
    shades = np.log(cv2.resize(larger, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA) + np.float32(4))
    blobs = cv2.GaussianBlur(shades, (0, 0), _BLOB[0]) - cv2.GaussianBlur(shades, (0, 0), _BLOB[1])
    return blobs / np.sqrt(cv2.blur(blobs * blobs, (9, 9)) + np.float32(1e-3))
