import numpy as np

from edgepose.maps.lidar_odometry import lidar_odometry
from edgepose.maps.pose_file import Trajectory
from edgepose.maps.sweep_merging import compensated, static_clouds
from tests.recorded import SPEED_MPS


def test_odometry_recovers_the_path_though_a_sweep_is_missing(recorded):
    poses = lidar_odometry(recorded.sweeps[:6] + recorded.sweeps[7:], recorded.lidar_pose(0))
    assert poses.at(1.3).distance_to(recorded.lidar_pose(1.3))[0] < 0.15


def test_a_crossing_car_and_stray_points_go_and_the_street_stays(recorded, street):
    truth, sweeps = Trajectory({stamp: recorded.lidar_pose(stamp) for stamp in recorded.stamps}), recorded.sweeps

    def on_the_car(cloud):
        return np.count_nonzero(
            (np.abs(cloud.points - street.vehicle_pose(18, 0, 1).position) < (1.2, 1.2, 0.6)).all(axis=1)
        )

    (alone,), clouds = static_clouds(sweeps[3:4], truth), list(static_clouds(sweeps, truth))
    assert sum(map(on_the_car, clouds)) < 0.1 * on_the_car(alone)
    assert len(clouds) == len(sweeps) and len(clouds[3].points) > 0.9 * len(alone.points)


def test_sweeps_are_compensated_for_the_motion_within_them(recorded):
    sweep, truth = recorded.sweeps[5], Trajectory({stamp: recorded.lidar_pose(stamp) for stamp in recorded.stamps})
    straight = compensated(sweep, SPEED_MPS * np.eye(6)[0])
    assert np.abs(straight.points - sweep.points).max() > 0.15
    (ours,), (expected,) = (static_clouds([each], truth) for each in (sweep, straight))
    assert np.abs(ours.points.mean(axis=0) - expected.points.mean(axis=0)).max() < 0.01
    assert np.abs(ours.points[:50] - expected.points[:50]).max() < 0.02
