"""A simulated cabin that was not trained on, for tests."""

import numpy as np

from edgepose import Pose, enroll_cabin
from edgepose.sim.cabin import make_cabin
from edgepose.sim.cabin_camera import CAMERA, Stage, random_daylight


class Interior:
    def __init__(self, seed, scale=1, camera=CAMERA):
        self.cabin, self.camera, self.rng = make_cabin(seed), camera.scaled(scale), np.random.default_rng(seed)
        self.mount, self._bearings = self.cabin.vehicle_from_camera, self.camera.bearings(self.camera.pixel_grid())
        self.change()

    def change(self):
        """Other people, and other daylight."""
        self._stage, self._daylight = Stage(self.cabin, self.cabin.load(self.rng)), random_daylight(self.rng)

    def moved(self, *step):
        """In the camera's frame, by metres and degrees."""
        return self.mount @ Pose.identity().moved(np.array([*step[:3], *np.radians(step[3:])]))

    def swung(self, frame):
        phase = 2 * np.pi * frame / 60
        return self.moved(0.04 * np.sin(phase), 0.02 * np.cos(phase), 0, 8 * np.cos(phase), 25 * np.sin(phase), 0)

    def shot(self, pose):
        return self._stage.photograph(self._bearings, pose, self._daylight, self.rng)

    def reference(self, network, depth):
        shot = self.shot(self.mount)
        self.change()
        return enroll_cabin(self.camera, shot.image, self.mount, shot.range_m if depth else None, network=network)
