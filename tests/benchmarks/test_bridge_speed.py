"""Views 60 degrees apart, with one real clip among five bad ones: our choice, and InterPose's on the same estimates."""

import cv2
import numpy as np

from edgepose import relate
from tests.benchmarks import clips, pair_sets
from tests.benchmarks.tally import Tally


def cases():
    kitchen, office, fountain = pair_sets.kitchen_frames(), pair_sets.turning_frames()[0], pair_sets.fountain_frames()
    for frames, camera, step, elsewhere in (
        (kitchen, pair_sets.KITCHEN_CAMERA, 30, office),
        (office, pair_sets.TURNING_CAMERA, 17, kitchen),
        (fountain, pair_sets.FOUNTAIN_CAMERA, 3, kitchen),
    ):
        for row in (frames, frames[::-1]):
            for numbers in pair_sets.swings(row, range(3 * step // 4, len(row), step)):
                real, other = (
                    [cv2.imread(str(each[n][0]), 0) for n in some]
                    for each, some in ((row, numbers), (elsewhere, range(0, 100, 10)))
                )
                yield camera, real, other, row[numbers[0]][1].inverse() @ row[numbers[-1]][1]


def test_choice(benchmark, pair_network):
    ours, paper, alone, picks = Tally(np.inf), Tally(np.inf), Tally(np.inf), []

    def run():
        for number, (camera, real, other, truth) in enumerate(cases()):
            a, b, found = real[0], real[-1], []
            all_clips = [
                real,
                clips.cross_fade(a, b),
                clips.morph(a, b),
                clips.sliding_fade(a, b),
                clips.sliding_fade(a, b, 1.0),
                clips.cut_away(real, other),
            ]
            all_clips = [
                (clips.cropped(clip) if number % 3 else clip)[:: 1 if number % 2 else -1] for clip in all_clips
            ]

            def choose(camera=camera, a=a, b=b, all_clips=all_clips, found=found):
                found.append(relate(camera, a, b, all_clips, network=pair_network))
                return found[0].estimate.pose

            ours.add(truth, choose)
            scores = found[0].clips
            theirs = int(np.argmin([score.interpose_score for score in scores]))
            paper.add(truth, getattr, scores[theirs], "interpose_pose")
            alone.add(truth, lambda *views: relate(*views, network=pair_network).estimate.pose, camera, a, b)
            picks.append((found[0].clip == 0, theirs == 0, sum(not score.fault for score in scores[1:])))

    benchmark.pedantic(run, rounds=1)
    ours_right, paper_right, passed = np.sum(picks, axis=0).tolist()
    benchmark.extra_info |= {"ours": str(ours), "paper": str(paper), "pair alone": str(alone)}
    benchmark.extra_info["picks"] = (
        f"of {len(picks)}: ours {ours_right}, paper {paper_right}; {passed} bad clips passed"
    )
    benchmark.extra_info["our worst valid, deg"] = round(max(error[1] for error in ours.errors if error[1] < np.inf), 1)
