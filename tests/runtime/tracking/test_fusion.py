"""The fusion, on a drawn path, with an estimator that finds the truth from a guess within its reach."""

import math

import numpy as np
import pyproj
import pytest

from edgepose import Estimate, Fix, Imu, Odometry, Pose
from edgepose.kernels.geometry.pose import LOOKING_FORWARD, covariance_at
from edgepose.maps.coordinates import Projection, around
from edgepose.runtime.estimators.request import Result
from edgepose.runtime.integrity.status import Reason
from edgepose.runtime.tracking.initialiser import facing
from edgepose.runtime.tracking.policy import Budget
from edgepose.runtime.tracking.tracker import RigTracker
from edgepose.runtime.tracking.vehicle import RigCamera, Vehicle

MOUNT = Pose(LOOKING_FORWARD.rotation, np.array([2.0, 0.3, 1.6]))
NOISE = np.array([0.08] * 3 + [0.003] * 3)
EVENT_S = 3.0


class Run:
    """Straight on, and from `EVENT_S` turning and braking."""

    def __init__(self, speed=15.0, yaw_rate=0.0, braking=0.0):
        self.tracker = RigTracker(Vehicle({"lidar": RigCamera(MOUNT)}, antenna=(1, 0, 1.7)), predict_s=3)
        self.rng = np.random.default_rng(0)
        after = (np.arange(3000) / 100 - EVENT_S).clip(min=0)
        self.speeds, self.headings = speed - braking * after, 2.0 + yaw_rate * after
        self.yaw_rates, self.pushes = yaw_rate * (after > 0), -braking * (after > 0)
        steps = 0.01 * self.speeds[:, None] * np.column_stack([np.cos(self.headings), np.sin(self.headings), 0 * after])
        self.positions = steps.cumsum(axis=0)

    def camera(self, tick):
        return Pose(facing(self.headings[tick]), self.positions[tick]) @ MOUNT

    def fix(self, tick, error=(0, 0), **fields):
        antenna = self.positions[tick] + facing(self.headings[tick]) @ [1, 0, 0]
        position = antenna[:2] + error + self.rng.normal(0, 0.5, 2)
        self.tracker.aid(Fix(capture_ns=0, position=position.tolist(), **fields), tick / 100)

    def odometry(self, tick, **changes):
        fields = {"speed_mps": 1.02 * self.speeds[tick], "yaw_rate_rps": self.yaw_rates[tick] + 0.005} | changes
        self.tracker.aid(Odometry(capture_ns=0, **fields), tick / 100)

    def imu(self, tick):
        force = self.rng.normal([self.pushes[tick], self.speeds[tick] * self.yaw_rates[tick], 9.81], 0.2)
        spin = self.rng.normal([0, 0, self.yaw_rates[tick]], 0.003) + 0.003
        self.tracker.aid(Imu(capture_ns=0, angular_velocity=tuple(spin), linear_acceleration=tuple(force)), tick / 100)

    def frame(self, tick, wrong_by=0.0, before_result=lambda: None):
        """There is time for one start."""
        request, truth = self.tracker.plan("lidar", tick / 100, Budget()), self.camera(tick)
        if request is None:
            return Reason.NO_GUESS
        step = request.starts[0].pose.step_to(truth)
        estimate = Estimate(reason=Reason.NO_MATCH)
        if np.hypot(*step[:2]) < 2.5 and np.linalg.norm(step[3:]) < np.radians(12):
            estimate = Estimate(truth.moved(self.rng.normal(wrong_by * np.eye(6)[0], NOISE)), np.diag(NOISE**2))
        before_result()
        verdict = self.tracker.update("lidar", request, Result(estimate, "lidar", tried=1)).reason
        self.tracker.review("lidar", request)
        return verdict

    def follow(self, *aids):
        for tick in range(300):
            for aid in aids:
                aid(tick)
            if tick == 0:
                self.fix(0, heading_rad=2.0, speed_mps=self.speeds[0])
            if tick % 10 == 0:
                assert self.frame(tick) is (None if tick else Reason.UNCONFIRMED)

    def miss(self, tick):
        """Of the prediction: in metres, and in squared standard deviations."""
        pose, covariance = self.tracker.predict(tick / 100)
        truth = self.camera(tick) @ MOUNT.inverse()
        return pose.distance_to(truth)[0], pose.squared_sigmas_to(truth, covariance)


@pytest.mark.parametrize(("sensor", "limit_m"), [("odometry", 0.4), ("imu", 1.5), (None, math.inf)])
def test_the_vehicles_sensors_carry_a_prediction_through_a_braking_turn(sensor, limit_m):
    run = Run(yaw_rate=0.15, braking=3)
    aids = [getattr(run, sensor)] if sensor else []
    run.follow(*aids)
    for tick in range(300, 490):
        for aid in aids:
            aid(tick)
    metres, sigmas = run.miss(490)
    assert (metres < limit_m if sensor else metres > 5) and sigmas < 22
    assert run.tracker.predict(2.9 + 3.01) is None


