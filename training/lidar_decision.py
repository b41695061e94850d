"""Fits the LiDAR estimator's decisions for one set of weights, on that estimator's own right and wrong fits.

Each image is spoilt, described once, and then fitted from several starts: a track's, a track's that lies, a rough
guess, and a wrong place. The truth makes the starts and the labels, and reaches no fit.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from rich.progress import Progress

from edgepose.kernels.arrays import Floats, Image
from edgepose.kernels.geometry.pose import Pose
from edgepose.kernels.lidar.patches import COARSE
from edgepose.maps.atomic import check_writable
from edgepose.maps.drive import Drive
from edgepose.maps.store.lidar_map import LidarMap
from edgepose.models.decision import Decision
from edgepose.models.manifest import FILE_NAME
from edgepose.models.matcher import DECISIONS, Matcher
from edgepose.runtime.estimators.lidar.basins import ROUGH_BOUNDS
from edgepose.runtime.estimators.lidar.evidence import summarise
from edgepose.runtime.estimators.lidar.fit import Fit
from edgepose.runtime.estimators.lidar.fitter import Fitter
from edgepose.runtime.estimators.lidar.helper import AtOnce
from edgepose.runtime.estimators.lidar.search import NothingThereError, Search
from edgepose.runtime.estimators.lidar.sight import Described, Sight
from edgepose.runtime.estimators.lidar.stage import NARROW
from edgepose.runtime.estimators.request import Optics, Origin, Start
from edgepose.runtime.estimators.stopwatch import Stopwatch
from edgepose.runtime.integrity.lidar import RIVAL_M, Check, FitSummary
from edgepose.training.augment import spoil_image
from edgepose.training.decision_fit import Case, fit_decision, write_decisions
from edgepose.training.decision_streets import decision_street

IMAGES, STREETS = 600, 32

_MAX_RISK = 0.1  # Half of these fits are from a wrong start, so in service the same evidence is far safer.
# A rig's calibration is off by about this, which simulated drives lack and training has taken out of real ones.
_CALIBRATION_SIGMAS = np.array([0.04] * 3 + [np.radians(0.13)] * 3)
_FLOOR_SHARES = {"ratio": 0.005, "landmarks": 0.001}  # for the same street further on, and for a tunnel
_WRONG_RAD = np.radians(3.0)
_REAL_SHARE, _PLAIN_SHARE, _MISCALIBRATED_SHARE, _MAX_FOCAL_ERROR = 0.5, 0.5, 0.1, 0.03
_TRACKED_SIGMAS = np.array([0.12, 0.12, 0.05, *np.radians([0.3] * 3)])
_TRACKED_STARTS, _LYING_STARTS, _FIRST_LOOKS = 2, 3, 12
_LYING_M, _ELSEWHERE_M = (0.9, 4.0), (5.0, 20.0)


@dataclass(frozen=True)
class Trial:
    summary: FitSummary
    error: Floats
    drive: str
    is_calibrated: bool
    coarse_score: float

    @property
    def is_wrong(self) -> bool:
        return bool(np.linalg.norm(self.error[:3]) > RIVAL_M or np.linalg.norm(self.error[3:]) > _WRONG_RAD)


@dataclass(frozen=True)
class Tally:
    right: int
    wrong: int
    right_accepted: int
    wrong_accepted: int


def fit_lidar_decisions(
    model: Path, real: Sequence[Drive], work: Path, progress: Progress, images: int = IMAGES, streets: int = STREETS
) -> Tally:
    """Writes them into the model's manifest. `real` may be empty, and `work` keeps the simulated streets."""
    matcher = Matcher(model, "cpu")
    check_writable(matcher.folder / FILE_NAME)
    simulated = [decision_street(work, n) for n in progress.track(range(streets), description="Simulating streets")]
    trials = collect(matcher, simulated, real, images, progress)
    decisions = decisions_from(trials)
    write_decisions(matcher.folder, decisions)
    check = Check(*decisions.values())
    accepted = [trial.is_wrong for trial in trials if not check.judge(trial.summary, (0.0, 0.0)).reason]
    wrong = sum(trial.is_wrong for trial in trials)
    return Tally(len(trials) - wrong, wrong, accepted.count(False), accepted.count(True))


def collect(
    matcher: Matcher, simulated: Sequence[Drive], real: Sequence[Drive], images: int, progress: Progress
) -> list[Trial]:
    rng, drives = np.random.default_rng(0), [*simulated, *real]
    weights = np.sqrt([len(drive.frames) for drive in drives])  # Frames of one drive are much alike.
    for part, share in ((weights[: len(simulated)], 1 - _REAL_SHARE), (weights[len(simulated) :], _REAL_SHARE)):
        part *= share / max(part.sum(), 1)
    check = _first_check(matcher, [drives[i] for i in rng.choice(len(drives), _FIRST_LOOKS, p=weights / weights.sum())])
    counts, trials = rng.multinomial(images, weights / weights.sum()), list[Trial]()
    task = progress.add_task("Fitting poses", total=images)
    for drive, count in zip(drives, counts, strict=True):
        with LidarMap(drive.map) as lidar_map:
            sight, has_intensity = Sight(lidar_map, drive.camera, matcher), lidar_map.has_intensity
            for _ in range(count):
                lidar_map.has_intensity = has_intensity and rng.random() > _PLAIN_SHARE
                trials += _trials_of_an_image(sight, check, drive, drives[rng.integers(len(drives))], rng)
                progress.advance(task)
    return trials


