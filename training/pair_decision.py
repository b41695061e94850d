"""Gathers the pair engine's fits, right and wrong, and fits its decision to them.

Each query is aligned from near the truth, from far off, and from where a search puts it. Queries from another place are
aligned too, and are always wrong. Every round's result is a case, whether or not it has settled.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import numpy as np
from numpy.random import Generator
from rich.progress import Progress

from edgepose.kernels.arrays import Floats
from edgepose.kernels.geometry.pose import Pose
from edgepose.maps.atomic import check_writable
from edgepose.maps.drive import Drive
from edgepose.maps.store.keyframe import Keyframe
from edgepose.models.decision import Decision
from edgepose.models.manifest import FILE_NAME
from edgepose.models.pair import PairNetwork
from edgepose.runtime.estimators.cabin.growth import Growth
from edgepose.runtime.estimators.cabin.pose_search import PoseSearch
from edgepose.runtime.estimators.cabin.views import Views
from edgepose.runtime.estimators.pair.alignment import Alignment, align
from edgepose.runtime.estimators.pair.engine import NARROW_SEARCH, WIDE_SEARCH
from edgepose.runtime.estimators.pair.keyframing import is_usable, make_keyframe, patch_pixels
from edgepose.runtime.estimators.pair.picture import DECISION, Picture
from edgepose.runtime.estimators.pair.ranging import with_measured_ranges
from edgepose.runtime.integrity.pair import covariance_parts
from edgepose.training.decision_fit import Case, fit_decision, write_decisions
from edgepose.training.lidar_decision import Tally
from edgepose.training.pair.views import Shot
from edgepose.training.pair_places import Place, real_places, simulated_places

IMAGES, _IMAGES_A_PLACE = 2520, 15
MAX_RISK = 0.05
_WRONG_RAD, _WRONG_SHARE, _WRONG_M = np.radians(4), 0.08, (0.15, 0.8)  # a little inside what the figures call wrong
_NEAR_RAD, _FAR_RAD = np.radians([1.0, 7.0])  # on each axis, and the same share of the range
_CALIBRATION_SIGMAS = np.array([0.01, 0.003, 0.003, 0.008])  # focal length, centre, and first coefficient
_MISJUDGED_STRENGTHS, _MOST_FLATTER, _BEND_SIGMA = (0.0, 1.0, 1.5), 0.3, 0.17  # of log ranges
_WAVES, _WAVE_RAD = 6, 4.0  # across the image
_ROUNDS, _STRANGERS, _PARTNERS = 2, 3, 4


def fit_pair_decision(model: Path, real: Sequence[Drive], progress: Progress, images: int = IMAGES) -> Tally:
    """On about that many simulated images, and on the `real` drives. Writes it into the model's manifest."""
    network, count = PairNetwork(model, "cpu"), images // _IMAGES_A_PLACE
    check_writable(network.folder / FILE_NAME)
    simulated = progress.track(simulated_places(count), count, description="Fitting poses")
    cases = list(gather(chain(simulated, *map(real_places, real)), network))
    decision = decide(cases)
    write_decisions(network.folder, {DECISION: decision})
    accepted = [case.is_wrong for case in cases if decision.accepts(case.features)]
    wrong = sum(case.is_wrong for case in cases)
    return Tally(len(cases) - wrong, wrong, accepted.count(False), accepted.count(True))


def decide(cases: Iterable[Case]) -> Decision:
    """The scale's doubt stays as the keyframe states it, since a network knows the size of simulated places too well.
    Nor are the floors for the calibration and for a rolling shutter lowered: a simulated one turns too evenly."""
    decision = fit_decision(list(cases), MAX_RISK)
    _, calibration, *others, readout, held_readout = decision.gains
    return replace(decision, gains=(1.0, max(calibration, 1.0), *others, max(readout, 1.0), held_readout))


def gather(places: Iterable[Place], network: PairNetwork) -> Iterator[Case]:
    rng, before = np.random.default_rng(0), dict[bool, Place]()
    for exact in places:
        place = exact if exact.group == "real" else _miscalibrated(exact, rng)
        keyframe = _keyframe(place, network, rng)
        if keyframe is None:
            continue
        growth, search = Growth(place.reference.camera, [keyframe], network), PoseSearch(keyframe.camera)
        views = growth.views(search)
        for query in place.queries:
            picture = Picture(views.camera, query.image, network)
            found = list(_alignments(views, picture, _at_its_scale(query.world_from_camera, place, views), rng))
            cases = [_case(each, query.world_from_camera, place.group) for each in found]
            yield from cases
            right = [each for each, case in zip(found, cases, strict=True) if each.is_accepted and not case.is_wrong]
            if place.is_path and right and views.would_gain_by(right[-1]) and growth.add(right[-1]):
                views = growth.views(search)
        if (other := before.get(place.is_cabin)) and not other.group == place.group == "real":
            yield from _strangers(views, other, network, place.group)
        before[place.is_cabin] = place


