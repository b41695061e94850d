"""What a config makes of its cameras, live and offline alike: their tracker, their channels, and their messages."""

import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

from edgepose.kernels.arrays import Floats
from edgepose.kernels.geometry.pose import Pose
from edgepose.maps.coordinates import Projection, around
from edgepose.maps.store.tile_file import TileFile
from edgepose.runtime.integrity.status import Reason, Status
from edgepose.runtime.service.config import CABIN, Config, Placement, under_key
from edgepose.runtime.service.protocol.messages import STATE, PoseMessage, StateMessage
from edgepose.runtime.tracking.cabin import CabinPolicy
from edgepose.runtime.tracking.channel import Answer, Channel, Pixels
from edgepose.runtime.tracking.state import State
from edgepose.runtime.tracking.tracker import RigTracker
from edgepose.runtime.tracking.vehicle import RigCamera, Vehicle

_MOTION = "motion"  # as a source


def make_tracker(config: Config, last_pose: Pose | None = None) -> RigTracker | None:
    """None if there is no road camera."""
    if (lidar := config.lidar) is None:
        return None
    vehicle, start = _vehicle(config), pose_of(lidar.start)
    if start and lidar.start and lidar.start.child_frame == "camera":
        start = vehicle.from_camera(start)
    return RigTracker(vehicle, lidar.predict_s, start, lidar.keyframes is not None, last_pose)


def make_channel(
    config: Config, name: str, tracker: RigTracker | None, publish: Callable[[Answer], None]
) -> Channel[Pixels]:
    table, policy = config.cameras[name], tracker.policy(name) if tracker and name != CABIN else CabinPolicy()
    return Channel(policy, table.deadline_ms / 1e3, 1 / table.rate_hz, publish)


def pose_of(placement: Placement | None) -> Pose | None:
    return Pose.from_quaternion(placement.position, placement.orientation) if placement else None


def placement_of(pose: Pose) -> Placement:
    return Placement(tuple(pose.position.tolist()), tuple(pose.quaternion.tolist()))


@dataclass(frozen=True)
class Framing:
    """The frames that a camera's poses are between."""

    camera: str
    parent: str
    child: str

    @staticmethod
    def of(config: Config, name: str) -> "Framing":
        if name == CABIN:
            return Framing(name, "vehicle", "cabin_camera")
        return Framing(name, "map", "vehicle" if config.road[name].mount else "camera")

    def message(self, answer: Answer) -> PoseMessage:
        estimate = answer.estimate
        message = PoseMessage(
            camera=self.camera,
            capture_ns=answer.capture_ns,
            status=answer.status,
            source=_MOTION if answer.status is Status.PREDICTED else answer.source,
            reason=estimate.reason and estimate.reason.value,
            parent_frame=self.parent,
            child_frame=self.child,
        )
        if estimate.pose:
            message.estimator_ms = estimate.timings_ms.get("total")
            message.moved_m, message.moved_deg = estimate.moved_m, estimate.moved_deg
        if placed := answer.placed:
            _place(message, *placed, answer.protection_m)
        return message

    def state(self, capture_ns: int, state: State, projection: Projection | None) -> StateMessage:
        message = self._state(capture_ns, Status.PREDICTED, _MOTION, None)
        _place(message, state.pose, state.covariance, state.protection_m)
        message.velocity = tuple(state.velocity.tolist())
        message.angular_velocity = tuple(state.angular_velocity.tolist())
        message.rate_covariance = state.rate_covariance.ravel().tolist()
        if projection and math.isfinite(sum(degrees := projection.degrees(*state.pose.position[:2].tolist()))):
            message.latitude, message.longitude = degrees
        return message

    def no_state(self, capture_ns: int, reason: Reason) -> StateMessage:
        return self._state(capture_ns, Status.INVALID, None, reason.value)

    def _state(self, capture_ns: int, status: Status, source: str | None, reason: str | None) -> StateMessage:
        return StateMessage(
            camera=STATE,
            capture_ns=capture_ns,
            status=status,
            source=source,
            reason=reason,
            parent_frame=self.parent,
            child_frame=self.child,
        )


def _place(message: PoseMessage | StateMessage, pose: Pose, covariance: Floats, protection_m: float | None) -> None:
    message.position, message.orientation = tuple(pose.position.tolist()), tuple(pose.quaternion.tolist())
    message.covariance, message.protection_m = covariance.ravel().tolist(), protection_m


def _vehicle(config: Config) -> Vehicle:
    lidar, gnss = config.lidar, config.gnss
    assert lidar is not None
    with under_key("lidar.map"), closing(TileFile(lidar.map)) as file:
        crs = gnss.crs or (around(*gnss.origin) if gnss.origin else file.crs)
    with under_key("gnss.crs"):
        projection = Projection(crs) if crs else None
    cameras = {}
    for name, table in config.road.items():
        higher_m = table.mount.position[2] - lidar.mount.position[2] if table.mount and lidar.mount else 0.0
        offset_s = None if table.time_offset_ms is None else table.time_offset_ms / 1e3
        cameras[name] = RigCamera(pose_of(table.mount), lidar.height_m + higher_m, offset_s, table.readout_ms / 1e3)
    return Vehicle(cameras, gnss.antenna, projection)
