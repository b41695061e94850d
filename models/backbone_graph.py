"""Builds the first layers of DINOv2-S (Oquab et al., 2023) as an ONNX graph, from its published weights."""

from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np
from onnx import TensorProto, helper, numpy_helper

from edgepose.kernels.arrays import Floats
from edgepose.models.canvas import CHANNELS, COLUMNS, HEIGHT, PATCH_PX, ROWS, WIDTH

LAYERS = 9  # of 12
_HEADS = 6
KEPT_EXACT = ["encoder.layer.0.mlp.fc1", "encoder.layer.0.mlp.fc2"]  # In INT8, these two would double the error.
INPUT, OUTPUT = "canvas", "features"


def build_backbone(weights: Mapping[str, Floats]) -> bytes:
    """From a grey canvas to (1, ROWS, COLUMNS, CHANNELS) features, each of zero mean and unit spread."""
    graph = _Graph(weights)
    tokens = graph.embed()
    for layer in range(LAYERS):
        tokens = graph.block(tokens, f"encoder.layer.{layer}")
    features = graph.norm(graph.node("Slice", tokens, [1], [ROWS * COLUMNS + 1], [1]))
    graph.node("Reshape", features, [1, ROWS, COLUMNS, CHANNELS], label=OUTPUT)
    ends = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)]
        for name, shape in ((INPUT, [1, HEIGHT, WIDTH, 1]), (OUTPUT, [1, ROWS, COLUMNS, CHANNELS]))
    )
    whole = helper.make_graph(graph.nodes, "backbone", next(ends), next(ends), graph.constants)
    return helper.make_model(whole, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()


class _Graph:
    def __init__(self, weights: Mapping[str, Floats]) -> None:
        self.weights = weights
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def name(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def node(self, operator: str, *inputs: Any, label: str = "", **attributes: Any) -> str:
        output = label or f"{operator}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, list(map(self.name, inputs)), [output], output, **attributes))
        return output

    def embed(self) -> str:
        projection, positions = "embeddings.patch_embeddings.projection", self.weights["embeddings.position_embeddings"]
        grid = positions[0, 1:].reshape(37, 37, CHANNELS)
        resized = [cv2.resize(grid[..., i], (COLUMNS, ROWS), interpolation=cv2.INTER_CUBIC) for i in range(CHANNELS)]
        grey = self.weights[f"{projection}.weight"].sum(axis=1, keepdims=True)
        planar = self.node("Reshape", INPUT, [1, 1, HEIGHT, WIDTH])
        patches = self.node("Conv", planar, grey, self.weights[f"{projection}.bias"], strides=[PATCH_PX] * 2)
        patches = self.node("Transpose", self.node("Reshape", patches, [1, CHANNELS, -1]), perm=[0, 2, 1])
        patches = self.node("Add", patches, np.stack(resized, -1).reshape(1, -1, CHANNELS))
        return self.node("Concat", self.weights["embeddings.cls_token"] + positions[:, :1], patches, axis=1)

    def block(self, tokens: str, layer: str) -> str:
        normed, width = self.norm(tokens), CHANNELS // _HEADS
        query, key, value = (
            self.node(
                "Transpose",
                self.node(
                    "Reshape",
                    self._linear(normed, f"{layer}.attention.attention.{part}", gain, f"{layer}.norm1"),
                    [-1, _HEADS, width],
                ),
                perm=order,
            )
            for part, gain, order in (("query", width**-0.5, [1, 0, 2]), ("key", 1, [1, 2, 0]), ("value", 1, [1, 0, 2]))
        )
        mixed = self.node("MatMul", self.node("Softmax", self.node("MatMul", query, key)), value)
        mixed = self.node("Reshape", self.node("Transpose", mixed, perm=[1, 0, 2]), [1, -1, CHANNELS])
        gain = self.weights[f"{layer}.layer_scale1.lambda1"]
        tokens = self.node("Add", tokens, self._linear(mixed, f"{layer}.attention.output.dense", gain))

        hidden = self._linear(self.norm(tokens), f"{layer}.mlp.fc1", 1.0, f"{layer}.norm2")
        gate = self.node("Add", self.node("Erf", self.node("Div", hidden, np.float32(2**0.5))), np.float32(1))
        hidden = self.node("Mul", self.node("Mul", hidden, gate), np.float32(0.5))  # GELU, as ONNX Runtime fuses it
        gain = self.weights[f"{layer}.layer_scale2.lambda1"]
        return self.node("Add", tokens, self._linear(hidden, f"{layer}.mlp.fc2", gain))

    def norm(self, tokens: str) -> str:
        return self.node("LayerNormalization", tokens, np.ones(CHANNELS, np.float32), epsilon=1e-6)

    def _linear(self, tokens: str, name: str, gain: Floats | float, norm: str = "") -> str:
        """With the scales before and after it folded in: their outliers would spoil quantised activations."""
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        if norm:
            weight, bias = weight * self.weights[f"{norm}.weight"], bias + weight @ self.weights[f"{norm}.bias"]
        return self.node("Add", self.node("MatMul", tokens, weight.T * gain, label=name), bias * gain)
