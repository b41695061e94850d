"""What is learnt of a camera while driving."""

import numpy as np
import pytest
from msgspec import structs
from scipy.stats import norm

from edgepose.runtime.integrity.protection import protection_m
from edgepose.runtime.tracking.calibration.prior import Prior
from tests.scripted import Flaws, Script, mount, steady


@pytest.mark.parametrize("estimate", [0.0, 0.4, 1.5, 6.0])
def test_the_posterior_is_that_of_numerical_integration(estimate):
    errors = np.linspace(-15, 15, 30001)
    density = (0.9 * norm.pdf(errors, 0, 0.1) + 0.1 * norm.pdf(errors, 0, 3)) * norm.pdf(estimate, errors, 0.5)
    mean, variance = Prior([0.1], [3], [0.3], 0.1).posterior(np.array([[0.4**-2]]), np.array([estimate / 0.4**2]))
    assert mean[0] == pytest.approx(np.average(errors, weights=density), abs=1e-6)
    assert variance[0, 0] == pytest.approx(np.average((errors - mean) ** 2, weights=density))


@pytest.mark.parametrize(("estimate", "sigma"), [(0.0, 1e3), (0.4, 0.5), (1.5, 0.5), (6.0, 0.5), (2.0, 3.0)])
def test_the_bound_is_exceeded_with_no_more_than_its_risk_nor_much_less(estimate, sigma):
    errors = np.linspace(-20, 20, 40001)
    density = (0.9 * norm.pdf(errors, 0, 0.1) + 0.1 * norm.pdf(errors, 0, 3)) * norm.pdf(estimate, errors, sigma)
    bound = Prior([0.1], [3], [0], 0.1).bound(np.array([[sigma**-2]]), np.array([estimate / sigma**2]), 1e-3)
    assert 1e-4 < np.average(abs(errors - np.average(errors, weights=density)) > bound, weights=density) < 1e-3


def is_protected(log):
    errors = [(step, covariance) for *_, step, covariance in log.measured] + [(e, s.covariance) for s, e in log.states]
    return all(np.linalg.norm(step[:3]) < protection_m(covariance) for step, covariance in errors)


def test_a_sound_calibration_is_left_alone():
    script = Script()
    script.run(12)
    learnt = script.tracker.calibration("c0")
    assert abs(learnt.focal_scale - 1) < 0.002 and abs(learnt.time_offset_s) < 0.008
    assert learnt.mount.distance_to(mount(0))[1] < np.radians(0.2)


@pytest.mark.parametrize("scale", [0.94, 1.03, 1.09])
def test_a_wrong_focal_length_is_learnt_and_covered_meanwhile(scale):
    script = Script(flaws={"c0": Flaws(focal_scale=scale)})
    log = script.run(6)
    assert script.tracker.calibration("c0").focal_scale == pytest.approx(scale, abs=0.005)
    assert all(np.linalg.norm(step[:3]) < protection_m(covariance) for *_, step, covariance in log.measured)
    assert np.median(log.errors(3)) < 0.15


@pytest.mark.parametrize("late_s", [-0.06, 0.04, 0.1])
def test_late_stamps_are_learnt_once_the_motion_changes_and_covered_meanwhile(late_s):
    script = Script(flaws={"c0": Flaws(late_s=late_s)}, time_offset_s=None)
    log, learnt = script.run(12), script.tracker.calibration("c0")
    assert learnt.is_time_offset_known and learnt.time_offset_s == pytest.approx(late_s, abs=0.015)
    assert np.median(log.errors(8)) < 0.2 and np.median(log.state_errors(8)) < 0.2 and not log.named_at
    assert is_protected(log) and log.states[-1][0].protection_m < 0.8


def test_a_heading_that_drifts_on_a_nearly_straight_road_moves_no_pose_along_it():
    script = Script(profile=lambda t: (12 + 0 * t, 0.012 * np.sin(2 * t)))
    script.look_alike = lambda t: np.array([0, 0, 0, 0, 0, -0.008 * np.sin(2 * t)])
    assert max(script.run(4).errors()) < 0.3


def test_an_offset_that_is_given_wrongly_is_still_learnt():
    script = Script(flaws={"c0": Flaws(late_s=0.1)}, time_offset_s=0.03)
    script.run(12)
    assert script.tracker.calibration("c0").time_offset_s == pytest.approx(0.1, abs=0.015)


