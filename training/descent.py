"""Gradient descent on a network, which saves its state and resumes from it."""

import os
from dataclasses import dataclass
from pathlib import Path
from pickle import UnpicklingError
from typing import Generic, TypeVar

import torch
from torch import Tensor

from edgepose.errors import blame
from edgepose.maps.atomic import atomic_write
from edgepose.training.muon import Muon
from edgepose.training.weights import load_parameters

Network = TypeVar("Network", bound=torch.nn.Module)

CORES = len(os.sched_getaffinity(0))
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
_WARM_UP_STEPS = 100
_DECAY_SHARE = 0.9  # of the run, at its end


@dataclass(frozen=True)
class Start:
    """Weights to go on from."""

    model: Path
    rate_share: float = 0.15  # of the learning rate of a run from nothing. This much suits adapting.


def quick_precision() -> torch.autocast:
    """bfloat16 where the processor has it. Emulated, it is ten times slower than float32."""
    is_quick = DEVICE.type == "cuda" or any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "bf16"))
    return torch.autocast(DEVICE.type, torch.bfloat16, enabled=is_quick)


class Descent(Generic[Network]):
    def __init__(
        self,
        network: Network,
        rate: float,
        checkpoint: Path,
        start: Start | None = None,
        mounts: Tensor | None = None,
    ) -> None:
        """Moves the network to the `DEVICE`. Calibration errors in `mounts` are saved too."""
        self.network, self.step = network.to(DEVICE), 0
        self._checkpoint, self._mounts = checkpoint, torch.zeros(0) if mounts is None else mounts
        weights = [weight for weight in network.parameters() if weight.ndim > 1]
        others = [weight for weight in network.parameters() if weight.ndim <= 1]
        share = start.rate_share if start else 1
        self._optimisers = [
            Muon(weights, share * rate, 0.03),
            torch.optim.AdamW(others, share * 3e-3, weight_decay=0.01),
        ]
        if start:
            load_parameters(network, start.model)
        if checkpoint.exists():
            with blame(checkpoint, RuntimeError, KeyError, EOFError, UnpicklingError):
                state = torch.load(checkpoint, DEVICE, weights_only=True)
                self.step = state["step"]
                self.network.load_state_dict(state["network"])
                self._mounts.copy_(state["mounts"])
                for optimiser, saved in zip(self._optimisers, state["optimisers"], strict=True):
                    optimiser.load_state_dict(saved)

    def descend(self, loss: Tensor, steps: int) -> float:
        """One step of a run of `steps`. Returns the share of the full learning rate that it took."""
        share = min((self.step + 1) / _WARM_UP_STEPS, 1, (1 - self.step / steps) / _DECAY_SHARE)
        loss.backward()
        for optimiser in self._optimisers:
            for group in optimiser.param_groups:
                group["lr"] = share * optimiser.defaults["lr"]
            optimiser.step()
            optimiser.zero_grad()
        self.step += 1
        return share

    def save(self) -> None:
        state = {
            "step": self.step,
            "network": self.network.state_dict(),
            "mounts": self._mounts,
            "optimisers": [optimiser.state_dict() for optimiser in self._optimisers],
        }
        with atomic_write(self._checkpoint) as file:
            torch.save(state, file)
