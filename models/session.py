"""One graph on one provider, which runs where it was asked to and gives its known answer, or fails."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from edgepose.errors import EdgeposeError
from edgepose.kernels.arrays import Floats
from edgepose.models.engines import Engines, Sizes
from edgepose.models.manifest import Graph, answer, probe, read_graph
from edgepose.models.provider import Precision, Provider
from edgepose.models.runtime import StrictSession, onnxruntime

_ORT_NAMES = {
    Provider.TENSORRT: "TensorrtExecutionProvider",
    Provider.CUDA: "CUDAExecutionProvider",
    Provider.CPU: "CPUExecutionProvider",
}
_TRANSFORMER_THREADS = 2
_ANSWER_TOLERANCE = 0.15  # relative: above the rounding of any provider, and far below what other weights give
_UNREADABLE_ENGINE = "could not deserialize engine"  # in ONNX Runtime's words


def installed_providers() -> list[Provider]:
    return [known for known, name in _ORT_NAMES.items() if name in onnxruntime.get_available_providers()]


@dataclass(frozen=True)
class Part:
    """A graph of a model folder. A tower takes inputs of many `sizes`; a graph without them is a transformer."""

    folder: Path
    name: str
    sizes: Sizes = ()

    def graph(self, provider: Provider, precision: Precision) -> Graph:
        """Unsigned activations are fast on a CPU, but TensorRT takes only symmetric ones."""
        if precision is not Precision.INT8:
            return read_graph(self.folder, self.name, "fp32")
        return read_graph(self.folder, self.name, "int8" if provider is Provider.CPU else "int8-symmetric")

    def engines(self, precision: Precision) -> Engines:
        return Engines(self.graph(Provider.TENSORRT, precision), precision, self.sizes)


class Session:
    def __init__(self, part: Part, provider: Provider, precision: Precision) -> None:
        self.part, self.provider, self.precision = part, provider, precision
        self._graph = part.graph(provider, precision)
        self._where = f"{part.folder / self._graph.file} on {provider.value}"
        if provider is Provider.TENSORRT:
            given = self._open_engines(Engines(self._graph, precision, part.sizes))
        else:
            given = self._open([_ORT_NAMES[provider]])
        known = np.array(self._graph.known_answer)
        if not np.linalg.norm(given - known) <= _ANSWER_TOLERANCE * np.linalg.norm(known):
            raise EdgeposeError(f"{self._where}: gives a wrong answer for its known input")

    def __str__(self) -> str:
        return f"{self.provider.value} ({self.precision.value})"

    def run(self, channels: Floats) -> list[Floats]:
        return self._session_for(channels.shape).run(self._graph.outputs, {self._graph.input: channels})

    def usual_input(self) -> Floats:
        batch, *size, channels = self._graph.probe_shape
        return probe([batch, *(self.part.sizes[1] if self.part.sizes else size), channels])

    def _session_for(self, size: tuple[int, ...]) -> StrictSession:
        """CUDA plans every convolution again whenever a session's input changes size, which takes many frames' time."""
        key = size if self.provider is Provider.CUDA else ()
        if key not in self._by_size:
            with self._blamed():
                session = StrictSession(self.part.folder / self._graph.file, self._options(), self._providers)
                if session.get_providers()[0] != _ORT_NAMES[self.provider]:
                    raise RuntimeError("the provider did not load")
            self._by_size[key] = session
        return self._by_size[key]

    def _open_engines(self, engines: Engines) -> Floats:
        providers = [(_ORT_NAMES[Provider.TENSORRT], engines.options), _ORT_NAMES[Provider.CUDA]]
        with engines.mended():
            try:
                return self._open(providers)
            except EdgeposeError as error:
                if _UNREADABLE_ENGINE not in str(error):
                    raise
            engines.delete()  # It was cut as it was written, which ONNX Runtime does not notice.
            return self._open(providers)

    def _open(self, providers: list[Any]) -> Floats:
        """Returns its answer to the known input."""
        self._providers, self._by_size = providers, dict[tuple[int, ...], StrictSession]()
        channels = probe(self._graph.probe_shape)
        self._session_for(channels.shape)
        with self._blamed():
            return answer(self.run(channels))

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # ONNX Runtime's errors share no narrower class.
            raise EdgeposeError(f"{self._where}: {' '.join(str(error).split())}") from error

    def _options(self) -> Any:
        """Whole towers run side by side, which wastes less than sharing one. A transformer runs alone, and seldom."""
        options, is_tower = onnxruntime.SessionOptions(), bool(self.part.sizes)
        options.intra_op_num_threads = 1 if is_tower else min(_TRANSFORMER_THREADS, len(os.sched_getaffinity(0)))
        options.add_session_config_entry("session.force_spinning_stop", "1")  # between runs
        options.enable_cpu_mem_arena = is_tower
        options.log_severity_level = 3
        if self.provider is not Provider.CPU:
            options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
            if self.precision is Precision.INT8:  # or its quantisers would be fused into what only a CPU runs
                options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        return options
