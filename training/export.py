"""Writes a trained matcher as a model folder: FP32 and INT8 ONNX graphs, and their manifest."""

import tempfile
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from onnxruntime import quantization

from edgepose.kernels.arrays import Floats
from edgepose.kernels.lidar.patches import FINE, LEVELS
from edgepose.maps.atomic import write_folder
from edgepose.models.manifest import Encoding
from edgepose.models.matcher import IMAGE_FINE, map_graph
from edgepose.models.packing import Packed, pack, pack_graph, without_advice
from edgepose.training.graph_edits import only_outputs, with_cells_shuffled_whole, with_quick_copies
from edgepose.training.matcher_network import MatcherNetwork, Tower
from edgepose.training.samples import Samples
from edgepose.training.weights import packed_parameters

_INPUT, _OUTPUTS = "channels", [level.name for level in LEVELS]
_CALIBRATION_SAMPLES = 64
_AVERAGED = {"CalibMovingAverage": True, "CalibMovingAverageConstant": 0.05}
_QUANTISERS: dict[Encoding, dict[str, Any]] = {
    "int8": {
        "reduce_range": True,  # Eight-bit weights overflow the 16-bit sums of x86 processors without VNNI.
        "activation_type": quantization.QuantType.QUInt8,
        "extra_options": _AVERAGED,
    },
    "int8-symmetric": {  # as TensorRT takes it
        "op_types_to_quantize": ["Conv"],
        "extra_options": _AVERAGED
        | {"ActivationSymmetric": True, "QuantizeBias": False, "OpTypesToExcludeOutputQuantization": ["Conv"]},
    },
}


def export_matcher(network: MatcherNetwork, samples: Samples, folder: Path, training_data: str, licence: str) -> None:
    """`samples` set the ranges of the quantised activations."""
    drawn = [samples[number] for number in range(_CALIBRATION_SAMPLES)]
    graphs = [
        *_export_tower(
            network.image,
            {"image": _OUTPUTS, IMAGE_FINE: [FINE.name]},
            [sample.image[None].float().numpy() for sample in drawn],
        ),
        *_export_tower(
            network.map,
            {map_graph(each): [each.name] for each in LEVELS},
            [sample.map[None].float().numpy() for sample in drawn],
        ),
    ]
    write_folder(folder, packed_parameters(network) | pack(graphs, training_data, licence))


class _Calibration(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, inputs: Sequence[Floats]) -> None:
        self._feeds = ({_INPUT: channels} for channels in inputs)

    def get_next(self) -> dict[str, Floats] | None:
        return next(self._feeds, None)


def _export_tower(tower: Tower, parts: Mapping[str, list[str]], inputs: Sequence[Floats]) -> list[Packed]:
    """Each of the `parts` is a graph's name, and its outputs."""
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # of the tracing exporter, which alone writes opset 17
        exact = Path(scratch, "fp32.onnx")
        torch.onnx.export(
            tower,
            (torch.from_numpy(inputs[0]),),
            exact,
            input_names=[_INPUT],
            output_names=_OUTPUTS,
            dynamic_axes={key: {1: f"{key}_rows", 2: f"{key}_columns"} for key in (_INPUT, *_OUTPUTS)},
            opset_version=17,
            dynamo=False,
        )
        exact.write_bytes(with_cells_shuffled_whole(exact.read_bytes()))
        graphs: dict[Encoding, bytes] = {"fp32": exact.read_bytes()}
        graphs |= {encoding: _quantised(exact, inputs, options) for encoding, options in _QUANTISERS.items()}
    graphs["int8"] = with_quick_copies(graphs["int8"])
    return [
        pack_graph(name, encoding, only_outputs(graph, outputs), [1, 32, 64, inputs[0].shape[3]])
        for name, outputs in parts.items()
        for encoding, graph in graphs.items()
    ]


def _quantised(exact: Path, inputs: Sequence[Floats], options: dict[str, Any]) -> bytes:
    with without_advice():
        quantization.quantize_static(exact, exact.with_stem("int8"), _Calibration(inputs), per_channel=True, **options)
    return exact.with_stem("int8").read_bytes()
