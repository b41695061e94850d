"""What the commands show. Results go to standard output; progress and explanations go to standard error."""

import json
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, is_dataclass
from typing import Any

import numpy as np
from rich import box
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Table

from edgepose.runtime.tools.evaluation import Accuracy, Spread


def console(stderr: bool = False) -> Console:
    """File names are printed as they are: not wrapped, and not read as markup."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def explain(text: str) -> None:
    console(stderr=True).print(text)


def progress_bars() -> Progress:
    errors = console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    return Progress(*columns, console=errors, refresh_per_second=2, disable=not errors.is_terminal)


def watching(progress: Progress) -> Callable[[Iterable[Any], int, str], Iterable[Any]]:
    return lambda items, count, title: progress.track(items, count, description=title)


def to_json(value: Any) -> str:
    """Strict JSON: what is not finite becomes null."""
    return json.dumps(_plain(value))


def print_table(columns: Mapping[str, Mapping[str, str]]) -> None:
    """Each column has a title, and a value for each row's name."""
    table = Table("", *columns, box=box.SIMPLE_HEAD)
    for name in dict.fromkeys(name for column in columns.values() for name in column):
        table.add_row(name, *(column.get(name, "-") for column in columns.values()))
    console().print(table, soft_wrap=False)


def print_markdown(title: str, rows: Mapping[str, Mapping[str, str]]) -> None:
    """Each row has a name, and a value for each column. It is never wrapped."""
    lines = [[title, *next(iter(rows.values()))], *([name, *row.values()] for name, row in rows.items())]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in (lines[0], ["-" * width for width in widths], *lines[1:]):
        print("| " + " | ".join(map(str.ljust, line, widths)) + " |")


def accuracy_rows(accuracy: Accuracy) -> dict[str, str]:
    rows = {
        "Valid frames": f"{accuracy.valid} of {accuracy.frames} ({accuracy.valid_share:.0%})",
        "Valid but over 1 m or 5 deg off": str(accuracy.wrong),
        "Position, median / 95 % (m)": _spread(accuracy.translation_m),
    }
    if accuracy.sideways_m and accuracy.along_m and accuracy.translation_without_offset_m:
        rows["  sideways"], rows["  along the road"] = _spread(accuracy.sideways_m), _spread(accuracy.along_m)
        rows["  without an offset along it"] = _spread(accuracy.translation_without_offset_m)
        rows["  that offset (m)"] = f"{accuracy.along_offset_m:+.3f}"
    rows["Rotation, median / 95 % (deg)"] = _spread(accuracy.rotation_deg)
    rows["  without a constant offset"] = _spread(accuracy.rotation_without_mount_deg)
    if protection := accuracy.protection:
        rows["Errors beyond protection_m"] = f"{protection.exceeded} of {protection.poses}"
        rows["Median protection_m"] = f"{protection.median_m:.3f}"
    return rows


def _spread(spread: Spread) -> str:
    return " / ".join(f"{value:.3f}" if math.isfinite(value) else "refused" for value in (spread.median, spread.p95))


def _plain(value: Any) -> Any:
    if is_dataclass(value) and not isinstance(value, type):
        return _plain(asdict(value))
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return None if isinstance(value, float) and not math.isfinite(value) else value
