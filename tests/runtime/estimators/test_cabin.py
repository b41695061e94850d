import json
from dataclasses import replace

import cv2
import numpy as np
import pytest

from edgepose import CabinLocator, EdgeposeError, PairNetwork, enroll_cabin, read_cabin_reference, read_poses
from edgepose.maps.readers.camera_file import write_camera
from edgepose.maps.readers.image_files import write_image
from edgepose.maps.readers.pose_file import write_poses
from edgepose.models.pair import SHIPPED
from edgepose.runtime.estimators.cabin.views import Views
from edgepose.runtime.estimators.pair.picture import decision_in
from edgepose.runtime.integrity.status import Reason
from edgepose.sim.cabin_camera import CAMERA
from tests import commands
from tests.cabins import Interior

MOVE = (0.1, -0.08, 0.06, 25, -50, 30)


@pytest.fixture(scope="module")
def interior():
    return Interior(1)


@pytest.fixture(scope="module", params=[True, False], ids=["with depth", "one image"])
def reference(request, interior, pair_network):
    return interior.reference(pair_network, request.param)


@pytest.fixture
def locator(reference, pair_network):
    return CabinLocator(reference, pair_network, grow=False)


def assert_near(estimate, truth, metres=0.04, degrees=0.7):
    assert np.less(estimate.pose.distance_to(truth), (metres, np.radians(degrees))).all()
    assert estimate.pose.squared_sigmas_to(truth, estimate.covariance) < 22


@pytest.mark.parametrize("move", [(0, 0, 0, 0, 0, 0), (0, 0, 0, -40, 60, -45), MOVE])
def test_finds_a_still_a_turned_and_a_shifted_camera_among_other_people(locator, interior, move):
    truth = interior.moved(*move)
    assert_near(locator.locate(interior.shot(truth).image), truth, 0.04 if any(move[:3]) else 0.003)


def test_the_covariance_says_when_the_scale_is_guessed(locator, reference, interior):
    truth = interior.moved(*MOVE)
    shift = truth.position - interior.mount.position
    share = np.sqrt(shift @ locator.locate(interior.shot(truth).image).covariance[:3, :3] @ shift) / (shift @ shift)
    assert share > 0.15 if reference.keyframe.log_scale_sigma > 0.1 else share < 0.07


def test_follows_without_the_network_or_drift_and_finds_a_jump(locator, reference, interior):
    poses = [*map(interior.swung, [*range(8), *range(6, -1, -1)]), interior.moved(*MOVE)]
    estimates = [locator.locate(interior.shot(pose).image) for pose in poses]
    assert not any(estimate.evidence.network for estimate in estimates[:-1])
    assert ["turn" in estimate.timings_ms for estimate in estimates] == [True] + [False] * 14 + [True]
    assert np.less(estimates[0].pose.distance_to(estimates[14].pose), 0.003).all()


def test_refuses_a_covered_lens_darkness_and_other_cabins_even_while_following(locator, interior):
    rng, good = np.random.default_rng(0), interior.shot(interior.mount).image
    hand = cv2.resize(rng.uniform(60, 200, (4, 5)), (640, 480), interpolation=cv2.INTER_CUBIC) + rng.normal(
        0, 2, (480, 640)
    )
    others = [other.shot(other.mount).image for other in map(Interior, range(2, 6))]
    assert locator.locate(np.zeros_like(good)).reason is Reason.BLANK_IMAGE
    for image in (hand.astype(np.uint8), rng.poisson(3, good.shape).astype(np.uint8), *others):
        assert locator.locate(good).pose
        assert locator.locate(image).reason is Reason.NO_MATCH


def test_the_network_finds_a_camera_that_the_search_misses(locator, interior, monkeypatch):
    monkeypatch.setattr(Views, "rough_poses", lambda *_: iter(()))
    truth = interior.moved(-0.18, 0.15, -0.12, -20, 45, -35)
    estimate = locator.locate(interior.shot(truth).image)
    assert estimate.evidence.network
    assert_near(estimate, truth, 0.04)


def test_says_how_far_the_camera_has_moved_from_its_enrolled_pose(locator, interior):
    estimate = locator.locate(interior.shot(interior.moved(0.03, 0, 0.04, 0, 20, 0)).image)
    assert (estimate.moved_m, estimate.moved_deg) == (pytest.approx(0.05, abs=0.015), pytest.approx(20, abs=0.3))
    assert locator.locate(np.zeros((480, 640), np.uint8)).moved_m is None


@pytest.mark.parametrize("readout", [(0, 5, 0), (-10, 0, 0), (4, -7, 6)])
def test_a_turn_during_the_readout_is_measured_and_the_pose_is_the_middle_rows(locator, interior, readout):
    truth = interior.moved(0.05, 0, 0.03, 10, -20, 5)
    estimate = locator.locate(interior.shot(truth, (0, 0, 0, *readout)).image)
    assert_near(estimate, truth)
    assert estimate.evidence.readout_turn_deg == pytest.approx(np.linalg.norm(readout), abs=0.7)


def test_guessed_ranges_need_two_unbent_frames_after_a_bent_one(locator, reference, interior):
    truth = interior.moved(0.05, 0, 0.03, 10, -20, 5)
    bent, unbent = interior.shot(truth, (0, 0, 0, 0, 5, 0)).image, interior.shot(truth).image
    first = Reason.NO_GRIP if reference.keyframe.log_scale_sigma > 0.1 else None
    assert [locator.locate(image).reason for image in (bent, unbent, unbent)] == [None, first, None]


