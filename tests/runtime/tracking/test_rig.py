"""Several cameras in one tracker."""

import numpy as np
import pytest

from edgepose import EdgeposeError
from edgepose.runtime.integrity.status import Reason
from edgepose.runtime.tracking.vehicle import RigCamera, Vehicle
from tests.scripted import Flaws, Script, mount

FOUR = (0, 90, 180, 270)


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


def test_four_cameras_are_better_than_one_though_their_frames_come_out_of_order():
    alone = Script().run(8, rate_hz=5)
    rig = Script(FOUR).run(8, rate_hz=5, delays={"c0": 0.12, "c2": 0.07})
    assert {reason for _, stamp, reason in rig.reasons if stamp > 0.5} == {None}
    assert rms(rig.state_errors(1)) < 0.75 * rms(alone.state_errors(1)) and not rig.named_at


@pytest.mark.parametrize("since", [-1, 2])
@pytest.mark.parametrize(
    ("flaw", "cause"),
    [
        ({"is_covered": True}, "covered"),
        ({"is_frozen": True}, "stands still"),
        ({"turned_deg": 6}, "turned by 6."),
        ({"late_s": 0.15}, "ms off"),
    ],
)
def test_one_faulty_camera_is_named_and_does_no_harm(flaw, cause, since):
    script = Script(FOUR, flaws={"c0": Flaws(since, **flaw)})
    log = script.run(5, rate_hz=5)
    assert list(log.named_at) == ["c0"] and log.named_at["c0"] <= max(since, 0) + 2
    assert cause in script.tracker.faults["c0"].replace("5.9", "6.0")
    assert max(log.errors()) < 0.4 and max(np.linalg.norm(step[3:]) for *_, step, _ in log.measured) < 0.02
    assert len(log.state_errors(1)) == 80 and max(log.state_errors(1)) < 0.25


def test_two_cameras_that_never_agreed_give_no_pose():
    log = Script((0, 180), flaws={"c1": Flaws(turned_deg=6)}).run(3)
    assert not log.measured and not log.states


def test_of_two_cameras_the_one_that_jumps_is_blamed():
    log = Script((0, 180), flaws={"c1": Flaws(1.5, turned_deg=6)}).run(3)
    assert list(log.named_at) == ["c1"] and len(log.state_errors(1)) == 40


def test_a_view_that_is_too_weak_to_verify_still_holds_the_vehicle_sideways():
    def sideways(flaws):
        script = Script((0, 90), flaws={"c0": Flaws(noise=3), "c1": flaws})
        log = script.run(8)
        assert {camera for camera, *_ in log.measured} == {"c0"}
        return rms([step[:3] @ state.pose.rotation[:, 1] for state, step in log.states])

    assert sideways(Flaws(sees_only_a_wall=True)) < 0.7 * sideways(Flaws(is_covered=True))


def test_short_of_time_the_sharpest_view_gets_most_and_every_frame_an_answer():
    script = Script(FOUR, flaws={name: Flaws(noise=3) for name in ("c0", "c1", "c3")})
    log = script.run(6, stagger=0, step_ms=60, deadline_ms=80)
    assert len(log.reasons) == 240 and Reason.SKIPPED in {reason for *_, reason in log.reasons}
    assert script.worked.most_common()[0][0] == "c2" and min(script.worked.values()) >= 6
    assert len(log.state_errors(2)) == 80


@pytest.mark.parametrize(("mounts", "cause"), [([mount(0)] * 9, "1 to 8"), ([mount(0), None], "1 has none")])
def test_a_rig_that_cannot_work_is_refused(mounts, cause):
    with pytest.raises(EdgeposeError, match=cause):
        Vehicle({str(number): RigCamera(each) for number, each in enumerate(mounts)})
