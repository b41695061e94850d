"""The bridge on real clips, with true poses; and on really generated ones, which have none."""

import time
from collections import Counter

import cv2
import numpy as np
import pytest

from edgepose import Camera, relate
from edgepose.maps.readers.video_files import sample_video
from edgepose.runtime.estimators.bridge.pairing import CLIP_FRAMES
from edgepose.training.sources import Source
from tests.benchmarks import clips, pair_sets
from tests.benchmarks.tally import Tally

GENERATED = Source("Inter-Pose/Inter-Pose.github.io", "bf9858f5fd", "output_videos")


def real_swings():
    """Views 60 degrees apart, with the frames between them."""
    for frames, camera, step in (
        (pair_sets.kitchen_frames(), pair_sets.KITCHEN_CAMERA, 30),
        (pair_sets.turning_frames()[0], pair_sets.TURNING_CAMERA, 17),
    ):
        for row in (frames, frames[::-1]):
            for numbers in pair_sets.swings(row, range(3 * step // 4, len(row), step)):
                truth = row[numbers[0]][1].inverse() @ row[numbers[-1]][1]
                yield camera, [cv2.imread(str(row[n][0]), 0) for n in numbers], truth


def test_real_clips(benchmark, pair_network):
    tally, edge_errors = Tally(np.inf), []

    def bridged(camera, a, b, clip, truth):
        pairing = relate(camera, a, b, network=pair_network, real_clips=[clip])
        edge_errors.extend([np.degrees(pairing.edges.pose.distance_to(truth)[1])] if pairing.edges else [])
        return pairing.estimate.pose

    def run():
        for number, (camera, real, truth) in enumerate(real_swings()):
            clip = (clips.cropped(real) if number % 3 else real)[:: 1 if number % 2 else -1]
            tally.add(truth, bridged, camera, real[0], real[-1], clip, truth)

    benchmark.pedantic(run, rounds=1)
    benchmark.extra_info["ours"] = str(tally)
    benchmark.extra_info["worst valid, deg"] = round(max(error[1] for error in tally.errors if error[1] < np.inf), 1)
    benchmark.extra_info["vanishing points, deg"] = np.sort(edge_errors).round(1).tolist()


@pytest.mark.parametrize("scenes", ["scannet", "cambridge"])
def test_generated_clips(benchmark, pair_network, scenes):
    """On every second pair: the limits were set on the others. The vanishing points stand in for the truth."""
    pairings, seconds = [], []

    def run():
        for first in sorted((pair_sets.fetched(GENERATED) / scenes).glob("*_image1.jpg"))[1::2]:
            start, stem = time.perf_counter(), first.name.removesuffix("image1.jpg")
            a, b = (cv2.imread(str(first.with_name(f"{stem}image{n}.jpg")), 0) for n in (1, 2))
            height, width = a.shape
            camera = Camera(width, height, 0.9 * width, 0.9 * width, (width - 1) / 2, (height - 1) / 2)
            videos = (sample_video(path, CLIP_FRAMES) for path in sorted(first.parent.glob(f"{stem}*.mp4")))
            pairings.append(relate(camera, a, b, videos, network=pair_network))
            seconds.append(time.perf_counter() - start)

    benchmark.pedantic(run, rounds=1)
    checked = [each for each in pairings if each.edges and each.unverified]
    benchmark.extra_info |= {
        "bases": str(Counter(each.basis for each in pairings)),
        "seconds a pair": round(float(np.median(seconds)), 1),
        "spread, deg": [round(each.unverified.spread_deg) for each in pairings if each.unverified],
        "consensus from the edges, deg": [round(each.edges.off_deg, 1) for each in pairings if each.edges],
        "median clip from the edges, deg": [
            round(np.degrees(np.median([clip.pose.distance_to(each.edges.pose)[1] for clip in each.clips])), 1)
            for each in pairings
            if each.edges
        ],
        "measured from the edges, deg": [
            (each.basis, round(np.degrees(each.estimate.pose.distance_to(each.edges.pose)[1]), 1))
            for each in pairings
            if each.edges and each.basis
        ],
        "squared sigmas to the edges": [
            round(each.unverified.pose.squared_sigmas_to(each.edges.pose, each.unverified.covariance), 1)
            for each in checked
        ],
    }
