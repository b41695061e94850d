"""Decides whether a pose may be believed, and how far.

A fit leans towards the pose that the map was drawn from, and in a tunnel it stays there with a sharp peak. So neither
its score nor its curvature shows grip along the road. The last stage therefore draws the map twice, ahead of the pose
and behind it, and the two fits must meet.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edgepose.kernels.arrays import Floats
from edgepose.kernels.pose import Pose
from edgepose.runtime.estimate import Estimate, Evidence, Reason
from edgepose.runtime.lidar.stage import RIVAL_M, Fit

STRADDLE_M = 0.5  # from the pose to each of the two views
MAX_JUMP_M, MAX_JUMP_RAD = 4.0, np.radians(25.0)
MIN_SCORE = 0.8
MAX_GAP_M = 0.45
MIN_LEAD = 0.05
MAX_SIGMA_M = 0.4

_SETTLED_M, _SETTLED_RAD = 0.4, np.radians(1.5)
_MIN_PATCHES_SCORED = 200  # A few patches can agree by chance, so they count as if the rest had scored nothing.
_INFLATION = 32.0  # Patches overlap and share their errors. Fitted on the validation drives.
_FLOOR = np.diag(np.square([0.03] * 3 + [np.radians(0.1)] * 3))  # errors of the map and the calibration


def loosest_axis(covariance: Floats) -> Floats:
    """The level direction in which the position is least certain: on a street, along it."""
    angle = np.arctan2(2 * covariance[0, 1], covariance[0, 0] - covariance[1, 1]) / 2
    return np.array([np.cos(angle), np.sin(angle), 0.0])


def straddling(centre: Pose, axis: Floats) -> list[Pose]:
    return [Pose(centre.rotation, centre.position + side * STRADDLE_M * axis) for side in (1, -1)]


@dataclass(frozen=True)
class Meeting:
    """What the fits from two straddling views say together."""

    pose: Pose
    covariance: Floats
    score: float
    patches: int
    gap_m: float
    settled: bool  # whether the views did straddle this pose, along its loosest axis

    @staticmethod
    def of(ahead: Fit, behind: Fit) -> "Meeting":
        half_gap = ahead.pose.step_to(behind.pose) / 2
        pose, gap_m = ahead.pose.moved(half_gap), 2 * float(np.linalg.norm(half_gap[:3]))
        noise = (ahead.covariance + behind.covariance) / 4
        # Fits that stay a share of the way apart also keep that share of the error that they started with.
        grip = max(1 - gap_m / (2 * STRADDLE_M), 0.1)
        covariance = (_INFLATION * noise + np.outer(half_gap, half_gap)) / grip**2 + _FLOOR

        span = behind.viewpoint.step_to(ahead.viewpoint)
        off_m, off_rad = behind.viewpoint.moved(span / 2).distance_to(pose)
        probed, loosest = span[:3] / (2 * STRADDLE_M), loosest_axis(noise)
        along_loosest = probed @ noise[:3, :3] @ probed > 0.5 * loosest @ noise[:3, :3] @ loosest
        settled = bool(off_m < _SETTLED_M and off_rad < _SETTLED_RAD and along_loosest)
        patches = ahead.patches + behind.patches
        score = (ahead.score + behind.score) / max(patches, 2 * _MIN_PATCHES_SCORED)
        return Meeting(pose, covariance, score, patches, gap_m, settled)


def verify(meeting: Meeting, candidates: Sequence[Fit], guess: Pose, stages: int) -> Estimate:
    """`candidates` are the fits of the stage before the last, if it ran."""
    best = max((fit.score / fit.patches for fit in candidates), default=0.0)
    rivals = [fit.score / fit.patches for fit in candidates if fit.pose.distance_to(meeting.pose)[0] > RIVAL_M]
    lead = best - max(rivals) if rivals else None
    evidence = Evidence(stages, meeting.patches, meeting.score, meeting.gap_m, lead)
    jump_m, jump_rad = guess.distance_to(meeting.pose)
    sigma_m = np.sqrt(np.linalg.eigvalsh(meeting.covariance[:3, :3])[-1])

    if not meeting.score >= MIN_SCORE:
        return Estimate(reason=Reason.NO_MATCH, evidence=evidence)
    if jump_m > MAX_JUMP_M or jump_rad > MAX_JUMP_RAD:
        return Estimate(reason=Reason.JUMP, evidence=evidence)
    if meeting.gap_m > MAX_GAP_M or sigma_m > MAX_SIGMA_M or not meeting.settled:
        return Estimate(reason=Reason.NO_GRIP, evidence=evidence)
    if lead is not None and lead < MIN_LEAD:
        return Estimate(reason=Reason.AMBIGUOUS, evidence=evidence)
    return Estimate(meeting.pose, meeting.covariance, evidence=evidence)
