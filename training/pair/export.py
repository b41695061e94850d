"""Writes a trained pair network as ONNX graphs, for one pair."""

import warnings
from io import BytesIO
from typing import Any

import torch
from torch import Tensor, nn

from edgepose.models.canvas import CHANNELS, COLUMNS, ROWS
from edgepose.models.packing import Packed, pack_transformer
from edgepose.training.pair.network import Answer, PairNetwork

_LEAST_SHARED_BYTES = 1000
_SHAPE = [2, ROWS, COLUMNS, CHANNELS + 4]
_OUTPUTS = Answer._fields[:5]  # The rest serve the loss.


class _Deployed(nn.Module):
    def __init__(self, network: PairNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, views: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.network(views)[: len(_OUTPUTS)])


def export_pair(network: PairNetwork) -> list[Packed]:
    import onnx

    file = BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The tracing exporter is deprecated, but alone writes opset 17.
        torch.onnx.export(
            _Deployed(network).eval(),
            (torch.rand(_SHAPE),),
            file,  # type: ignore[arg-type]
            input_names=["views"],
            output_names=_OUTPUTS,
            opset_version=17,
            dynamo=False,
        )
    model = onnx.load_from_string(file.getvalue())
    _share_constants(model.graph)
    exact = [node.name for node in model.graph.node if "/head/" in node.name]
    return pack_transformer("pair", model.SerializeToString(), _SHAPE, exact)


def _share_constants(graph: Any) -> None:
    """The tracer writes a table anew for each use, which would double the file."""
    first_with: dict[bytes, str] = {}
    for node in graph.node:
        if node.op_type == "Constant" and len(value := node.attribute[0].SerializeToString()) > _LEAST_SHARED_BYTES:
            name = first_with.setdefault(value, node.output[0])
            if name != node.output[0]:
                node.op_type = "Identity"
                node.input.append(name)
                del node.attribute[:]
