"""ROS 1 and ROS 2 bags, the second in SQLite or MCAP."""

from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from edgepose.errors import EdgeposeError
from edgepose.kernels.arrays import Floats, Image
from edgepose.kernels.clouds.cloud import Sweep
from edgepose.kernels.geometry.camera import Camera
from edgepose.kernels.geometry.pose import Pose
from edgepose.maps.readers.doubts import warn
from edgepose.maps.readers.image_files import check_size
from edgepose.maps.readers.pose_file import Trajectory
from edgepose.maps.readers.recordings import ros_messages as ros
from edgepose.maps.readers.recordings.bag_camera import SETTLING_WORDS, BagCamera
from edgepose.maps.readers.recordings.bag_topics import Topics
from edgepose.maps.readers.recordings.recording import Choice, GnssFix, Inertial, Recording, Shot, Size, WheelSpeed

_POSES = ("Odometry", "PoseStamped", "PoseWithCovarianceStamped")
_VEHICLE = "base_link"
_MOST_SKIPPED = 2  # images in a row. More are a clock that stands still or has jumped.


class Bag(Recording):
    kind = "ROS bag"

    def __init__(self, path: Path, choice: Choice, parts: list[Path]) -> None:
        super().__init__(path, choice)
        self._topics = Topics(path, parts)

    @property
    def frame_count(self) -> int:
        """With those that `frames` skips."""
        return self._topics.count(self._camera.topic) if self._topics.of_type(*ros.IMAGES, *ros.UNREAD_IMAGES) else 0

    @property
    def sweep_count(self) -> int:
        return self._topics.count(self._lidar_topic) if self._topics.of_type(*ros.SWEEPS, *ros.UNREAD_SWEEPS) else 0

    def streams(self) -> list[str]:
        return self._topics.of_type(*ros.IMAGES)

    @property
    def stream(self) -> str:
        return self._camera.topic

    def frames(self, size: Size | None = None) -> Iterator[Shot]:
        last, skipped, topic, has_told = -1.0, 0, self._camera.topic, False
        for message in self._topics.stamped(topic):
            skipped = skipped + 1 if ros.stamp_of(message) <= last else 0
            if skipped > _MOST_SKIPPED:
                raise EdgeposeError(f"{self.path}: the stamps of {topic} do not grow, at {last} s; cut the bag there")
            if skipped and not has_told:
                warn(self.path, f"images of {topic} whose stamp does not grow are skipped, the first after {last} s")
                has_told = True
            if not skipped:
                last = ros.stamp_of(message)
                yield last, partial(self._image, message, size)

    def camera(self) -> Camera:
        return self._camera.calibration() or super().camera()

    def sweeps(self) -> Iterator[Sweep]:
        with self._topics.reading():
            yield from map(ros.to_sweep, self._topics.stamped(self._lidar_topic))

    def lidar_poses(self) -> Trajectory | None:
        """Only from a topic that is named: most that a bag holds are too poor to map with."""
        if self.choice.poses is None:
            return None
        topic, poses = self.choose(self._topics.of_type(*_POSES), self.choice.poses, "pose topic", "--pose-topic"), {}
        child = getattr(self._topics.first(topic), "child_frame_id", "").strip("/") or _VEHICLE
        if (mount := self._topics.between(child, self._lidar_frame)) is None:
            raise self._unmounted(child, self._lidar_frame)
        with self._topics.reading():
            for message in self._topics.stamped(topic):
                pose = getattr(message.pose, "pose", message.pose)
                poses[ros.stamp_of(message)] = ros.to_pose(pose.position, pose.orientation) @ mount
        return Trajectory(poses)

    def lidar_from_camera(self) -> Pose:
        """By way of the vehicle if it can, as a LiDAR may be mounted with z anywhere."""
        lidar = self._topics.between(_VEHICLE, self._lidar_frame)
        if lidar and (camera := self.vehicle_from_camera()):
            return lidar.inverse() @ camera
        if mount := self._camera.mounted_in(self._lidar_frame):
            return mount
        raise self._unmounted(self._lidar_frame, self._topics.frame(self._camera.topic))

    def vehicle_from_lidar(self) -> Pose:
        try:
            return self._topics.between(_VEHICLE, self._lidar_frame) or Pose.identity()
        except EdgeposeError:
            return Pose.identity()

    def vehicle_from_camera(self) -> Pose | None:
        return self._camera.mounted_in(_VEHICLE) if self.streams() else None

    def antenna(self) -> Floats | None:
        topics = self._topics.of_type("NavSatFix")
        mount = self._topics.between(_VEHICLE, self._topics.frame(topics[0])) if topics else None
        return mount.position if mount else None

    def fixes(self) -> Iterator[GnssFix]:
        for topic in self._topics.of_type("NavSatFix")[:1]:
            yield from filter(None, map(ros.to_fix, self._topics.stamped(topic)))

    def wheel_speeds(self) -> Iterator[WheelSpeed]:
        """Only if there is one such topic, and it reports a speed at all."""
        topics = self._topics.of_type("Odometry")
        messages = self._topics.stamped(topics[0]) if len(topics) == 1 else iter(())
        twists = [(ros.stamp_of(each), each.twist.twist) for each in messages]
        if any(twist.linear.x for _, twist in twists):
            yield from (WheelSpeed(stamp, twist.linear.x, twist.angular.z) for stamp, twist in twists)

    def inertials(self) -> Iterator[Inertial]:
        """Only if there is one such topic, and the bag says how its sensor is mounted."""
        topics = self._topics.of_type("Imu")
        if len(topics) == 1 and (mount := self._topics.between(_VEHICLE, self._topics.frame(topics[0]))):
            yield from filter(None, (ros.to_inertial(each, mount.rotation) for each in self._topics.stamped(topics[0])))

    @cached_property
    def _camera(self) -> BagCamera:
        wanted, *words = (self.choice.camera or "").split(":")
        if unknown := [word for word in words if word not in SETTLING_WORDS]:
            raise EdgeposeError(f"--stream: does not take :{unknown[0]}, only :{', :'.join(SETTLING_WORDS)}")
        self._refuse_unread(ros.IMAGES, ros.UNREAD_IMAGES, wanted)
        return BagCamera(self._topics, self.choose(self.streams(), wanted or None, "image topic", "--stream"), words)

    @property
    def _lidar_topic(self) -> str:
        self._refuse_unread(ros.SWEEPS, ros.UNREAD_SWEEPS, self.choice.lidar or "")
        return self.choose(self._topics.of_type(*ros.SWEEPS), self.choice.lidar, "point cloud topic", "--lidar-topic")

    @property
    def _lidar_frame(self) -> str:
        return self._topics.frame(self._lidar_topic)

    def _refuse_unread(self, kinds: tuple[str, ...], unread: Mapping[str, str], wanted: str) -> None:
        for topic in self._topics.of_type(*unread):
            if topic.strip("/") == wanted.strip("/") or not self._topics.of_type(*kinds):
                kind = self._topics.kind(topic)
                raise EdgeposeError(f"{self.path}: {topic} holds {kind}, which is not read; {unread[kind]}")

    def _unmounted(self, parent: str, child: str) -> EdgeposeError:
        advice = "record /tf_static too, or give the folder with all parts of a split bag"
        return EdgeposeError(f"{self.path}: no fixed transform leads from {parent} to {child}; {advice}")

    def _image(self, message: Any, size: Size | None) -> Image:
        with self._topics.reading():
            return check_size(ros.to_image(message, self.path), size)
