"""Sums up runs, as a row of the campaign's table."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edgepose.runtime.integrity.status import Status
from edgepose.runtime.tools.campaign.driving import Said
from edgepose.runtime.tools.campaign.runs import Run
from edgepose.runtime.tools.evaluation import Protection


@dataclass(frozen=True)
class Delays:
    """Of the runs in which it happened at all. NaN if there are none."""

    runs: int
    median_s: float
    max_s: float

    @staticmethod
    def of(delays_s: Sequence[float | None]) -> "Delays":
        known = [delay for delay in delays_s if delay is not None]
        return Delays(len(known), *np.percentile(known or [np.nan], [50, 100]).tolist())

    def __str__(self) -> str:
        return f"{self.runs}: {self.median_s:.1f} / {self.max_s:.1f}" if self.runs else "0"


@dataclass(frozen=True)
class Tally:
    runs: int
    frames: int  # while the fault lasted
    valid: int  # of those. All that follows also counts the time after it.
    wrong: int
    error_m: float  # the median, of measured poses
    protection: Protection | None  # of measured and predicted poses, and states
    covered_measured: float  # the share inside the 95 % ellipsoid
    covered_predicted: float
    named: Delays
    blamed: int  # runs in which a sound sensor was named
    recovered: Delays

    @staticmethod
    def of(runs: Sequence[Run]) -> "Tally":
        frames, said = [each for run in runs for each in run.frames], [each for run in runs for each in run.said]
        measured = [each for each in said if each.is_measured]
        predicted = [each for each in said if each.status is Status.PREDICTED]
        return Tally(
            len(runs),
            len(frames),
            sum(each.is_measured for each in frames),
            sum(each.is_wrong for each in measured),
            float(np.median([each.error_m for each in measured] or [np.nan])),
            Protection.of((each.error_m, each.protection_m) for each in measured + predicted),
            _covered_share(measured),
            _covered_share(predicted),
            Delays.of([run.named_s for run in runs]),
            sum(bool(run.blamed) for run in runs),
            Delays.of([run.recovered_s for run in runs]),
        )

    def cells(self) -> dict[str, str]:
        protection = self.protection or Protection(0, 0, np.nan)
        return {
            "Runs": str(self.runs),
            "Measured": f"{self.valid / self.frames:.0%} of {self.frames}" if self.frames else "-",
            "Wrong": str(self.wrong),
            "Beyond": f"{protection.exceeded} of {protection.poses}",
            "Error / bound (m)": f"{self.error_m:.2f} / {protection.median_m:.2f}".replace("nan", "-"),
            "Covered": f"{self.covered_measured:.0%} / {self.covered_predicted:.0%}".replace("nan%", "-"),
            "Named (s)": str(self.named),
            "Blamed": str(self.blamed),
            "Recovered (s)": str(self.recovered),
        }


def failures_of(run: Run) -> list[str]:
    """What must never happen, in words."""
    wrong = [each for each in run.said if each.is_wrong]
    beyond = [each for each in run.said if each.error_m > each.protection_m]
    is_late = run.fault.name.startswith("late-")
    failures = [
        f"{len(said)} {what}, from {said[0].stamp - run.begin:.1f} s, up to {max(each.error_m for each in said):.2f} m"
        + ", all while the time offset was unknown" * (is_late and not any(each.is_time_offset_known for each in said))
        for what, said in (("wrong", wrong), ("beyond their bound", beyond))
        if said
    ]
    return failures + [f"blamed {name} ({cause})" for name, cause in run.blamed.items()]


def _covered_share(said: Sequence[Said]) -> float:
    return sum(each.is_covered for each in said) / len(said) if said else np.nan
