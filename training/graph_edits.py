"""Rewrites of a tower's ONNX graph that change its speed, and not its answers."""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.utils import Extractor


def only_outputs(content: bytes, outputs: list[str]) -> bytes:
    """ONNX Runtime works out every output of a graph, whichever is asked for."""
    model = onnx.shape_inference.infer_shapes(onnx.load_from_string(content))
    part = Extractor(model).extract_model([model.graph.input[0].name], outputs)
    del part.graph.value_info[:]
    return part.SerializeToString()


def with_quick_doubling(content: bytes) -> bytes:
    """For a quantised graph on a CPU, where `Resize` copies byte by byte and takes a fifth of the time."""
    model = onnx.load_from_string(content)
    makers = {name: node for node in model.graph.node for name in node.output}
    takers = {node.input[0]: node for node in model.graph.node if node.input}
    nodes = []
    for node in model.graph.node:
        if node.op_type == "Resize":  # between a dequantiser and a quantiser with the same scale
            nodes += _doubling(makers[node.input[0]].input[0], takers[node.output[0]].output[0])
        elif not (node.input and node.input[0] in makers and makers[node.input[0]].op_type == "Resize"):
            nodes.append(node)
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    return model.SerializeToString()


def _doubling(given: str, made: str) -> list[onnx.NodeProto]:
    """With the channels last, as the runtime keeps them, whole pixels and rows are copied."""
    nodes: list[onnx.NodeProto] = []

    def add(operator: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        nodes.append(helper.make_node(operator, inputs, [output or f"{made}/{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def constant(*values: int) -> str:
        return add("Constant", value=numpy_helper.from_array(np.array(values, np.int64)))

    pixels = add("Transpose", given, perm=[0, 2, 3, 1])
    wider = add("Unsqueeze", add("Concat", pixels, pixels, axis=3), constant(2))
    shape = add("Mul", add("Shape", pixels), constant(1, 2, 2, 1))
    add("Transpose", add("Reshape", add("Concat", wider, wider, axis=2), shape), output=made, perm=[0, 3, 1, 2])
    return nodes
