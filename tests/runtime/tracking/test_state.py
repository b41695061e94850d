"""The smooth state, and how honest predictions are."""

import numpy as np
import pytest

from edgepose.runtime.integrity.status import Reason
from tests.scripted import Flaws, Script, steady


def test_the_state_has_no_steps_knows_the_speed_and_is_neither_too_sure_nor_too_vague():
    script = Script()
    log = script.run(20, state_hz=100)
    states, errors = zip(*log.states[100:], strict=True)
    assert np.percentile(np.linalg.norm(np.diff(errors, axis=0)[:, :3], axis=1), 99) < 0.02
    assert np.percentile([abs(state.velocity[0] - script.speed(state.stamp)) for state in states], 95) < 0.1
    assert log.state_coverage() > 0.9 and np.median([state.protection_m for state in states]) < 0.5


def test_asking_for_the_state_changes_no_pose():
    often, never = (Script().run(2, state_hz=hz).errors() for hz in (200, 0))
    assert often.tolist() == never.tolist()


def test_frames_of_one_place_do_not_add_up_to_certainty():
    log = Script(profile=steady(0.0)).run(10)
    assert log.state_coverage() > 0.9 and np.sqrt(log.states[-1][0].covariance.diagonal()[:2].max()) > 0.04


def pulling_away(t):
    return 2 * (t - 1.5).clip(0, 5), 0.25 * (t > 4.5)


@pytest.mark.parametrize(
    ("profile", "wheels", "blind_from"),
    [
        (steady(4.0), lambda script, t: script.wheels(t, gain=t < 2.2), 2),
        (pulling_away, lambda script, t: script.wheels(t, gain=3.6), 1.5),
        (pulling_away, lambda script, t: script.wheels(t, gain=0), 1.5),
        (pulling_away, lambda script, t: script.wheels(t, gain=-1), 9),
        (pulling_away, lambda script, t: script.wheels(t, yaw_gain=-1), 4.4),
    ],
    ids=["sticks", "km/h", "dead", "backwards", "turns the wrong way"],
)
def test_a_faulty_aid_takes_no_state_beyond_its_protection_level_even_with_no_camera_to_tell(
    profile, wheels, blind_from
):
    log = Script(profile=profile, flaws={"c0": Flaws(blind_from, is_covered=True)}).run(6.5, wheels=wheels)
    assert all(np.linalg.norm(step[:3]) < state.protection_m for state, step in log.states)
    assert len(log.states) > 60 and log.state_coverage() > 0.85


def test_while_verified_fits_and_the_wheels_contradict_each_other_there_is_no_state():
    script = Script()
    script.look_alike = lambda t: np.array([2.0, 0, 0, 0, 0, 0]) if 2 <= t < 2.15 else None
    log = script.run(3)
    assert [reason for *_, reason in log.reasons[19:23]] == [None, Reason.OUTLIER, Reason.OUTLIER, None]
    assert [round(state.stamp, 2) for state, _ in log.states if 1.99 < state.stamp < 2.21] == [2.0, 2.05, 2.2]


def test_a_camera_that_freezes_at_a_stop_is_blamed_when_the_wheels_move_off():
    log = Script(profile=pulling_away, flaws={"c0": Flaws(1.0, is_frozen=True)}).run(4)
    assert list(log.named_at) == ["c0"] and max(log.errors()) < 0.5
