"""Writes a trained pair network as ONNX graphs, for one pair."""

import warnings
from io import BytesIO

import torch
from torch import Tensor, nn

from edgepose.models.canvas import CHANNELS, COLUMNS, ROWS
from edgepose.models.packing import Packed, pack_transformer
from edgepose.training.pair.network import Answer, PairNetwork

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
    nodes = onnx.load_from_string(file.getvalue()).graph.node
    return pack_transformer("pair", file.getvalue(), _SHAPE, [node.name for node in nodes if "/head/" in node.name])
