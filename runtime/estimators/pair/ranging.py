"""Measures the ranges of a keyframe's landmarks by triangulation, from other views with known poses."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from edgepose.kernels.arrays import Floats
from edgepose.kernels.geometry.pose import Pose
from edgepose.kernels.pair.ray_fit import RANGES_ONLY, ViewState, fit_rays
from edgepose.maps.store.keyframe import Keyframe
from edgepose.runtime.estimators.pair.alignment import Alignment
from edgepose.runtime.estimators.pair.keyframing import MEASURED_LOG_SCALE_SIGMA, patch_pixels
from edgepose.runtime.estimators.pair.matching import FULL_SIZE, HALF_SIZE, QUARTER_SIZE, MatchPass, find_landmarks
from edgepose.runtime.estimators.pair.picture import Picture
from edgepose.runtime.estimators.pair.source import Source
from edgepose.runtime.estimators.pair.support import log_likelihoods
from edgepose.runtime.integrity.pair import FILLED_LOG_RANGE_SIGMA

PosedPicture = tuple[Picture, Pose]

_SCALES = 2 ** np.arange(-2.5, 4.6, 1 / 3)  # of the network's ranges, that are tried
_NOISE_SCALES = np.array([1.0, 2, 4, 8])  # Given poses have errors of their own.
_LOOSE_SIGMA = 0.4
USEFUL_SIGMA, LEAST_SIGMA = 0.15, 0.008
_LEAST_LIKELIHOOD, _LEAST_MEASURED = 15.0, 20
_NEIGHBOURS = 7
_ALL = [replace(match_pass, patches=10_000) for match_pass in (QUARTER_SIZE, HALF_SIZE, FULL_SIZE)]


def with_measured_ranges(keyframe: Keyframe, views: Sequence[PosedPicture]) -> Keyframe | None:
    """None if the views share too little with it, or were taken from the same spot."""
    marks = keyframe.landmarks

    def loose(ranges_m: Floats, like: Source | None) -> Source:
        landmarks = replace(marks, ranges_m=ranges_m, log_range_sigmas=np.full(len(marks), _LOOSE_SIGMA))
        return Source(replace(keyframe, landmarks=landmarks), like)

    source = loose(marks.ranges_m, None)
    ranges_m = marks.ranges_m * max(_SCALES, key=lambda scale: _fit_of_scale(source, scale, views[:2]))
    for _ in range(2):  # Landmarks that were missed are sought again, at the ranges of their neighbours.
        source = loose(ranges_m, source)
        logs, sigmas = _fused(np.array([_triangulated(source, view) for view in views]))
        measured = sigmas < USEFUL_SIGMA
        if np.count_nonzero(measured) < _LEAST_MEASURED:
            return None
        pixels, factors = marks.pixels[measured], (logs - np.log(marks.ranges_m))[measured]
        ranges_m = np.where(measured, np.exp(logs), marks.ranges_m * factors_near(marks.pixels, pixels, factors))
    sigmas = np.where(measured, np.maximum(sigmas, LEAST_SIGMA), FILLED_LOG_RANGE_SIGMA)
    return replace(
        keyframe,
        landmarks=replace(marks, ranges_m=ranges_m, log_range_sigmas=sigmas),
        patch_ranges_m=keyframe.patch_ranges_m * factors_near(patch_pixels(keyframe.camera), pixels, factors),
        log_scale_sigma=max(float(np.median(sigmas[measured])) / 2, MEASURED_LOG_SCALE_SIGMA),
    )


def sight(source: Source, view: PosedPicture) -> Alignment | None:
    """Looks for every landmark, as widely as the doubt of their ranges asks. None if the view does not show them."""
    (picture, pose), marks = view, source.marks
    aside = np.linalg.norm(pose.position - source.keyframe.world_from_camera.position) / marks.ranges_m
    doubt_px = 2 * picture.camera.fx * np.quantile(aside * marks.log_range_sigmas, 0.9)
    ranges_m = marks.ranges_m.copy()
    for match_pass in _ALL[bool(doubt_px < HALF_SIZE.window[0]) :]:
        held = _held(match_pass, source, ranges_m, view, _NOISE_SCALES)
        ranges_m[held.matches.numbers[held.inliers]] = held.fit.ranges_m[held.inliers]
    return held if held.log_likelihood > _LEAST_LIKELIHOOD else None


def _held(
    match_pass: MatchPass, source: Source, ranges_m: Floats, view: PosedPicture, noise_scales: Floats, scale: float = 1
) -> Alignment:
    """The pose stays, and only the ranges move. `scale` is applied to the source's own."""
    state = ViewState(view[1])
    matches = find_landmarks(match_pass, source, ranges_m, view[0], state)
    rays = replace(matches.rays, ranges_m=scale * matches.rays.ranges_m)
    fit = fit_rays(rays, matches.sightings, matches.times, state, np.ones(1), RANGES_ONLY)
    noise_scale = float(noise_scales[log_likelihoods(matches, fit, 1.0, noise_scales).sum(axis=1).argmax()])
    if noise_scale > 1:
        fit = fit_rays(rays, matches.sightings, matches.times, state, np.full(1, noise_scale), RANGES_ONLY)
    return Alignment(matches, fit, noise_scale, view[1])


def _fit_of_scale(source: Source, scale: float, views: Sequence[PosedPicture]) -> float:
    ranges_m = scale * source.marks.ranges_m
    return sum(_held(QUARTER_SIZE, source, ranges_m, view, np.ones(1), scale).log_likelihood for view in views)


def _triangulated(source: Source, view: PosedPicture) -> Floats:
    """Each landmark's log range, and its standard deviation, which is infinite if the view does not show it."""
    result = np.stack([np.log(source.marks.ranges_m), np.full(len(source.marks.ranges_m), np.inf)])
    if held := sight(source, view):
        found = np.log(held.fit.ranges_m), held.fit.log_range_sigmas
        result[:, held.matches.numbers[held.inliers]] = np.compress(held.inliers, found, axis=1)
    return result


def _fused(results: Floats) -> tuple[Floats, Floats]:
    """The weighted mean over the views, with a standard deviation that grows where they disagree."""
    logs, weights = results[:, 0], results[:, 1] ** -2 + 1e-9
    mean = (weights * logs).sum(axis=0) / weights.sum(axis=0)
    return mean, np.sqrt((1 + (weights * (logs - mean) ** 2).sum(axis=0)) / weights.sum(axis=0))


def factors_near(wanted: Floats, pixels: Floats, log_factors: Floats) -> Floats:
    """For each wanted pixel, the median factor of the nearest `pixels`."""
    nearest = cv2.batchDistance(wanted.astype(np.float32), pixels.astype(np.float32), cv2.CV_32F, K=_NEIGHBOURS)[1]
    return np.exp(np.median(log_factors[nearest], axis=1))
