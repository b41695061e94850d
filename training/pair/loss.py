"""What the pair network is trained to get right."""

import torch
from torch import Tensor
from torch.nn import functional

from edgepose.models.canvas import COLUMNS, ROWS
from edgepose.training.pair.network import Answer
from edgepose.training.pair.samples import Batch

NAMES = ("match", "shared", "size", "rigid", "rotation", "translation", "direction")
WEIGHTS = torch.tensor([1.0, 1, 2, 1, 3, 4, 0.2])


def pair_losses(answer: Answer, batch: Batch) -> Tensor:
    shared, sized = batch.cells[..., 0].isfinite(), batch.log_size.isfinite()
    cells = batch.cells[shared].T
    across, down = (
        (1 - (cell.clamp(0, count - 1)[:, None] - torch.arange(count, device=cell.device)).abs()).relu()
        for cell, count in zip(cells, (COLUMNS, ROWS), strict=True)
    )
    logits = answer.similarity[shared]
    target = (down[:, :, None] * across[:, None]).flatten(1) * (logits > logits.amax(1, keepdim=True) - 25)

    translation = batch.other_from_this[:, :3, 3]
    shift = translation.norm(dim=1) / batch.usual_range_m
    miss = (answer.direction * answer.length_m - translation).norm(dim=1) / batch.usual_range_m
    turn = (answer.rotation - batch.other_from_this[:, :3, :3]).flatten(1).norm(dim=1) / 2**0.5
    astray = (answer.direction - functional.normalize(translation, dim=1)).norm(dim=1)
    return torch.stack(
        [
            functional.cross_entropy(logits, target, reduction="sum") / max(len(logits), 1),
            functional.binary_cross_entropy_with_logits(answer.shared, shared.float(), batch.judged),
            (answer.scene[:, 0][sized] - batch.log_size[sized]).abs().mean(),
            functional.binary_cross_entropy_with_logits(answer.scene[:, 1], batch.rigid),
            _tamed(turn).mean(),
            _tamed(miss).mean(),
            (astray * (shift / 0.1).clamp(max=1)).mean(),
        ]
    )


def _tamed(error: Tensor) -> Tensor:
    """The error itself while it is small. A pair with no overlap then cannot drown the rest."""
    return 0.3 * (error / 0.3).log1p()