def decisions_from(trials: Sequence[Trial]) -> dict[str, Decision]:
    coarse_score = float(np.median([t.coarse_score for t in trials if t.coarse_score and not t.is_wrong] or [0]))
    decisions, offsets = {}, np.random.default_rng(0).normal(0, _CALIBRATION_SIGMAS, (len(trials), 6))
    for name, is_narrow in zip(DECISIONS, (False, True), strict=True):
        cases = [
            Case(t.summary.features, t.summary.parts, t.error + offset, t.is_wrong, "all" if t.is_calibrated else None)
            for t, offset in zip(trials, offsets, strict=True)
            if t.summary.is_narrow is is_narrow and np.isfinite([*t.summary.features.values()]).all()
        ]
        decision = fit_decision(cases, _MAX_RISK, floor_shares=_FLOOR_SHARES)
        decisions[name] = replace(decision, usual=decision.usual | {"coarse_score": round(coarse_score, 4)})
    return decisions


def _first_check(matcher: Matcher, drives: Sequence[Drive]) -> Check:
    """A search needs the usual scores of these weights before anything is fitted. Nothing convinces this check."""
    check, scores = Check(*matcher.decisions), []
    for drive in drives:
        with LidarMap(drive.map) as lidar_map, suppress(NothingThereError):
            fitter = _fitter(Sight(lidar_map, drive.camera, matcher), drive.image(drive.frames[0]), Optics())
            start = Start(Origin.GUESS, drive.frames[0].map_from_camera, "confirm")
            scores.append(Search(fitter, check, start, 0.0).fine().score)
    usual = check.wide.usual | {"score": float(np.median(scores or [0]))}
    return replace(check, wide=replace(check.wide, max_risk=1e-30, usual=usual))


def _trials_of_an_image(sight: Sight, check: Check, drive: Drive, other: Drive, rng: Generator) -> Iterator[Trial]:
    frame, is_calibrated = drive.frames[rng.integers(len(drive.frames))], rng.random() > _MISCALIBRATED_SHARE
    optics = Optics(1.0 if is_calibrated else 1 + rng.uniform(-_MAX_FOCAL_ERROR, _MAX_FOCAL_ERROR))
    image, truth = drive.image(frame), frame.map_from_camera
    fitter = _fitter(sight, spoil_image(image, rng) if rng.random() < 0.6 else image, optics)

    def trial(fit: Fit, summary: FitSummary, coarse_score: float = 0.0) -> Trial:
        return Trial(summary, fit.pose.step_to(truth), drive.name, is_calibrated, coarse_score)

    shifts = [np.zeros(3)] * _TRACKED_STARTS + [_shift(truth, _LYING_M, rng) for _ in range(_LYING_STARTS - 1)]
    for shift in [*shifts, _shift(truth, _ELSEWHERE_M, rng)]:
        pose = truth.moved(rng.normal(0, _TRACKED_SIGMAS * rng.uniform(0.3, 1.5)) + np.append(shift, np.zeros(3)))
        with suppress(NothingThereError):
            for fit in fitter.fit(NARROW, [pose]):
                if fit.settled:
                    yield trial(fit, summarise(fit, [], 1))
            search = Search(fitter, check, Start(Origin.PREDICTION, pose, "confirm", is_tight=True), 0.0)
            fit = search.settle(search.fine())
            yield trial(fit, search.summary(fit))

    guess, kind = truth.moved(rng.uniform(-1, 1, 6) * ROUGH_BOUNDS * rng.choice([1, 1, 1.75])), rng.random()
    if kind < 0.3:
        guess = Pose(guess.rotation, guess.position + _shift(truth, _ELSEWHERE_M, rng))
    elif kind < 0.36 and other.name.partition(".")[0] != drive.name.partition(".")[0]:
        fitter = _fitter(sight, _as_seen_by(drive, other.image(other.frames[0])), optics)
        truth = truth.moved(np.array([*_ELSEWHERE_M, 0, 0, 0, 0]))  # No pose is right.
    with suppress(NothingThereError):
        search = Search(fitter, check, Start(Origin.GUESS, guess), 0.0)
        fit = search.settle(search.coarse())
        yield trial(fit, search.summary(fit), search.coarse_score)
        if rng.random() < 0.5:
            fit = search.challenge(fit)
            yield trial(fit, search.summary(fit), search.coarse_score)


def _fitter(sight: Sight, image: Image, optics: Optics) -> Fitter:
    return Fitter(sight, Described(sight, image, optics, COARSE, AtOnce()), AtOnce(), Stopwatch())


def _as_seen_by(drive: Drive, image: Image) -> Image:
    return cv2.resize(image, (drive.camera.width, drive.camera.height))


def _shift(truth: Pose, range_m: tuple[float, float], rng: Generator) -> Floats:
    """Level, and mostly along the view, where a road looks most alike."""
    heading = truth.heading + rng.choice([0, np.pi]) + rng.normal(0, rng.choice([0.03, 0.03, 1.2]))
    return np.exp(rng.uniform(*np.log(range_m))) * np.array([np.cos(heading), np.sin(heading), 0.0])
