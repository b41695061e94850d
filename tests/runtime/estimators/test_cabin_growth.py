import json
import threading
from dataclasses import replace

import cv2
import numpy as np
import pytest

from edgepose import CabinLocator, EdgeposeError, Pose, enroll_cabin, read_cabin_reference
from edgepose.maps.readers.camera_file import write_camera
from edgepose.maps.readers.image_files import write_image
from edgepose.runtime.estimators.cabin import growth
from edgepose.runtime.estimators.cabin.enrolment import Length
from edgepose.runtime.tools.cli.cabin import enroll
from edgepose.sim.cabin_camera import CAMERA
from edgepose.sim.interior import AnyInterior
from tests.benchmarks.real_cabin import RealCabin


@pytest.fixture(scope="module")
def carried():
    """A dark cabin, and a camera that is carried out by 0.35 m and back."""
    interior = AnyInterior(106, 0.5, replace(CAMERA, fx=280.0, fy=280.0), empty=True)
    shares = np.append(np.linspace(0, 1, 9), np.linspace(0.8, 0, 5))
    poses = [interior.moved(*(share * np.array([0.33, 0.04, 0.1, 0, -20, 5]))) for share in shares]
    return interior, interior.shot(interior.mount), [interior.shot(pose).image for pose in poses], poses


def located(locator, image):
    """Once the reference has grown by the frame before."""
    locator.finish_growing()
    return locator.locate(image)


def enrolled(carried, network, **more):
    interior, shot, *_ = carried
    return enroll_cabin(interior.camera, shot.image, interior.mount, network=network, **more)


def true_range_m(shot, keyframe):
    x, y = keyframe.landmarks.pixels.astype(int).T
    return shot.range_m[y, x]


def test_verified_views_triangulate_the_ranges_and_nothing_drifts(carried, pair_network):
    interior, shot, images, poses = carried
    locator = CabinLocator(guessed := enrolled(carried, pair_network), pair_network)
    estimates = [located(locator, image) for image in images]
    found = [(estimate.pose, pose) for estimate, pose in zip(estimates, poses, strict=True) if estimate.pose]
    assert len(found) >= 11 and max(ours.distance_to(truth)[1] for ours, truth in found) < np.radians(1)
    assert np.less(estimates[-1].pose.distance_to(interior.mount), 0.005).all() and len(locator.reference.grown) >= 2

    assert 0.15 < locator.reference.keyframe.log_scale_sigma < 0.2 < guessed.keyframe.log_scale_sigma

    ranged = locator.reference.keyframe.landmarks.log_range_sigmas < 0.1
    assert np.count_nonzero(ranged) > 100

    def shape_error(keyframe):
        errors = np.log(keyframe.landmarks.ranges_m / true_range_m(shot, keyframe))[ranged]
        return np.nanmedian(np.abs(errors - np.nanmedian(errors)))

    assert shape_error(locator.reference.keyframe) < min(0.04, shape_error(guessed.keyframe))


@pytest.mark.parametrize("error", [0, 0.05])
def test_posed_views_mend_a_wrong_focal_length_and_leave_a_right_one(carried, pair_network, error):
    interior, shot, *_ = carried
    true = interior.camera
    told = replace(true, fx=(1 + error) * true.fx, fy=(1 + error) * true.fy)
    poses = [interior.moved(0.1 * x, 0.05 * y, 0, 20 * y, 25 * x, 0) for x, y in ((1, 0), (-1, 0), (0, 1), (0, -1))]
    views = [(interior.shot(pose).image, pose) for pose in poses]
    reference = enroll_cabin(told, shot.image, interior.mount, views=views, network=pair_network)
    pixel = np.array([60.0, true.cy])  # An error of 5 % bends its ray by 2 degrees.
    assert np.linalg.norm(reference.camera.bearings(pixel) - true.bearings(pixel)) <= error / 6
    truth = interior.moved(0.05, 0, 0, 0, 35, 0)
    estimate = CabinLocator(reference, pair_network).locate(interior.shot(truth).image)
    assert estimate.pose.distance_to(truth)[1] < np.radians(0.5)


def test_a_real_cabin_grows_from_one_image_though_wrong_ranges_pass_for_a_bend(real_data, pair_network):
    cabin = RealCabin.read(real_data)
    locator = CabinLocator(enroll_cabin(cabin.camera, cabin.reference, network=pair_network), pair_network)
    found = [(located(locator, image).pose, truth) for image, truth in cabin.frames[28:74]]
    turns = [pose.distance_to(truth)[1] for pose, truth in found if pose]
    assert len(locator.reference.grown) >= 5 and len(turns) >= 44 and max(turns) < np.radians(5)


@pytest.mark.parametrize(("readout_deg", "grown"), [(2.6, 1), (5, 0)])
def test_only_a_slightly_bent_view_may_become_a_keyframe(carried, pair_network, readout_deg, grown):
    interior, shot, _, poses = carried
    locator = CabinLocator(enrolled(carried, pair_network, range_m=shot.range_m), pair_network)
    image = interior.shot(poses[3], (0, 0, 0, 0, 0, readout_deg)).image
    assert all(located(locator, image).evidence.readout_turn_deg > 1.5 for _ in range(2))
    assert len(locator.reference.grown) == grown


