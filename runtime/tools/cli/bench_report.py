"""Shows a benchmark's result."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.table import Table

from edgepose.runtime.tools.bench.results import Quality, Result, Row
from edgepose.runtime.tools.cli.output import console
from edgepose.runtime.tools.evaluation import Latency

_WIDTH = 200  # A narrow terminal wraps lines, which loses less than cutting cells.


def print_result(result: Result) -> None:
    machine = result.machine
    mode = f", power mode {machine.power_mode}" if machine.power_mode else ""
    print(f"{machine.processor}, {machine.cores} cores, {machine.memory_mb / 1e3:.0f} GB{mode}; on {result.data}")
    print(", ".join(f"{name} {number}" for name, number in machine.versions.items()))
    for runs_on in dict.fromkeys(row.runs_on for row in result.rows):
        rows = [row for row in result.rows if row.runs_on == runs_on]
        titles = [
            runs_on,
            "p50",
            "p99",
            "worst",
            "over 15 / 50",
            "a second",
            "processor",
            "valid, median error",
            "start",
            "MB / peak",
        ]
        _print(titles, (cells for row in rows for cells in _cells(row)))
        _print_readings(rows)
    if result.peers:
        _print(
            ["Beside", "faster", "ours, ms", "theirs", "ours", "theirs", "no worse"],
            (
                [
                    peer.name,
                    f"{peer.speedup:.1f}x",
                    *(f"{time_ms:.2f}" for time_ms in (peer.ours_ms, peer.peer_ms)),
                    *map(_quality, (peer.ours, peer.peer)),
                    "yes" if peer.no_worse else "no",
                ]
                for peer in result.peers
            ),
        )
    for reason in result.skipped:
        print(f"Skipped {reason}")


def comparison(result: Result, earlier: Result) -> Table:
    before = {(row.name, row.runs_on): row for row in earlier.rows}
    pairs = [(before[key], row) for row in result.rows if (key := (row.name, row.runs_on)) in before]
    lines = (
        [
            f"{new.name}, {new.runs_on}",
            _change(old.latency_ms.p50, new.latency_ms.p50),
            _change(old.latency_ms.p99, new.latency_ms.p99),
            _change(old.footprint.peak_mb, new.footprint.peak_mb),
            *map(_quality, (old.quality, new.quality)),
        ]
        for old, new in pairs
    )
    title = f"Against {earlier.machine.processor}" + (f", on {earlier.data}" if earlier.data != result.data else "")
    return _table([title, "p50", "p99", "peak MB", "before", "now"], lines)


def show(table: Table, stderr: bool = False) -> None:
    wide = console(stderr)
    wide.width = _WIDTH
    wide.print(table)


def _cells(row: Row) -> Iterable[list[str]]:
    misses, used = " / ".join(map(str, row.misses.values())), row.footprint
    speed = [*_times(row.latency_ms), f"{misses} of {len(row.times_ms)}", f"{row.per_second:.0f}"]
    speed.append("-" if row.processor_ms is None else f"{row.processor_ms:.1f}")
    yield [
        row.name,
        *speed,
        _quality(row.quality),
        f"{used.startup_s:.1f} s",
        f"{used.resident_mb:.0f} / {used.peak_mb:.0f}",
    ]
    yield from ([f"  {stage}", *_times(latency)] for stage, latency in row.stages_ms.items())


def _times(latency: Latency) -> list[str]:
    return [f"{time_ms:.1f}" for time_ms in (latency.p50, latency.p99, latency.max)]


def _quality(quality: Quality | None) -> str:
    if quality is None:
        return "-"
    error = "" if quality.error_m is None else f", {quality.error_m:.4f} m, {quality.error_deg:.3f} deg"
    return f"{quality.valid_share:.0%}{error}" + f", {quality.wrong} WRONG" * bool(quality.wrong)


def _change(old: float, new: float) -> str:
    return f"{old:.1f} to {new:.1f}" + (f" ({new / old - 1:+.0%})" if old else "")


def _print_readings(rows: Sequence[Row]) -> None:
    temperatures = [row.readings.temperature_c for row in rows if row.readings.temperature_c is not None]
    hungriest = max((row.readings.power_w for row in rows), key=lambda rails: sum(rails.values()))
    said = [f"{max(temperatures):.0f} C"] if temperatures else []
    if said := said + [f"{rail} {watts:.1f} W" for rail, watts in hungriest.items()]:
        print(f"At most: {', '.join(said)}")


def _table(titles: Sequence[str], lines: Iterable[Sequence[str]]) -> Table:
    table = Table(*titles, box=box.SIMPLE_HEAD, padding=(0, 1, 0, 0))
    for line in lines:
        table.add_row(*line)
    return table


def _print(titles: Sequence[str], lines: Iterable[Sequence[str]]) -> None:
    show(_table(titles, lines))
