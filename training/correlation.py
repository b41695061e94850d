"""Slides patches over windows of the image's features, with a gradient."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from edgepose.kernels.arrays import Floats
from edgepose.kernels.jit import f32, kernel
from edgepose.training.descent import quick_precision


def correlate(patches: Tensor, windows: Tensor) -> Tensor:
    """Patches (n, size, size, channels) and windows (n, rows, columns, channels) give a score for each shift."""
    return by_products(patches, windows) if patches.is_cuda else _ByLoops.apply(patches, windows)


def by_products(patches: Tensor, windows: Tensor) -> Tensor:
    """Every cell of a patch meets every cell of its window, and `fold` sums those of each shift. It suits a GPU."""
    size, (count, rows, columns, _) = patches.shape[1], windows.shape
    with quick_precision():
        products = patches.flatten(1, 2).flip(1) @ windows.flatten(1, 2).mT
    shape = (rows - size + 1, columns - size + 1)
    return (
        functional.fold(products.view(1, -1, rows * columns), shape, size, padding=size - 1).view(count, *shape).float()
    )


class _ByLoops(torch.autograd.Function):
    """Several times as fast on a CPU. A row of a patch, with all its channels, lies together in memory."""

    @staticmethod
    def forward(context: Any, patches: Tensor, windows: Tensor) -> Tensor:
        context.shapes = patches.shape, windows.shape
        context.arguments = (*(each.detach().flatten(2).numpy() for each in (patches, windows)), patches.shape[3])
        return torch.from_numpy(_forward(*context.arguments))

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, ...]:
        sums = _backward(gradients[0].contiguous().numpy(), *context.arguments)
        return tuple(torch.from_numpy(each).view(shape) for each, shape in zip(sums, context.shapes, strict=True))


@kernel
def _forward(patches: Floats, windows: Floats, channels: int) -> Floats:
    count, size, length = patches.shape
    scores = np.zeros((count, windows.shape[1] - size + 1, windows.shape[2] // channels - size + 1), np.float32)
    for i, y, x in np.ndindex(scores.shape):
        total, start = f32(0), np.uint64(x * channels)
        for row in range(size):
            for k in range(np.uint64(length)):
                total += patches[i, row, k] * windows[i, y + row, start + k]
        scores[i, y, x] = total
    return scores


@kernel
def _backward(gradient: Floats, patches: Floats, windows: Floats, channels: int) -> tuple[Floats, Floats]:
    to_patches, to_windows = np.zeros_like(patches), np.zeros_like(windows)
    for i in range(len(gradient)):
        negligible = 1e-3 * np.abs(gradient[i]).max()
        for y, x in np.ndindex(gradient.shape[1:]):
            gain, start = gradient[i, y, x], np.uint64(x * channels)
            if abs(gain) > negligible:
                for row in range(patches.shape[1]):
                    for k in range(np.uint64(patches.shape[2])):
                        to_patches[i, row, k] += gain * windows[i, y + row, start + k]
                        to_windows[i, y + row, start + k] += gain * patches[i, row, k]
    return to_patches, to_windows
