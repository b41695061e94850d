"""Reads the binary updates of an XVIZ log, which two public copies of recordings are kept as."""

import json
import struct
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from edgepose.errors import blame
from edgepose.kernels.arrays import Image
from edgepose.kernels.clouds.cloud import Sweep
from edgepose.kernels.geometry.pose import Pose, rotation_from_vector

_JSON_AT, _CHUNK_HEADER = 20, 8  # in bytes, in a binary glTF file


@dataclass(frozen=True)
class Update:
    stamp: float
    map_from_vehicle: Pose
    sweep: Sweep | None
    encoded_images: dict[str, bytes]  # by stream, without "/camera/"

    def image(self, camera: str) -> Image:
        return np.asarray(cv2.imdecode(np.frombuffer(self.encoded_images[camera], np.uint8), cv2.IMREAD_COLOR))


def read_updates(folder: Path) -> list[Update]:
    """In time order. File 1 only describes the streams."""
    updates = [_read_update(path) for path in folder.glob("*-frame.glb") if path.name != "1-frame.glb"]
    return sorted(updates, key=lambda update: update.stamp)


def _read_update(path: Path) -> Update:
    with blame(path, KeyError, struct.error):
        content = path.read_bytes()
        end = _JSON_AT + struct.unpack_from("<I", content, _JSON_AT - _CHUNK_HEADER)[0]
        tree = json.loads(content[_JSON_AT:end])

        def bytes_of(pointer: str) -> bytes:
            _, table, row = pointer.split("/")
            view = tree["bufferViews"][tree[table][int(row)]["bufferView"]]
            start = end + _CHUNK_HEADER + view["byteOffset"]
            return content[start : start + view["byteLength"]]

        update = tree["xviz"]["data"]["updates"][0]
        stamp, streams, pose = update["timestamp"], update["primitives"], update["poses"]["/vehicle_pose"]
        sweep = None
        if "/lidar/points" in streams:
            cloud = streams["/lidar/points"]["points"][0]
            points = np.frombuffer(bytes_of(cloud["points"]), "<f4").reshape(-1, 3).copy()
            colours = np.frombuffer(bytes_of(cloud["colors"]), np.uint8).reshape(len(points), -1)
            sweep = Sweep(stamp, points, colours[:, :3].sum(1, np.float32))  # Each channel grows with the intensity.
        images = {
            name.removeprefix("/camera/"): bytes_of(stream["images"][0]["data"])
            for name, stream in streams.items()
            if "images" in stream
        }
        roll, pitch, yaw = map(rotation_from_vector, np.diag(pose["orientation"]))
        return Update(stamp, Pose(yaw @ pitch @ roll, np.array(pose["position"], float)), sweep, images)
