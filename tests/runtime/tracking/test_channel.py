"""The contract, on a simulated clock, with an estimator whose results and times are scripted."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgepose import Estimate, Pose
from edgepose.runtime.estimators.request import Result
from edgepose.runtime.integrity.status import Reason
from edgepose.runtime.replay.loop import Loop
from edgepose.runtime.tracking.cabin import CabinPolicy
from edgepose.runtime.tracking.channel import Channel, Ticket

FOUND = Estimate(Pose.identity(), np.eye(6))


class Following(CabinPolicy):
    def is_following(self, stamp):
        return True


def answers_to(frames, deadline_ms=50, period_s=0.1, policy=CabinPolicy):
    """Each frame is its delay on the way here, the worker's time, both in ms, and the reason that it finds."""
    answers = []
    channel = Channel(policy(), deadline_ms / 1e3, period_s, answers.append)
    loop = Loop(
        {"": channel},
        {"": lambda work, _: Result(Estimate(reason=work[1]) if work[1] else FOUND, "test", work[0])},
        1.0,
    )
    now = 0.0
    for number, (delay_ms, *work) in enumerate(frames):
        now = max(now, number * period_s + delay_ms / 1e3)
        loop.admit("", Ticket(number, number * period_s, now, work))
    loop.advance(math.inf)
    return sorted((a for a in answers if a.estimate.reason is not Reason.NO_FRAME), key=lambda a: a.capture_ns)


def reasons(*arguments, **options):
    return [answer.estimate.reason for answer in answers_to(*arguments, **options)]


@given(
    st.lists(st.tuples(st.floats(0, 300), st.floats(0, 1000), st.sampled_from([None, Reason.NO_MATCH])), max_size=30),
    st.floats(15, 200),
    st.floats(1 / 120, 1),
    st.sampled_from([CabinPolicy, Following]),
)
def test_every_frame_gets_one_answer_by_its_deadline_whatever_the_worker_does(frames, deadline_ms, period_s, policy):
    answers = answers_to(frames, deadline_ms, period_s, policy)
    assert [answer.capture_ns for answer in answers] == list(range(len(frames)))
    for answer, (_, took_ms, reason) in zip(answers, frames, strict=True):
        if answer.estimate.reason is not Reason.LATE_INPUT:
            assert 1e3 * (answer.given_at - answer.stamp) <= 0.9 * deadline_ms - 1.5 + 1e-6
        assert answer.estimate.pose is None or (reason is None and took_ms < deadline_ms)


def test_a_pose_is_published_up_to_the_margin_and_never_after_it():
    assert reasons([(0, 43.4, None), (0, 43.6, None), (44, 1, None)]) == [None, Reason.TIMEOUT, Reason.LATE_INPUT]


def test_frames_that_wait_behind_another_cameras_are_answered_well_before_their_deadline():
    answers = []
    channels = {name: Channel(CabinPolicy(), 0.05, 0.2, answers.append) for name in "abcdef"}
    loop = Loop(channels, dict.fromkeys(channels, lambda *_: Result(FOUND, "test", 1.0)), 42.0)
    for name in channels:
        loop.admit(name, Ticket(0, 0.0, 0.0, None))
    loop.advance(0.05)
    assert [answer.estimate.reason for answer in answers] == [Reason.SKIPPED] * 5 + [None]
    assert max(answer.given_at for answer in answers[:5]) < 0.035


def test_a_camera_that_delivers_after_90_ms_is_measured_with_a_long_deadline():
    assert reasons([(90, 20, None)] * 3, deadline_ms=150) == [None] * 3


def test_later_frames_give_a_late_verdict_in_place_of_timeout_until_a_pose_is_found():
    covered, slow = (0, 80, Reason.NO_MATCH), (0, 80, None)
    expected = [Reason.TIMEOUT, *[Reason.NO_MATCH] * 3, Reason.TIMEOUT]
    assert reasons([covered] * 3 + [slow] * 2) == expected


@pytest.mark.parametrize("step_ms", [110, 140, 175])
def test_a_step_that_is_longer_than_a_period_but_fits_the_deadline_measures_every_other_frame(step_ms):
    answers = []
    channel = Channel(Following(), 0.2, 0.1, answers.append)
    loop = Loop({"": channel}, {"": lambda *_: Result(FOUND, "test", 1.0)}, step_ms)
    for number in range(100):
        loop.admit("", Ticket(number, number / 10, number / 10, None))
    assert sum(answer.estimate.pose is not None for answer in answers) >= 49
