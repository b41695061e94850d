"""The focal length and the rolling shutter, on images that really have them wrong."""

from dataclasses import replace

import numpy as np
import pytest

from edgepose import Camera, EdgeposeError, Pose
from edgepose.runtime.estimators.request import Optics, Request, Start
from edgepose.sim.camera import photograph, random_light

PINHOLE = Camera(640, 240, 380.0, 380.0, 319.5, 110.0)
FISHEYE = replace(PINHOLE, lens="fisheye", distortion=(0.0,) * 4)
TRACKED = np.diag([0.01] * 3 + [2e-5] * 3)
VELOCITY, READOUT_S, BANDS = (0.0, 0.0, 15.0, 0.0, 0.9, 0.0), 0.04, 24


def picture(street, camera, truth, readout_s=0.0):
    """A rolling shutter is drawn as bands of rows, each from its own pose."""
    scene, bearings, bands = street.as_driven(street.fixtures[:0]), camera.bearings(camera.pixel_grid()), BANDS
    image = np.empty((camera.height, camera.width, 3), np.uint8)
    for band, rows in enumerate(np.array_split(np.arange(camera.height), bands if readout_s else 1)):
        pose = truth @ Pose.identity().moved(np.array(VELOCITY) * readout_s * ((band + 0.5) / bands - 0.5))
        rng = np.random.default_rng(1)
        image[rows] = photograph(scene, bearings, pose, random_light(rng), rng)[rows]
    return image


def measured(localizer, image, pose, optics):
    return localizer.measure(image, Request(0.0, (Start.around(pose, TRACKED),), optics=optics))


@pytest.mark.parametrize("camera", [PINHOLE, FISHEYE], ids=lambda camera: camera.lens)
def test_a_focal_length_that_is_3_percent_off_is_measured_and_made_up_for(localizer, street, drive, camera):
    truth, other = drive.frames[5].map_from_camera, localizer.for_camera(camera)
    image = picture(street, replace(camera, fx=1.03 * camera.fx, fy=1.03 * camera.fy), truth)
    wrong, right = (measured(other, image, truth, Optics(scale)) for scale in (1.0, 1.03))
    assert wrong.optics.estimate[0] > 1.012
    assert right.optics.estimate[0] == pytest.approx(1.03, abs=0.01)
    assert right.optics.information[0, 0] > 0.03**-2
    assert right.optics.information[1, 1] == 0
    off_m = wrong.estimate.pose.distance_to(truth)[0]
    foreseen = wrong.estimate.pose.moved(wrong.optics.sensitivity @ (0.03, 0))
    assert max(pose.distance_to(truth)[0] for pose in (right.estimate.pose, foreseen)) < 0.5 * off_m


@pytest.mark.parametrize("true_scale", [0.94, 1.0, 1.06])
def test_a_focal_length_that_is_far_off_is_outscored_by_a_rival_and_gives_no_pose(localizer, street, drive, true_scale):
    truth, other = drive.frames[5].map_from_camera, localizer.for_camera(PINHOLE)
    image = picture(street, replace(PINHOLE, fx=true_scale * PINHOLE.fx, fy=true_scale * PINHOLE.fy), truth)
    request = Request(0.0, (Start.around(truth, 25 * TRACKED),), optics=Optics(), doubts_focal=True)
    result = other.measure(image, request)
    assert (result.estimate.pose is not None) == (true_scale == 1)
    assert result.best_focal_scale in (None, pytest.approx(true_scale, abs=0.02))  # None if no fit was verified


def test_a_rolling_shutter_is_measured_and_made_up_for(localizer, street, drive):
    truth, other = drive.frames[5].map_from_camera, localizer.for_camera(PINHOLE)
    image = picture(street, PINHOLE, truth, READOUT_S)
    wrong, right = (measured(other, image, truth, Optics(1.0, each, VELOCITY)) for each in (0.0, READOUT_S))
    assert wrong.optics.estimate[1] > 0.4 * READOUT_S
    assert (
        0.5 < right.optics.estimate[1] / READOUT_S < 1.2
    )  # A turn's shear is measured short: see the README's limits.
    assert right.estimate.pose.distance_to(truth)[1] < 0.6 * wrong.estimate.pose.distance_to(truth)[1]


@pytest.mark.parametrize("optics", [Optics(np.nan), Optics(0.0), Optics(velocity=(np.inf,) * 6), Optics(velocity=())])
def test_optics_that_no_camera_has_are_an_error(localizer, drive, optics):
    with pytest.raises(EdgeposeError, match="focal scale of"):
        measured(localizer, drive.image(drive.frames[0]), drive.frames[0].map_from_camera, optics)
