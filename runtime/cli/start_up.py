"""Gets the LiDAR estimator ready in a process that runs nothing else."""

import gc

import cv2

from edgepose.kernels.camera import Camera
from edgepose.maps.lidar_map import LidarMap
from edgepose.models.matcher import Matcher
from edgepose.runtime.lidar.localizer import Localizer


def warm_localizer(lidar_map: LidarMap, camera: Camera, matcher: Matcher) -> Localizer:
    cv2.setNumThreads(0)  # The estimator's own threads fill the cores.
    localizer = Localizer(lidar_map, camera, matcher)
    localizer.warm_up()
    gc.collect()
    gc.freeze()  # or a full collection would stall some frame for tens of milliseconds
    return localizer
