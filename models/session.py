"""ONNX Runtime sessions that run where they were asked to, or fail."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from edgepose.errors import EdgeposeError
from edgepose.kernels.arrays import Floats
from edgepose.models.engines import Sizes, engine_folder, tensorrt_options
from edgepose.models.manifest import Encoding, Graph, answer, probe, read_graph
from edgepose.models.provider import PRECISIONS, Precision, Provider

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Read on import: a vehicle's process opens no connection of its own.
import onnxruntime as onnxruntime

_ORT_NAMES = {
    Provider.TENSORRT: "TensorrtExecutionProvider",
    Provider.CUDA: "CUDAExecutionProvider",
    Provider.CPU: "CPUExecutionProvider",
}
_TRANSFORMER_THREADS = 2
_ANSWER_TOLERANCE = 0.15  # relative: above the rounding of any provider, and far below what other weights give


def installed_providers() -> list[Provider]:
    return [known for known, name in _ORT_NAMES.items() if name in onnxruntime.get_available_providers()]


def graph_encoding(provider: Provider, precision: Precision) -> Encoding:
    """Unsigned activations are fast on a CPU, but TensorRT takes only symmetric ones."""
    if precision is not Precision.INT8:
        return "fp32"
    return "int8" if provider is Provider.CPU else "int8-symmetric"


def engines_of(graph: Graph, precision: Precision) -> Path:
    return engine_folder(graph, precision, onnxruntime.__version__)


class Session:
    """One graph of a model folder. `provider` and `precision` say what runs it."""

    def __init__(
        self,
        folder: Path,
        name: str,
        provider: Provider = Provider.AUTO,
        precision: Precision | None = None,
        sizes: Sizes = (),
    ) -> None:
        """A tower takes any size of input, and needs their `sizes`. A graph without them is a transformer."""
        if provider is not Provider.AUTO and provider not in installed_providers():
            raise EdgeposeError(f"this ONNX Runtime has no {provider.value} provider; install onnxruntime-gpu, alone")
        named = installed_providers() if provider is Provider.AUTO else [provider]
        able = [candidate for candidate in named if precision in (None, *PRECISIONS[candidate])]
        if not able:
            raise EdgeposeError(f"{' or '.join(named)} cannot run in {precision and precision.value}; tensorrt can")
        for candidate in able:
            try:
                self._open(folder, name, candidate, precision or PRECISIONS[candidate][0], sizes)
                return
            except EdgeposeError:
                if candidate is able[-1]:
                    raise

    def __str__(self) -> str:
        return f"{self.provider.value} ({self.precision.value})"

    def run(self, channels: Floats) -> list[Floats]:
        return self._session.run(self._graph.outputs, {self._graph.input: channels})

    def _open(self, folder: Path, name: str, provider: Provider, precision: Precision, sizes: Sizes) -> None:
        self.provider, self.precision = provider, precision
        self._graph = read_graph(folder, name, graph_encoding(provider, precision))
        options = _options(is_tower=bool(sizes))
        providers: list[Any] = [_ORT_NAMES[provider]]
        if provider is Provider.TENSORRT:
            chosen = tensorrt_options(self._graph, precision, engines_of(self._graph, precision), sizes)
            providers = [(_ORT_NAMES[provider], chosen), _ORT_NAMES[Provider.CUDA]]
            if precision is Precision.INT8:  # or its quantisers would be fused into what only a CPU runs
                options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        if provider is not Provider.CPU:
            options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        where = f"{folder / self._graph.file} on {provider.value}"
        try:
            self._session = onnxruntime.InferenceSession(
                folder / self._graph.file, options, providers, enable_fallback=False
            )
            self._session.disable_fallback()
            given = answer(self.run(probe(self._graph.probe_shape)))
        except Exception as error:  # ONNX Runtime's errors share no narrower class.
            raise EdgeposeError(f"{where}: {error}") from error
        if self._session.get_providers()[0] != _ORT_NAMES[provider]:
            raise EdgeposeError(f"{where}: the provider did not load")
        known = np.array(self._graph.known_answer)
        if not np.linalg.norm(given - known) <= _ANSWER_TOLERANCE * np.linalg.norm(known):
            raise EdgeposeError(f"{where}: gives a wrong answer for its known input")


def _options(is_tower: bool) -> Any:
    """Whole towers run side by side, which wastes less than sharing one. A transformer runs alone, and seldom."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1 if is_tower else min(_TRANSFORMER_THREADS, len(os.sched_getaffinity(0)))
    options.add_session_config_entry("session.force_spinning_stop", "1")  # between runs
    options.enable_cpu_mem_arena = is_tower
    options.log_severity_level = 3
    return options
