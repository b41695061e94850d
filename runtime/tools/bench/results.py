"""What a benchmark found. docs/benchmark.md describes its JSON."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec
import numpy as np
from msgspec import Struct

from edgepose.errors import blame
from edgepose.runtime.tools.evaluation import Latency, evaluate
from edgepose.runtime.tools.trials import Outcome

VERSION = 1
DEADLINES_MS = (15, 50)
_MAX_BYTES = 100_000_000
_TOLERANCE = 1.15  # A median of some dozens of errors varies by about this much.


class Quality(Struct, frozen=True):
    """The errors are medians, with refusals as failures. They are None if half were refused."""

    valid_share: float
    wrong: int
    error_m: float | None
    error_deg: float | None

    @staticmethod
    def of(outcomes: Sequence[Outcome], wrong_m: float) -> "Quality":
        poses, truths = [each.estimate.pose for each in outcomes], [each.frame.map_from_camera for each in outcomes]
        accuracy = evaluate(poses, truths, wrong_m)
        medians = accuracy.translation_m.median, accuracy.rotation_deg.median
        errors = (round(median, 5) if np.isfinite(median) else None for median in medians)
        return Quality(round(accuracy.valid_share, 4), accuracy.wrong, *errors)

    def is_no_worse_than(self, other: "Quality") -> bool:
        pairs = (self.error_m, other.error_m), (self.error_deg, other.error_deg)
        is_as_near = all(theirs is None or (ours is not None and ours <= _TOLERANCE * theirs) for ours, theirs in pairs)
        return is_as_near and self.wrong <= other.wrong


class Footprint(Struct, frozen=True):
    startup_s: float
    resident_mb: float
    peak_mb: float


class Readings(Struct, frozen=True):
    temperature_c: float | None = None  # the highest
    power_w: dict[str, float] = {}  # the mean of each rail


class Row(Struct, frozen=True):
    name: str
    runs_on: str
    latency_ms: Latency
    misses: dict[int, int]  # by deadline
    per_second: float
    stages_ms: dict[str, Latency]
    quality: Quality
    footprint: Footprint
    times_ms: list[float]
    readings: Readings = Readings()
    processor_ms: float | None = None  # of all threads, in the mean over the frames

    @staticmethod
    def of(
        name: str,
        runs_on: str,
        outcomes: Sequence[Outcome],
        wrong_m: float,
        footprint: Footprint,
        processor_ms: float | None,
    ) -> "Row":
        stages = timings_of(outcomes)
        times_ms = stages.pop("total")
        return Row(
            name,
            runs_on,
            Latency.of(times_ms),
            {deadline: sum(time_ms > deadline for time_ms in times_ms) for deadline in DEADLINES_MS},
            round(1e3 * len(times_ms) / sum(times_ms), 1),
            {stage: Latency.of(times) for stage, times in stages.items()},
            Quality.of(outcomes, wrong_m),
            footprint,
            np.round(times_ms, 2).tolist(),
            processor_ms=processor_ms and round(processor_ms, 2),
        )


class Peer(Struct, frozen=True):
    """Times are medians. A job that gives no pose has no `Quality`."""

    name: str
    speedup: float
    ours_ms: float
    peer_ms: float
    no_worse: bool
    ours: Quality | None = None
    peer: Quality | None = None


class Machine(Struct, frozen=True):
    processor: str
    cores: int
    memory_mb: int
    system: str
    power_mode: str | None
    versions: dict[str, str]


class Result(Struct, frozen=True, kw_only=True):
    version: int = VERSION
    machine: Machine
    data: str
    rows: list[Row]
    peers: list[Peer]
    skipped: list[str]


def timings_of(outcomes: Sequence[Outcome]) -> dict[str, list[float]]:
    """Of the frames that count, or if a track never held, of them all."""
    counted: Iterable[Outcome] = [outcome for outcome in outcomes if outcome.timed] or outcomes
    stages = defaultdict(list)
    for outcome in counted:
        for stage, time_ms in outcome.estimate.timings_ms.items():
            stages[stage].append(time_ms)
    return dict(stages)


def read_result(path: Path) -> Result:
    with blame(path):
        if path.stat().st_size > _MAX_BYTES:
            raise ValueError(f"over {_MAX_BYTES:,} bytes, which is too large for a result")
        try:
            result = msgspec.json.decode(path.read_text("utf-8-sig"), type=Result)
        except (msgspec.DecodeError, RecursionError) as error:
            raise ValueError(f"not a result of `edgepose bench`: {error}") from None
        if result.version != VERSION:
            raise ValueError(f"result format {result.version}, but this edgepose reads format {VERSION}")
    return result
