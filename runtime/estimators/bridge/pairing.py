"""The relative pose of two images: from the pair alone, or with clips between them.

A good generated clip is as rigid as a real one, and can still be tens of degrees out. So a clip gives a measured pose
only if it is known to be real, or if the two images themselves bear it out.
"""

import math
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from edgepose.kernels.arrays import Floats, Image
from edgepose.kernels.geometry.camera import Camera
from edgepose.kernels.geometry.pose import Pose
from edgepose.models.pair import PairNetwork
from edgepose.runtime.estimators.bridge.chain import PoseNode, View
from edgepose.runtime.estimators.bridge.consensus import Consensus, find_consensus
from edgepose.runtime.estimators.bridge.framing import Framer
from edgepose.runtime.estimators.bridge.interpose import pose_distance
from edgepose.runtime.estimators.bridge.judging import Testimony, hear
from edgepose.runtime.estimators.bridge.vanishing import find_axes, nearest_allowed
from edgepose.runtime.estimators.images import is_blank
from edgepose.runtime.estimators.pair.engine import Attempt
from edgepose.runtime.estimators.pair.picture import Picture
from edgepose.runtime.integrity.estimate import Estimate
from edgepose.runtime.integrity.pair import is_firm
from edgepose.runtime.integrity.status import Reason

CLIP_FRAMES = 24  # are used of each clip
_THREADS = 2
_GUIDED_STARTS, _GUIDED_ROUNDS = 3, 3
_CONFLICT_RAD, _CONFIRMED_RAD, _SAME_CLIP_RAD = np.radians([10, 5, 0.2])
_LEAST_WITNESSES = 3


@dataclass(frozen=True)
class ClipScore:
    """Lower scores are better."""

    score: float  # infinite for a bad clip
    fault: str | None  # `broken` if no verified way leads through it, `inconsistent` if its way contradicts its frames
    agreement: float
    interpose_score: float  # the medoid's mean distance, plus its distance to the pose from the pair alone
    interpose_pose: Pose
    pose: Pose  # at the end of its way
    weight: float  # in the consensus


@dataclass(frozen=True)
class EdgeCheck:
    """The consensus, turned to the nearest rotation that the vanishing points of both images allow."""

    pose: Pose
    covariance: Floats  # (3, 3) of the rotation
    off_deg: float  # how far it was turned


@dataclass(frozen=True)
class Pairing:
    estimate: Estimate  # first_from_second
    metric: bool  # whether its length is measured, or only the network's guess
    clip: int | None  # the best one, unless all are bad
    clips: list[ClipScore]
    basis: str | None = None  # of a measured pose: `overlap`, `real_clip` or `clips_and_edges`
    unverified: Consensus | None = None  # if there are clips, but no measured pose
    edges: EdgeCheck | None = None


def relate(
    camera: Camera,
    first: Image,
    second: Image,
    clips: Iterable[Sequence[Image]] = (),
    range_m: Floats | None = None,
    network: PairNetwork | None = None,
    real_clips: Iterable[Sequence[Image]] = (),
) -> Pairing:
    """A clip is grey frames, in either direction. `range_m` is an image of the first view's ranges.

    `real_clips` were recorded by a camera, and are numbered after `clips`, which may have been generated.
    """
    network, metric = network or PairNetwork(), range_m is not None
    a, b = Picture(camera, first, network), Picture(camera, second, network)
    if is_blank(a.grey) or is_blank(b.grey):
        return Pairing(Estimate(reason=Reason.BLANK_IMAGE), metric, None, [])
    start, end = PoseNode(View(a, network, range_m), Pose.identity(), np.zeros((6, 6))), View(b, network)
    alone, framer = start.step(end), Framer(a, b, network)
    with ThreadPoolExecutor(_THREADS) as threads:
        hearings = [
            threads.submit(hear, start, framer.frame(clip), end, is_real, network)
            for is_real, some in ((False, clips), (True, real_clips))
            for clip in some
        ]
    heard = [hearing.result() for hearing in hearings]
    direct = Estimate(alone.pose, alone.covariance) if alone.alignment else None
    if not heard:
        return Pairing(direct or Estimate(reason=Reason.NO_MATCH), metric, None, [], "overlap" if direct else None)

    usual_m = float(np.median(start.view.source.keyframe.patch_ranges_m))
    poses, weights = [each.arrival.pose for each in heard], np.array([each.weight for each in heard])
    consensus = find_consensus(poses, weights, usual_m)
    edges = _check_edges(a, b, consensus.pose)
    estimate, basis = (direct, "overlap") if direct else _decide(start.view, b, heard, consensus, edges)
    scores = [_score(each, alone.pose, estimate.pose, consensus.pose) for each in heard]
    good = [n for n, score in enumerate(scores) if not score.fault]
    best = min(good, key=lambda n: (not heard[n].is_real, scores[n].score), default=None)
    return Pairing(estimate, metric, best, scores, basis, None if estimate.pose else consensus, edges)


