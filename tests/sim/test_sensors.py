from dataclasses import replace

import numpy as np
import pytest

from edgepose import Camera, Pose
from edgepose.sim import drives
from edgepose.sim.another_day import on_another_day
from edgepose.sim.camera import Light, photograph
from edgepose.sim.districts import make_district
from edgepose.sim.lidar import random_lidar, scan
from edgepose.sim.scene import CAR_BODY, FACADE, SMOOTH, Look, Road, Scene, placed, solid
from edgepose.sim.street import make_street
from tests.scenes import ALONG_X

BALL = np.array([12.0, 3.0, 1.5])
RED_BALL = placed([solid(BALL, (1, 1, 1), Look(SMOOTH, (0, 0, 0.9), 0.8, np.zeros(4)), radius=1)], (0, 0, 0), 0)
SCENE = Scene.of(Road(0.0, 1.0, 3.0, 2, 0.0, 0.0, 0.2, 0.0, 0.0), RED_BALL)


def test_the_lidar_finds_a_ball_and_the_ground_where_they_are():
    rng = np.random.default_rng(0)
    cloud = scan(SCENE, random_lidar(rng), Pose(np.eye(3), np.array([0, 0, 1.8])), rng)
    on_ball = np.abs(np.linalg.norm(cloud.points - BALL, axis=1) - 1) < 0.1
    assert on_ball.sum() > 200
    assert np.mean(on_ball | (np.abs(cloud.points[:, 2]) < 0.05)) > 0.999
    assert cloud.intensity[on_ball].mean() == pytest.approx(0.8, abs=0.1)


def test_a_wide_beam_fattens_the_ball_by_about_its_own_width():
    def radius(beam_rad):
        rng, origin = np.random.default_rng(0), np.array([0, 0, 1.8])
        lidar = replace(random_lidar(rng), beam_rad=beam_rad)
        points = scan(SCENE, lidar, Pose(np.eye(3), origin), rng).points - BALL
        near = points[np.linalg.norm(points, axis=1) < 1.4]
        return np.linalg.norm(np.cross(near, (BALL - origin) / np.linalg.norm(BALL - origin)), axis=1).max()

    assert 0.06 < radius(0.005) - radius(0.0) < 0.25


def test_at_night_the_sky_is_darker_than_the_road_in_the_headlamps():
    camera, pose = Camera(160, 80, 100.0, 100.0, 80.0, 40.0), Pose(ALONG_X, np.array([0, 0, 1.5]))
    day = Light((0.0, 0.0, 1.0), 0.0, 1.0, 1e4, 0.1, 1.0)
    for light in (day, day._replace(night=True)):
        image = photograph(SCENE, camera.bearings(camera.pixel_grid()), pose, light, np.random.default_rng(0))
        assert (image[:20].mean() < image[60:, 60:100].mean()) == light.night


@pytest.mark.parametrize(("lens", "distortion"), [("pinhole", ()), ("fisheye", (0.05, 0, 0, 0))])
def test_the_camera_sees_the_ball_where_its_lens_projects_it(lens, distortion):
    camera, pose = Camera(320, 160, 200.0, 200.0, 160.0, 80.0, lens, distortion), Pose(ALONG_X, np.array([0, 0, 2.0]))
    light = Light((0.0, 0.0, 1.0), 0.0, 1.0, 1e4, 0.2, 1.0)
    image = photograph(SCENE, camera.bearings(camera.pixel_grid()), pose, light, np.random.default_rng(0))
    red = image[..., 2] > 3 * image[..., 0].astype(int)
    assert camera.pixel_grid()[red].mean(axis=0) == pytest.approx(camera.project(pose.inverse().apply(BALL)), abs=0.6)


def test_a_seed_fixes_the_street_and_its_images():
    first, again, other = (next(drives.drive(make_street(s, 5), s, 1, drives.CAMERA.scaled(0.2)))[1] for s in (1, 1, 2))
    assert (first == again).all()
    assert np.mean(first != other) > 0.5


def test_a_junction_leaves_the_road_across_free():
    streets = [street for seed in range(6) if (street := make_district(seed, 20)).road.junction_half_width_m]
    assert streets
    for street in streets:
        across_m = np.abs(street.fixtures["centre"][:, 0] - street.road.junction_m)
        is_near = (np.abs(street.lateral_m(street.fixtures)) < 40) & (street.fixtures["centre"][:, 2] < 1)
        assert not np.any(is_near & (across_m < 0.3 * street.road.junction_half_width_m))


def test_on_another_day_the_cars_leaves_and_lines_differ_and_the_buildings_do_not():
    street = make_street(3, 60)
    later = on_another_day(street, np.random.default_rng(0))

    def places(scene, material):
        return {tuple(centre) for centre in scene.solids["centre"][scene.solids["material"] == material]}

    then, now = later.as_mapped(), later.as_driven(street.fixtures[:0])
    assert places(then, FACADE) == places(now, FACADE)
    assert 0 < len(places(then, CAR_BODY) & places(now, CAR_BODY)) < 0.6 * len(places(then, CAR_BODY))
    assert np.sum(then.solids["style"][:, 2] < 0) != np.sum(now.solids["style"][:, 2] < 0)
    assert then.road.dash_shift_m != now.road.dash_shift_m
