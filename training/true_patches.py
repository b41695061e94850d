"""Cuts a batch's map features into patches, as the estimator does, and finds where each truly lies in the image.

The view is drawn from a wrong pose, which distorts a patch. One that is too distorted is left out, but not one on the
ground, whose distortion is a shear that can be undone. If the ground were trained on only where the view is nearly
right, it would learn to match wherever it was drawn, and fits on a bare road would stay at their start.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from edgepose.kernels.lidar.patches import COARSE, FINE, FOREGROUND_RATIO, MAP_CELL_PX, MIN_COVER, Level
from edgepose.training.samples import Sample

_STEP_CELLS, _MOST_PATCHES = {FINE: 8, COARSE: 3}, {FINE: 160, COARSE: 64}
_MAX_DISTORTION_CELLS = {FINE: 0.9, COARSE: 2.0}  # as a root mean square
_KEPT_DISTORTION = 0.6  # of that: what stays of a shear, since the estimator undoes none
_GROUND_BELOW_M, _GROUND_ROUGHNESS = (0.7, 3.3), 1.3  # The second is in cells, for each metre that the view is off.


class TruePatches(NamedTuple):
    """Each is (samples, patches, ...). Those that are not `used` hold finite values of no meaning."""

    features: Tensor  # (..., cells, channels), row by row
    anchors: Tensor  # (..., 2): in cells from the patch's corner
    landings: Tensor  # (..., 2): the anchor's cell in the image
    points: Tensor  # (..., 3): what the anchor sees, in the camera's frame
    used: Tensor


def true_patches(batch: Sample, level: Level, features: Tensor) -> TruePatches:
    """`features` are (samples, rows, columns, channels)."""
    size, limit = level.patch_cells, _MAX_DISTORTION_CELLS[level]
    rows, columns = (torch.arange(count, device=features.device) for count in features.shape[1:3])
    grid = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), -1).float()[None]
    inverse_depth = _cell_depths(batch.inverse_depth, level.cell_px // MAP_CELL_PX)
    layers = inverse_depth, features.detach().float().square().sum(-1)
    inverse, energy = (_in_patches(layer[..., None], level) for layer in layers)
    cells, covered = _in_patches(grid, level), (inverse > 0).float()
    weights, evenly = _normalised(covered * (energy + 1e-6)), _normalised(covered)

    anchors = _mean(weights, cells)
    points, landings = _landed(batch, level, anchors, _mean(weights, inverse))
    flow = _landed(batch, level, cells, inverse)[1] - cells
    disparity = in_cells(batch.view_camera, level)[:, None, None, :1] * inverse
    slopes, misses = _plane_fit(evenly, cells, torch.cat([flow, disparity], -1))
    below_m = 1 / slopes[..., 1, 2]
    is_ground = (below_m > _GROUND_BELOW_M[0]) & (below_m < _GROUND_BELOW_M[1])
    is_ground &= _spread(evenly, misses[..., 2:]) < _GROUND_ROUGHNESS
    used = torch.where(is_ground, ~batch.is_near[:, None], _spread(weights, flow) < limit)
    used &= (covered.mean((2, 3)) >= MIN_COVER) & (points[:, :, 0, 2] > 1)
    used &= at_cells(visible_cells(batch, level), landings[:, :, 0].round().long())[..., 0]

    shear = slopes[..., :2].clamp(-1.5, 1.5)
    undone = is_ground * (1 - _KEPT_DISTORTION * limit / _spread(evenly, cells @ shear).clamp(min=1e-6)).clamp(min=0)
    stretch = torch.eye(2, device=shear.device) + undone[..., None, None] * shear
    sources = (anchors + (cells - anchors) @ torch.linalg.inv_ex(stretch)[0]).nan_to_num().round().long()

    spread_out = torch.arange(used.shape[1], device=used.device) * 0.618034 % 1
    chosen = (used + spread_out).topk(min(_MOST_PATCHES[level], used.shape[1])).indices
    each = torch.arange(len(chosen), device=chosen.device)[:, None], chosen
    within = (anchors - cells[:, :, :1]).clamp(0, size - 1)
    anchors, landings, points = (values[each][:, :, 0] for values in (within, landings, points))
    return TruePatches(at_cells(features, sources[each]), anchors, landings, points, used[each])


def in_cells(camera: Tensor, level: Level) -> Tensor:
    """A focal length and a principal point, from pixels."""
    return torch.cat([camera[:, :1] / level.cell_px, (camera[:, 1:] + 0.5) / level.cell_px - 0.5], 1)


def at_cells(grid: Tensor, cells: Tensor) -> Tensor:
    """The values of `grid` (samples, rows, columns, channels) at `cells` (samples, ..., 2), and zero beyond it."""
    return _gathered(grid, *cells.unbind(-1))


def in_windows(grid: Tensor, corners: Tensor, rows: int, columns: int) -> Tensor:
    """Likewise, in a window from each of the `corners` (samples, n, 2)."""
    left, top = corners[:, :, None, None].unbind(-1)
    right, down = (torch.arange(count, device=grid.device) for count in (columns, rows))
    return _gathered(grid, left + right, top + down[:, None])


def visible_cells(batch: Sample, level: Level) -> Tensor:
    """A grid with one channel."""
    return batch.visible[:, :: level.cell_px, :: level.cell_px, None]


def _gathered(grid: Tensor, x: Tensor, y: Tensor) -> Tensor:
    count, rows, columns, channels = grid.shape
    samples = torch.arange(count, device=grid.device).view(-1, *[1] * (y.ndim - 1))
    numbers = (samples * (rows + 2) + y.clamp(-1, rows) + 1) * (columns + 2) + (x.clamp(-1, columns) + 1)
    padded = functional.pad(grid, (0, 0, 1, 1, 1, 1)).reshape(-1, channels)
    return padded.index_select(0, numbers.flatten()).view(*numbers.shape, channels)


def _cell_depths(inverse_depth: Tensor, pool: int) -> Tensor:
    """An outline moves with the nearer surface, even in the cells that lie just outside it."""
    nearest = functional.max_pool2d(inverse_depth, 3, 1, 1)
    own = torch.where(nearest > FOREGROUND_RATIO * inverse_depth, nearest, inverse_depth)
    return functional.avg_pool2d(own, pool) / functional.avg_pool2d((nearest > 0).float(), pool).clamp(min=1e-6)


def _in_patches(grid: Tensor, level: Level) -> Tensor:
    """From (samples, rows, columns, channels) to (samples, patches, cells, channels)."""
    size, step = level.patch_cells, _STEP_CELLS[level]
    return grid.unfold(1, size, step).unfold(2, size, step).flatten(4).flatten(1, 2).mT


def _landed(batch: Sample, level: Level, cells: Tensor, inverse_depth: Tensor) -> tuple[Tensor, Tensor]:
    """What cells of the view see, in the camera's frame, and the cells of the image that show it."""
    view, camera = (in_cells(each, level)[:, None, None] for each in (batch.view_camera, batch.camera))
    rays = functional.pad((cells - view[..., 1:]) / view[..., :1], (0, 1), value=1.0)
    transform = batch.camera_from_view[:, None, None]
    points = (transform[..., :3] * (rays / inverse_depth.clamp(min=1e-3))[..., None, :]).sum(-1) + transform[..., 3]
    points = torch.cat([points[..., :2], points[..., 2:].clamp(min=0.5)], -1)
    return points, camera[..., :1] * points[..., :2] / points[..., 2:] + camera[..., 1:]


def _plane_fit(weights: Tensor, cells: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    """Each value's slopes along x and y, and what they leave unexplained."""
    offsets, values = cells - _mean(weights, cells), values - _mean(weights, values)
    scatter = (weights * offsets).mT @ offsets + 0.05 * torch.eye(2, device=cells.device)
    slopes = torch.linalg.inv_ex(scatter)[0] @ ((weights * offsets).mT @ values)
    return slopes, values - offsets @ slopes


def _normalised(weights: Tensor) -> Tensor:
    return weights / weights.sum(2, keepdim=True).clamp(min=1e-12)


def _mean(weights: Tensor, values: Tensor) -> Tensor:
    return (weights * values).sum(2, keepdim=True)


def _spread(weights: Tensor, values: Tensor) -> Tensor:
    return (weights * (values - _mean(weights, values)).square()).sum((2, 3)).sqrt()
