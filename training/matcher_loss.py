"""How unlikely the true shift of each patch is, under a softmax over its correlation with the image."""

from dataclasses import dataclass

import torch
from torch import Tensor

from edgepose.kernels.lidar.patches import COARSE, FINE, Level
from edgepose.training.correlation import correlate
from edgepose.training.samples import Sample
from edgepose.training.true_patches import in_cells, in_windows, true_patches, visible_cells

# Errors of a drive's truth: three angles, motion within a sweep that was not compensated, and a time offset.
MOUNT_TERMS = 5

_WINDOWS = {FINE: (16, 19), COARSE: (16, 25)}  # rows and columns of shifts
_OUTLIER_SHARE = 0.03
_TYPICAL_RANGE_M = 20.0  # scales a shift, to move a typical point as much as the angles do


@dataclass(frozen=True)
class Windows:
    """For each patch of each sample, the shifts around its true one."""

    likelihood: Tensor  # (samples, patches, rows, columns), as a multiple of chance
    inside: Tensor  # the image
    targets: Tensor  # (samples, patches, 2): the true shift, as a column and a row with a fraction
    points: Tensor  # (samples, patches, 3), in the camera's frame
    focal: Tensor  # (samples,), in cells
    used: Tensor  # (samples, patches)


def match_windows(batch: Sample, level: Level, map_features: Tensor, image_features: Tensor, mounts: Tensor) -> Windows:
    (rows, columns), size = _WINDOWS[level], level.patch_cells
    patches, focal = true_patches(batch, level, map_features), in_cells(batch.camera, level)[:, 0]
    x, y = (patches.landings - patches.anchors).round().long().unbind(-1)
    corners = torch.stack([x - columns // 2, y - rows // 2], -1)
    origins = corners + patches.anchors
    scores = correlate(patches.features.unflatten(2, (size, size)), image_features, corners, (rows, columns))
    inside = in_windows(visible_cells(batch, level), origins.round().long(), rows, columns)[..., 0]
    likelihood = scores.masked_fill(~inside, -1e4).flatten(2).softmax(2) * inside.sum((2, 3))[..., None]

    flow = (_mount_flow(patches.points, batch.mirrored) * mounts[:, None, None]).sum(-1)
    targets = patches.landings - origins + (focal[:, None, None] * flow).clamp(-4, 4)
    return Windows(likelihood.view(scores.shape), inside, targets, patches.points, focal, patches.used)


def patch_loss(windows: Windows) -> Tensor:
    """The mean of minus the log of a patch's likelihood over chance: 0 is a guess, and lower is better."""
    likelihood, columns = windows.likelihood.flatten(2), windows.likelihood.shape[3]
    cell = windows.targets.detach().floor().long()
    x, y = (windows.targets - cell).unbind(2)
    weights = torch.stack([(1 - x) * (1 - y), x * (1 - y), (1 - x) * y, x * y], 2)
    first = cell[..., 1] * columns + cell[..., 0]
    around = torch.stack([first, first + 1, first + columns, first + columns + 1], 2)
    losses = -(weights * ((1 - _OUTLIER_SHARE) * likelihood.gather(2, around) + _OUTLIER_SHARE).log()).sum(2)
    return (losses * windows.used).sum() / windows.used.sum().clamp(min=1)


def image_motion(points: Tensor) -> Tensor:
    """(..., 2, 6): how each point moves in the normalised image with a shift and a turn."""
    near = 1 / points[..., 2]
    x, y, zero = points[..., 0] * near, points[..., 1] * near, torch.zeros_like(near)
    rows = [near, zero, -x * near, -x * y, 1 + x * x, -y, zero, near, -y * near, -1 - y * y, x * y, x]
    return torch.stack(rows, -1).unflatten(-1, (2, 6))


def _mount_flow(points: Tensor, mirrored: Tensor) -> Tensor:
    """(samples, patches, 2, MOUNT_TERMS): the same, with each error of the truth."""
    motion, side = image_motion(points), (1 - 2 * mirrored.float())[:, None, None]
    ahead, azimuth = _TYPICAL_RANGE_M * motion[..., 2], (points[..., :1] / points[..., 2:]).atan()
    return torch.stack(
        [motion[..., 3], side * motion[..., 4], side * motion[..., 5], -side * azimuth * ahead, ahead], -1
    )
