"""Republishes an edgepose service's poses and its state in ROS 2.

    python3 ros2_bridge.py --ros-args -p endpoint:=ipc:///run/edgepose/poses

A camera's measured poses go to edgepose/CAMERA, and its predicted ones to edgepose/CAMERA/predicted, as
geometry_msgs/PoseWithCovarianceStamped. The state goes to edgepose/state as nav_msgs/Odometry, and to tf as the
transform from map to base_link. With -p tf:=false, tf is left to another node.

A road camera's topics hold the vehicle's pose, as base_link. A service with no `mount` knows only the camera's, with z
forward and y down. Such poses go to edgepose/lidar_optical and its /predicted, and the state's frame is camera_optical.
"""

from typing import Any

import numpy as np
import rclpy
from geometry_msgs.msg import PoseWithCovarianceStamped, TransformStamped
from nav_msgs.msg import Odometry
from tf2_ros import TransformBroadcaster

import edgepose

CHILD_FRAMES = {"vehicle": "base_link", "camera": "camera_optical"}
OPTICAL_FROM_VEHICLE = np.array([[0.0, -1, 0], [0, 0, -1], [1, 0, 0]])


def topic_of(message: edgepose.PoseMessage) -> str:
    """A part of a ROS name has no hyphen, and does not begin with a digit."""
    name = "camera_" * message.camera[0].isdigit() + message.camera.replace("-", "_")
    name = f"edgepose/{name}_optical" if message.child_frame == "camera" else f"edgepose/{name}"
    return name if message.status == "measured" else f"{name}/{message.status.value}"


def placed(result: Any, message: Any, ros_now_ns: int) -> Any:
    """Fills a header and a pose. The stamp is the message's `capture_ns`, on ROS's clock."""
    age_ns = message.clock.now_ns() - message.capture_ns
    result.header.stamp.sec, result.header.stamp.nanosec = divmod(max(ros_now_ns - age_ns, 0), 10**9)
    result.header.frame_id = message.parent_frame
    point, turn = result.pose.pose.position, result.pose.pose.orientation
    point.x, point.y, point.z = message.position
    turn.x, turn.y, turn.z, turn.w = message.orientation
    result.pose.covariance[:] = message.covariance
    return result


def to_odometry(state: Any, ros_now_ns: int) -> Odometry:
    """Its twist is along the child frame's axes."""
    result = placed(Odometry(), state, ros_now_ns)
    result.child_frame_id = CHILD_FRAMES[state.child_frame]
    axes = np.kron(np.eye(2), OPTICAL_FROM_VEHICLE if state.child_frame == "camera" else np.eye(3))
    linear, angular = result.twist.twist.linear, result.twist.twist.angular
    rates = axes @ [*state.velocity, *state.angular_velocity]
    linear.x, linear.y, linear.z, angular.x, angular.y, angular.z = rates.tolist()
    result.twist.covariance[:] = (axes @ np.reshape(state.rate_covariance, (6, 6)) @ axes.T).ravel()
    return result


def to_transform(odometry: Odometry) -> TransformStamped:
    result, pose = TransformStamped(), odometry.pose.pose
    result.header, result.child_frame_id = odometry.header, odometry.child_frame_id
    shift = result.transform.translation
    shift.x, shift.y, shift.z = pose.position.x, pose.position.y, pose.position.z
    result.transform.rotation = pose.orientation
    return result


def main() -> None:
    rclpy.init()
    node = rclpy.create_node("edgepose")
    endpoint = node.declare_parameter("endpoint", "ipc:///run/edgepose/poses").value
    tf = TransformBroadcaster(node) if node.declare_parameter("tf", True).value else None
    publishers: dict[str, Any] = {}

    def publish(topic: str, message: Any) -> None:
        """Only the service's messages say which cameras it has."""
        if topic not in publishers:
            publishers[topic] = node.create_publisher(type(message), topic, 10)
        publishers[topic].publish(message)

    with edgepose.Subscriber(endpoint, ["pose.", "state"]) as subscriber:
        while rclpy.ok():
            message = subscriber.receive(0.1)
            if message is None or message.status == "invalid":
                continue
            if message.child_frame == "camera":
                node.get_logger().warning("there is no `mount`, so these are the optical camera's poses", once=True)
            now_ns = node.get_clock().now().nanoseconds
            if isinstance(message, edgepose.PoseMessage):
                publish(topic_of(message), placed(PoseWithCovarianceStamped(), message, now_ns))
                continue
            publish("edgepose/state", odometry := to_odometry(message, now_ns))
            if tf:
                tf.sendTransform(to_transform(odometry))


if __name__ == "__main__":
    main()
