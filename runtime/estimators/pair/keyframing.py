"""Makes a keyframe of an image: its landmarks, and how far away each is."""

import cv2
import numpy as np

from edgepose.kernels.arrays import Floats
from edgepose.kernels.geometry.camera import Camera
from edgepose.kernels.geometry.pose import Pose
from edgepose.kernels.pair.landmarks import find_corners, image_circle, place_corners
from edgepose.maps.store.keyframe import Keyframe
from edgepose.models.canvas import HEIGHT, PATCH_PX, WIDTH, cell_centres
from edgepose.models.pair import PairNetwork, Proposal
from edgepose.runtime.estimators.images import is_blank
from edgepose.runtime.estimators.pair.picture import Picture

GUESSED_LOG_RANGE_SIGMA = 0.25  # of each of the network's ranges
GUESSED_LOG_SCALE_SIGMA = 0.25  # of their common factor
SHARED_LOG_SCALE_SIGMA = 0.15  # the part of that which all views of one place share
MEASURED_LOG_SCALE_SIGMA = 0.01
_LANDMARKS, _LEAST_LANDMARKS = 700, 60
_LEAST_RIGID_SHARE = 0.4  # of the image is kept, whatever the network says of it


def make_keyframe(
    picture: Picture,
    world_from_camera: Pose,
    network: PairNetwork,
    range_m: Floats | None = None,
    scene: Proposal | None = None,
) -> Keyframe:
    """`range_m` is a depth sensor's image of ranges, of any size, with NaN in its holes. Any proposal whose first view
    is this picture tells its `scene`."""
    camera, canvas = picture.camera, picture.optics.canvas
    scene = scene or network.propose(picture.network_input, picture.network_input)

    def enlarged(cells: Floats) -> Floats:
        whole = cv2.resize(cells.astype(np.float32), (WIDTH, HEIGHT))
        return cv2.resize(whole[: canvas.camera.height, : canvas.camera.width], (camera.width, camera.height))

    pitch = canvas.pitch_rad(cell_centres(PATCH_PX // 2))
    guessed_m = np.exp(
        enlarged(scene.log_size - np.log(np.nan_to_num(pitch, nan=float(np.nanmedian(pitch))).clip(min=1e-4)))
    )
    if range_m is not None:
        range_m = cv2.resize(range_m, (camera.width, camera.height), interpolation=cv2.INTER_NEAREST_EXACT)
    rigid = enlarged(scene.rigid)
    allowed = (rigid >= min(0.5, float(np.quantile(rigid, 1 - _LEAST_RIGID_SHARE)))) & image_circle(
        camera, picture.grey
    )
    corners = find_corners(picture.grey, allowed, _LANDMARKS)
    corners = corners[
        np.isfinite(camera.bearings(corners[:, None] + [[-2, -2], [2, 2], [2, -2], [-2, 2]])).all(axis=(1, 2))
    ]
    landmarks = place_corners(camera, corners, guessed_m, GUESSED_LOG_RANGE_SIGMA, range_m)

    patch_ranges_m = place_corners(camera, patch_pixels(camera), guessed_m, GUESSED_LOG_RANGE_SIGMA, range_m).ranges_m
    log_scale_sigma = GUESSED_LOG_SCALE_SIGMA if range_m is None else MEASURED_LOG_SCALE_SIGMA
    return Keyframe(
        camera, picture.grey, world_from_camera, picture.features, landmarks, patch_ranges_m, log_scale_sigma
    )


def is_usable(picture: Picture, keyframe: Keyframe) -> bool:
    return len(keyframe.landmarks) >= _LEAST_LANDMARKS and not is_blank(picture.grey)


def patch_pixels(camera: Camera) -> Floats:
    """Where the backbone's patches are in an image. Those on padding are moved to its edge."""
    centres = (cell_centres(PATCH_PX).reshape(-1, 2) + 0.5) * max(camera.width / WIDTH, camera.height / HEIGHT) - 0.5
    return centres.clip(0, (camera.width - 1, camera.height - 1))
