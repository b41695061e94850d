"""The matcher's training loop."""

from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.utils.data import DataLoader

from edgepose.kernels.lidar.patches import LEVELS
from edgepose.training.descent import CORES, DEVICE, Descent, Start, quick_precision
from edgepose.training.matcher_loss import MOUNT_TERMS, match_windows, patch_loss
from edgepose.training.matcher_network import MatcherNetwork
from edgepose.training.pose_loss import pose_loss
from edgepose.training.samples import Sample, Samples

_ON_GPU = DEVICE.type == "cuda"
# New samples in each step. A GPU is quicker than they are drawn, so it takes those of some earlier steps again.
_NEW_SAMPLES, _STEPS_BACK = (32, (0, 50, 100)) if _ON_GPU else (4, (0,))
LOSS_NAMES, _WEIGHTS = "fine, coarse and pose loss", torch.tensor([1.0, 0.6, 0.4], device=DEVICE)
_MOUNT_RATE = 0.1  # in steps of `_MOUNT_UNIT_RAD` for each unit of gradient
_MOUNT_UNIT_RAD = 2e-3
_VALIDATION_SAMPLES = 64


class Trainer(Descent[MatcherNetwork]):
    def __init__(self, samples: Samples, inexact: Sequence[str], checkpoint: Path, start: Start | None = None) -> None:
        """The drives named in `inexact` have their calibration errors learnt along with the network. With no
        `start`, the towers are the large ones."""
        torch.manual_seed(0)
        torch.backends.cudnn.benchmark = True
        self.samples = samples
        self.mounts = torch.zeros(1 + len(inexact), MOUNT_TERMS, device=DEVICE)  # The first stays zero.
        rows = [1 + inexact.index(drive.name) if drive.name in inexact else 0 for drive in samples.drives]
        self._mount_rows = torch.tensor(rows, device=DEVICE)
        network = MatcherNetwork.like(start.model) if start else MatcherNetwork(is_large=True)
        super().__init__(network.to(memory_format=torch.channels_last), 0.012, checkpoint, start, self.mounts)

    def run(self, steps: int) -> Iterator[Tensor]:
        """Train up to step `steps`, and yield each step's losses."""
        recent = deque[Sample](maxlen=max(_STEPS_BACK) + 1)
        numbers = range(self.step * _NEW_SAMPLES, (steps + max(_STEPS_BACK)) * _NEW_SAMPLES)
        for new in _batches(self.samples, numbers, max(CORES - 1, 1)):
            recent.appendleft(new)
            if len(recent) == recent.maxlen:
                yield self._step(Sample(*map(torch.cat, zip(*(recent[n] for n in _STEPS_BACK), strict=True))), steps)

    @torch.no_grad()
    def validate(self, samples: Samples) -> Tensor:
        """The losses, always on the same samples."""
        self.network.eval()
        batches = _batches(samples, range(_VALIDATION_SAMPLES), 0)
        losses = torch.stack([self._losses(batch, self.mounts[:1]) for batch in batches]).mean(0)
        self.network.train()
        return losses

    def _step(self, batch: Sample, steps: int) -> Tensor:
        rows = self._mount_rows[batch.drive]
        mounts = self.mounts[rows].requires_grad_()
        losses = self._losses(batch, mounts)
        rate = self.descend(losses @ _WEIGHTS, steps)
        assert mounts.grad is not None
        change = (rows > 0)[:, None] * (len(rows) * mounts.grad + 0.005 * mounts.detach())
        self.mounts.index_add_(0, rows, change, alpha=-rate * _MOUNT_RATE)
        return losses.detach()

    def _losses(self, batch: Sample, mounts: Tensor) -> Tensor:
        with quick_precision():
            on_image, on_map = self.network.image(batch.image.float()), self.network.map(batch.map.float())
        fine, coarse = (
            match_windows(batch, level, maps.float(), images.float(), _MOUNT_UNIT_RAD * mounts)
            for level, maps, images in zip(LEVELS, on_map, on_image, strict=True)
        )
        generator = torch.Generator(DEVICE).manual_seed(self.step)
        return torch.stack([patch_loss(fine), patch_loss(coarse), pose_loss(fine, generator)])


def _batches(samples: Samples, numbers: range, workers: int) -> Iterator[Sample]:
    for batch in DataLoader(samples, _NEW_SAMPLES, sampler=numbers, num_workers=workers, pin_memory=_ON_GPU):
        yield Sample(*(values.to(DEVICE, non_blocking=True) for values in batch))
