import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest

from edgepose import Camera, EdgeposeError, LidarMap, Localizer, Matcher, Pose
from edgepose.kernels.clouds.cloud import Cloud
from edgepose.kernels.geometry.pose import rotation_from_vector
from edgepose.kernels.lidar.patches import COARSE
from edgepose.maps.build.from_clouds import build_map
from edgepose.runtime.estimators.lidar.basins import ROUGH
from edgepose.runtime.estimators.lidar.views import trimmed
from edgepose.runtime.estimators.request import Origin, Request, Start
from edgepose.runtime.integrity.status import Reason, Status
from edgepose.runtime.tools import trials
from edgepose.runtime.tools.campaign import hardships
from edgepose.sim import drives
from edgepose.sim.camera import photograph, random_light
from edgepose.sim.street import make_street, make_tunnel
from tests.stripes import striped_street

ROUGH_ERROR = np.array([1.5, -1.8, 1.0, 0.12, -0.15, 0.16])
GOOD = np.diag([0.04] * 3 + [1e-4] * 3)


def assert_near(estimate, truth, metres=0.2, degrees=0.5):
    assert estimate.status is Status.MEASURED, estimate
    off_m, off_rad = estimate.pose.distance_to(truth)
    assert off_m < metres
    assert np.degrees(off_rad) < degrees


def assert_refused(estimate, *reasons):
    assert (estimate.status, estimate.pose, estimate.covariance) == (Status.INVALID, None, None)
    assert estimate.reason in reasons


def picture(street, camera, pose):
    rng, scene = np.random.default_rng(1), street.as_driven(street.fixtures[:0])
    return photograph(scene, camera.bearings(camera.pixel_grid()), pose, random_light(rng), rng)


@pytest.fixture
def shot(drive):
    return drive.image(drive.frames[5]), drive.frames[5].map_from_camera


def test_finds_every_frame_from_a_rough_guess_within_its_covariance(localizer, drive):
    summary = trials.summarise(trials.from_rough_guesses(localizer, drive, np.random.default_rng(0)))
    assert summary.accuracy.valid == len(drive.frames)
    assert summary.accuracy.translation_m.p95 < 0.15
    assert summary.accuracy.rotation_deg.p95 < 0.4
    assert summary.covered_share > 0.9


def test_the_weights_without_real_data_find_a_frame_too(localizer, shot):
    image, truth = shot
    other = Localizer(localizer.map, localizer.camera, Matcher("@sim"))
    estimate = other.localize(image, truth.moved(ROUGH_ERROR))
    assert_near(estimate, truth)
    assert estimate.evidence != localizer.localize(image, truth.moved(ROUGH_ERROR)).evidence


def test_a_better_guess_takes_fewer_stages(localizer, shot):
    (image, truth), turned = shot, GOOD * [1, 1, 1, 9, 9, 9]
    estimates = [localizer.localize(image, truth.moved(ROUGH_ERROR / 20), each) for each in (GOOD, turned, 100 * GOOD)]
    for estimate in estimates:
        assert_near(estimate, truth)
    stages = [list(estimate.timings_ms)[:-1] for estimate in estimates]
    assert stages == [["confirm"], ["align"], ["search", "align", "confirm"]]


def test_the_same_input_gives_the_same_pose(localizer, shot):
    first, second = (localizer.localize(shot[0], shot[1].moved(ROUGH_ERROR)) for _ in range(2))
    assert (first.pose.matrix == second.pose.matrix).all()


def test_a_drawing_made_ahead_saves_the_frame_its_own_and_changes_no_result(localizer, shot, monkeypatch):
    (image, truth), other = shot, localizer.for_camera(localizer.camera)
    ahead = truth.moved(np.array([0.05, 0.05, 0, 0, 0, 0.005]))
    request = Request(0, (replace(Start.around(truth, GOOD / 4), viewpoint=ahead),))
    unaided = other.measure(image, request).estimate
    other.draw_ahead(ahead)
    monkeypatch.setattr(other.sight, "draw", None)
    assert_near(unaided, truth)
    assert other.measure(image, request).estimate.pose.equals(unaided.pose)


@pytest.mark.parametrize("turn_deg", [0.3, 2.7])
def test_a_prediction_that_claims_too_much_falls_back_on_wide_windows(localizer, shot, turn_deg):
    image, truth = shot
    estimate = localizer.localize(image, truth.moved(np.radians([0, 0, 0, 0, 0, turn_deg])), GOOD / 100)
    assert_near(estimate, truth)


def test_of_many_long_shots_only_the_best_are_refined(localizer, shot):
    image, truth = shot
    turns = [np.array([0.5, 0.5, 0, 0, 0, angle]) for angle in (2.0, -1.5, 0.1)]
    result = localizer.measure(
        image, Request(0, tuple(Start(Origin.HINT, truth.moved(t), is_long_shot=True) for t in turns))
    )
    assert_near(result.estimate, truth)
    assert result.tried == 3


