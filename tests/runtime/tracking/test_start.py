"""Finding the first pose."""

import numpy as np
import pytest

from tests.scripted import Flaws, Script, steady

TIMING = {"step_ms": 14, "deadline_ms": 50, "state_hz": 0}


def off_by(metres, bearing, sigma_m):
    return lambda script, t: script.fix(t, metres * np.array([np.cos(bearing), np.sin(bearing)]), sigma_m)


@pytest.mark.parametrize("bearing", [0.3, 2.0, 4.4])
@pytest.mark.parametrize(("sigma_m", "within_s"), [(10, 2), (2, 4)])
def test_it_starts_from_a_fix_that_is_15_m_off(bearing, sigma_m, within_s):
    assert Script().run(within_s, wheels=None, fix=off_by(15, bearing, sigma_m), **TIMING).measured


def test_a_receiver_that_has_never_agreed_is_named_with_the_first_pose():
    log = Script().run(4, fix=off_by(15, 2.0, 2), **TIMING)
    assert log.named_at["gnss"] <= log.measured[0][1] + 0.31


def test_a_pose_that_the_fixes_rule_out_waits_until_the_vehicle_has_moved():
    log = Script(profile=lambda t: (3.0 * (t > 6), 0 * t)).run(8, fix=off_by(12, 1, 1), **TIMING)
    assert 6.9 < log.measured[0][1] < 7.5


def test_after_a_long_time_with_a_covered_lens_it_starts_at_once():
    log = Script(flaws={"c0": Flaws(until=10, is_covered=True)}).run(11, wheels=None, **TIMING)
    assert 10 < log.measured[0][1] < 10.8


@pytest.mark.parametrize(("towed_m", "within_s"), [(0, 0.3), (300, 2.5)])
def test_the_last_pose_is_tried_first_but_is_only_a_hint(towed_m, within_s):
    last_pose = Script(profile=steady(0.0)).vehicle(0).moved(np.array([towed_m, 0, 0, 0, 0, 0]))
    script = Script(profile=steady(0.0), last_pose=last_pose)
    assert max(script.run(within_s, fix=off_by(15, 1, 10), **TIMING).errors()) < 0.3
    assert script.tracker.last_pose.distance_to(script.vehicle(0))[0] < 0.3


@pytest.mark.parametrize("yaws", [(0,), (0, 120, 240)])
def test_a_slow_computer_finds_a_vehicle_that_drives_off_from_its_last_pose(yaws):
    flaws = {f"c{number}": Flaws(until=1, is_covered=True) for number in range(3)}
    script = Script(yaws, steady(20.0), flaws, last_pose=Script(profile=steady(20.0)).vehicle(0))
    log = script.run(4, fix=None, rate_hz=5, step_ms=40, deadline_ms=200)
    assert max(log.errors()) < 0.3 and len(log.errors(3)) >= 4


@pytest.mark.parametrize("gain", [3.6, -1, 0])
def test_wrong_wheels_do_not_keep_it_from_starting_with_no_fix(gain):
    script = Script(profile=steady(10.0), start=Script(profile=steady(10.0)).vehicle(0))
    log = script.run(2, wheels=lambda script, t: script.wheels(t, gain), fix=None, **TIMING)
    assert max(log.errors()) < 0.3 and len(log.measured) >= 14


def test_two_fits_confirm_nothing_while_any_speed_would_explain_them():
    script = Script(profile=steady(0.0), start=Script(profile=steady(0.0)).vehicle(0))
    script.look_alike = lambda t: np.array([2.0, 0, 0, 0, 0, 0]) if t == 0.1 else None
    assert max(script.run(1.5, wheels=None, fix=None).errors()) < 0.3


def test_fits_that_are_a_stripe_further_aside_each_time_are_not_taken_for_a_speed():
    script = Script(profile=steady(0.0), start=(parked := Script(profile=steady(0.0)).vehicle(0)))
    script.look_alike = lambda t: np.r_[14 * (t - 0.1) * parked.rotation[:, 1], 0, 0, 0] if t < 0.25 else None
    assert max(script.run(1.5, wheels=None, fix=None).errors()) < 0.3