def _decide(
    first: View, second: Picture, heard: Sequence[Testimony], consensus: Consensus, edges: EdgeCheck | None
) -> tuple[Estimate, str | None]:
    sound = sorted((each for each in heard if not each.fault), key=lambda each: -each.agreement)
    if real := [each.arrival for each in sound if each.is_real]:
        if any(other.pose.distance_to(real[0].pose)[1] > _CONFLICT_RAD for other in real):
            return Estimate(reason=Reason.AMBIGUOUS), None
        if firm := [each for each in real if is_firm(each.covariance, np.inf)]:
            return Estimate(firm[0].pose, firm[0].covariance), "real_clip"

    attempt = Attempt(second)  # The clips may lead to an overlap that the network missed.
    starts = [each.pose for each in (edges, consensus) if each] + [each.arrival.pose for each in sound]
    if any(attempt.converge(first.source, start, _GUIDED_ROUNDS) for start in starts[:_GUIDED_STARTS]):
        estimate = attempt.verified(np.inf)
        if estimate.pose:
            return Estimate(estimate.pose, estimate.covariance), "overlap"

    if edges and np.radians(edges.off_deg) < _CONFIRMED_RAD and _witnesses(sound, edges.pose) >= _LEAST_WITNESSES:
        covariance = np.zeros((6, 6))
        covariance[:3, :3], covariance[3:, 3:] = consensus.covariance[:3, :3], edges.covariance
        return Estimate(edges.pose, covariance), "clips_and_edges"
    return Estimate(reason=Reason.NO_GRIP if real else Reason.UNCONFIRMED if sound else Reason.BAD_CLIPS), None


def _check_edges(first: Picture, second: Picture, pose: Pose) -> EdgeCheck | None:
    if not ((ours := find_axes(first)) and (theirs := find_axes(second))):
        return None
    rotation, covariance = nearest_allowed(ours, theirs, pose.rotation)
    turned = Pose(rotation, pose.position)
    return EdgeCheck(turned, covariance, math.degrees(turned.distance_to(pose)[1]))


def _witnesses(sound: Sequence[Testimony], pose: Pose) -> int:
    """The clips that come near this pose. Copies of one count once."""
    near = [each.arrival.pose for each in sound if each.arrival.pose.distance_to(pose)[1] < _CONFLICT_RAD]
    return sum(all(one.distance_to(other)[1] > _SAME_CLIP_RAD for other in near[:n]) for n, one in enumerate(near))


def _score(clip: Testimony, alone: Pose, measured: Pose | None, consensus: Pose) -> ClipScore:
    off_rad = clip.arrival.pose.distance_to(measured or consensus)[1]
    fault = clip.fault or ("inconsistent" if measured and off_rad > _CONFLICT_RAD else None)
    score = math.inf if fault else 1 - clip.agreement + off_rad / np.pi
    interpose_score = clip.medoid.mean_distance_rad + pose_distance(clip.medoid.pose, alone)
    return ClipScore(score, fault, clip.agreement, interpose_score, clip.medoid.pose, clip.arrival.pose, clip.weight)
