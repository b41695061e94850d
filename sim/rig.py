"""A vehicle with several cameras, which fire in turn."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from edgepose.kernels.arrays import Image
from edgepose.kernels.geometry.camera import Camera
from edgepose.kernels.geometry.pose import LOOKING_FORWARD, Pose, rotation_from_vector
from edgepose.sim.camera import photograph, random_light
from edgepose.sim.drives import weaving
from edgepose.sim.street import Street


@dataclass(frozen=True)
class Mounted:
    camera: Camera
    vehicle_from_camera: Pose  # The vehicle's origin is on the road.


def _on_the_roof(yaw_deg: float) -> Mounted:
    yaw = np.radians(yaw_deg)
    place = Pose(rotation_from_vector([0, 0, yaw]), np.array([1 + 0.6 * np.cos(yaw), 0.5 * np.sin(yaw), 1.6]))
    return Mounted(Camera(512, 256, 360.0, 360.0, 255.5, 127.5), place @ LOOKING_FORWARD)


_YAWS_DEG = {"front": 0, "front_right": -55, "back_right": -110, "back": 180, "back_left": 110, "front_left": 55}
RIG = {name: _on_the_roof(yaw_deg) for name, yaw_deg in _YAWS_DEG.items()}


def rig_drive(
    street: Street, seed: int, seconds: float, rate_hz: float = 5.0, rig: Mapping[str, Mounted] = RIG
) -> Iterator[tuple[str, float, Image, Pose]]:
    """Each frame's camera, stamp, image and true `map_from_vehicle`, which is `weaving(street, stamp, seconds)`."""
    rng = np.random.default_rng([seed, 2])
    scene, light = street.as_driven(street.fixtures[:0]), random_light(rng)
    bearings = {name: mounted.camera.bearings(mounted.camera.pixel_grid()) for name, mounted in rig.items()}
    for number in range(round(seconds * rate_hz) * len(rig)):
        name, stamp = list(rig)[number % len(rig)], number / (rate_hz * len(rig))
        vehicle = weaving(street, stamp, seconds)
        yield (
            name,
            stamp,
            photograph(scene, bearings[name], vehicle @ rig[name].vehicle_from_camera, light, rng),
            vehicle,
        )
