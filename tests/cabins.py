"""A simulated cabin that was not trained on, for tests."""

from edgepose import enroll_cabin
from edgepose.sim import interior


class Interior(interior.Interior):
    def reference(self, network, depth):
        shot = self.shot(self.mount)
        self.change()
        return enroll_cabin(self.camera, shot.image, self.mount, shot.range_m if depth else None, network=network)
