"""Reads and writes trajectories in the TUM format: `stamp tx ty tz qx qy qz qw`."""

import bisect
import math
import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path

from edgepose.errors import blame
from edgepose.kernels.pose import Pose
from edgepose.maps.atomic import write_bytes

MAX_BYTES = 200 << 20
STAMP_TOLERANCE_S = 0.002
_COLUMNS = ("stamp", "tx", "ty", "tz", "qx", "qy", "qz", "qw")
_STARTS_WITH_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,eE+-]*$")


class Trajectory:
    """Poses by their stamps, in seconds."""

    def __init__(self, poses: Mapping[float, Pose]) -> None:
        self.poses = dict(sorted(poses.items()))
        self._stamps = list(self.poses)

    def at(self, stamp: float) -> Pose | None:
        """The pose with the nearest stamp, if that is within `STAMP_TOLERANCE_S`."""
        after = bisect.bisect_left(self._stamps, stamp)
        nearest = min(self._stamps[max(after - 1, 0) : after + 1], key=lambda near: abs(near - stamp), default=math.inf)
        return self.poses[nearest] if abs(nearest - stamp) <= STAMP_TOLERANCE_S else None


def read_poses(file: str | PathLike[str]) -> Trajectory:
    """Fields may be parted by spaces, tabs, commas or semicolons. A header may put them in another order."""
    poses: dict[float, Pose] = {}
    path, order, titles = Path(file), list(range(len(_COLUMNS))), 0
    with blame(path):
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"over {MAX_BYTES >> 20} MB, which is too large for a pose file")
        for number, line in enumerate(path.read_text("utf-8-sig").splitlines(), 1):
            try:
                text = line.replace('"', "").strip()
                fields = _split(text.partition("#")[0])
                if fields and (poses or sum(bool(_STARTS_WITH_NUMBER.match(field)) for field in fields) > 3):
                    stamp, pose = _parse(fields, order)
                    if poses.setdefault(stamp, pose).matrix.tolist() != pose.matrix.tolist():
                        raise ValueError(f"a second, different pose for the stamp {stamp}")
                elif not poses:
                    titles += bool(fields)
                    order = _column_order(_split(text.lstrip("#"))) or order
            except ValueError as error:
                raise ValueError(f"line {number}: {error}") from None
        if titles and not poses:
            raise ValueError(f"no line has the form `{' '.join(_COLUMNS)}`")
    return Trajectory(poses)


def format_poses(poses: Mapping[float, Pose]) -> bytes:
    lines = ["# " + " ".join(_COLUMNS)]
    for stamp, pose in poses.items():
        numbers = [f"{value:.6f}" for value in pose.position] + [f"{value:.9f}" for value in pose.quaternion]
        lines.append(" ".join([repr(float(stamp)), *numbers]))
    return "\n".join([*lines, ""]).encode()


def write_poses(path: Path, poses: Mapping[float, Pose]) -> None:
    write_bytes(path, format_poses(poses))


def _split(text: str) -> list[str]:
    """Where another separator parts all the columns, a comma is a decimal mark."""
    fields = [field for field in re.split(r"[;|\s]+", text) if field]
    if len(fields) < len(_COLUMNS) or any(field.strip(",") != field for field in fields):
        return [field for field in re.split(r"[,;|\s]+", text) if field]
    return [field.replace(",", ".") for field in fields]


def _column_order(names: list[str]) -> list[int] | None:
    """Where a header puts each column, or None for a line that is no header."""
    plain = [re.sub(r"[^a-z]", "", name.lower()) for name in names if not name.startswith(("(", "["))]
    plain = ["stamp" if name == "t" or "time" in name else re.sub(r"^p?([xyz])$", r"t\1", name) for name in plain]
    if not set(_COLUMNS[4:]) <= set(plain):
        return None
    if sorted(plain) != sorted(_COLUMNS):
        raise ValueError(f"the header must name the columns {' '.join(_COLUMNS)}, and no others")
    return [plain.index(column) for column in _COLUMNS]


def _parse(fields: list[str], order: list[int]) -> tuple[float, Pose]:
    if len(fields) != len(_COLUMNS):
        raise ValueError(f"{len(fields)} fields, but a pose has {len(_COLUMNS)}: {' '.join(_COLUMNS)}")
    stamp, *values = (float(fields[column]) for column in order)
    if not all(map(math.isfinite, [stamp, *values])):
        raise ValueError("a value is not finite")
    if abs(math.hypot(*values[3:]) - 1) > 0.02:
        raise ValueError(f"the quaternion has length {math.hypot(*values[3:]):.3g}, not 1")
    return stamp, Pose.from_quaternion(values[:3], values[3:])
