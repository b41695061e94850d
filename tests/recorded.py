"""A simulated vehicle's recording, written in the layouts that users have."""

from dataclasses import replace

import cv2
import numpy as np
import pyproj
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from edgepose import Pose
from edgepose.kernels.clouds.cloud import Sweep
from edgepose.kernels.geometry.pose import LOOKING_FORWARD
from edgepose.maps.readers.image_files import write_image
from edgepose.sim import props
from edgepose.sim.camera import photograph, random_light
from edgepose.sim.drives import CAMERA
from edgepose.sim.lidar import random_lidar, scan
from edgepose.sim.rig import RIG
from edgepose.sim.scene import placed

EPOCH_S, SPEED_MPS, FRAMES = 1_700_000_000, 9.0, 14
UTM_FROM_STREET = Pose.identity().moved(np.array([456_000, 5_428_000, 110, 0, 0, 1.0]))
VEHICLE_FROM_LIDAR = Pose(np.eye(3), np.array([1.0, 0, 1.75]))
LIDAR_FROM_CAMERA = Pose(LOOKING_FORWARD.rotation, np.array([0.3, 0.1, -0.1]))
SIDE = RIG["front_right"]


class Recorded:
    """Its sweeps are skewed by the motion, and one of them sees a crossing car."""

    def __init__(self, street):
        self.street, rng = street, np.random.default_rng(0)
        lidar = replace(random_lidar(rng), elevations=np.radians(np.linspace(6, -25, 64)), gains=np.ones(64))
        car, light, bearings = props.car(rng), random_light(rng), CAMERA.bearings(CAMERA.pixel_grid())
        self.stamps, self.sweeps, self.images, self.light = np.arange(FRAMES) / 10, [], [], light
        for number, stamp in enumerate(self.stamps):
            traffic = placed(car, (*street.vehicle_pose(18, 0, 0).position[:2], 0), 1.57)[: len(car) * (number == 3)]
            cloud = scan(street.as_driven(traffic), lidar, self.lidar_pose(stamp), rng)
            points = self.lidar_pose(stamp).inverse().apply(cloud.points)
            delays_s = -np.arctan2(points[:, 1], points[:, 0]) / (2 * np.pi) / 10
            points[:, 0] -= SPEED_MPS * delays_s
            self.sweeps.append(Sweep(stamp, points, cloud.intensity, delays_s))
            self.images.append(photograph(street.as_driven(traffic[:0]), bearings, self.camera_pose(stamp), light, rng))

    def lidar_pose(self, stamp):
        return self.street.vehicle_pose(SPEED_MPS * stamp, 0, 0) @ VEHICLE_FROM_LIDAR

    def camera_pose(self, stamp):
        return self.lidar_pose(stamp) @ LIDAR_FROM_CAMERA

    def degrees(self, stamp):
        x, y, z = (UTM_FROM_STREET @ self.lidar_pose(stamp)).position
        return (*pyproj.Transformer.from_crs("EPSG:32632", "EPSG:4326").transform(x, y), z)

    def write_kitti(self, day):
        drive, mount = day / "drive_sync", LIDAR_FROM_CAMERA.inverse()
        times = "".join(f"2023-11-14 22:13:{20 + stamp:012.9f}\n" for stamp in self.stamps)
        for name in ("image_02", "velodyne_points", "oxts"):
            (drive / name / "data").mkdir(parents=True)
            (drive / name / "timestamps.txt").write_text(times)
        for number, (sweep, image) in enumerate(zip(self.sweeps, self.images, strict=True)):
            write_image(drive / f"image_02/data/{number:010d}.png", image)
            np.column_stack([sweep.points, sweep.intensity]).astype("<f4").tofile(
                drive / f"velodyne_points/data/{number:010d}.bin"
            )
            heading = (UTM_FROM_STREET @ self.camera_pose(sweep.stamp)).heading
            np.savetxt(
                drive / f"oxts/data/{number:010d}.txt",
                [[*self.degrees(sweep.stamp), 0, 0, heading, 0, 0, SPEED_MPS, *[0] * 21]],
            )
        (day / "calib_cam_to_cam.txt").write_text(
            "R_rect_00: 1 0 0 0 1 0 0 0 1\nS_rect_02: 960 320\n"
            f"P_rect_02: 560 0 {CAMERA.cx} 0 0 560 {CAMERA.cy} 0 0 0 1 0\n"
        )
        rows = (" ".join(map(str, values.ravel())) for values in (mount.rotation, mount.position))
        (day / "calib_velo_to_cam.txt").write_text("R: {}\nT: {}\n".format(*rows))
        return drive

    def write_bag(self, path, is_rig=False):
        messages = [*self._messages(path.suffix == ".bag"), *(self._side_messages() if is_rig else ())]
        return write_bag(path, sorted(messages, key=lambda message: message[2]))

    def _side_messages(self):
        """Of a second camera, which fires with the first, and is recorded twice."""
        camera, mount = SIDE.camera, SIDE.vehicle_from_camera
        yield transforms([("base_link", "side_optical", mount)])
        matrix = np.array([camera.fx, 0, camera.cx, 0, camera.fy, camera.cy, 0, 0, 1.0])
        info = {"width": camera.width, "height": camera.height, "k": matrix, "K": matrix}
        yield "/side/camera_info", "sensor_msgs/msg/CameraInfo", 0, "side_optical", info
        rng, scene = np.random.default_rng(1), self.street.as_driven(self.street.fixtures[:0])
        bearings = camera.bearings(camera.pixel_grid())
        for stamp in self.stamps:
            image = photograph(
                scene, bearings, self.street.vehicle_pose(SPEED_MPS * stamp, 0, 0) @ mount, self.light, rng
            )
            jpeg = {"format": "jpeg", "data": cv2.imencode(".jpg", image)[1].ravel()}
            for topic in ("/side/image_raw/compressed", "/side/image_raw/throttled"):
                yield topic, "sensor_msgs/msg/CompressedImage", stamp, "side_optical", jpeg

    def _messages(self, old):
        yield transforms([("base_link", "lidar", VEHICLE_FROM_LIDAR), ("lidar", "optical", LIDAR_FROM_CAMERA)])
        matrix = np.array([560, 0, CAMERA.cx, 0, 560, CAMERA.cy, 0, 0, 1.0])
        yield (
            "/front/camera_info",
            "sensor_msgs/msg/CameraInfo",
            0,
            "optical",
            {"width": 960, "height": 320, "k": matrix, "K": matrix},
        )
        for sweep, image in zip(self.sweeps, self.images, strict=True):
            stamp, count = sweep.stamp, len(sweep.points)
            columns = np.column_stack([sweep.points, sweep.intensity, sweep.delays_s * (1 if old else 1e9)]).astype(
                "<f4"
            )
            fields = [
                {"name": name, "offset": 4 * n, "datatype": 7}
                for n, name in enumerate(["x", "y", "z", "intensity", "t"])
            ]
            cloud = {"height": 1, "width": count, "fields": fields, "point_step": 20, "row_step": 20 * count}
            yield "/points", "sensor_msgs/msg/PointCloud2", stamp, "lidar", cloud | {"data": columns.view("u1").ravel()}
            if old:
                raw = {"width": 960, "height": 320, "encoding": "rgb8", "step": 2880, "data": image[..., ::-1].ravel()}
                yield "/front/image_raw", "sensor_msgs/msg/Image", stamp, "optical", raw
            else:
                jpeg = {"format": "jpeg", "data": cv2.imencode(".jpg", image)[1].ravel()}
                yield "/front/image_raw/compressed", "sensor_msgs/msg/CompressedImage", stamp, "optical", jpeg
            fix = dict(zip(("latitude", "longitude", "altitude"), self.degrees(stamp), strict=True))
            yield "/fix", "sensor_msgs/msg/NavSatFix", stamp, "lidar", fix
            pose = {"pose": _place(self.street.vehicle_pose(SPEED_MPS * stamp, 0, 0), ("position", "orientation"))}
            odometry = {"child_frame_id": "base_link", "pose": pose, "twist": {"twist": {"linear": {"x": SPEED_MPS}}}}
            yield "/odom", "nav_msgs/msg/Odometry", stamp, "map", odometry


