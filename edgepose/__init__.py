"""Works out where a camera is. Names load on first use, so that importing the package starts no compiler or runtime."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from edgepose.runtime.replay.run_footage import open_recording as open_recording
    from edgepose.maps.readers.cloud_files import read_cloud as read_cloud
    from edgepose.maps.build.from_clouds import build_map as build_map
    from edgepose.runtime.estimators.bridge.pairing import relate as relate
    from edgepose.runtime.estimators.bridge.pairing import Pairing as Pairing
    from edgepose.maps.store.keyframe_file import Keyframes as Keyframes
    from edgepose.runtime.estimators.reloc.relocalizer import Relocalizer as Relocalizer
    from edgepose.runtime.estimators.cabin.locator import CabinLocator as CabinLocator
    from edgepose.maps.store.cabin_reference import CabinReference as CabinReference
    from edgepose.maps.store.cabin_reference import read_cabin_reference as read_cabin_reference
    from edgepose.runtime.estimators.cabin.enrolment import enroll_cabin as enroll_cabin
    from edgepose.runtime.estimators.cabin.enrolment import Length as Length
    from edgepose.models.pair import PairNetwork as PairNetwork
    from edgepose.runtime.service.protocol.endpoints import ClientKeys as ClientKeys
    from edgepose.runtime.service.protocol.messages import Health as Health
    from edgepose.runtime.service.protocol.messages import PoseMessage as PoseMessage
    from edgepose.runtime.service.protocol.messages import StateMessage as StateMessage
    from edgepose.runtime.service.client.sender import Sender as Sender
    from edgepose.runtime.service.client.subscriber import Subscriber as Subscriber
    from edgepose.runtime.integrity.status import Status as Status
    from edgepose.runtime.service.protocol.inputs import Fix as Fix
    from edgepose.runtime.service.protocol.inputs import Imu as Imu
    from edgepose.runtime.service.protocol.inputs import Odometry as Odometry
    from edgepose.runtime.service.protocol.inputs import PoseGuess as PoseGuess
    from edgepose.runtime.service.protocol.inputs import Frame as Frame
    from edgepose.errors import EdgeposeError as EdgeposeError
    from edgepose.kernels.geometry.camera import Camera as Camera
    from edgepose.kernels.geometry.pose import Pose as Pose
    from edgepose.maps.readers.camera_file import read_camera as read_camera
    from edgepose.maps.store.lidar_map import LidarMap as LidarMap
    from edgepose.maps.readers.pose_file import read_poses as read_poses
    from edgepose.models.matcher import Matcher as Matcher
    from edgepose.runtime.integrity.estimate import Estimate as Estimate
    from edgepose.runtime.estimators.lidar.localizer import Localizer as Localizer
    from edgepose.runtime.replay.tracker import Tracker as Tracker
    from edgepose.runtime.tracking.state import State as State
    from edgepose.runtime.tracking.calibration.calibrator import Calibration as Calibration

_HOMES = {
    "CabinLocator": "runtime.estimators.cabin.locator",
    "CabinReference": "maps.store.cabin_reference",
    "Calibration": "runtime.tracking.calibration.calibrator",
    "Camera": "kernels.geometry.camera",
    "ClientKeys": "runtime.service.protocol.endpoints",
    "EdgeposeError": "errors",
    "Estimate": "runtime.integrity.estimate",
    "Fix": "runtime.service.protocol.inputs",
    "Frame": "runtime.service.protocol.inputs",
    "Health": "runtime.service.protocol.messages",
    "Imu": "runtime.service.protocol.inputs",
    "Keyframes": "maps.store.keyframe_file",
    "Length": "runtime.estimators.cabin.enrolment",
    "LidarMap": "maps.store.lidar_map",
    "Localizer": "runtime.estimators.lidar.localizer",
    "Matcher": "models.matcher",
    "Odometry": "runtime.service.protocol.inputs",
    "PairNetwork": "models.pair",
    "Pairing": "runtime.estimators.bridge.pairing",
    "Pose": "kernels.geometry.pose",
    "PoseGuess": "runtime.service.protocol.inputs",
    "PoseMessage": "runtime.service.protocol.messages",
    "Relocalizer": "runtime.estimators.reloc.relocalizer",
    "Sender": "runtime.service.client.sender",
    "State": "runtime.tracking.state",
    "StateMessage": "runtime.service.protocol.messages",
    "Status": "runtime.integrity.status",
    "Subscriber": "runtime.service.client.subscriber",
    "Tracker": "runtime.replay.tracker",
    "build_map": "maps.build.from_clouds",
    "enroll_cabin": "runtime.estimators.cabin.enrolment",
    "open_recording": "runtime.replay.run_footage",
    "read_cabin_reference": "maps.store.cabin_reference",
    "read_camera": "maps.readers.camera_file",
    "read_cloud": "maps.readers.cloud_files",
    "read_poses": "maps.readers.pose_file",
    "relate": "runtime.estimators.bridge.pairing",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'edgepose' has no attribute {name!r}")
    return getattr(import_module(f"edgepose.{_HOMES[name]}"), name)
