"""The real estimator and the vehicle's tracker, while one input is wrong. No measured pose may be."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from edgepose import Estimate, Fix, Imu, Odometry
from edgepose.runtime.estimators.request import Result
from edgepose.runtime.integrity.status import Reason
from edgepose.sim.shuttle import VEHICLE_FROM_CAMERA
from tests.driving import Drive


def drive_with(shuttle_localizer, world, readings, frames=28, picture=lambda number: number):
    drive = Drive(shuttle_localizer, 0, 50)
    for number in range(frames):
        now = world.shuttle.moment(number)
        fix = Fix(capture_ns=0, position=now.fix.tolist(), heading_rad=now.heading_rad)
        shown = picture(number)
        image = world.pictures[world.shuttle.place(shown)] if isinstance(shown, int) else shown
        drive.frame(image, now.map_from_vehicle @ VEHICLE_FROM_CAMERA, *[fix] * (number == 0), *readings(number, now))
    return drive


def wheels(gain, until=99):
    return lambda number, now: [Odometry(capture_ns=0, speed_mps=now.speed_mps * (gain if number < until else 1))]


def upside_down(*_):
    return [Imu(capture_ns=0, angular_velocity=(0, 0, 0), linear_acceleration=(0.3, 0, -9.8))]


def far_fixes(number, now):
    return [Fix(capture_ns=0, position=(now.fix + 15 * (number > 5)).tolist())]


@pytest.mark.parametrize(
    ("readings", "sensor", "cause"),
    [
        (wheels(0), "odometry", "is stuck at zero"),
        (wheels(3.6), "odometry", "times what the camera sees"),
        (wheels(-1), "odometry", "has the wrong sign"),
        (lambda number, _: [Imu(capture_ns=0, angular_velocity=(0, 0, 0.03 * number))], "imu", "the gyro reads"),
        (upside_down, "imu", "does not feel gravity along z"),
        (far_fixes, "gnss", "m off"),
    ],
)
def test_a_faulty_aid_is_named_and_left_out(shuttle_localizer, world, readings, sensor, cause):
    drive = drive_with(shuttle_localizer, world, readings, 20)
    assert drive.reasons()[1:].count(None) >= 17
    assert list(drive.tracker.faults) == [sensor] and cause in drive.tracker.faults[sensor]


def test_an_aid_that_recovers_is_taken_back(shuttle_localizer, world):
    drive = drive_with(shuttle_localizer, world, wheels(3.6, until=10), 20)
    assert drive.reasons()[-5:] == [None] * 5 and not drive.tracker.faults


@pytest.mark.parametrize("readings", [wheels(1), lambda *_: []], ids=["wheels", "alone"])
def test_a_camera_that_freezes_under_a_running_clock_is_refused_and_blames_no_aid(shuttle_localizer, world, readings):
    def picture(number):
        if not 12 < number < 22:
            return number
        stamped = cv2.putText(world.pictures[12].copy(), f"12:00:{number}", (10, 30), 0, 1, (255, 255, 255), 2)
        return cv2.imdecode(cv2.imencode(".jpg", stamped)[1], cv2.IMREAD_COLOR)

    drive = drive_with(shuttle_localizer, world, readings, picture=picture)
    assert drive.reasons()[14:22] == [Reason.FROZEN_IMAGE] * 8
    assert drive.reasons()[-2:] == [None] * 2 and not drive.tracker.faults


@pytest.mark.parametrize("off_m", [0, 8, 5000])
def test_a_pose_from_the_keyframes_is_published_only_once_the_map_confirms_it(shuttle_localizer, world, off_m):
    class WithKeyframes:
        def measure(self, image, request):
            if not request.from_scratch:
                return shuttle_localizer.measure(image, request)
            truth = world.shuttle.moment(round(10 * request.stamp)).map_from_vehicle @ VEHICLE_FROM_CAMERA
            pose = replace(truth, position=truth.position + np.array([off_m, 0, 0]))
            return Result(Estimate(pose, np.diag([1e-3] * 3 + [1e-6] * 3)), "reloc")

    drive = Drive(WithKeyframes(), 0, 50, has_keyframes=True)
    for number in range(4):
        drive.frame(world.pictures[number], world.shuttle.moment(number).map_from_vehicle @ VEHICLE_FROM_CAMERA)
    assert drive.reasons().count(None) == (0 if off_m else 3)
