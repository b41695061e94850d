"""Slides patches over windows of the image's features, with a gradient."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from edgepose.kernels.arrays import Floats, Ints
from edgepose.kernels.jit import kernel
from edgepose.kernels.lidar import correlation
from edgepose.training.descent import quick_precision
from edgepose.training.true_patches import in_windows

Shifts = tuple[int, int]  # rows and columns


def correlate(patches: Tensor, image: Tensor, corners: Tensor, shifts: Shifts) -> Tensor:
    """Patches (samples, n, size, size, channels) meet the image (samples, rows, columns, channels), which is zero
    beyond its edges, at each shift from their `corners` (samples, n, 2)."""
    return (by_products if patches.is_cuda else _ByLoops.apply)(patches, image, corners, shifts)


def by_products(patches: Tensor, image: Tensor, corners: Tensor, shifts: Shifts) -> Tensor:
    """Every cell of a patch meets every cell of its window, and `fold` sums those of each shift. It suits a GPU."""
    size = patches.shape[2]
    windows = in_windows(image, corners, shifts[0] + size - 1, shifts[1] + size - 1).flatten(2, 3)
    with quick_precision():
        products = patches.flatten(2, 3).flip(2) @ windows.mT
    scores = functional.fold(products.view(1, -1, windows.shape[2]), shifts, size, padding=size - 1)
    return scores.view(*corners.shape[:2], *shifts).float()


class _ByLoops(torch.autograd.Function):
    """Several times as fast on a CPU."""

    @staticmethod
    def forward(context: Any, patches: Tensor, image: Tensor, corners: Tensor, shifts: Shifts) -> Tensor:
        context.arguments = [each.detach().contiguous().numpy() for each in (patches, image, corners)]
        samples = zip(*context.arguments, strict=True)
        return torch.from_numpy(np.stack([_scores(own, seen, starts, shifts) for own, seen, starts in samples]))

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        sums = _backward(gradients[0].contiguous().numpy(), *context.arguments)
        return *map(torch.from_numpy, sums), None, None


def _scores(patches: Floats, image: Floats, corners: Ints, shifts: Shifts) -> Floats:
    """With the estimator's own kernel, which takes whole blocks of shifts."""
    blocks = correlation.BLOCK_ROWS, correlation.BLOCK_COLUMNS
    rows, columns = (wanted + -wanted % block for wanted, block in zip(shifts, blocks, strict=True))
    scores = correlation.correlate_patches(patches, correlation.to_planes(image), corners, rows, columns)
    return scores[:, : shifts[0], : shifts[1]]


@kernel
def _backward(gradient: Floats, patches: Floats, image: Floats, corners: Ints) -> tuple[Floats, Floats]:
    """A row of a patch, with all its channels, lies together in memory."""
    (_, height, width, channels), size = image.shape, patches.shape[2]
    to_patches, to_image = np.zeros_like(patches), np.zeros_like(image)
    for sample, i in np.ndindex(gradient.shape[:2]):
        gains, own, to_own = gradient[sample, i], patches[sample, i].reshape(-1), to_patches[sample, i].reshape(-1)
        seen, to_seen, negligible = image[sample].reshape(-1), to_image[sample].reshape(-1), 1e-3 * np.abs(gains).max()
        for y, x in np.ndindex(gains.shape):
            gain, left, top = gains[y, x], corners[sample, i, 0] + x, corners[sample, i, 1] + y
            first, end = max(-left, 0), min(width - left, size)
            if abs(gain) > negligible and first < end:
                for row in range(max(-top, 0), min(height - top, size)):
                    here = np.uint64((row * size + first) * channels)
                    there = np.uint64(((top + row) * width + left + first) * channels)
                    for k in range(np.uint64((end - first) * channels)):
                        to_own[here + k] += gain * seen[there + k]
                        to_seen[there + k] += gain * own[here + k]
    return to_patches, to_image
