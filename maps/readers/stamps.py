"""Finds the unit of the stamps in a pose file or in images' names."""

from pathlib import Path

import numpy as np

from edgepose.kernels.arrays import Floats
from edgepose.maps.readers.doubts import warn

TICKS_A_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_MOST_S = 1e11  # The year 5138: no clock that counts seconds is there.
_DATES = {"ms": (9e11, 4e12), "us": (3e14, 4e15), "ns": (1e17, np.inf)}  # as counted from 1970
_LEAST_STEP_S, _LEAST_USUAL_STEP_S, _MOST_STEP_S = 1e-5, 5e-4, 5000.0  # from one stamp to the next


def unit_of_date(stamp: float) -> str:
    return next((unit for unit, (least, most) in _DATES.items() if least < stamp < most), "s")


def in_seconds(path: Path, stamps: Floats, declared: str | None = None, chosen: str | None = None) -> Floats:
    """In the unit that the user has `chosen`, else as the file has `declared` if that can be, else by their size."""
    if chosen or not len(stamps):
        return stamps / TICKS_A_SECOND[chosen or "s"]
    usual, steps = float(np.median(stamps)), np.diff(np.unique(stamps))
    step = float(np.median(steps)) if len(steps) else np.nan
    settle = f"name their unit, as in {path.name}:us (s, ms, us or ns)"
    unit = unit_of_date(usual)
    least_step_s = _LEAST_STEP_S if unit in ("s", declared) else _LEAST_USUAL_STEP_S
    if declared and not (usual / TICKS_A_SECOND[declared] > _MOST_S or step / TICKS_A_SECOND[declared] < least_step_s):
        return stamps / TICKS_A_SECOND[declared]
    is_sparse = step / TICKS_A_SECOND[unit] > _MOST_STEP_S
    # Nanoseconds since a computer started can have the size of a date in a coarser unit, but not its steps.
    if usual / TICKS_A_SECOND[unit] > _MOST_S or (is_sparse and unit in ("ms", "us")):
        raise ValueError(f"stamps such as {usual:.0f} are neither seconds nor a recording's dates; {settle}")
    if {unit_of_date(float(end)) for end in (stamps.min(where=stamps > 0, initial=usual), stamps.max())} != {unit}:
        raise ValueError(f"the stamps run from {stamps.min():.0f} to {stamps.max():.0f}, which is not in one unit")
    if declared not in (None, unit):
        warn(path, f"its stamps cannot be in {declared}, as its header says, and are read as {unit}")
    elif is_sparse and unit == "s":
        warn(path, f"its stamps are read as seconds, which puts them {step:,.0f} s apart; if that is wrong, {settle}")
    return stamps / TICKS_A_SECOND[unit]
