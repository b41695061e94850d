"""How far estimated poses are from the truth."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from edgepose.kernels.arrays import Floats
from edgepose.kernels.geometry.pose import Pose

WRONG_M, WRONG_DEG = 1.0, 5.0
CHI_SQUARED_95 = 12.592  # with six degrees of freedom
_LEAST_STEP_M = 0.02
_LEAST_ALONG = 0.9  # of the unit steps' median, on the level


@dataclass(frozen=True)
class Spread:
    """Infinite where the percentile falls on a refused frame."""

    median: float
    p95: float

    @staticmethod
    def of(errors: Sequence[float], refused: int) -> "Spread":
        failure = np.finfo(float).max  # Interpolating between infinities would give NaN.
        percentiles = np.percentile([*errors, *[failure] * refused] or [failure], [50, 95])
        return Spread(*np.where(percentiles > max(errors, default=0), np.inf, percentiles).tolist())


@dataclass(frozen=True)
class Protection:
    """Of the poses that stated a `protection_m`."""

    poses: int
    exceeded: int
    median_m: float

    @staticmethod
    def of(errors_and_levels_m: Iterable[tuple[float, float]]) -> "Protection | None":
        errors, levels = np.reshape(list(errors_and_levels_m), (-1, 2)).T
        return Protection(len(levels), int(np.sum(errors > levels)), float(np.median(levels))) if len(levels) else None


@dataclass(frozen=True)
class Accuracy:
    frames: int
    valid: int
    valid_share: float
    wrong: int  # valid, but over WRONG_M or WRONG_DEG off
    translation_m: Spread
    rotation_deg: Spread
    rotation_without_mount_deg: Spread  # after one constant turn of the camera is removed
    # These four are None unless the truth moves as a vehicle does.
    sideways_m: Spread | None = None
    along_m: Spread | None = None
    along_offset_m: float | None = None  # the median error along the road; positive is ahead
    translation_without_offset_m: Spread | None = None
    protection: Protection | None = None


def evaluate(estimates: Sequence[Pose | None], truths: Sequence[Pose], wrong_m: float = WRONG_M) -> Accuracy:
    """In time order. None is a refused frame, which counts as a failure in every percentile."""
    pairs = [(truth, pose) for truth, pose in zip(truths, estimates, strict=True) if pose is not None]

    def spread(errors: Floats) -> Spread:
        return Spread.of(np.abs(errors).tolist(), len(truths) - len(pairs))

    steps = np.reshape([Pose.identity().step_to(truth.inverse() @ pose) for truth, pose in pairs], (-1, 6))
    shifts, turns = steps[:, :3], np.degrees(steps[:, 3:])
    mount = np.median(turns, axis=0) if pairs else np.zeros(3)
    metres, degrees, rest = (np.linalg.norm(part, axis=1) for part in (shifts, turns, turns - mount))
    wrong = int(np.count_nonzero((metres > wrong_m) | (degrees > WRONG_DEG)))
    share = len(pairs) / max(len(truths), 1)
    accuracy = Accuracy(len(truths), len(pairs), share, wrong, spread(metres), spread(degrees), spread(rest))
    if (axes := road_axes(truths)) is None:
        return accuracy
    along, sideways, _ = axes @ shifts.T
    offset_m = float(np.median(along)) if pairs else 0.0
    return replace(
        accuracy,
        sideways_m=spread(sideways),
        along_m=spread(along),
        along_offset_m=offset_m,
        translation_without_offset_m=spread(np.linalg.norm(shifts - offset_m * axes[0], axis=1)),
    )


def road_axes(path: Sequence[Pose]) -> Floats | None:
    """Forward, left and up, as rows, in the frame of a body that drives along `path`. None if it does not drive.

    They are fixed to the body, so they hold for a camera that looks aside, at a standstill, and over gaps in the path.
    """
    steps = np.reshape([(b.position - a.position) @ (a.rotation + b.rotation) / 2 for a, b in pairwise(path)], (-1, 3))
    lengths = np.linalg.norm(steps, axis=1, keepdims=True)
    moving = lengths[:, 0] > _LEAST_STEP_M
    if not moving.any():
        return None
    forward = np.median(steps[moving] / lengths[moving], axis=0)
    left = np.cross(np.mean([pose.rotation[2] for pose in path], axis=0), forward)
    if np.linalg.norm(left) < _LEAST_ALONG:
        return None
    forward, left = forward / np.linalg.norm(forward), left / np.linalg.norm(left)
    return np.array([forward, left, np.cross(forward, left)])


@dataclass(frozen=True)
class Latency:
    """NaN if no frame was timed."""

    p50: float
    p99: float
    max: float

    @staticmethod
    def of(times_ms: Sequence[float]) -> "Latency":
        return Latency(*np.percentile(times_ms or [np.nan], [50, 99, 100]).round(2).tolist())

    def __str__(self) -> str:
        return "-" if np.isnan(self.max) else f"{self.p50:.1f} / {self.p99:.1f}"
