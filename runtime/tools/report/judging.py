"""Puts the truth beside each frame of a pose file, or of a recorded run."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from edgepose.errors import EdgeposeError
from edgepose.kernels.geometry.pose import Pose
from edgepose.maps.readers.pose_file import Trajectory
from edgepose.runtime.integrity.status import Status
from edgepose.runtime.tools.report.frames import Detail, Judged
from edgepose.runtime.tools.report.recorded import CameraLog, Said


def judged_poses(
    estimated: Trajectory, true: Trajectory, stamps: Iterable[float], details: Mapping[float, Detail]
) -> list[Judged]:
    """A refused frame gets no pose, though another camera of a rig may have one at its stamp."""
    refused = {stamp for stamp, detail in details.items() if detail.status is not Status.MEASURED}
    return [
        Judged(stamp, pose, None if stamp in refused else estimated.at(stamp), details.get(stamp))
        for stamp in stamps
        if (pose := true.between(stamp))
    ]


def judged_run(log: CameraLog, mount: Pose | None, true: Trajectory | None) -> tuple[list[Judged], list[float]]:
    """And the stamps of measured frames that the truth lacks. Frames that it lacks are left out.

    The truth may be on the service's clock or on that of a replayed drive, and of the vehicle or of the camera: the
    two differ by a third of a turn, so the nearer one is meant.
    """
    said = sorted(log.said, key=lambda each: each.message.capture_ns)
    if true is None:
        return [_judged(each, None, mount) for each in said], []
    live = [true.between(each.message.capture_ns / 1e9) for each in said]
    replayed = [None if each.recorded_ns is None else true.between(each.recorded_ns / 1e9) for each in said]
    truths = max(replayed, live, key=lambda poses: sum(map(bool, poses)))
    pairs = [(pose, truth) for each, truth in zip(said, truths, strict=True) if truth and (pose := each.pose)]
    if mount and pairs and _turn_between(pairs, mount) < _turn_between(pairs, Pose.identity()):
        truths = [truth and truth @ mount.inverse() for truth in truths]
    frames = [_judged(each, truth, mount) for each, truth in zip(said, truths, strict=True) if truth]
    return frames, [each.message.capture_ns / 1e9 for each, t in zip(said, truths, strict=True) if each.pose and not t]


def check_matched(unmatched: list[float], poses: Path, truth: Path | None) -> None:
    """A pose that is left out could be a wrong one."""
    if unmatched:
        raise EdgeposeError(f"{poses}: {len(unmatched)} poses have no stamp in {truth}, the first at {unmatched[0]} s")


def _turn_between(pairs: list[tuple[Pose, Pose]], mount: Pose) -> float:
    return float(np.median([(pose @ mount).distance_to(truth)[1] for pose, truth in pairs]))


def _judged(said: Said, truth: Pose | None, mount: Pose | None) -> Judged:
    message, stamp = said.message, said.message.capture_ns / 1e9
    covariance = np.reshape(message.covariance, (6, 6)).tolist() if said.pose and message.covariance else None
    detail = Detail(
        stamp, message.reason, covariance, {"total": said.latency_ms}, message.position, message.protection_m
    )
    return Judged(stamp, truth, said.pose, detail, mount)
