"""How unlikely the true shift of each patch is, under a softmax over its correlation with the image."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from edgepose.kernels.arrays import Floats, Ints
from edgepose.kernels.correlation import ROW, bounded, correlate, in_sight
from edgepose.kernels.jit import kernel
from edgepose.kernels.patches import COARSE, FINE, Level, Patches, cut_patches
from edgepose.kernels.pose import Pose
from edgepose.training.samples import Sample

MOUNT_TERMS = 4  # errors of a drive's truth: three angles, and motion within a sweep that was not compensated

_WINDOWS = {FINE: (16, 19), COARSE: (16, 25)}  # rows and columns of shifts
_STEPS = {FINE: 8, COARSE: 3}
_MAX_DISTORTION_CELLS = {FINE: 0.9, COARSE: 2.0}
_OUTLIER_SHARE = 0.03
_LENGTH_COST = 0.02  # for each sample: keeps a map feature short unless it helps, so that its length is a confidence


def patch_losses(sample: Sample, level: Level, map_features: Tensor, image_features: Tensor, mount: Tensor) -> Tensor:
    """For each patch, minus the log of its likelihood over chance: 0 is a guess, and lower is better."""
    camera, (rows, columns) = level.cells(sample.camera), _WINDOWS[level]
    map_features = _Bounded.apply(map_features, level.longest, _LENGTH_COST)
    image_features = _Bounded.apply(image_features, level.longest, 0.0)
    visible = sample.visible[:: level.cell_px, :: level.cell_px].copy()
    patches = cut_patches(sample.view, map_features.detach().numpy(), level, _STEPS[level])
    seen = sample.camera_from_view.apply(patches.points)
    landing = np.nan_to_num(camera.project(seen), nan=-9)
    rigid = _distortion_cells(patches, sample, level) < _MAX_DISTORTION_CELLS[level]
    chosen = np.flatnonzero(in_sight(visible, landing, 1, 1).ravel() & rigid)
    patches, seen, landing = patches[chosen], seen[chosen], landing[chosen]

    first_shift = np.rint(landing - patches.anchors).astype(np.int64) - (columns // 2, rows // 2)
    origins = patches.anchors + first_shift
    scores = _Correlate.apply(map_features, image_features, patches.corners, patches.corners + first_shift, rows, columns)
    inside = torch.from_numpy(in_sight(visible, origins, rows, columns)).flatten(1)
    likelihood = scores.flatten(1).masked_fill(~inside, -1e4).softmax(1) * inside.sum(1, keepdim=True)

    flow = torch.from_numpy(camera.fx * _mount_flow(seen, sample.mirrored)).float() @ mount
    target = torch.from_numpy(landing - origins).float() + flow.clamp(-4, 4)
    cell = target.detach().floor().long()
    x, y = (target - cell).unbind(1)
    weights = torch.stack([(1 - x) * (1 - y), x * (1 - y), (1 - x) * y, x * y], 1)
    around = (cell[:, 1] * columns + cell[:, 0])[:, None] + torch.tensor([0, 1, columns, columns + 1])
    return -(weights * ((1 - _OUTLIER_SHARE) * likelihood.gather(1, around) + _OUTLIER_SHARE).log()).sum(1)


def _distortion_cells(patches: Patches, sample: Sample, level: Level) -> Floats:
    """Roughly how far a patch's cells move against each other between the two views."""
    error = np.abs(Pose.identity().step_to(sample.camera_from_view))
    parallax = level.cells(sample.camera).fx * patches.depth_spread * np.linalg.norm(error[:3] * [1, 1, 0.5])
    return parallax + 0.4 * level.patch_cells * (error[5] + error[2] / patches.points[:, 2])


def _mount_flow(seen: Floats, mirrored: bool) -> Floats:
    """(n, 2, MOUNT_TERMS): how each point moves in the normalised image with each error of the truth."""
    x, y = seen[:, 0] / seen[:, 2], seen[:, 1] / seen[:, 2]
    skew = 20 * np.arctan(x) / seen[:, 2]  # scaled to move a typical point as much as the angles do
    flow = np.array([[-x * y, 1 + x * x, -y, x * skew], [-1 - y * y, x * y, x, y * skew]]).transpose(2, 0, 1)
    return flow * ([1, -1, -1, -1] if mirrored else 1)


class _Bounded(torch.autograd.Function):
    """The estimator's own kernel, with a gradient."""

    @staticmethod
    def forward(context: Any, features: Tensor, longest: float, length_cost: float) -> Tensor:
        context.arguments = (features.detach().float().numpy(), longest, length_cost)
        return torch.from_numpy(bounded(*context.arguments[:2]))

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        return torch.from_numpy(_bounded_backward(*context.arguments, gradients[0].contiguous().numpy())), None, None


@kernel
def _bounded_backward(features: Floats, longest: float, length_cost: float, gradient: Floats) -> Floats:
    """Adds the gradient of `length_cost` times the mean of |f|^2 / (1 + |f|^2)."""
    to_features = np.empty_like(features)
    cost = np.float32(2 * length_cost / (features.shape[0] * features.shape[1]))
    for y in range(features.shape[0]):
        for x in range(features.shape[1]):
            squared, along = np.float32(1), np.float32(0)
            for k in range(features.shape[2]):
                squared += features[y, x, k] * features[y, x, k]
                along += features[y, x, k] * gradient[y, x, k]
            gain, share = np.float32(longest) / np.sqrt(squared), along / squared
            shrink = cost / (squared * squared) - gain * share
            for k in range(features.shape[2]):
                to_features[y, x, k] = gain * gradient[y, x, k] + shrink * features[y, x, k]
    return to_features


class _Correlate(torch.autograd.Function):
    """The estimator's own kernel, with a gradient."""

    @staticmethod
    def forward(context: Any, map_features: Tensor, image_features: Tensor, *layout: Any) -> Tensor:
        context.arguments = (map_features.detach().numpy(), image_features.detach().numpy(), *layout)
        return torch.from_numpy(correlate(*context.arguments))

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        to_map, to_image = _correlate_backward(*context.arguments[:4], gradients[0].contiguous().numpy())
        return torch.from_numpy(to_map), torch.from_numpy(to_image), None, None, None, None


@kernel
def _correlate_backward(
    map_features: Floats, image_features: Floats, corners: Ints, starts: Ints, gradient: Floats
) -> tuple[Floats, Floats]:
    height, width, channels = image_features.shape
    size = ROW // channels
    to_map, to_image = np.zeros_like(map_features), np.zeros_like(image_features)
    patches, image = map_features.reshape(-1), image_features.reshape(-1)
    patches_sum, image_sum = to_map.reshape(-1), to_image.reshape(-1)
    for i in range(len(corners)):
        negligible = 1e-3 * np.abs(gradient[i]).max()
        for y in range(gradient.shape[1]):
            for x in range(gradient.shape[2]):
                gain, left, top = gradient[i, y, x], starts[i, 0] + x, starts[i, 1] + y
                first, end = max(-left, 0), min(width - left, size)
                if abs(gain) <= negligible or first >= end:
                    continue
                for row in range(max(-top, 0), min(height - top, size)):
                    here = np.uint64(((corners[i, 1] + row) * map_features.shape[1] + corners[i, 0] + first) * channels)
                    there = np.uint64(((top + row) * width + left + first) * channels)
                    for k in range(np.uint64((end - first) * channels)):
                        patches_sum[here + k] += gain * image[there + k]
                        image_sum[there + k] += gain * patches[here + k]
    return to_map, to_image
