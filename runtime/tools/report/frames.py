"""What a report knows of each frame."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct, json

from edgepose.errors import blame
from edgepose.kernels.geometry.pose import Pose, Sigmas
from edgepose.runtime.integrity.status import Status

MAX_BYTES = 500 << 20
_APART_S = 1e-6
_Row = Annotated[list[float], Meta(min_length=6, max_length=6)]


class Detail(Struct):
    """A line of `--details`."""

    stamp: float
    reason: str | None = None
    covariance: Annotated[list[_Row], Meta(min_length=6, max_length=6)] | None = None
    timings_ms: dict[str, float] = {}
    position: tuple[float, float, float] | None = None
    protection_m: float | None = None
    status: Status = Status.MEASURED


@dataclass(frozen=True)
class Judged:
    stamp: float
    truth: Pose | None
    pose: Pose | None
    detail: Detail | None
    mount: Pose | None = None  # of the camera, if the poses are the vehicle's

    @property
    def errors(self) -> tuple[float, float]:
        """In metres and degrees; NaN if it was refused, or has no truth."""
        metres, radians = self.pose.distance_to(self.truth) if self.pose and self.truth else (np.nan, np.nan)
        return metres, np.degrees(radians)

    @property
    def bounds(self) -> tuple[float, float]:
        """Three standard deviations, along the least certain direction."""
        if not (self.detail and self.detail.covariance):
            return np.nan, np.nan
        sigmas = Sigmas.of(np.array(self.detail.covariance))
        return 3 * sigmas.position_m, np.degrees(3 * sigmas.turn_rad)

    @property
    def protected(self) -> tuple[float, float] | None:
        """The error of the position, measured or predicted, and the protection level that was stated for it."""
        if not (self.truth and self.detail and self.detail.protection_m is not None):
            return None
        position = self.pose.position if self.pose else self.detail.position
        if position is None:
            return None
        return float(np.linalg.norm(position - self.truth.position)), self.detail.protection_m

    @property
    def time_ms(self) -> float:
        return self.detail.timings_ms.get("total", np.nan) if self.detail else np.nan


def read_details(path: Path) -> Mapping[float, Detail]:
    """Cameras that fire together get stamps a microsecond apart, the measured ones first, as in the pose file."""
    with blame(path, RecursionError):
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"over {MAX_BYTES >> 20} MB, which is too large for a run's details")
        lines = json.Decoder(Detail).decode_lines(path.read_text("utf-8-sig"))
    details, seen = {}, Counter[float]()
    for detail in sorted(lines, key=lambda each: (each.stamp, each.status is not Status.MEASURED)):
        details[detail.stamp + seen[detail.stamp] * _APART_S] = detail
        seen[detail.stamp] += 1
    return details
