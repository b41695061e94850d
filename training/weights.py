"""A network's parameters, kept beside its ONNX graphs so that training can go on from them."""

from io import BytesIO
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import torch

from edgepose.errors import blame

FILE_NAME = "parameters.npz"


def packed_parameters(network: torch.nn.Module) -> dict[str, bytes]:
    values = {name: value.half() if value.ndim > 1 else value for name, value in network.state_dict().items()}
    np.savez(file := BytesIO(), **{name: value.cpu().numpy() for name, value in values.items()})
    return {FILE_NAME: file.getvalue()}


def read_parameters(folder: Path) -> dict[str, torch.Tensor]:
    with blame(folder / FILE_NAME, BadZipFile), np.load(folder / FILE_NAME) as arrays:
        return {name: torch.from_numpy(arrays[name]) for name in arrays}


def load_parameters(network: torch.nn.Module, folder: Path) -> None:
    with blame(folder / FILE_NAME, RuntimeError):
        network.load_state_dict(read_parameters(folder))
