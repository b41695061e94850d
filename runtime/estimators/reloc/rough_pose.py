"""A picture's rough pose against a keyframe, from the patches that the backbone describes alike."""

import numpy as np

from edgepose.kernels.geometry.pose import Pose
from edgepose.kernels.geometry.ransac import solve_pose
from edgepose.kernels.pair.retrieval import mutual_matches, similarities
from edgepose.models.canvas import CHANNELS, PATCH_PX
from edgepose.runtime.estimators.pair.picture import Picture, optics_of
from edgepose.runtime.estimators.pair.source import Source

_TEMPERATURE = 0.04 * CHANNELS  # of the softmax that places a match among a patch's neighbours
_NEIGHBOURS_PATCHES, _INLIER_PATCHES = 1.6, 0.7
_DRAWS = 300


def rough_pose(source: Source, picture: Picture) -> tuple[Pose, float]:
    """And its weight. If the matches give none, it is the keyframe's own pose."""
    keyframe, canvas = source.keyframe, picture.optics.canvas
    rays, bearings = (each.lens[..., :3].reshape(-1, 3) for each in (optics_of(keyframe.camera).canvas, canvas))
    similarity = similarities(source.patches, picture.patches)
    own, seen = mutual_matches(similarity)
    patch_rad = PATCH_PX / canvas.camera.fx
    is_near = bearings[seen] @ bearings.T > np.cos(_NEIGHBOURS_PATCHES * patch_rad)
    towards = is_near * np.exp((similarity[own] - similarity[own, seen, None]) / _TEMPERATURE) @ bearings.astype(float)
    towards /= np.linalg.norm(towards, axis=1, keepdims=True)
    points = rays[own] * keyframe.patch_ranges_m[own, None]
    solved = solve_pose(towards, points, _INLIER_PATCHES * patch_rad, None, 0.999, _DRAWS)
    return keyframe.world_from_camera @ (solved.world_from_camera if solved else Pose.identity()), len(own) ** 2 + 1.0
