"""The real estimator and the vehicle's tracker, on a simulated clock."""

import numpy as np
import pytest

from edgepose import Fix, LidarMap, Localizer, build_map
from edgepose.runtime.estimators.request import Origin
from edgepose.runtime.integrity.status import Reason
from edgepose.sim import drives
from edgepose.sim.shuttle import VEHICLE_FROM_CAMERA
from tests.driving import Drive
from tests.stripes import striped_street


@pytest.mark.parametrize(("step_ms", "deadline_ms", "by_frame"), [(10, 50, 3), (42, 50, 8), (95, 200, 12)])
def test_with_gnss_alone_it_starts_and_then_measures_every_frame(
    shuttle_localizer, world, step_ms, deadline_ms, by_frame
):
    assert set(Drive(shuttle_localizer, step_ms, deadline_ms).shuttle(world, 24)[by_frame:]) == {None}


def test_at_the_slowest_that_fits_the_deadline_it_starts_and_measures_every_other_frame(shuttle_localizer, world):
    assert Drive(shuttle_localizer, 175, 200).shuttle(world, 42)[30:].count(None) == 6


def test_a_frame_takes_no_more_than_its_budget_or_one_stage_and_one_search(shuttle_localizer, world):
    drive = Drive(shuttle_localizer, 40, 50)
    drive.shuttle(world, 12)
    assert any(result.hypotheses for _, result in drive.requests)
    for request, result in drive.requests:
        start = request.starts[result.tried - 1]
        assert result.steps * 40 <= start.budget_ms or result.estimate.evidence.stages <= 2


def test_a_search_does_not_keep_a_lens_that_is_uncovered_from_being_tracked(shuttle_localizer, world):
    def covered(number, image):
        return np.random.default_rng(number).integers(30, size=image.shape, dtype="u1") if 12 <= number < 18 else image

    drive = Drive(shuttle_localizer, 32, 50)  # A refusal takes 1.3 steps.
    reasons = drive.shuttle(world, 26, wheels=True, spoil=covered)
    assert reasons[11:] == [None] + [Reason.NO_MATCH] * 6 + [None] * 8
    assert all(request.starts[0].origin is Origin.PREDICTION for request, _ in drive.requests[-14:])


def test_fixes_that_are_far_off_do_not_look_like_a_busy_processor(shuttle_localizer, world):
    reasons = Drive(shuttle_localizer, 40, 50).shuttle(world, 16, fix_error=15.0)
    assert set(reasons[4:]) <= {Reason.NO_MATCH, Reason.EMPTY_MAP}


@pytest.fixture(scope="module")
def stripes(tmp_path_factory, matcher):
    street, path = striped_street(), tmp_path_factory.mktemp("stripes") / "map"
    build_map(drives.survey(street, 3), path)
    with LidarMap(path) as lidar_map:
        yield Localizer(lidar_map, drives.CAMERA, matcher), *next(drives.drive(street, 3, 1))[1:]


@pytest.mark.parametrize("step_ms", [15, 28])
@pytest.mark.parametrize("knows_speed", [False, True])
def test_a_search_that_passes_over_a_wrong_stripe_takes_no_speed_from_it(stripes, step_ms, knows_speed):
    localizer, image, truth = stripes
    start = truth.moved(np.array([1.43, -2.24, 0.23, -0.03, 0.04, 0.01]))
    antenna = (start @ VEHICLE_FROM_CAMERA.inverse()).position[:2].tolist()
    fixes = [Fix(capture_ns=0, position=antenna, heading_rad=start.heading, speed_mps=0.0)] * knows_speed
    drive = Drive(localizer, step_ms, 50, start=start)
    for _ in range(8):
        drive.frame(image, truth, *fixes)
    assert drive.reasons()[-1] is None


@pytest.mark.parametrize(("step_ms", "has_time"), [(10, True), (60, False)])
def test_the_map_is_drawn_ahead_from_where_the_next_frame_is_if_there_is_time(
    shuttle_localizer, world, step_ms, has_time
):
    drive = Drive(shuttle_localizer, step_ms, 200)
    drive.shuttle(world, 12, wheels=True)
    before, last = (request for request, _ in drive.requests[-2:])
    assert last.starts[0].viewpoint is before.ahead and (before.ahead is not None) == has_time
    assert not has_time or before.ahead.distance_to(last.starts[0].pose)[0] < 0.15
