"""Works out where a camera is. Names load on first use, so that importing the package starts no compiler or runtime."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from edgepose.maps.recordings import open_recording as open_recording
    from edgepose.maps.cloud_files import read_cloud as read_cloud
    from edgepose.maps.build import build_map as build_map
    from edgepose.runtime.bridge.pairing import relate as relate
    from edgepose.runtime.bridge.pairing import Pairing as Pairing
    from edgepose.maps.keyframe_file import Keyframes as Keyframes
    from edgepose.runtime.reloc.relocalizer import Relocalizer as Relocalizer
    from edgepose.runtime.cabin.locator import CabinLocator as CabinLocator
    from edgepose.maps.cabin_reference import CabinReference as CabinReference
    from edgepose.maps.cabin_reference import read_cabin_reference as read_cabin_reference
    from edgepose.runtime.cabin.enrolment import enroll_cabin as enroll_cabin
    from edgepose.models.pair import PairNetwork as PairNetwork
    from edgepose.runtime.service.endpoints import ClientKeys as ClientKeys
    from edgepose.runtime.service.messages import Health as Health
    from edgepose.runtime.service.messages import PoseMessage as PoseMessage
    from edgepose.runtime.service.sender import Sender as Sender
    from edgepose.runtime.service.subscriber import Subscriber as Subscriber
    from edgepose.runtime.status import Status as Status
    from edgepose.runtime.service.inputs import Fix as Fix
    from edgepose.runtime.service.inputs import Imu as Imu
    from edgepose.runtime.service.inputs import Odometry as Odometry
    from edgepose.runtime.service.inputs import PoseGuess as PoseGuess
    from edgepose.runtime.service.inputs import Frame as Frame
    from edgepose.errors import EdgeposeError as EdgeposeError
    from edgepose.kernels.camera import Camera as Camera
    from edgepose.kernels.pose import Pose as Pose
    from edgepose.maps.camera_file import read_camera as read_camera
    from edgepose.maps.lidar_map import LidarMap as LidarMap
    from edgepose.maps.pose_file import read_poses as read_poses
    from edgepose.models.matcher import Matcher as Matcher
    from edgepose.runtime.estimate import Estimate as Estimate
    from edgepose.runtime.lidar.localizer import Localizer as Localizer
    from edgepose.runtime.lidar.tracker import Tracker as Tracker

_HOMES = {
    "CabinLocator": "runtime.cabin.locator",
    "CabinReference": "maps.cabin_reference",
    "Camera": "kernels.camera",
    "ClientKeys": "runtime.service.endpoints",
    "EdgeposeError": "errors",
    "Estimate": "runtime.estimate",
    "Fix": "runtime.service.inputs",
    "Frame": "runtime.service.inputs",
    "Health": "runtime.service.messages",
    "Imu": "runtime.service.inputs",
    "Keyframes": "maps.keyframe_file",
    "LidarMap": "maps.lidar_map",
    "Localizer": "runtime.lidar.localizer",
    "Matcher": "models.matcher",
    "Odometry": "runtime.service.inputs",
    "PairNetwork": "models.pair",
    "Pairing": "runtime.bridge.pairing",
    "Pose": "kernels.pose",
    "PoseGuess": "runtime.service.inputs",
    "PoseMessage": "runtime.service.messages",
    "Relocalizer": "runtime.reloc.relocalizer",
    "Sender": "runtime.service.sender",
    "Status": "runtime.status",
    "Subscriber": "runtime.service.subscriber",
    "Tracker": "runtime.lidar.tracker",
    "build_map": "maps.build",
    "enroll_cabin": "runtime.cabin.enrolment",
    "open_recording": "maps.recordings",
    "read_cabin_reference": "maps.cabin_reference",
    "read_camera": "maps.camera_file",
    "read_cloud": "maps.cloud_files",
    "read_poses": "maps.pose_file",
    "relate": "runtime.bridge.pairing",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'edgepose' has no attribute {name!r}")
    return getattr(import_module(f"edgepose.{_HOMES[name]}"), name)
