"""What a model folder holds: ONNX files, and a manifest that vouches for them."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np

from edgepose.errors import EdgeposeError, blame
from edgepose.kernels.arrays import Floats
from edgepose.models.decision import Decision

VERSION = 1
FILE_NAME = "manifest.json"
Encoding = Literal["fp32", "int8", "int8-symmetric"]
_ANSWER_VALUES = 48


@dataclass(frozen=True)
class Graph:
    name: str
    precision: Encoding
    file: str
    sha256: str
    input: str
    probe_shape: list[int]  # of the input that gives `known_answer`
    outputs: list[str]
    known_answer: list[float]


@dataclass(frozen=True)
class Manifest:
    training_data: str
    licence: str
    graphs: list[Graph]

    def to_json(self) -> bytes:
        return _to_json({"version": VERSION, **asdict(self)})


def licence(saw_real_data: bool) -> str:
    """Of trained weights. weights/LICENSES.md has the reasons."""
    return "CC BY-NC-SA 3.0: non-commercial, as its training data is" if saw_real_data else "Apache-2.0"


def read_manifest(folder: Path) -> Manifest:
    fields = _read_fields(folder)
    with blame(folder / FILE_NAME, msgspec.ValidationError):
        return msgspec.convert(fields, Manifest)


def read_graph(folder: Path, name: str, precision: Encoding) -> Graph:
    """The manifest's entry, once its file's hash is checked."""
    fields = _read_fields(folder)
    with blame(folder / FILE_NAME):
        try:
            graphs = {(entry["name"], entry["precision"]): Graph(**entry) for entry in fields["graphs"]}
            graph = graphs[name, precision]
        except (KeyError, TypeError):
            raise ValueError(f"does not describe the {precision} graph `{name}`") from None
    with blame(folder / graph.file):
        content = (folder / graph.file).read_bytes()
    if hashlib.sha256(content).hexdigest() != graph.sha256:
        raise EdgeposeError(f"{folder / graph.file}: does not have the hash in its manifest; install it again")
    return graph


def graph_names(folder: Path) -> set[str]:
    return {graph.name for graph in read_manifest(folder).graphs}


def read_decision(folder: Path, name: str) -> Decision | None:
    """None if it has not been fitted for these weights."""
    decisions = _read_fields(folder).get("decisions", {})
    with blame(folder / FILE_NAME, msgspec.ValidationError):
        return msgspec.convert(decisions, dict[str, Decision]).get(name)


def with_decisions(folder: Path, decisions: Mapping[str, Decision]) -> bytes:
    """The folder's manifest, with these added or replaced."""
    fields = _read_fields(folder)
    fields["decisions"] = fields.get("decisions", {}) | {name: asdict(each) for name, each in decisions.items()}
    return _to_json(fields)


def _read_fields(folder: Path) -> dict[str, Any]:
    with blame(folder / FILE_NAME):
        fields = json.loads((folder / FILE_NAME).read_bytes())
        if not isinstance(fields, dict) or "version" not in fields:
            raise ValueError("is not a model's manifest")
        if fields["version"] != VERSION:
            raise ValueError(f"manifest format {fields['version']}, but this edgepose reads format {VERSION}")
    return fields


def _to_json(fields: Mapping[str, Any]) -> bytes:
    return json.dumps(fields, indent=1).encode() + b"\n"


def probe(shape: list[int]) -> Floats:
    """A fixed input, by a formula and not a generator, so that no library's version changes it."""
    _, y, x, channel = np.indices(shape)
    return (0.5 * np.sin(0.02 * x * (y + 3 * channel) + channel) * np.cos(0.3 * y)).astype(np.float32)


def answer(outputs: list[Floats]) -> Floats:
    """A few evenly spaced values of each output."""
    return np.concatenate([out.flat[np.linspace(0, out.size - 1, _ANSWER_VALUES).astype(int)] for out in outputs])
