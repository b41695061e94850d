"""Writes a trained matcher as a model folder: FP32 and INT8 ONNX graphs, and their manifest."""

import hashlib
import logging
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path

import onnxruntime
import torch
from onnxruntime import quantization

from edgepose.kernels.arrays import Floats
from edgepose.maps.atomic import write_bytes
from edgepose.models.manifest import FILE_NAME, Graph, Manifest, Precision, answer, probe
from edgepose.training.matcher_network import MatcherNetwork, Tower
from edgepose.training.samples import Samples

_INPUT, _OUTPUTS = "channels", ["fine", "coarse"]
_CALIBRATION_SAMPLES = 96


def export_matcher(network: MatcherNetwork, samples: Samples, folder: Path, training_data: str, licence: str) -> None:
    """`samples` set the ranges of the quantised activations."""
    drawn = [samples[number] for number in range(_CALIBRATION_SAMPLES)]
    graphs = [
        *_export_tower(network.image, "image", [sample.image[None] for sample in drawn], folder),
        *_export_tower(network.map, "map", [sample.map[None] for sample in drawn], folder),
    ]
    write_bytes(folder / FILE_NAME, Manifest(training_data, licence, graphs).to_json())


class _Calibration(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, inputs: Sequence[Floats]) -> None:
        self._feeds = ({_INPUT: channels} for channels in inputs)

    def get_next(self) -> dict[str, Floats] | None:
        return next(self._feeds, None)


def _export_tower(tower: Tower, name: str, inputs: Sequence[Floats], folder: Path) -> list[Graph]:
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # of the tracing exporter, which alone writes opset 17
        exact, quantised = Path(scratch, "fp32.onnx"), Path(scratch, "int8.onnx")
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
        logging.disable(logging.WARNING)  # Its advice to fold constants first: the exporter has done that.
        quantization.quantize_static(
            exact,
            quantised,
            _Calibration(inputs),
            per_channel=True,
            reduce_range=True,  # Eight-bit weights overflow the 16-bit sums of x86 processors without VNNI.
            activation_type=quantization.QuantType.QUInt8,
            extra_options={"CalibMovingAverage": True, "CalibMovingAverageConstant": 0.05},
        )
        logging.disable(logging.NOTSET)
        shape = [1, 32, 64, inputs[0].shape[3]]
        return [
            _save(folder, name, "fp32", exact.read_bytes(), shape),
            _save(folder, name, "int8", quantised.read_bytes(), shape),
        ]


def _save(folder: Path, name: str, precision: Precision, content: bytes, shape: list[int]) -> Graph:
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    known = [round(value, 3) for value in answer(session.run(_OUTPUTS, {_INPUT: probe(shape)})).tolist()]
    file = f"{name}.{precision}.onnx"
    write_bytes(folder / file, content)
    return Graph(name, precision, file, hashlib.sha256(content).hexdigest(), _INPUT, shape, _OUTPUTS, known)