@pytest.mark.parametrize("late_s", [0.05, 0.1])
def test_stamps_that_jump_widen_the_covariance_until_they_are_learnt(late_s):
    script = Script(flaws={"c0": Flaws(2, late_s=late_s)})
    log = script.run(12)
    assert all(np.linalg.norm(step[:3]) < protection_m(covariance) for *_, step, covariance in log.measured)
    assert np.median(log.errors(10)) < 0.2 and log.states[-1][0].protection_m < 1


def test_at_a_constant_speed_stamps_that_jump_against_the_wheels_give_no_wrong_pose():
    log = Script(profile=steady(12.0), flaws={"c0": Flaws(2, late_s=0.12)}).run(5)
    assert len(log.errors(2)) > 25 and max(log.errors()) < 0.75


@pytest.mark.parametrize("gain", [1.06, 1.14])
def test_wheels_that_slip_for_a_while_are_not_taken_for_a_late_camera(gain):
    script = Script(profile=steady(11.0))
    log = script.run(7, wheels=lambda script, t: script.wheels(t, gain if 2 < t < 4 else 1))
    assert max(log.errors()) < 0.45 and abs(script.tracker.calibration("c0").time_offset_s) < 0.01
    assert len(log.measured) > 64
    assert all(np.linalg.norm(step[:3]) < state.protection_m for state, step in log.states)


@pytest.mark.parametrize(("gain", "rate_hz"), [(1.15, 5), (0.85, 5), (1.15, 10)])
def test_wheels_that_slip_are_left_out_before_they_drag_the_state_away_and_then_named(gain, rate_hz):
    script = Script(profile=steady(11.0), seed=1)
    log = script.run(5.5, wheels=lambda script, t: script.wheels(t, gain if 2 < t < 4 else 1), rate_hz=rate_hz)
    assert is_protected(log) and max(log.state_errors()) < 1 and len(log.measured) >= 5.5 * rate_hz - 2
    assert 2 < log.named_at["odometry"] < 4 and not script.tracker.faults


@pytest.mark.parametrize(("turned_deg", "blurred_until"), [(2, 0), (6, 0), (6, 2.15)])
def test_a_lone_camera_that_is_knocked_is_named_and_its_mount_learnt_anew(turned_deg, blurred_until):
    log = Script(flaws={"c0": Flaws(2, turned_deg=turned_deg, blurred_until=blurred_until)}).run(4)
    assert list(log.named_at) == ["c0"] and len(log.errors(2)) > 11
    assert max(abs(step[5]) for *_, step, _ in log.measured) < np.radians(0.8)


def test_an_unproven_yaw_rate_that_misleads_the_prediction_is_no_knock():
    def wheels(script, stamp):
        return structs.replace(script.wheels(stamp), yaw_rate_rps=0.12 * (2 < stamp < 2.25))

    script = Script(profile=steady(8.0))
    log = script.run(4, wheels=wheels, rate_hz=5)
    assert "c0" not in log.named_at and script.tracker.calibration("c0").mount.distance_to(mount(0))[1] < 0.005


def test_at_a_constant_speed_on_a_straight_road_the_time_offset_stays_unknown_and_widens_only_the_motion():
    script = Script(profile=steady(20.0), flaws={"c0": Flaws(late_s=0.15)}, time_offset_s=None)
    log = script.run(8)
    assert not script.tracker.calibration("c0").is_time_offset_known and is_protected(log)
    state = log.states[-1][0]
    along, aside, up = np.sqrt(np.diag(state.pose.rotation.T @ state.covariance[:3, :3] @ state.pose.rotation))
    assert along > 0.6 and max(aside, up) < 0.1


def test_an_offset_that_is_given_is_known_at_once_and_keeps_the_bound_narrow():
    script = Script(profile=steady(10.0), flaws={"c0": Flaws(late_s=0.1)}, time_offset_s=0.1)
    log = script.run(3)
    assert script.tracker.calibration("c0").is_time_offset_known and is_protected(log)
    assert log.states[-1][0].protection_m < 0.6


def test_a_lone_camera_that_looks_aside_is_set_straight_by_the_wheels():
    log = Script(flaws={"c0": Flaws(turned_deg=4)}).run(6)
    assert max(abs(step[5]) for _, stamp, step, _ in log.measured if stamp > 4) < np.radians(1.2)
