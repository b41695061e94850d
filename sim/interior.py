"""A cabin with people in it, and a camera that can be moved and asked for pictures."""

import numpy as np
from numpy.typing import ArrayLike

from edgepose.kernels.geometry.camera import Camera
from edgepose.kernels.geometry.pose import Pose
from edgepose.sim.cabin import Cabin, make_cabin
from edgepose.sim.cabin_camera import CAMERA, SENSOR, Exposure, Stage, random_darkness, random_daylight
from edgepose.sim.cabin_sensor import Sensor, random_fisheye, random_sensor
from edgepose.sim.cabin_variety import any_cabin, carried_camera

SWING_FRAMES = 60
_LEAST_CLEARANCE_M = 0.05


class Interior:
    """A large cabin with seams all over, evenly lit and well exposed."""

    def __init__(self, seed: int, scale: float = 1, camera: Camera = CAMERA) -> None:
        self.seed, self.camera, self.rng = seed, camera.scaled(scale), np.random.default_rng(seed)
        self.cabin, self.sensor = self._build()
        self.mount, self._bearings = self.cabin.vehicle_from_camera, self.camera.bearings(self.camera.pixel_grid())
        self.change()

    def _build(self) -> tuple[Cabin, Sensor]:
        return make_cabin(self.seed), SENSOR

    def change(self) -> None:
        """Other people, and other daylight."""
        self._stage, self._daylight = Stage(self.cabin, self.cabin.load(self.rng)), random_daylight(self.rng)

    def carried(self, shift_m: float = 0.6, turn_deg: float = 80.0) -> Pose:
        """A pose up to this far from the mount, inside the cabin and clear of everything in it."""
        for _ in range(100):
            pose = carried_camera(self.cabin, self.rng, shift_m, turn_deg)
            if self._stage.clearance_m(pose.position) > _LEAST_CLEARANCE_M:
                return pose
        return Pose(pose.rotation, self.mount.position)

    def moved(self, *step: float) -> Pose:
        """In the camera's frame, by metres and degrees."""
        return self.mount @ Pose.identity().moved(np.array([*step[:3], *np.radians(step[3:])]))

    def swung(self, frame: int) -> Pose:
        """By 25 degrees and 4 cm each way."""
        phase = 2 * np.pi * frame / SWING_FRAMES
        return self.moved(0.04 * np.sin(phase), 0.02 * np.cos(phase), 0, 8 * np.cos(phase), 25 * np.sin(phase), 0)

    def shot(self, pose: Pose, readout: ArrayLike | None = None) -> Exposure:
        """`readout` is how far a rolling shutter moves from the top row to the bottom one: six values as in `moved`."""
        step = None if readout is None else np.multiply(readout, [1, 1, 1, *np.radians([1, 1, 1])])
        return self._stage.photograph(self._bearings, pose, self._daylight, self.rng, self.sensor, step)


class AnyInterior(Interior):
    """Any size, trim, mount, lens and sensor. A `dark` one has only the camera's lamp, and a fixed exposure."""

    def __init__(
        self, seed: int, scale: float = 1, camera: Camera | None = None, dark: bool = True, empty: bool = False
    ) -> None:
        self.dark, self.empty = dark, empty
        super().__init__(seed, scale, camera or random_fisheye(np.random.default_rng([seed, 13])))

    def _build(self) -> tuple[Cabin, Sensor]:
        return any_cabin(self.seed), random_sensor(self.rng, self.dark)

    def change(self) -> None:
        self._stage = Stage(self.cabin, self.cabin.fixtures[:0] if self.empty else self.cabin.load(self.rng), self.seed)
        self._daylight = (random_darkness if self.dark else random_daylight)(self.rng)
