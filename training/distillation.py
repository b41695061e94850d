"""Starts the matcher from a teacher with the larger towers of commit bcf6cf2.

The teacher's layers on 8 and 16 px cells are kept. The others are fitted by least squares to its fine features and to
its 8 px layer, which takes a few thousand steps where the matcher's own loss takes tens of thousands.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from edgepose.kernels.lidar.channels import IMAGE_CHANNELS, MAP_CHANNELS
from edgepose.kernels.lidar.patches import FINE
from edgepose.training.matcher_network import FINE_SPREAD, Head, MatcherNetwork, Tower, Trunk, block, doubled
from edgepose.training.muon import Muon
from edgepose.training.samples import Samples
from edgepose.training.weights import load_parameters

STEPS = 3000
_BATCH, _FIRST_LESSONS, _MOST_LESSONS = 3, 40, 1300  # A lesson takes 2 MB.
_NEW_RATE, _KEPT_RATE, _WARM_UP_STEPS = 0.02, 0.006, 30
_DEEP_WEIGHT = 0.25

Lesson = tuple[Tensor, Tensor, Tensor]  # a tower's input, and the teacher's fine features and 8 px layer


class _LargeTower(Trunk):
    def __init__(self, inputs: int, stride: int) -> None:
        super().__init__(48)
        self.stem = block(inputs, 16, stride + 2, stride)
        self.at_4 = nn.Sequential(block(16, 48, stride=2), block(48, 48))
        self.back_at_4, self.up_to_2 = block(48, 32), block(32, 16, 1)
        self.fine = Head(16, 16, FINE.channels, FINE_SPREAD)

    @torch.no_grad()
    def lesson(self, channels: Tensor) -> Lesson:
        at_2 = self.stem(channels := channels[None].float().permute(0, 3, 1, 2))
        at_4, at_8 = self.with_context(self.at_4(at_2))
        fine = self.fine(at_2 + doubled(self.up_to_2(self.back_at_4(at_4))))
        return channels.half(), functional.pixel_unshuffle(fine, 2).half(), at_8.half()


class Teacher(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.image, self.map = _LargeTower(IMAGE_CHANNELS, 2), _LargeTower(MAP_CHANNELS, 1)


def distil(student: MatcherNetwork, folder: Path, samples: Samples, steps: int) -> Iterator[float]:
    """From the teacher in a model `folder`, on the CPU. Yields each step's loss."""
    load_parameters(teacher := Teacher().eval(), folder)
    towers, kept, new = (student.image, student.map), list[Tensor](), list[Tensor]()
    for tower, large in zip(towers, (teacher.image, teacher.map), strict=True):
        for name in ("to_8.1", "at_8", "at_16", "coarse"):
            tower.get_submodule(name).load_state_dict(large.get_submodule(name).state_dict())
        tower.fine.requires_grad_(True)  # Least squares wants a smaller spread while the fit is poor.
        kept += tower.at_8.parameters()
        new += nn.Sequential(tower.at_4, tower.to_8, tower.up_to_4, tower.fine).parameters()
    optimisers = [
        Muon([weight for weight in new if weight.ndim > 1], _NEW_RATE, 0.03),
        Muon([weight for weight in kept if weight.ndim > 1], _KEPT_RATE, 0.03),
        torch.optim.Adam([weight for weight in new + kept if weight.ndim <= 1], 3e-3),
    ]
    lessons, rng = list[tuple[Lesson, Lesson]](), np.random.default_rng(0)
    for step in range(steps):
        while len(lessons) < min(_FIRST_LESSONS + step, _MOST_LESSONS):
            sample = samples[len(lessons)]
            lessons.append((teacher.image.lesson(sample.image), teacher.map.lesson(sample.map)))
        # While lessons are being added, the newer ones are drawn more often.
        places = rng.random(_BATCH) ** (0.5 if len(lessons) < _MOST_LESSONS else 1)
        drawn = zip(*(lessons[int(len(lessons) * place)] for place in places), strict=True)
        loss = torch.stack(list(map(_misfit, towers, drawn))).sum()
        loss.backward()
        for optimiser in optimisers:
            for group in optimiser.param_groups:
                group["lr"] = optimiser.defaults["lr"] * min((step + 1) / _WARM_UP_STEPS, 1.03 - step / steps)
            optimiser.step()
            optimiser.zero_grad()
        yield loss.item()
    for tower in towers:
        tower.fine.fix_spread()


def _misfit(tower: Tower, lessons: tuple[Lesson, ...]) -> Tensor:
    channels, fine, deep = (torch.cat(each).float() for each in zip(*lessons, strict=True))
    at_4, at_8 = tower.with_context(tower.at_4(channels.contiguous(memory_format=torch.channels_last)))
    of_deep = functional.mse_loss(at_8, deep) / deep[:, :, ::3, ::3].var((0, 2, 3)).mean()
    return functional.mse_loss(tower.fine(at_4), fine) / FINE_SPREAD**2 + _DEEP_WEIGHT * of_deep