def test_a_result_that_comes_after_newer_readings_counts_as_if_it_had_come_in_time():
    def predicted(late):
        run = Run(yaw_rate=0.2)
        run.follow(run.odometry)

        def readings():
            for tick in range(301, 330):
                run.odometry(tick)

        run.frame(300, before_result=readings if late else lambda: None)
        if not late:
            readings()
        return run.tracker.predict(3.3)

    (pose, covariance), (expected, expected_covariance) = predicted(True), predicted(False)
    assert max(pose.distance_to(expected)) < 1e-9 and np.allclose(covariance, expected_covariance)


def test_outliers_of_every_kind_are_gated():
    run = Run()
    run.follow(run.odometry)
    run.fix(295, error=(40, 0), sigma_m=1)
    run.odometry(303, speed_mps=60)
    assert run.frame(310, wrong_by=2) is Reason.OUTLIER
    assert run.miss(310)[0] < 0.3 and run.frame(320) is None


@pytest.mark.parametrize("speed", [0, 3, 15, 35])
@pytest.mark.parametrize("heading", [None, 2.0 + np.pi, 3.0])
@pytest.mark.parametrize("fix_ticks", [10, 100])
def test_it_starts_at_any_speed_with_a_wrong_heading_or_none(speed, heading, fix_ticks):
    run = Run(speed)
    for tick in range(0, 800, 10):
        if tick % fix_ticks == 0:
            run.fix(tick, heading_rad=heading, sigma_m=1)
        verdict = run.frame(tick)
        if verdict is None:
            break
        assert run.tracker.predict(tick / 100) is None
    assert verdict is None and tick <= (250 if speed > 10 else 500)


def test_a_lost_track_is_found_again_from_fixes_that_are_metres_off():
    run, verdicts = Run(), []
    run.follow()
    run.positions[300:] += (80, 0, 0)
    for tick in range(300, 2900, 10):
        run.fix(tick, error=(3, 2), heading_rad=2.0, speed_mps=15, sigma_m=4)
        verdicts.append(run.frame(tick))
    assert verdicts[:2] == [Reason.NO_MATCH] * 2 and verdicts[-100:] == [None] * 100


def test_the_vehicles_covariance_is_the_spread_of_its_poses():
    rng, camera = np.random.default_rng(0), Run().camera(0)
    root = rng.normal(0, 0.01, (6, 6))
    vehicle = camera @ MOUNT.inverse()
    steps = [vehicle.step_to(camera.moved(root @ rng.normal(size=6)) @ MOUNT.inverse()) for _ in range(4000)]
    expected = covariance_at(vehicle.position - camera.position, root @ root.T)
    assert np.abs(np.cov(np.transpose(steps)) - expected).max() < 0.08 * expected.max()


def test_a_course_follows_the_grid_and_feet_become_metres():
    utm = Projection("EPSG:32632")
    longitude, latitude, _ = pyproj.Geod(ellps="WGS84").fwd(6.1, 60.0, 30, 10)
    x, y = np.subtract(utm.position(latitude, longitude), utm.position(60.0, 6.1))
    assert utm.heading_rad(60.0, 6.1, 30) == pytest.approx(math.atan2(y, x), abs=1e-4)
    for gnss in ("EPSG:2263", around(40.7, -74.0)):
        north = np.subtract(Projection(gnss).position(40.701, -74.0), Projection(gnss).position(40.7, -74.0))
        assert north == pytest.approx([0, 111.05], abs=0.05)


def test_no_readings_within_their_bounds_make_it_fail():
    run = Run()
    run.follow()
    for tick in range(300, 2900):
        a, b, c = run.rng.choice([-1, -1e-9, 0, 0.01, 1], 3).tolist()
        for reading in (
            Fix(
                capture_ns=0,
                position=[1e8 * a, 1e8 * b],
                heading_rad=7 * c,
                speed_mps=150 * b,
                sigma_m=1e4 * abs(a) + 1e-9,
            ),
            Odometry(capture_ns=0, speed_mps=150 * a, yaw_rate_rps=40 * b),
            Imu(
                capture_ns=0, angular_velocity=(40 * a, 40 * b, 40 * c), linear_acceleration=(2000 * a, 2000 * b, 9.81)
            ),
        ):
            run.tracker.aid(reading, tick / 100 - run.rng.uniform(0, 0.7))
        if tick % 10 == 0:
            run.frame(tick)
            placed = run.tracker.predict(tick / 100)
            assert placed is None or (np.isfinite(placed[0].matrix).all() and (placed[1].diagonal() > 0).all())
