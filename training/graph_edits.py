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


def with_cells_shuffled_whole(content: bytes) -> bytes:
    """Orders the channels before a pixel shuffle so that those of each smaller cell lie together."""
    model = onnx.load_from_string(content)
    for shuffle in (node for node in model.graph.node if node.op_type == "DepthToSpace"):
        convolution = next(node for node in model.graph.node if shuffle.input[0] in node.output)
        for tensor in (each for each in model.graph.initializer if each.name in convolution.input):
            values = numpy_helper.to_array(tensor)
            ordered = values.reshape(len(values) // 4, 4, -1).swapaxes(0, 1).reshape(values.shape)
            tensor.CopyFrom(numpy_helper.from_array(ordered, tensor.name))
        next(each for each in shuffle.attribute if each.name == "mode").s = b"DCR"
    return model.SerializeToString()


def with_quick_copies(content: bytes) -> bytes:
    """For a quantised graph on a CPU, where `Resize` and `DepthToSpace` copy value by value, which is slow.

    With the channels last, as the runtime keeps them, whole cells and rows can be copied.
    """
    model = onnx.load_from_string(content)
    makers = {name: node for node in model.graph.node for name in node.output}
    takers = {node.input[0]: node for node in model.graph.node if node.input}
    nodes: list[onnx.NodeProto] = []
    replaced = [takers[node.output[0]] for node in model.graph.node if node.op_type in ("Resize", "DepthToSpace")]
    for node in model.graph.node:
        if node.op_type == "Resize":  # between a dequantiser and a quantiser with the same scale
            nodes += _doubling(makers[node.input[0]], takers[node.output[0]].output[0])
        elif node.op_type == "DepthToSpace":  # between a dequantiser and the output's transposition
            nodes += _shuffling(makers[node.input[0]], takers[node.output[0]].output[0])
        elif node not in replaced:
            nodes.append(node)
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    return model.SerializeToString()


class _Nodes(list[onnx.NodeProto]):
    """Those that lead to the tensor `made`."""

    def __init__(self, made: str) -> None:
        self._made = made

    def add(self, operator: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        self.append(helper.make_node(operator, inputs, [output or f"{self._made}/{len(self)}"], **attributes))
        return self[-1].output[0]

    def constant(self, *values: int) -> str:
        return self.add("Constant", value=numpy_helper.from_array(np.array(values, np.int64)))


def _doubling(dequantiser: onnx.NodeProto, made: str) -> _Nodes:
    nodes = _Nodes(made)
    cells = nodes.add("Transpose", dequantiser.input[0], perm=[0, 2, 3, 1])
    wider = nodes.add("Unsqueeze", nodes.add("Concat", cells, cells, axis=3), nodes.constant(2))
    shape = nodes.add("Mul", nodes.add("Shape", cells), nodes.constant(1, 2, 2, 1))
    doubled = nodes.add("Reshape", nodes.add("Concat", wider, wider, axis=2), shape)
    nodes.add("Transpose", doubled, output=made, perm=[0, 3, 1, 2])
    return nodes


def _shuffling(dequantiser: onnx.NodeProto, made: str) -> _Nodes:
    nodes = _Nodes(made)
    cells = nodes.add("Transpose", dequantiser.input[0], perm=[0, 2, 3, 1])
    upper, lower = f"{made}/upper", f"{made}/lower"
    nodes.append(helper.make_node("Split", [cells], [upper, lower], axis=3))
    rows = nodes.add("Concat", upper, lower, axis=2)
    shape = nodes.add("Mul", nodes.add("Shape", cells), nodes.constant(1, 2, 2, 1))
    shuffled = nodes.add("Reshape", rows, nodes.add("Div", shape, nodes.constant(1, 1, 1, 4)))
    nodes.add("DequantizeLinear", shuffled, *dequantiser.input[1:], output=made)
    return nodes
