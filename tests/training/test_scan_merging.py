from dataclasses import replace

import numpy as np

from edgepose.kernels.voxels import Cloud
from edgepose.sim import props
from edgepose.sim.lidar import random_lidar, scan
from edgepose.sim.scene import placed
from edgepose.training.scan_merging import in_range, odometry, static_cloud


def test_odometry_recovers_the_path_and_a_crossing_car_leaves_no_trail(street):
    rng = np.random.default_rng(0)
    lidar = replace(random_lidar(rng), elevations=np.radians(np.linspace(3, -25, 64)), gains=np.ones(64))
    truths, car, scans = [street.vehicle_pose(x, 0, 1.7) for x in np.arange(12) * 0.8], props.car(rng), []
    for i, pose in enumerate(truths):
        traffic = placed(car, (*street.vehicle_pose(18, 0, 0).position[:2], 0), 1.57)[: len(car) * (i == 3)]
        cloud = scan(street.as_driven(traffic), lidar, pose, rng)
        scans.append(in_range(Cloud(pose.inverse().apply(cloud.points), cloud.intensity)))
    poses, _ = odometry(scans, skewed=False)
    assert (truths[0] @ poses[-1]).distance_to(truths[-1])[0] < 0.15

    def on_the_car(points):
        return np.count_nonzero((np.abs(points - street.vehicle_pose(18, 0, 1).position) < (1.2, 1.2, 0.6)).all(axis=1))

    in_one_scan = on_the_car(static_cloud(scans[3:4], truths[3:4]).points)
    assert on_the_car(static_cloud(scans, truths).points) < 0.1 * in_one_scan
