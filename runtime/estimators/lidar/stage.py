"""One stage: match a view of the map with the image, and rank the poses that the matches allow."""

from dataclasses import dataclass, replace

import numpy as np

from edgepose.kernels.arrays import Floats
from edgepose.kernels.geometry.pose import Pose, Prior
from edgepose.kernels.geometry.ransac import draw_poses
from edgepose.kernels.lidar.correlation import map_words
from edgepose.kernels.lidar.patches import COARSE, FINE, Level, cut_patches
from edgepose.kernels.lidar.surface_climb import blur_weights, climb
from edgepose.kernels.lidar.surface_scores import score_poses
from edgepose.kernels.lidar.surfaces import ImageFeatures, MapFeatures, find_peaks, match_patches
from edgepose.kernels.lidar.thinning import best_apart, thin
from edgepose.kernels.lidar.zbuffer import MapView
from edgepose.models.matcher import Matcher
from edgepose.runtime.estimators.lidar.basins import ALIGN_BASIN, CONFIRM_BASIN, SAME_PEAK_M, SEARCH_BASIN, Basin
from edgepose.runtime.estimators.lidar.fit import Fit
from edgepose.runtime.integrity.lidar import RIVAL_M

STIFFNESS = np.array([1.0, 1, 1, 100, 100, 100])  # of a step, per square metre and square radian: a very weak prior

_MIN_PATCHES, _PATCHES = 40, 450
_STEP_CELLS = {COARSE: 2, FINE: 8}  # between patches
_BUCKET_PX = 48
_PEAKS = 2  # from each patch
_PREVIEW_STEP, _SHORTLIST = 6, 64  # Many poses are first scored on a share of the patches.
_BLURS, _NO_AMOUNTS = blur_weights(1.5, 1.0, 1.0, 0.7, 0.7, 0.7), np.zeros(0)
_SIDE_BY_SIDE = 0.65  # of the time of a view that has both cores to itself


@dataclass(frozen=True)
class Stage:
    name: str
    level: Level
    basin: Basin  # how far from its start it looks
    window: tuple[int, int]  # columns and rows of cells. Chance is measured over it, so only its own scores compare.
    draws: int  # of three matches, for P3P
    climbs: int  # from the best poses drawn
    steps: float = 1.0  # of work, for one view

    def steps_for(self, views: int) -> float:
        return self.steps * max(_SIDE_BY_SIDE * views, 1)


SEARCH = Stage("search", COARSE, SEARCH_BASIN, window=(48, 32), draws=2000, climbs=5, steps=1.4)
ALIGN = Stage("align", FINE, ALIGN_BASIN, window=(32, 24), draws=600, climbs=4)
CONFIRM = Stage("confirm", FINE, CONFIRM_BASIN, ALIGN.window, draws=150, climbs=1)
NARROW = replace(CONFIRM, window=(16, 16), draws=40)
STAGES = {stage.name: stage for stage in (SEARCH, ALIGN, CONFIRM)}


@dataclass(frozen=True)
class Drawing:
    viewpoint: Pose
    features: MapFeatures | None  # None if too little of the map is in view

    @staticmethod
    def of(view: MapView, matcher: Matcher, level: Level) -> "Drawing":
        features = matcher.describe_map(view, level)
        patches = cut_patches(view, features, level, _STEP_CELLS[level])
        if len(patches) < _MIN_PATCHES:
            return Drawing(view.map_from_camera, None)
        if len(patches) > _PATCHES:
            patches = patches[np.sort(thin(patches.anchors * level.cell_px, patches.confidence, _PATCHES, _BUCKET_PX))]
        return Drawing(view.map_from_camera, MapFeatures(patches, *map_words(features)))


def run_stage(stage: Stage, drawing: Drawing, image: ImageFeatures, start: Pose) -> list[Fit]:
    """Best first, and `RIVAL_M` apart. A search's windows lie around the drawing's pose, and others around `start`."""
    if drawing.features is None:
        return []
    in_view = Prior(drawing.viewpoint.inverse() @ start, stage.basin.radius_m, stage.basin.angle_rad)
    centre = np.eye(3, 4) if stage is SEARCH else in_view.pose.inverse().matrix[:3]
    surfaces = match_patches(drawing.features, image, stage.window, centre)

    owners, bearings, shares = find_peaks(surfaces, _PEAKS, stage.level.unseen)
    drawn = draw_poses(bearings, drawing.features.patches.points[owners], shares, in_view, stage.draws)
    if len(drawn) > 2 * _SHORTLIST:
        preview = score_poses(surfaces, drawn, _PREVIEW_STEP)
        preview[0] = np.inf
        drawn = drawn[np.argsort(-preview, kind="stable")[:_SHORTLIST]]
    best = best_apart(_positions(drawn), score_poses(surfaces, drawn, 1), stage.climbs, SAME_PEAK_M)
    starts = drawn[sorted({0, *best.tolist()})]  # `start` is the first.
    informations = [climb(surfaces, transform, _NO_AMOUNTS, _BLURS, STIFFNESS) for transform in starts]
    scores = score_poses(surfaces, starts, 1)
    kept = best_apart(_positions(starts), scores, len(starts), RIVAL_M)
    is_narrow = stage is NARROW
    return [Fit(drawing.viewpoint, starts[i], informations[i], float(scores[i]), surfaces, is_narrow) for i in kept]


def _positions(transforms: Floats) -> Floats:
    return -(transforms[:, None, :, 3] @ transforms[:, :, :3])[:, 0]
