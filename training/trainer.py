"""The training loop. It saves as it goes, and resumes from its checkpoint."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from edgepose.errors import blame
from edgepose.kernels.patches import LEVELS
from edgepose.maps.atomic import atomic_write
from edgepose.training.matcher_loss import MOUNT_TERMS, patch_losses
from edgepose.training.matcher_network import MatcherNetwork
from edgepose.training.muon import Muon
from edgepose.training.samples import Sample, Samples

BATCH = 6
_WARM_UP_STEPS = 100
_DECAY_SHARE = 0.9  # of the run, at its end
_COARSE_WEIGHT = 0.6
_MOUNT_RATE = 0.1  # in steps of `_MOUNT_UNIT_RAD` for each unit of gradient
_MOUNT_UNIT_RAD = 2e-3
_VALIDATION_BATCHES = 12


class Trainer:
    def __init__(self, samples: Samples, inexact: Sequence[str], checkpoint: Path) -> None:
        """The drives named in `inexact` have their calibration errors learnt along with the network."""
        torch.manual_seed(0)
        self.samples, self.checkpoint, self.step = samples, checkpoint, 0
        self.network = MatcherNetwork().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.mounts = {name: torch.zeros(MOUNT_TERMS, requires_grad=True) for name in inexact}
        weights = [weight for weight in self.network.parameters() if weight.ndim == 4]
        others = [weight for weight in self.network.parameters() if weight.ndim != 4]
        self._optimisers = [Muon(weights, 0.012, 0.03), torch.optim.AdamW(others, 3e-3, weight_decay=0.01)]
        if checkpoint.exists():
            with blame(checkpoint, RuntimeError, KeyError, EOFError, UnpicklingError):
                self._restore(torch.load(checkpoint, weights_only=True))

    def run(self, steps: int) -> Iterator[Tensor]:
        """Train up to step `steps`, and yield each step's fine and coarse loss."""
        numbers = range(self.step * BATCH, steps * BATCH)
        for batch in DataLoader(
            self.samples, BATCH, sampler=numbers, num_workers=1, collate_fn=list, prefetch_factor=4
        ):
            rate = min((self.step + 1) / _WARM_UP_STEPS, 1, (1 - self.step / steps) / _DECAY_SHARE)
            mounts = [self.mounts.get(self.samples.drives[sample.drive].name) for sample in batch]
            losses = self._losses(batch, mounts)
            (losses[0] + _COARSE_WEIGHT * losses[1]).backward()
            for optimiser in self._optimisers:
                for group in optimiser.param_groups:
                    group["lr"] = rate * optimiser.defaults["lr"]
                optimiser.step()
                optimiser.zero_grad()
            for mount in mounts:
                if mount is not None and mount.grad is not None:
                    mount.data -= rate * _MOUNT_RATE * (BATCH * mount.grad + 0.005 * mount.data)
                    mount.grad = None
            self.step += 1
            yield losses.detach()

    @torch.no_grad()
    def validate(self, samples: Samples) -> Tensor:
        """The fine and coarse loss, always on the same samples."""
        self.network.eval()
        batches = ([samples[n * BATCH + i] for i in range(BATCH)] for n in range(_VALIDATION_BATCHES))
        losses = torch.stack([self._losses(batch, [None] * BATCH) for batch in batches]).mean(0)
        self.network.train()
        return losses

    def save(self) -> None:
        state = {
            "step": self.step,
            "network": self.network.state_dict(),
            "mounts": self.mounts,
            "optimisers": [optimiser.state_dict() for optimiser in self._optimisers],
        }
        with atomic_write(self.checkpoint) as file:
            torch.save(state, file)

    def _restore(self, state: dict[str, Any]) -> None:
        self.step = state["step"]
        self.network.load_state_dict(state["network"])
        self.mounts |= state["mounts"]
        for optimiser, saved in zip(self._optimisers, state["optimisers"], strict=True):
            optimiser.load_state_dict(saved)

    def _losses(self, batch: Sequence[Sample], mounts: Sequence[Tensor | None]) -> Tensor:
        with torch.autocast("cpu", torch.bfloat16):
            image_levels = self.network.image(torch.from_numpy(np.stack([sample.image for sample in batch])))
            map_levels = self.network.map(torch.from_numpy(np.stack([sample.map for sample in batch])))
        errors = [torch.zeros(MOUNT_TERMS) if mount is None else _MOUNT_UNIT_RAD * mount for mount in mounts]
        losses = []
        for level, maps, images in zip(LEVELS, map_levels, image_levels, strict=True):
            rows = zip(batch, maps.float().unbind(), images.float().unbind(), errors, strict=True)
            each = torch.cat(
                [patch_losses(sample, level, on_map, on_image, error) for sample, on_map, on_image, error in rows]
            )
            losses.append(each.sum() / max(len(each), 1))
        return torch.stack(losses)
