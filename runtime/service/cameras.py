"""The calibration of each camera in a config. It is read once, so that every process of a service has the same."""

import msgspec

from edgepose.kernels.geometry.camera import Camera
from edgepose.maps.readers.camera_file import read_camera
from edgepose.maps.store.cabin_file import read_cabin_file
from edgepose.runtime.service.config import CABIN, Config, table_of, under_key


def read_cameras(config: Config) -> dict[str, Camera]:
    cameras = {}
    if config.cabin:
        with under_key("cabin.reference"):
            cameras[CABIN] = read_cabin_file(config.cabin.reference).camera
    for name, table in config.road.items():
        with under_key(f"{table_of(name)}.camera"):
            cameras[name] = read_camera(table.camera)
    return cameras


def camera_to_json(camera: Camera) -> str:
    return msgspec.json.encode(camera).decode()


def camera_from_json(text: str) -> Camera:
    return msgspec.json.decode(text, type=Camera)
