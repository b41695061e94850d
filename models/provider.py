"""Where a network can run. Apart from the sessions, so that naming a provider does not load ONNX Runtime."""

from enum import Enum


class Provider(str, Enum):
    AUTO = "auto"  # the first of the others that works
    TENSORRT = "tensorrt"
    CUDA = "cuda"
    CPU = "cpu"