def write_bag(path, messages, definitions=None):
    """Of (topic, type, stamp, frame, fields). ROS 1 for `.bag`; otherwise ROS 2, in MCAP if its name says so."""
    old = path.suffix == ".bag"
    store = get_typestore(Stores.ROS1_NOETIC if old else Stores.ROS2_HUMBLE)
    missing = {"tf2_msgs/msg/TFMessage": "geometry_msgs/TransformStamped[] transforms"} if old else {}
    for kind, definition in (missing | (definitions or {})).items():
        store.register(get_types_from_msg(definition, kind))
    plugin, connections = rosbag2.StoragePlugin["MCAP" if "mcap" in path.name else "SQLITE3"], {}
    with rosbag1.Writer(path) if old else rosbag2.Writer(path, version=8, storage_plugin=plugin) as writer:
        for topic, kind, stamp, frame, fields in messages:
            time_ns = EPOCH_S * 10**9 + round(stamp * 1e9)
            header = {"stamp": dict(zip(("sec", "nanosec"), divmod(time_ns, 10**9), strict=True)), "frame_id": frame}
            message = ros_message(store, kind, {"header": header} | fields)
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=store)
            writer.write(
                connections[topic], time_ns, (store.serialize_ros1 if old else store.serialize_cdr)(message, kind)
            )
    return path


def transforms(links, topic="/tf_static", stamp=0):
    """A message for `write_bag`, of (parent, child, parent_from_child)."""
    fields = [
        {
            "header": {"frame_id": parent},
            "child_frame_id": child,
            "transform": _place(pose, ("translation", "rotation")),
        }
        for parent, child, pose in links
    ]
    return topic, "tf2_msgs/msg/TFMessage", stamp, "", {"transforms": fields}


def _place(pose, names):
    return dict(zip(names, (dict(zip("xyzw", v, strict=False)) for v in (pose.position, pose.quaternion)), strict=True))


def ros_message(store, kind, given):
    """With every field that ROS defines, and zero where none is given."""

    def value(node, known):
        shape, detail = node[0].name, node[1]
        if shape == "NAME":
            return ros_message(store, detail, known or {})
        if shape == "BASE":
            return ("" if detail[0] == "string" else 0) if known is None else known
        if detail[0][0].name == "NAME":
            return [value(detail[0], each) for each in known or []]
        return np.zeros(detail[1], detail[0][1][0]) if known is None else known

    return store.types[kind](**{name: value(node, given.get(name)) for name, node in store.fielddefs[kind][1]})
