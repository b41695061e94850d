"""TensorRT's options, and where it keeps the engines that it builds."""

import ctypes
import hashlib
from collections.abc import Sequence
from ctypes.util import find_library
from pathlib import Path

from edgepose.errors import blame
from edgepose.models.cache import cache_folder
from edgepose.models.manifest import Graph
from edgepose.models.provider import Precision

Sizes = Sequence[tuple[int, int]]  # the least, the usual and the most rows and columns of an input


def engine_folder(graph: Graph, precision: Precision, runtime_version: str) -> Path:
    """ONNX Runtime's own key ignores the weights, so after an update it would serve the old model."""
    key = f"{graph.sha256} {runtime_version} {gpu_platform()}"
    return (
        cache_folder() / "engines" / f"{graph.name}-{precision.value}-{hashlib.sha256(key.encode()).hexdigest()[:20]}"
    )


def tensorrt_options(graph: Graph, precision: Precision, folder: Path, sizes: Sizes) -> dict[str, str]:
    with blame(folder):
        folder.mkdir(parents=True, exist_ok=True)
    options = {
        "trt_engine_cache_enable": "True",
        "trt_engine_cache_path": str(folder),
        "trt_fp16_enable": str(precision is not Precision.FP32),  # also for the layers that INT8 leaves
        "trt_int8_enable": str(precision is Precision.INT8),
        "trt_layer_norm_fp32_fallback": "True",
    }
    # With no range, each new size of input would stop a frame for minutes, to build its engine.
    for bound, (rows, columns) in zip(("min", "opt", "max"), sizes, strict=False):
        options[f"trt_profile_{bound}_shapes"] = f"{graph.input}:1x{rows}x{columns}x{graph.probe_shape[3]}"
    return options


def gpu_platform() -> str:
    """TensorRT's version and the GPU's name."""
    try:
        tensorrt, cuda = ctypes.CDLL(find_library("nvinfer") or "libnvinfer.so.10"), ctypes.CDLL("libcuda.so.1")
    except OSError:
        return "no TensorRT"
    name = ctypes.create_string_buffer(256)
    cuda.cuInit(0)
    cuda.cuDeviceGetName(name, len(name), 0)
    return f"TensorRT {tensorrt.getInferLibVersion()} on {name.value.decode()}"
