"""rclpy is a mock. Each message is built from ROS 2's own definition, and passed through its wire format."""

import runpy
import sys
import time
from functools import partial
from pathlib import Path
from unittest.mock import MagicMock

import pytest
from rosbags.typesys import Stores, get_typestore

import edgepose
from tests.recorded import ros_message

KINDS = {"geometry_msgs": ["PoseWithCovarianceStamped", "TransformStamped"], "nav_msgs": ["Odometry"]}
FIELDS = {"source": None, "reason": None, "parent_frame": "map", "position": (1.0, 2.0, 3.0)}
FIELDS |= {"orientation": (0.0, 0.6, 0.0, 0.8), "covariance": list(map(float, range(36)))}


@pytest.fixture(params=[Stores.ROS2_HUMBLE, Stores.ROS2_JAZZY])
def bridged(monkeypatch, request):
    """Runs the bridge on some messages. Gives the last that it published on each topic, and whether it warned."""
    store, rclpy, published = get_typestore(request.param), MagicMock(), {}

    def hear(topic, message):
        published[topic] = store.deserialize_cdr(store.serialize_cdr(message, message.__msgtype__), message.__msgtype__)

    node = rclpy.create_node()
    node.get_clock().now().nanoseconds = 1_700_000_100 * 10**9
    node.create_publisher.side_effect = lambda _, topic, __: MagicMock(publish=partial(hear, topic))
    modules = {"rclpy": rclpy, "tf2_ros": MagicMock()}
    modules["tf2_ros"].TransformBroadcaster().sendTransform = partial(hear, "tf")
    for package, names in KINDS.items():
        makers = {name: partial(ros_message, store, f"{package}/msg/{name}", {}) for name in names}
        modules |= {package: MagicMock(), f"{package}.msg": MagicMock(**makers)}
    for name, module in modules.items():
        monkeypatch.setitem(sys.modules, name, module)
    monkeypatch.setattr(edgepose, "Subscriber", subscriber := MagicMock(), raising=False)

    def run(heard):
        rclpy.ok.side_effect = [True] * (len(heard) + 1) + [False]
        subscriber().__enter__().receive.side_effect = [*heard, None]
        runpy.run_path(str(Path(__file__).parents[2] / "deploy" / "ros2_bridge.py"), run_name="__main__")
        return published, node.get_logger().warning.called

    return run


@pytest.mark.parametrize(
    ("camera", "child", "topic"),
    [("lidar", "vehicle", "lidar"), ("lidar", "camera", "lidar_optical"), ("2-left", "vehicle", "camera_2_left")],
)
def test_poses_are_republished_by_status_and_frame_with_their_capture_time(bridged, camera, child, topic):
    fields = FIELDS | {"camera": camera, "child_frame": child, "capture_ns": time.monotonic_ns() - 10**10}
    published, has_warned = bridged([edgepose.PoseMessage(status=status, **fields) for status in edgepose.Status])
    assert list(published) == [f"edgepose/{topic}", f"edgepose/{topic}/predicted"]
    assert has_warned == (child == "camera")
    message = published[f"edgepose/{topic}"]
    pose = message.pose.pose
    assert message.header.frame_id == "map" and 1_700_000_000 < message.header.stamp.sec < 1_700_000_090
    assert (pose.position.z, pose.orientation.y, pose.orientation.w) == (3, 0.6, 0.8)
    assert message.pose.covariance.tolist() == list(range(36))


@pytest.mark.parametrize(
    ("child", "frame", "forward", "up"),
    [("vehicle", "base_link", "x", ("z", 1)), ("camera", "camera_optical", "z", ("y", -1))],
)
def test_the_state_is_odometry_and_a_transform_with_its_twist_along_the_childs_axes(bridged, child, frame, forward, up):
    fields = FIELDS | {"camera": "state", "child_frame": child, "capture_ns": time.monotonic_ns()}
    rates = {"velocity": (9.0, 0.0, 0.0), "angular_velocity": (0.0, 0.0, 0.2), "rate_covariance": [4.0] + [0.0] * 35}
    published, _ = bridged([edgepose.StateMessage(status=edgepose.Status.PREDICTED, **fields | rates)])
    odometry, link = published["edgepose/state"], published["tf"]
    assert (odometry.header, odometry.child_frame_id) == (link.header, link.child_frame_id)
    assert (link.header.frame_id, link.child_frame_id, link.transform.translation.y) == ("map", frame, 2)
    assert link.transform.rotation == odometry.pose.pose.orientation and link.transform.rotation.w == 0.8
    twist = odometry.twist
    assert (getattr(twist.twist.linear, forward), getattr(twist.twist.angular, up[0])) == (9, 0.2 * up[1])
    assert twist.covariance[7 * "xyz".index(forward)] == twist.covariance.sum() == 4
