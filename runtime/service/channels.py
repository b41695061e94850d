"""What a config makes of a camera, live and offline alike: its channel, and the frames that its poses are between."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

from edgepose.kernels.geometry.pose import Pose
from edgepose.maps.coordinates import Projection, around
from edgepose.maps.store.tile_file import TileFile
from edgepose.runtime.service.config import Config, Gnss, Lidar, Placement, under_key
from edgepose.runtime.service.protocol.messages import PoseMessage
from edgepose.runtime.tracking.cabin import CabinPolicy
from edgepose.runtime.tracking.channel import Answer, Channel, Pixels
from edgepose.runtime.tracking.policy import Policy
from edgepose.runtime.tracking.tracker import RigTracker
from edgepose.runtime.tracking.vehicle import RigCamera, Vehicle


def make_channel(config: Config, name: str, publish: Callable[[Answer], None]) -> Channel[Pixels]:
    table = config.cameras[name]
    policy: Policy = _road_tracker(name, table, config.gnss).policy(name) if isinstance(table, Lidar) else CabinPolicy()
    return Channel(policy, table.deadline_ms / 1e3, 1 / table.rate_hz, publish)


def pose_of(placement: Placement | None) -> Pose | None:
    return Pose.from_quaternion(placement.position, placement.orientation) if placement else None


@dataclass(frozen=True)
class Framing:
    camera: str
    parent: str
    child: str

    @staticmethod
    def of(config: Config, name: str) -> "Framing":
        table = config.cameras[name]
        if not isinstance(table, Lidar):
            return Framing(name, "vehicle", "cabin_camera")
        return Framing(name, "map", "vehicle" if table.mount else "camera")

    def message(self, answer: Answer) -> PoseMessage:
        estimate = answer.estimate
        message = PoseMessage(
            camera=self.camera,
            capture_ns=answer.capture_ns,
            status=answer.status,
            source="motion" if answer.prediction else answer.source,
            reason=estimate.reason and estimate.reason.value,
            parent_frame=self.parent,
            child_frame=self.child,
            estimator_ms=estimate.timings_ms.get("total") if estimate.pose else None,
            moved_m=estimate.moved_m if estimate.pose else None,
            moved_deg=estimate.moved_deg if estimate.pose else None,
        )
        if answer.placed:
            pose, covariance = answer.placed
            message.position, message.orientation = tuple(pose.position.tolist()), tuple(pose.quaternion.tolist())
            message.covariance = covariance.ravel().tolist()
        return message


def _road_tracker(name: str, table: Lidar, gnss: Gnss) -> RigTracker:
    with under_key("lidar.map"), closing(TileFile(table.map)) as file:
        crs = gnss.crs or (around(*gnss.origin) if gnss.origin else file.crs)
    with under_key("gnss.crs"):
        projection = Projection(crs) if crs else None
    vehicle, start = (
        Vehicle({name: RigCamera(pose_of(table.mount), table.height_m)}, gnss.antenna, projection),
        pose_of(table.start),
    )
    return RigTracker(vehicle, table.predict_s, start and vehicle.from_camera(start), table.keyframes is not None)
