"""Runs the trials on one drive, with progress bars, and shows their results."""

import filecmp
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from rich.progress import Progress

from edgepose.maps.drive import Drive
from edgepose.maps.store.lidar_map import LidarMap
from edgepose.models.matcher import Matcher
from edgepose.runtime.estimators.lidar.localizer import Localizer
from edgepose.runtime.estimators.start_up import warmed
from edgepose.runtime.tools import start_dependence, trials
from edgepose.runtime.tools.cli.output import accuracy_rows, print_table


@dataclass(frozen=True)
class Report:
    rough: trials.Summary
    tracked: trials.Summary
    wrong_place_frames: int
    wrong_place_valid: int
    start: start_dependence.StartDependence | None


def run_trials(
    drive: Drive, drives: Sequence[Drive], matcher: Matcher, rounds: int, intensity: bool, progress: Progress
) -> Report:
    """The other `drives` serve as wrong places."""

    def run(title: str, trial: trials.Trial, place: Drive) -> trials.Summary:
        return _run(title, trial, drive, place, matcher, rounds, intensity, progress)

    rough, tracked = run("From rough guesses", trials.from_rough_guesses, drive), run("Tracked", trials.tracked, drive)
    wrong = [run("Down the road", trials.from_down_the_road, drive)]
    wrong += [run("In another map", trials.in_map_of(other), other) for other in drives if _is_elsewhere(drive, other)]
    with LidarMap(drive.map, use_intensity=intensity) as lidar_map:
        probes = start_dependence.probes(Localizer(lidar_map, drive.camera, matcher), drive, np.random.default_rng(1))
        start = start_dependence.summarise(progress.track(probes, len(drive.frames), description="From two guesses"))
    return Report(rough, tracked, sum(s.accuracy.frames for s in wrong), sum(s.accuracy.valid for s in wrong), start)


def print_report(report: Report) -> None:
    print_table({"From 2 m, 10 deg": _rows(report.rough), "Tracked": _rows(report.tracked)})
    print(f"In a wrong place, {report.wrong_place_valid} of {report.wrong_place_frames} frames were called valid.")
    if start := report.start:
        print("Two guesses end {:.3f} m apart, and {:.3f} m at the 90th percentile.".format(*start.apart_m))
        shares = "{:.0%} sideways, {:.0%} up and {:.0%} forward".format(*start.kept_share)
        print(f"Of a viewpoint error of {start_dependence.VIEWPOINT_ERROR_M} m, one stage keeps {shares}.")


def print_comparison(drive: Drive, shipped: Path, model: Path, progress: Progress) -> None:
    """The `shipped` weights beside those in `model`, from the same rough guesses."""
    matchers = {"Shipped weights": Matcher(shipped), "New weights": Matcher(model)}
    for intensity, remark in ((True, ""), (False, ", without the map's intensity")):
        summaries = {
            title: _run(title, trials.from_rough_guesses, drive, drive, matcher, 4, intensity, progress)
            for title, matcher in matchers.items()
        }
        print(f"The held-out end of {drive.name}, from guesses within 2 m and 10 deg{remark}")
        print_table({title: _rows(summary) for title, summary in summaries.items()})


def _is_elsewhere(drive: Drive, other: Drive) -> bool:
    """The cameras of a rig share one map."""
    return not filecmp.cmp(drive.map, other.map, shallow=False)


def _run(
    title: str,
    trial: trials.Trial,
    drive: Drive,
    place: Drive,
    matcher: Matcher,
    rounds: int,
    intensity: bool,
    progress: Progress,
) -> trials.Summary:
    with LidarMap(place.map, use_intensity=intensity) as lidar_map:
        localizer, rng = warmed(Localizer(lidar_map, drive.camera, matcher)), np.random.default_rng(0)
        outcomes = (outcome for _ in range(rounds) for outcome in trial(localizer, drive, rng))
        return trials.summarise(progress.track(outcomes, rounds * len(drive.frames), description=title))


def _rows(summary: trials.Summary) -> dict[str, str]:
    return accuracy_rows(summary.accuracy) | {
        "Inside the 95 % ellipsoid": "-" if summary.covered_share is None else f"{summary.covered_share:.0%}",
        "Frame time, p50 / p99 (ms)": str(summary.latency_ms),
    }
