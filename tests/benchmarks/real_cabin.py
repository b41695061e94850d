"""The real cabin of the validation data, as it was filmed and with its two marker boards painted out."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from edgepose import Camera, Pose, read_camera
from edgepose.maps.readers.posed_images import list_posed_images

# Spheres that hold the boards, in the reference camera's frame: centre and radius, in metres.
BOARDS = [((-0.01, 0.36, 0.48), 0.2), ((-0.08, -0.75, 2.36), 0.36)]


@dataclass
class RealCabin:
    camera: Camera
    reference: np.ndarray
    frames: list  # images, with their true `reference_from_camera`

    @staticmethod
    def read(real_data):
        folder = real_data / "real-cabin"
        posed = list_posed_images(folder / "images", folder / "truth.txt")
        frames = [(cv2.imread(str(each.image), 0), each.map_from_camera) for each in posed]
        return RealCabin(read_camera(folder / "camera.yaml"), cv2.imread(str(folder / "reference.png"), 0), frames)

    def without_boards(self):
        bearings = self.camera.bearings(self.camera.pixel_grid())

        def painted(image, pose):
            mask = np.zeros(image.shape, bool)
            for centre, radius_m in BOARDS:
                towards = pose.inverse().apply(np.array(centre))
                mask |= bearings @ towards > np.sqrt(towards @ towards - radius_m**2)
            return cv2.inpaint(image, mask.astype(np.uint8), 3, cv2.INPAINT_TELEA)

        frames = [(painted(image, pose), pose) for image, pose in self.frames]
        return replace(self, reference=painted(self.reference, Pose.identity()), frames=frames)

    def under_a_rolling_shutter(self, degrees):
        """Each frame is redrawn as if it had turned so far during its readout, about an axis of its own."""
        rng, camera, frames = np.random.default_rng(0), self.camera, []
        bearings, times = camera.bearings(camera.pixel_grid()), np.linspace(-0.5, 0.5, camera.height)
        for image, pose in self.frames:
            axis = rng.normal(size=3)
            turns = Rotation.from_rotvec(np.outer(times, degrees * axis / np.linalg.norm(axis)), degrees=True)
            pixels = camera.project(bearings @ turns.as_matrix().transpose(0, 2, 1)).astype(np.float32)
            frames.append((cv2.remap(image, pixels, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE), pose))
        return replace(self, frames=frames)