def test_works_from_under_the_road_and_on_a_grey_image(localizer, shot):
    image, truth = shot
    guess = truth.moved(np.array([1, 1, -2, 0.1, 0.1, 0.1]))
    assert_near(localizer.localize(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), guess), truth)


@pytest.mark.parametrize(
    "camera",
    [
        Camera(640, 480, 420.0, 430.0, 300.0, 250.0, "radial-tangential", (-0.28, 0.07, 0.001, 0.001)),
        Camera(1601, 901, 1300.0, 1300.0, 800.0, 430.0, "rational", (0.5, 0.1, 0, 0, 0.01, 0.8, 0.05, 0.02)),
        Camera(1000, 700, 330.0, 330.0, 500.0, 350.0, "fisheye", (0.02, -0.01, 0, 0)),
    ],
    ids=lambda camera: camera.lens,
)
def test_works_with_any_lens_and_size(localizer, street, shot, camera):
    other, truth = Localizer(localizer.map, camera, localizer.matcher), shot[1]
    assert_near(other.localize(picture(street, camera, truth), truth.moved(ROUGH_ERROR)), truth)


def test_works_in_a_utm_map_without_intensity(tmp_path, street, drive, matcher, shot):
    utm_from_map = Pose(rotation_from_vector([0, 0, 2.0]), np.array([456_789.0, 5_432_100.0, 120.0]))
    build_map((Cloud(utm_from_map.apply(cloud.points)) for cloud in drives.survey(street, 0)), tmp_path / "map")
    truth = utm_from_map @ shot[1]
    with LidarMap(tmp_path / "map") as lidar_map:
        assert_near(Localizer(lidar_map, drive.camera, matcher).localize(shot[0], truth.moved(ROUGH_ERROR)), truth)


@pytest.mark.parametrize("colour", [0, 255, (200, 30, 90)])
def test_a_blank_image_is_refused(localizer, shot, colour):
    assert_refused(localizer.localize(np.full_like(shot[0], colour), shot[1]), Reason.BLANK_IMAGE)


def test_noise_a_mirror_image_and_other_streets_are_refused(localizer, drive, shot):
    image, truth = shot
    noise = np.random.default_rng(0).integers(256, size=image.shape, dtype=np.uint8)
    for wrong in (
        noise,
        image[:, ::-1],
        *(picture(make_street(seed, 14), drive.camera, truth) for seed in range(4, 9)),
    ):
        assert_refused(localizer.localize(wrong, truth), Reason.NO_MATCH, Reason.NO_GRIP)
        assert_refused(localizer.localize(wrong, truth, GOOD), Reason.NO_MATCH, Reason.NO_GRIP)


def test_the_same_street_further_along_is_refused(localizer, drive):
    outcomes = trials.from_down_the_road(localizer, drive, np.random.default_rng(0))
    assert trials.summarise(outcomes).accuracy.valid == 0


def test_a_guess_outside_the_map_is_refused(localizer, shot):
    assert_refused(localizer.localize(shot[0], replace(shot[1], position=np.full(3, 900.0))), Reason.EMPTY_MAP)


def test_a_jump_of_over_four_metres_is_refused_even_if_the_search_makes_it(localizer, shot):
    image, truth = shot
    guesses = [truth.moved(np.array([x, 0, z, 0, 0, 0])) for x, z in ((-4.2, 0), (4.2, 0), (0, 4.2), (3, 3))]
    reasons = {localizer.localize(image, guess).reason for guess in guesses}
    assert reasons - {Reason.NO_MATCH} == {Reason.JUMP}


@pytest.mark.parametrize("yaw_deg", [0, 35, 90])
def test_a_tunnel_is_refused_wherever_the_camera_looks(tmp_path, drive, matcher, yaw_deg):
    tunnel = make_tunnel(10)
    build_map(drives.survey(tunnel, 0), tmp_path / "map")
    with LidarMap(tmp_path / "map") as lidar_map:
        localizer = Localizer(lidar_map, drive.camera, matcher)
        for _, _, ahead in drives.drive(tunnel, 0, 3, drive.camera.scaled(0.01)):
            truth = ahead.moved(np.radians([0, 0, 0, 0, 0, yaw_deg]))
            image = picture(tunnel, drive.camera, truth)
            for estimate in (localizer.localize(image, truth), localizer.localize(image, truth, GOOD)):
                assert_refused(estimate, Reason.NO_GRIP, Reason.NO_MATCH)
        partial = localizer.measure(image, Request(0, (Start.around(truth, GOOD),))).partial
    if yaw_deg == 0:
        along, across = np.diag(partial.information)[:2]
        assert along < 0.01 * across and across > 0.3**-2
        assert abs(partial.pose.position - truth.position)[1:].max() < 0.15


