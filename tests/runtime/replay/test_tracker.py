import numpy as np
import pytest

from edgepose import EdgeposeError, Pose, Tracker
from edgepose.kernels.geometry.pose import rotation_from_vector
from edgepose.runtime.integrity.status import Reason
from edgepose.runtime.tracking.motion import Motion
from edgepose.runtime.tracking.sighting import Mounting, Sighting

ERROR = np.array([1.0, -1, 0.5, 0.1, 0.1, -0.1])


def follow(localizer, drive, guesses, spoil=()):
    """Each frame's error in metres, or its reason."""
    tracker, results = Tracker(localizer), []
    for i, frame in enumerate(drive.frames):
        estimate = tracker.track(frame.stamp, drive.image(frame) * np.uint8(i not in spoil), guesses.get(i))
        results.append(estimate.reason or estimate.pose.distance_to(frame.map_from_camera)[0])
    return results


def test_follows_from_one_guess_and_ignores_later_ones(localizer, drive):
    guesses = dict.fromkeys(range(12), Pose.identity()) | {0: drive.frames[0].map_from_camera.moved(ERROR)}
    assert max(follow(localizer, drive, guesses)) < 0.2


def test_waits_for_a_guess_and_coasts_through_blank_frames(localizer, drive):
    results = follow(localizer, drive, {1: drive.frames[1].map_from_camera.moved(ERROR)}, spoil={5, 6, 7})
    assert results[0] is Reason.NO_GUESS
    assert results[5:8] == [Reason.BLANK_IMAGE] * 3
    assert max(results[1:5] + results[8:]) < 0.2


def test_takes_a_guess_again_when_lost_and_then_runs_one_stage(localizer, drive):
    tracker, estimates = Tracker(localizer), []
    for i, frame in enumerate([*drive.frames[7:], *drive.frames[:7]]):  # The vehicle is moved 14 m back.
        estimates.append(tracker.track(i / 10, drive.image(frame), frame.map_from_camera.moved(ERROR)))
        assert estimates[-1].pose is None or estimates[-1].pose.distance_to(frame.map_from_camera)[0] < 0.2
    assert [estimate.pose is not None for estimate in estimates] == [True] * 5 + [False] * 2 + [True] * 5
    assert estimates[-1].evidence.stages == 1
    with pytest.raises(EdgeposeError, match="time order"):
        tracker.track(0.0, drive.image(frame))


def test_the_motion_model_predicts_around_a_bend():
    def on_bend(stamp):
        turn = rotation_from_vector([0, 0, 0.4 * stamp])
        return Pose(turn, turn @ [0, -25.0, 0])

    noise = np.diag([1e-2] * 3 + [1e-5] * 3)
    mounting = Mounting(0, Pose.identity(), 0.0)
    motion = Sighting(0.0, mounting, on_bend(0), noise).started(Motion.unknown(1))
    for stamp in np.arange(1, 40) / 10:
        motion = Sighting(stamp, mounting, on_bend(stamp), noise).applied(motion.predicted(stamp))
    ahead = motion.predicted(4.9)
    assert max(ahead.pose.distance_to(on_bend(4.9))) < 0.1  # A straight line would miss by 2 m.
    assert np.trace(ahead.covariance) > 10 * np.trace(motion.covariance)