def _miscalibrated(place: Place, rng: Generator) -> Place:
    """No real lens is known exactly."""
    camera = place.reference.camera
    focal, x, y, bend = rng.normal(0, _CALIBRATION_SIGMAS) * rng.choice([0.3, 1, 2])
    told = replace(camera, fx=camera.fx * (1 + focal), fy=camera.fy * (1 + focal))
    told = replace(told, cx=camera.cx + x * camera.width, cy=camera.cy + y * camera.width)
    if camera.lens == "fisheye":
        told = replace(told, distortion=(camera.distortion[0] + bend, *camera.distortion[1:]))
    reference, *queries = (replace(shot, camera=told) for shot in (place.reference, *place.queries))
    return replace(place, reference=reference, queries=queries)


def _keyframe(place: Place, network: PairNetwork, rng: Generator) -> Keyframe | None:
    """With ranges from a sensor, from triangulation or from the network."""
    shot, draw = place.reference, rng.random()
    picture, has_depth = Picture(shot.camera, shot.image, network), draw < 0.3 and np.isfinite(shot.range_m).any()
    keyframe = make_keyframe(picture, shot.world_from_camera, network, shot.range_m if has_depth else None)
    if not is_usable(picture, keyframe):
        return None
    keyframe = keyframe if has_depth else _misjudged(keyframe, rng)
    if has_depth or place.is_cabin or draw > 0.65:
        return keyframe
    views = [(Picture(each.camera, each.image, network), each.world_from_camera) for each in place.queries[:_PARTNERS]]
    return with_measured_ranges(keyframe, views) or keyframe


def _misjudged(keyframe: Keyframe, rng: Generator) -> Keyframe:
    """A network knows simulated places too well. Its guess of a real one is flatter, and off over whole regions."""
    marks, camera, strength = keyframe.landmarks, keyframe.camera, rng.choice(_MISJUDGED_STRENGTHS)
    waves, phases = rng.normal(0, _WAVE_RAD / camera.width, (2, _WAVES)), rng.uniform(0, 2 * np.pi, _WAVES)
    flatter, usual_m = strength * rng.uniform(0, _MOST_FLATTER), np.median(marks.ranges_m)

    def misjudged(pixels: Floats, ranges_m: Floats) -> Floats:
        bends = np.sin(pixels @ waves + phases).sum(axis=1) * (2 / _WAVES) ** 0.5
        return ranges_m * (usual_m / ranges_m) ** flatter * np.exp(strength * _BEND_SIGMA * bends)

    landmarks = replace(marks, ranges_m=misjudged(marks.pixels, marks.ranges_m))
    patch_ranges_m = misjudged(patch_pixels(camera), keyframe.patch_ranges_m)
    return replace(keyframe, landmarks=landmarks, patch_ranges_m=patch_ranges_m)


def _at_its_scale(truth: Pose, place: Place, views: Views) -> Pose:
    keyframe, shot = views.anchor.keyframe, place.reference
    x, y = (keyframe.landmarks.pixels * shot.camera.width / keyframe.camera.width).astype(int).T
    factors, origin = keyframe.landmarks.ranges_m / shot.range_m[y, x], keyframe.world_from_camera.position
    factor = np.nanmedian(factors) if np.isfinite(factors).any() else 1.0
    return Pose(truth.rotation, origin + factor * (truth.position - origin))


def _alignments(views: Views, picture: Picture, truth: Pose, rng: Generator) -> Iterator[Alignment]:
    def off(sigma: float) -> Pose:
        return truth.moved(rng.normal(0, sigma, 6) * np.repeat([views.range_m, 1], 3))

    searched = islice(views.rough_poses(picture), int(rng.integers(2)), None)
    far = off(_FAR_RAD) if rng.random() < 0.5 else next(searched, truth)
    yield from _rounds(views, picture, far, rng.random() < 0.6)
    yield from _rounds(views, picture, off(_NEAR_RAD), False, 1)


def _rounds(views: Views, picture: Picture, start: Pose, is_wide: bool, count: int = _ROUNDS) -> Iterator[Alignment]:
    source, found = views.near(picture, start), None
    for _ in range(count):
        found = align(source, picture, found or start, WIDE_SEARCH if is_wide and not found else NARROW_SEARCH)
        if found is None:
            return
        yield found


def _strangers(views: Views, other: Place, network: PairNetwork, group: str) -> Iterator[Case]:
    shots: list[Shot] = [other.reference, *other.queries[:: len(other.queries) // _STRANGERS + 1]]
    home = views.anchor.keyframe.world_from_camera
    for shot in shots:
        start = home @ other.reference.world_from_camera.inverse() @ shot.world_from_camera
        for found in _rounds(views, Picture(shot.camera, shot.image, network), start, True):
            yield replace(_case(found, start, group), is_wrong=True)


def _case(found: Alignment, truth: Pose, group: str) -> Case:
    error, fit = found.pose.step_to(truth), found.summary
    miss_m = error[:3] if found.matches.source.is_measured else _but_for_the_scale(error[:3], fit.baseline_m)
    is_wrong = np.linalg.norm(error[3:]) > _WRONG_RAD or np.linalg.norm(miss_m) > np.clip(
        _WRONG_SHARE * fit.range_m, *_WRONG_M
    )
    return Case(found.features, covariance_parts(fit), error, bool(is_wrong), group)


def _but_for_the_scale(miss_m: Floats, baseline_m: Floats) -> Floats:
    """The covariance answers for a factor of up to two."""
    return miss_m - np.clip(miss_m @ baseline_m / (baseline_m @ baseline_m + 1e-12), -0.5, 1.0) * baseline_m
