"""CMRNet++'s recipe on our network: three stages, each with all its matches and EPnP in RANSAC."""

import numpy as np

from edgepose.kernels.arrays import Image
from edgepose.kernels.geometry.pose import Pose
from edgepose.kernels.lidar.correlation import map_words
from edgepose.kernels.lidar.patches import cut_patches
from edgepose.kernels.lidar.surfaces import MapFeatures, find_peaks, match_patches
from edgepose.runtime.estimators.lidar.localizer import Localizer
from edgepose.runtime.estimators.lidar.stage import ALIGN, SEARCH
from edgepose.runtime.tools.bench.peers.solver import epnp_ransac

_STAGES = ((SEARCH, 1), (ALIGN, 2), (ALIGN, 2))  # with steps in cells: a match for each 4x4 pixels, as in the paper
_THRESHOLD_CELLS = 1.0  # The paper's 2 px are one fine cell.
_LEAST_MATCHES, _MAX_JUMP_M = 8, 4.0


def as_in_the_paper(localizer: Localizer, image: Image, guess: Pose) -> Pose | None:
    """The image is described once, which the paper would do three times."""
    described, pose = localizer.describe(image, for_search=True), guess
    for stage, step_cells in _STAGES:
        view = localizer.map.render(localizer.sight.map_cameras[stage.level], pose)
        features, cells = localizer.matcher.describe_map(view, stage.level), stage.level.cells(localizer.view)
        patches = cut_patches(view, features, stage.level, step_cells)
        surfaces = match_patches(MapFeatures(patches, *map_words(features)), described.at(stage.level), stage.window)
        owners, bearings, _ = find_peaks(surfaces, 1, stage.level.unseen)
        if len(owners) < _LEAST_MATCHES:
            return None
        points = np.ascontiguousarray(patches.points[owners])
        found = epnp_ransac(cells, cells.project(bearings), points, _THRESHOLD_CELLS)
        if found is None or (stage is SEARCH and np.linalg.norm(found.position) > _MAX_JUMP_M):
            return None
        pose = pose @ found
    return pose