def test_a_guess_that_is_one_stripe_off_is_not_believed(tmp_path, matcher):
    crossings = striped_street()
    build_map(drives.survey(crossings, 3), tmp_path / "map")
    _, image, truth = next(drives.drive(crossings, 3, 1))
    with LidarMap(tmp_path / "map") as lidar_map:
        localizer = Localizer(lidar_map, drives.CAMERA, matcher)
        for aside_m in (-1.2, 1.2):
            guess = truth.moved(np.array([0, aside_m, 0, 0, 0, -aside_m / 45]))
            for covariance in (4 * GOOD, 9 * GOOD, ROUGH):
                assert_near(localizer.localize(image, guess, covariance), truth)


@pytest.mark.parametrize("name", ["darkness", "glare", "blur", "jpeg", "traffic"])
def test_a_spoilt_image_is_placed_rightly_or_refused(localizer, shot, name):
    (image, truth), rng = shot, np.random.default_rng(0)
    estimate = localizer.localize(getattr(hardships, name)(image, rng), truth.moved(ROUGH_ERROR))
    assert estimate.pose is None or estimate.pose.distance_to(truth)[0] < 0.4


def test_a_street_that_the_map_holds_twice_is_ambiguous(tmp_path, street, drive, matcher, shot):
    clouds, aside = list(drives.survey(street, 3)), np.array([0, 0, 256.0])
    build_map([*clouds, *(Cloud(cloud.points + aside, cloud.intensity) for cloud in clouds)], tmp_path / "map")
    twin = Pose(shot[1].rotation, shot[1].position + aside)
    with LidarMap(tmp_path / "map") as lidar_map:
        localizer = Localizer(lidar_map, drive.camera, matcher)
        reasons = [
            localizer.measure(
                shot[0], Request(0, (Start(Origin.HYPOTHESES, shot[1], "align", rivals=rivals),))
            ).estimate.reason
            for rivals in ((), (twin,))
        ]
    assert reasons == [None, Reason.AMBIGUOUS]


@pytest.mark.parametrize(("steps", "stages"), [(0, ["search"]), (3.5, ["search", "align"])])
def test_a_search_that_runs_out_of_time_gives_hypotheses_and_no_pose(localizer, shot, steps, stages):
    image, truth = shot
    result = localizer.measure(
        image, Request(0, (Start(Origin.GUESS, truth.moved(ROUGH_ERROR), budget_ms=10 * steps),), 10)
    )
    assert_refused(result.estimate, Reason.UNCONFIRMED)
    assert list(result.estimate.timings_ms)[:-1] == stages and result.hypotheses.leader.distance_to(truth)[0] < 1


@pytest.mark.parametrize("value", [-np.nan, np.inf])
@pytest.mark.parametrize("tower", ["describe_channels", "describe_map"])
def test_a_network_that_overflows_gives_no_pose(localizer, shot, monkeypatch, tower, value):
    describe = getattr(localizer.matcher, tower)

    def overflowing(*arguments):
        features = describe(*arguments)
        for each in features.values() if isinstance(features, dict) else [features]:
            each[:] = value
        return features

    monkeypatch.setattr(localizer.matcher, tower, overflowing)
    assert_refused(localizer.localize(*shot), Reason.NO_MATCH, Reason.EMPTY_MAP)


def test_no_kernel_is_compiled_or_loaded_after_the_warm_up(drive):
    code = """if True:
        import pathlib, sys, edgepose
        from edgepose.maps.drive import read_drive
        from numba.core.event import install_recorder
        drive = read_drive(pathlib.Path(sys.argv[1]))
        tracker = edgepose.Tracker(edgepose.Localizer(edgepose.LidarMap(drive.map), drive.camera))
        tracker.localizer.warm_up()
        with install_recorder("numba:compiler_lock") as events:
            poses = [tracker.track(f.stamp, drive.image(f), f.map_from_camera).pose for f in drive.frames[:4]]
        print(all(poses), len(events.buffer))
    """
    assert subprocess.check_output([sys.executable, "-c", code, drive.map.parent], text=True) == "True 0\n"


def test_a_wrong_size_or_type_of_image_is_an_error(localizer, shot):
    image, truth = shot
    with pytest.raises(EdgeposeError, match="is 480x160, but the calibration is for 960x320"):
        localizer.localize(image[::2, ::2], truth)
    with pytest.raises(EdgeposeError, match="8-bit"):
        localizer.localize(image / 255, truth)


def test_a_view_without_its_empty_sky_shows_the_same_points(localizer, shot):
    camera = localizer.sight.map_cameras[COARSE]
    whole = localizer.map.render(camera, shot[1])
    whole.buffer[:40] = 0
    part = trimmed(whole)
    top = camera.height - part.camera.height
    assert top >= 32 and top % 8 == 0
    assert (part.buffer == whole.buffer[top:]).all()
    assert part.camera.bearings(np.array([5.0, 3.0])) == pytest.approx(camera.bearings(np.array([5.0, 3.0 + top])))
