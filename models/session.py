"""ONNX Runtime sessions that run where they were asked to, or fail."""

import os
from pathlib import Path

import numpy as np

from edgepose.errors import EdgeposeError
from edgepose.kernels.arrays import Floats
from edgepose.models.manifest import Precision, answer, probe, read_graph
from edgepose.models.provider import Provider

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Read on import: a vehicle's process opens no connection of its own.
import onnxruntime

_ORT_NAMES = {
    Provider.TENSORRT: "TensorrtExecutionProvider",
    Provider.CUDA: "CUDAExecutionProvider",
    Provider.CPU: "CPUExecutionProvider",
}
_ANSWER_TOLERANCE = 0.15  # relative: above the rounding of any provider, and far below what other weights give


class Session:
    """One graph of a model folder. `provider` and `precision` say what runs it."""

    def __init__(self, folder: Path, name: str, provider: Provider = Provider.AUTO) -> None:
        installed = [
            known for known, ort_name in _ORT_NAMES.items() if ort_name in onnxruntime.get_available_providers()
        ]
        if provider is not Provider.AUTO and provider not in installed:
            raise EdgeposeError(f"this ONNX Runtime has no {provider.value} provider; install onnxruntime-gpu, alone")
        *preferred, last = installed if provider is Provider.AUTO else [provider]
        for candidate in preferred:
            try:
                self._open(folder, name, candidate)
                return
            except EdgeposeError:
                continue
        self._open(folder, name, last)

    def __str__(self) -> str:
        return f"{self.provider.value} ({self.precision})"

    def run(self, channels: Floats) -> list[Floats]:
        return self._session.run(self._graph.outputs, {self._graph.input: channels})

    def _open(self, folder: Path, name: str, provider: Provider) -> None:
        self.provider = provider
        # The quantised graph has unsigned activations, which are fast on a CPU and which TensorRT does not take.
        self.precision: Precision = "int8" if provider is Provider.CPU else "fp32"
        self._graph, content = read_graph(folder, name, self.precision)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # The estimator runs whole towers side by side, which wastes less.
        options.log_severity_level = 3
        providers = [_ORT_NAMES[provider]]
        if provider is Provider.TENSORRT:
            providers.append(_ORT_NAMES[Provider.CUDA])
        if provider is not Provider.CPU:
            options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        where = f"{folder / self._graph.file} on {provider.value}"
        try:
            self._session = onnxruntime.InferenceSession(content, options, providers, enable_fallback=False)
            self._session.disable_fallback()
            given = answer(self.run(probe(self._graph.probe_shape)))
        except Exception as error:  # ONNX Runtime's errors share no narrower class.
            raise EdgeposeError(f"{where}: {error}") from error
        if self._session.get_providers()[0] != providers[0]:
            raise EdgeposeError(f"{where}: the provider did not load")
        known = np.array(self._graph.known_answer)
        if not np.linalg.norm(given - known) <= _ANSWER_TOLERANCE * np.linalg.norm(known):
            raise EdgeposeError(f"{where}: gives a wrong answer for its known input")
