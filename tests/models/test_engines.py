"""What TensorRT would be told. A mock stands in for it, and runs the graph on the CPU."""

import onnxruntime
import pytest

from edgepose import EdgeposeError, Matcher
from edgepose.models import engines


@pytest.fixture
def opened(monkeypatch, tmp_path):
    sessions = []

    class Session(onnxruntime.InferenceSession):
        def __init__(self, path, options, providers, **_):
            assert options.get_session_config_entry("session.disable_cpu_ep_fallback") == "1"
            super().__init__(path, providers=["CPUExecutionProvider"])
            sessions.append(providers[0][1] | {"quantised": b"QuantizeLinear" in path.read_bytes()})

        def get_providers(self):
            return ["TensorrtExecutionProvider"]

    monkeypatch.setenv("EDGEPOSE_CACHE", str(tmp_path))
    monkeypatch.setattr(onnxruntime, "InferenceSession", Session)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["TensorrtExecutionProvider"])
    return sessions


def test_each_graph_precision_and_platform_has_its_own_engines(opened, monkeypatch, tmp_path):
    for precision in ("fp32", "fp16", "int8", "int8"):
        assert Matcher(provider="tensorrt", precision=precision).runs_on == f"tensorrt ({precision})"
    monkeypatch.setattr(engines, "gpu_platform", lambda: "a newer TensorRT")
    Matcher(provider="tensorrt")
    assert len({options["trt_engine_cache_path"] for options in opened}) == len(list(tmp_path.glob("engines/*"))) == 12
    flags = [(options["trt_fp16_enable"], options["trt_int8_enable"], options["quantised"]) for options in opened[:9:3]]
    assert flags == [("False", "False", False), ("True", "False", False), ("True", "True", True)]
    assert opened[0]["trt_profile_max_shapes"] == "channels:1x448x1056x4"


def test_a_precision_that_the_provider_lacks_is_an_error():
    with pytest.raises(EdgeposeError, match="cpu cannot run in fp16"):
        Matcher(provider="cpu", precision="fp16")
