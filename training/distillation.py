"""Gives small towers a start from a teacher's large ones.

The teacher's layers on 8 and 16 px cells are kept. The others are fitted by least squares to its fine features and to
its 8 px layer, which takes a few thousand steps where the matcher's own loss takes tens of thousands.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from edgepose.training.descent import DEVICE
from edgepose.training.matcher_network import FINE_SPREAD, MatcherNetwork, Tower
from edgepose.training.muon import Muon
from edgepose.training.samples import Samples

_BATCH, _FIRST_LESSONS, _MOST_LESSONS = 3, 40, 1300  # A lesson takes 2 MB.
_NEW_RATE, _KEPT_RATE, _WARM_UP_STEPS = 0.02, 0.006, 30
_DEEP_WEIGHT = 0.25

Lesson = tuple[Tensor, ...]  # a tower's input, and the teacher's fine features and 8 px layer


def distil(student: MatcherNetwork, teacher: MatcherNetwork, samples: Samples, steps: int) -> Iterator[float]:
    """Moves both to the `DEVICE`. Yields each step's loss."""
    student, teacher = student.to(DEVICE), teacher.to(DEVICE)
    towers, kept, new = (student.image, student.map), list[Tensor](), list[Tensor]()
    for tower, large in zip(towers, (teacher.image.eval(), teacher.map.eval()), strict=True):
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
            lessons.append((_lesson(teacher.image, sample.image), _lesson(teacher.map, sample.map)))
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


@torch.no_grad()
def _lesson(teacher: Tower, channels: Tensor) -> Lesson:
    batch = channels[None].to(DEVICE)
    return batch, *(each.half() for each in teacher.fine_and_deep(batch.float()))


def _misfit(tower: Tower, lessons: tuple[Lesson, ...]) -> Tensor:
    channels, wanted_fine, wanted_deep = (torch.cat(each).float() for each in zip(*lessons, strict=True))
    fine, deep = tower.fine_and_deep(channels)
    of_deep = functional.mse_loss(deep, wanted_deep) / wanted_deep[:, :, ::3, ::3].var((0, 2, 3)).mean()
    return functional.mse_loss(fine, wanted_fine) / FINE_SPREAD**2 + _DEEP_WEIGHT * of_deep
