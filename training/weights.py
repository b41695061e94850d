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


def load_parameters(network: torch.nn.Module, folder: Path) -> None:
    with blame(folder / FILE_NAME, BadZipFile, RuntimeError), np.load(folder / FILE_NAME) as arrays:
        if set(arrays) != set(network.state_dict()):
            raise ValueError("holds the parameters of another kind of network")
        network.load_state_dict({name: torch.from_numpy(arrays[name]) for name in arrays})
