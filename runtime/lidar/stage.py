"""One stage: match a view of the map with the image, and rank the poses that the matches allow."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from edgepose.kernels.arrays import Floats
from edgepose.kernels.patches import COARSE, FINE, Level, cut_patches
from edgepose.kernels.pose import Pose, Prior, covariance_in_parent
from edgepose.kernels.ransac import draw_poses
from edgepose.kernels.surface_climb import climb
from edgepose.kernels.surface_scores import promised_score, score_poses
from edgepose.kernels.surfaces import ImageFeatures, Surfaces, find_peaks, match_patches
from edgepose.kernels.thinning import thin
from edgepose.kernels.zbuffer import MapView

MIN_PATCHES = 40
_FULL_VIEW_PATCHES = 200  # Fewer can agree by chance, so means are taken as if the missing ones had scored nothing.
RIVAL_M = 0.9  # Poses this far apart are different answers, and not one answer with some noise.

_SETTLED_M, _SETTLED_RAD = 0.35, np.radians(1.2)
_BUCKET_PX = 48
_FINE_WINDOW = (32, 24)  # Chance is measured over it, so both fine stages share it, and their scores compare.
_VALLEY_M = 1.0
_PEAKS = 2  # from each patch
_BLURS = np.array([1.5, 1.0, 1.0, 0.7, 0.7, 0.7])
_STIFFNESS = np.array([1.0, 1, 1, 100, 100, 100])  # of a step, per square metre and square radian: a very weak prior


@dataclass(frozen=True)
class Stage:
    name: str
    level: Level
    radius_m: float  # how far from its start it looks
    angle_rad: float
    step_cells: int
    patches: int
    window: tuple[int, int]  # columns and rows of cells
    draws: int  # of three matches, for P3P
    climbs: int  # from the best poses drawn

    def reaches(self, covariance: Floats) -> bool:
        """Whether a start with this covariance is within its reach, by three standard deviations."""
        metres, radians = (
            3 * np.sqrt(np.linalg.eigvalsh(part)[-1]) for part in (covariance[:3, :3], covariance[3:, 3:])
        )
        return bool(metres <= self.radius_m and radians <= self.angle_rad)


SEARCH = Stage("search", COARSE, 4.5, np.radians(21), step_cells=2, patches=300, window=(48, 32), draws=3000, climbs=5)
ALIGN = Stage("align", FINE, 2.5, np.radians(6), step_cells=8, patches=450, window=_FINE_WINDOW, draws=1000, climbs=4)
CONFIRM = Stage(
    "confirm", FINE, 1.5, np.radians(3), step_cells=8, patches=450, window=_FINE_WINDOW, draws=300, climbs=1
)


@dataclass(frozen=True)
class Fit:
    """A local maximum of the likelihood."""

    pose: Pose
    viewpoint: Pose  # that the map was drawn from
    information: Floats  # on a step in the camera's frame
    log_likelihood: float  # over chance, summed over the patches
    surfaces: Surfaces

    @property
    def counted_patches(self) -> int:
        return max(len(self.surfaces.likelihood), _FULL_VIEW_PATCHES)

    @property
    def score(self) -> float:
        return self.log_likelihood / self.counted_patches

    @cached_property
    def kept_promise(self) -> float:
        """The score, over what the matcher's confidence promised. It stays high in a plain street."""
        return self.log_likelihood / max(promised_score(self.surfaces), 1e-6)

    @property
    def settled(self) -> bool:
        """Whether the map was drawn from so near that drawing it again would change little."""
        metres, radians = self.viewpoint.distance_to(self.pose)
        return metres < _SETTLED_M and radians < _SETTLED_RAD

    @cached_property
    def covariance(self) -> Floats:
        """As if the patches' errors were independent, which they are not."""
        return covariance_in_parent(self.pose, self.information)

    def along_its_valley(self) -> list[Pose]:
        """The likeliest poses `_VALLEY_M` to each side, along the direction in which the position is least certain."""
        variances, directions = np.linalg.eigh(self.covariance[:3, :3])
        step = _VALLEY_M * self.covariance[:, :3] @ directions[:, -1] / variances[-1]
        return [self.pose.moved(step), self.pose.moved(-step)]


def run_stage(stage: Stage, view: MapView, features: Floats, image: ImageFeatures, start: Pose) -> list[Fit]:
    """Best first, and `RIVAL_M` apart. None where the view holds too little of the map."""
    patches = cut_patches(view, features, stage.level, stage.step_cells)
    if len(patches) < MIN_PATCHES:
        return []
    patches = patches[thin(patches.anchors * stage.level.cell_px, patches.confidence, stage.patches, _BUCKET_PX)]
    surfaces = match_patches(patches, features, image, stage.window)

    owners, bearings, shares = find_peaks(surfaces, _PEAKS)
    in_view = Prior(view.map_from_camera.inverse() @ start, stage.radius_m, stage.angle_rad)
    drawn = draw_poses(bearings, patches.points[owners], shares, in_view, stage.draws)
    best = _best_apart(_positions(drawn), score_poses(surfaces, drawn), stage.climbs, RIVAL_M / 2)
    starts = drawn[sorted({0, *best})]  # `start` is the first.
    informations = [climb(surfaces, transform, _BLURS, _STIFFNESS) for transform in starts]
    scores = score_poses(surfaces, starts)
    kept = _best_apart(_positions(starts), scores, len(starts), RIVAL_M)
    poses = [view.map_from_camera @ Pose.from_matrix(starts[i]).inverse() for i in kept]
    return [
        Fit(
            pose,
            view.map_from_camera,
            informations[i],
            float(scores[i]),
            surfaces,
        )
        for i, pose in zip(kept, poses, strict=True)
    ]


def best_first(fits: Iterable[Fit]) -> list[Fit]:
    return sorted(fits, key=lambda fit: -fit.score)


def distinct(fits: Sequence[Fit]) -> list[Fit]:
    """Best first, without those that a better one nearly repeats."""
    positions, scores = np.array([fit.pose.position for fit in fits]), np.array([fit.score for fit in fits])
    return [fits[i] for i in _best_apart(positions, scores, len(fits), RIVAL_M / 2)]


def _positions(transforms: Floats) -> Floats:
    return -np.einsum("nij,ni->nj", transforms[:, :, :3], transforms[:, :, 3])


def _best_apart(positions: Floats, scores: Floats, count: int, apart_m: float) -> list[int]:
    left, kept = np.argsort(-scores), list[int]()
    while len(left) and len(kept) < count:
        kept.append(int(left[0]))
        left = left[((positions[left] - positions[left[0]]) ** 2).sum(axis=1) > apart_m**2]
    return kept
