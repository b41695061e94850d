"""A posed view that other images are measured against: a cabin's reference, or a keyframe."""

from dataclasses import dataclass

from edgepose.kernels.arrays import Floats, Image
from edgepose.kernels.camera import Camera
from edgepose.kernels.landmarks import Landmarks
from edgepose.kernels.pose import Pose


@dataclass(frozen=True)
class Anchor:
    camera: Camera  # of `grey`, which may be smaller than the camera's own images
    grey: Image
    world_from_camera: Pose
    features: Floats  # the backbone's
    landmarks: Landmarks
    patch_ranges_m: Floats  # for each of the backbone's patches
    scale_spread: float  # the standard deviation of the logarithm of a factor that all ranges share
