"""Puts an alignment to the integrity check, and makes an estimate of the verdict."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from edgepose.kernels.arrays import Floats
from edgepose.kernels.geometry.pose import covariance_at
from edgepose.runtime.estimators.pair.alignment import Alignment
from edgepose.runtime.integrity.estimate import Estimate, PairEvidence
from edgepose.runtime.integrity.pair import are_rivals, reason_to_refuse
from edgepose.runtime.integrity.status import Reason


def verify(
    alignment: Alignment | None, others: Sequence[Alignment], work: PairEvidence, max_sigma_m: float
) -> Estimate:
    if alignment is None:
        return Estimate(reason=Reason.NO_MATCH, evidence=work)
    support, decision = alignment.support, alignment.matches.picture.decision
    evidence = replace(
        work,
        sought=support.sought,
        found=support.found,
        inliers=support.inliers,
        breadth=support.breadth,
        identity=support.identity,
        risk=alignment.risk,
        readout_turn_deg=math.degrees(alignment.summary.readout_rad),
    )
    covariance = alignment.covariance + _inherited(alignment)
    rival_breadths = [other.support.breadth for other in others if is_rival(alignment, other)]
    if reason := reason_to_refuse(decision, alignment.features, covariance, rival_breadths, max_sigma_m):
        return Estimate(reason=reason, evidence=evidence)
    return Estimate(alignment.pose, covariance, evidence=evidence)


def is_rival(alignment: Alignment, other: Alignment) -> bool:
    return are_rivals(
        alignment.angle_to(other.pose),
        lambda: alignment.pose.squared_sigmas_to(other.pose, alignment.covariance + other.covariance),
    )


def _inherited(alignment: Alignment) -> Floats:
    """From the poses of merged keyframes, each by its share of the inliers."""
    source, total = alignment.matches.source, np.zeros((6, 6))
    if len(source.parts) > 1:
        hosts = source.marks.hosts[alignment.matches.numbers[alignment.inliers]]
        for part, count in zip(source.parts, np.bincount(hosts).tolist(), strict=False):
            lever = alignment.pose.position - part.keyframe.world_from_camera.position
            total += count / len(hosts) * covariance_at(lever, part.keyframe.covariance)
    return total