def test_what_is_carried_with_the_camera_is_not_learnt(carried, pair_network):
    _, shot, images, _ = carried
    locator = CabinLocator(enrolled(carried, pair_network, range_m=shot.range_m), pair_network)
    card = cv2.resize(np.random.default_rng(0).integers(120, size=(12, 12), dtype=np.uint8), (70, 70))
    for image in map(np.copy, images[:9]):
        image[90:160, 40:110] = card
        located(locator, image)
    pixels = np.concatenate([keyframe.landmarks.pixels for keyframe in locator.reference.grown])
    assert len(pixels) > 300 and np.count_nonzero((np.abs(pixels - (75, 125)) < 29).all(axis=1)) <= 0.01 * len(pixels)


def test_a_frame_does_not_wait_for_the_reference_to_grow(carried, pair_network, monkeypatch):
    _, shot, images, _ = carried
    locator = CabinLocator(enrolled(carried, pair_network, range_m=shot.range_m), pair_network)
    go_on, add = threading.Event(), growth.Growth.add
    monkeypatch.setattr(growth.Growth, "add", lambda *given: go_on.wait(60) and add(*given))
    assert [locator.locate(image).evidence.keyframes for image in images[:6]] == [1] * 6
    go_on.set()
    locator.finish_growing()
    assert locator.locate(images[5]).evidence.keyframes == 2


def test_a_full_reference_trades_its_most_redundant_view_for_a_new_one(carried, pair_network, monkeypatch):
    monkeypatch.setattr(growth, "MAX_KEYFRAMES", 2)
    interior, shot, images, _ = carried
    (kept,) = enrolled(carried, pair_network, range_m=shot.range_m, video=images[:9]).grown
    (first,) = enrolled(carried, pair_network, range_m=shot.range_m, video=images[:4]).grown
    kept_m, first_m = (each.world_from_camera.distance_to(interior.mount)[0] for each in (kept, first))
    assert kept_m > first_m + 0.03


def test_a_video_and_one_length_give_the_scale(carried, pair_network, tmp_path, capsys):
    interior, shot, images, poses = carried
    keyframe = enrolled(carried, pair_network).keyframe
    flat = cv2.dilate(shot.range_m, np.ones((7, 7))) / 1.1 < cv2.erode(shot.range_m, np.ones((7, 7)))
    corners = np.array([(x, y) for x, y in keyframe.landmarks.pixels[:80].astype(int) if flat[y, x] and 90 < x < 280])
    ends = corners[[corners[:, 1].argmin(), corners[:, 1].argmax()]]
    points = interior.camera.bearings(ends.astype(float)) * shot.range_m[ends[:, 1], ends[:, 0], None]
    for number, image in enumerate([shot.image, *images[:9]]):
        write_image(tmp_path / "video" / f"{number}.png", image)
    write_camera(tmp_path / "camera.yaml", interior.camera)
    length = " ".join(map(str, [*ends.ravel(), np.linalg.norm(points[0] - points[1])]))
    enroll(tmp_path / "camera.yaml", tmp_path / "reference", video=tmp_path / "video", length=length, json=True)
    assert json.loads(capsys.readouterr().out)["scale"] == "length"
    estimate = CabinLocator(read_cabin_reference(tmp_path / "reference"), pair_network).locate(images[9])
    truth = interior.mount.inverse() @ poses[9]
    assert (
        estimate.pose.distance_to(truth)[0] < 0.015 and estimate.pose.squared_sigmas_to(truth, estimate.covariance) < 22
    )

    write_image(tmp_path / "video" / "1.png", shot.image[:99])
    with pytest.raises(EdgeposeError, match=r"1\.png: is 320x99"):
        enroll(tmp_path / "camera.yaml", tmp_path / "reference", video=tmp_path / "video")


def test_poses_in_centimetres_are_refused(carried, pair_network):
    interior, _, images, poses = carried
    origin = interior.mount.position
    views = [(images[n], Pose(poses[n].rotation, origin + 100 * (poses[n].position - origin))) for n in (2, 3)]
    with pytest.raises(EdgeposeError, match="give lengths in metres"):
        enrolled(carried, pair_network, views=views)


@pytest.mark.parametrize(
    ("frames", "length", "said"),
    [
        (1, None, "adds nothing"),
        (None, ((9, 9), (50, 50), 1), "needs one"),
        (1, ((9, 9), (900, 50), 1), "two different pixels"),
    ],
)
def test_a_video_or_a_length_that_is_of_no_use_is_refused(carried, pair_network, frames, length, said):
    with pytest.raises(EdgeposeError, match=said):
        enrolled(carried, pair_network, video=frames and carried[2][:frames], length=length and Length(*length))