def test_weights_with_no_decision_of_their_own_get_a_stricter_one(tmp_path):
    fields = json.loads((SHIPPED / "manifest.json").read_text())
    (tmp_path / "manifest.json").write_text(json.dumps({key: fields[key] for key in fields.keys() - {"decisions"}}))
    assert decision_in(tmp_path).max_risk < decision_in(SHIPPED).max_risk


def test_the_weights_from_simulation_may_be_used_commercially_and_find_the_camera(interior, pair_network, monkeypatch):
    monkeypatch.setattr(Views, "rough_poses", lambda *_: iter(()))
    network, truth = PairNetwork("@sim", "cpu"), interior.moved(0.05, 0, 0.03, 10, -30, 5)
    manifest = json.loads((network.folder / "manifest.json").read_text())
    assert manifest["licence"] == "Apache-2.0" and "pair" in manifest["decisions"]
    assert_near(CabinLocator(interior.reference(network, False), network).locate(interior.shot(truth).image), truth)


def test_a_few_posed_views_give_the_scale(interior, pair_network):
    poses = [interior.moved(0.08, 0, 0, 0, 5, 0), interior.moved(0, -0.07, 0.02, -5, 0, 0)]
    image, views = interior.shot(interior.mount).image, [(interior.shot(pose).image, pose) for pose in poses]
    reference = enroll_cabin(CAMERA, image, interior.mount, views=views, network=pair_network)
    truth = interior.moved(*MOVE)
    assert_near(CabinLocator(reference, pair_network).locate(interior.shot(truth).image), truth, 0.006)
    with pytest.raises(EdgeposeError, match="no scale"):
        enroll_cabin(CAMERA, image, interior.mount, views=[(image, interior.mount)], network=pair_network)


def test_a_swing_away_from_the_reference_is_bridged_and_then_measured_again(pair_network):
    interior = Interior(1, camera=replace(CAMERA, fx=380.0, fy=380.0))  # 97 degrees wide
    reference = interior.reference(pair_network, True)
    poses = [interior.moved(0, 0, 0, -15, angle, 0) for angle in (0, 25, 50, 75, 100, 115, 115, 90, 60, 30)]
    images = [interior.shot(pose).image for pose in poses]
    assert CabinLocator(reference, pair_network).locate(images[5]).pose is None
    locator = CabinLocator(reference, pair_network, bridge=True, grow=False)
    estimates = [locator.locate(image) for image in images]
    for estimate, pose in zip(estimates, poses, strict=True):
        assert_near(estimate, pose)
    assert estimates[5].evidence.links > 0 and estimates[-1].evidence.links == 0
    assert np.trace(estimates[5].covariance) > np.trace(estimates[0].covariance)


def test_something_that_slides_over_the_lens_is_not_taken_for_a_swing(interior, pair_network):
    locator = CabinLocator(interior.reference(pair_network, True), pair_network, bridge=True)
    still, other = interior.shot(interior.mount).image, Interior(4)
    poster = np.tile(other.shot(other.mount).image[60:-60, 120:-120], (2, 5))[:480]
    for edge in range(60, 1500, 60):
        image = still.copy()
        image[:, :edge] = poster[:, -edge:][:, :640]
        pose = locator.locate(image).pose
        assert pose is None or np.less(pose.distance_to(interior.mount), 0.01).all()


def test_the_commands_write_vehicle_from_camera(interior, pair_network, tmp_path):
    def run(*arguments):
        return commands.run("cabin", *arguments, cwd=tmp_path)

    shot, truth = interior.shot(interior.mount), interior.moved(*MOVE)
    write_camera(tmp_path / "camera.yaml", CAMERA)
    write_image(tmp_path / "view.png", shot.image)
    write_image(tmp_path / "range.png", np.nan_to_num(1000 * shot.range_m).astype(np.uint16))
    write_poses(tmp_path / "pose.txt", {0: interior.mount})
    write_image(tmp_path / "images" / "1.png", interior.shot(truth).image)
    write_image(tmp_path / "images" / "2.png", 0 * shot.image)
    enroll = ["enroll", "--camera=camera.yaml", "--image=view.png", "--out=reference"]
    assert (
        json.loads(run(*enroll, "--depth=range.png", "--along-ray", "--pose=pose.txt", "--json").stdout)["scale"]
        == "depth"
    )
    summary = json.loads(run("locate", "--reference=reference", "--images=images", "--out=poses.txt", "--json").stdout)
    assert (summary["frames"], summary["valid"], summary["refused"]) == (2, 1, {"blank_image": 1})
    assert read_poses(tmp_path / "poses.txt").at(1).distance_to(truth)[0] < 0.006

    for mistake, said in (("--image=images/2.png", "2.png: the image shows too little"), ("--pose=1 2 3", "3 numbers")):
        result = run(*enroll, mistake)
        assert result.returncode == 1 and said in result.stderr
    assert read_cabin_reference(tmp_path / "reference").keyframe.log_scale_sigma < 0.1


def test_without_the_backbone_the_error_names_the_command(interior, monkeypatch, tmp_path):
    monkeypatch.setenv("EDGEPOSE_CACHE", str(tmp_path))
    with pytest.raises(EdgeposeError, match="edgepose models fetch"):
        enroll_cabin(CAMERA, interior.shot(interior.mount).image)
