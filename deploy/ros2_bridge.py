"""Republishes an edgepose service's poses in ROS 2, as geometry_msgs/PoseWithCovarianceStamped.

    python3 ros2_bridge.py --ros-args -p endpoint:=ipc:///run/edgepose/poses

Measured poses go to edgepose/lidar and edgepose/cabin, and predicted ones to edgepose/lidar/predicted.
"""

import rclpy
from geometry_msgs.msg import PoseWithCovarianceStamped

import edgepose


def to_ros(message: edgepose.PoseMessage, ros_now_ns: int) -> PoseWithCovarianceStamped:
    """The stamp is the frame's capture, on ROS's clock."""
    assert message.position and message.orientation and message.covariance
    result, age_ns = PoseWithCovarianceStamped(), message.clock.now_ns() - message.capture_ns
    result.header.stamp.sec, result.header.stamp.nanosec = divmod(max(ros_now_ns - age_ns, 0), 10**9)
    result.header.frame_id = message.parent_frame
    point, turn = result.pose.pose.position, result.pose.pose.orientation
    point.x, point.y, point.z = message.position
    turn.x, turn.y, turn.z, turn.w = message.orientation
    result.pose.covariance[:] = message.covariance
    return result


def main() -> None:
    rclpy.init()
    node = rclpy.create_node("edgepose")
    endpoint = node.declare_parameter("endpoint", "ipc:///run/edgepose/poses").value
    topics = {("lidar", "measured"): "lidar", ("lidar", "predicted"): "lidar/predicted", ("cabin", "measured"): "cabin"}
    publishers = {
        key: node.create_publisher(PoseWithCovarianceStamped, f"edgepose/{name}", 10) for key, name in topics.items()
    }
    with edgepose.Subscriber(endpoint, ["pose."]) as subscriber:
        while rclpy.ok():
            message = subscriber.receive(0.1)
            if isinstance(message, edgepose.PoseMessage) and (
                publisher := publishers.get((message.camera, message.status.value))
            ):
                publisher.publish(to_ros(message, node.get_clock().now().nanoseconds))


if __name__ == "__main__":
    main()
