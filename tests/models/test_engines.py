"""Mocks stand in for TensorRT and CUDA. They run each graph on the CPU, and keep engines as ONNX Runtime does."""

import os
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import onnxruntime
import pytest

from edgepose import Camera, EdgeposeError, LidarMap, Localizer, Matcher, PairNetwork
from edgepose.models import engines, network, session
from edgepose.models.matcher import matcher_graphs
from edgepose.models.provider import Precision
from edgepose.runtime.service.config import Config
from edgepose.runtime.tools.cli.prepare import prepare
from edgepose.runtime.tools.doctor.assets import check_assets

ENGINE = b"a whole engine"


@cache
def on_cpu(path):
    return onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    gpu = SimpleNamespace(opened=[], built=0, written=ENGINE, wrong=(), now=0, shapes=[])
    gpu.costs = {"int8": 1, "fp16": 2, "fp32": 3}

    class Mock:
        def __init__(self, path, options, providers):
            assert options.get_session_config_entry("session.disable_cpu_ep_fallback") == "1"
            self.path, self.told = path, providers[0][1]
            self.precision = {"TrueTrue": "int8", "FalseTrue": "fp16", "FalseFalse": "fp32"}[
                self.told["trt_int8_enable"] + self.told["trt_fp16_enable"]
            ]
            assert ("int8-symmetric" in path.name) == (self.precision == "int8")
            engine = Path(self.told["trt_engine_cache_path"], "graph.engine")
            if not engine.exists():
                engine.write_bytes(gpu.written)
                gpu.built += 1
            elif len(engine.read_bytes()) != len(ENGINE):
                raise RuntimeError("TensorRT EP could not deserialize engine from cache")
            gpu.opened.append(self.told)

        def get_providers(self):
            return ["TensorrtExecutionProvider"]

        def run(self, names, inputs):
            gpu.now += gpu.costs[self.precision]
            gpu.shapes += [(self.told, each.shape) for each in inputs.values()]
            sign = -1 if (self.path.name.split(".")[0], self.precision) in gpu.wrong else 1
            return [sign * output for output in on_cpu(self.path).run(names, inputs)]

    monkeypatch.setattr(engines, "cache_folder", lambda: tmp_path)
    monkeypatch.setattr(session, "StrictSession", Mock)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["TensorrtExecutionProvider"])
    monkeypatch.setattr(network, "perf_counter", lambda: gpu.now)
    monkeypatch.setattr(network, "_TIMED_RUNS", 1)
    return gpu


def test_each_graph_precision_and_platform_has_its_own_engines(gpu, monkeypatch):
    for precision in ("fp32", "fp16", "int8", "int8"):
        assert Matcher(provider="tensorrt", precision=precision).runs_on == f"tensorrt ({precision})"
    monkeypatch.setattr(engines, "gpu_platform", lambda: "a newer TensorRT")
    Matcher(provider="tensorrt")
    assert len({options["trt_engine_cache_path"] for options in gpu.opened}) == gpu.built == 16


def test_a_precision_that_the_provider_lacks_is_an_error():
    with pytest.raises(EdgeposeError, match="cpu cannot run in fp16"):
        Matcher(provider="cpu", precision="fp16")


def test_the_default_is_int8_unless_one_graph_is_wrong_in_it(gpu):
    assert Matcher().runs_on == "tensorrt (int8)"
    gpu.wrong = [("map-coarse", "int8")]
    assert Matcher().runs_on == "tensorrt (fp16)"
    with pytest.raises(EdgeposeError, match="wrong answer"):
        Matcher(precision="int8")


def test_a_transformer_never_gets_int8(pair_network, gpu):
    assert PairNetwork().runs_on == PairNetwork(precision="int8").runs_on == "tensorrt (fp16)"


def test_prepare_keeps_the_fastest_precision_that_is_right(world, gpu, tmp_path, capsys):
    gpu.costs, gpu.wrong = {"int8": 1, "fp16": 3, "fp32": 2}, [("map-fine", "int8")]
    (tmp_path / "service.toml").write_text(world.table())
    prepare(tmp_path / "service.toml")
    said = capsys.readouterr().out
    assert "wrong answer" in said and "lidar is ready on tensorrt (fp32)" in said
    assert Matcher().runs_on == "tensorrt (fp32)" and Matcher(precision="fp16").runs_on == "tensorrt (fp16)"
    os.truncate(next(tmp_path.glob("engines/precision-*")), 0)
    assert Matcher().runs_on == "tensorrt (fp16)"


@pytest.mark.parametrize("damaged", [b"", ENGINE[:5], ENGINE.upper()])
def test_a_damaged_engine_is_reported_and_built_again(gpu, damaged):
    Matcher()
    engine = Path(gpu.opened[1]["trt_engine_cache_path"], "graph.engine")
    engine.write_bytes(damaged)
    assert next(each for each in check_assets(Config()) if each.check == "engine cache").found.startswith(
        str(engine.parent)
    )
    Matcher()
    assert gpu.built == 5 and engine.read_bytes() == ENGINE
    assert matcher_graphs(None).unbuilt_engines(Precision.INT8) is None


def test_an_engine_that_was_cut_as_it_was_written_is_built_again(gpu):
    gpu.written = ENGINE[:5]
    Matcher()
    gpu.written = ENGINE
    assert Matcher().runs_on == "tensorrt (int8)" and gpu.built == 8


def test_engines_are_tuned_for_the_usual_input_and_take_the_extremes(drive, gpu):
    def pixels(told, bound):
        return [int(side) for side in told[f"trt_profile_{bound}_shapes"].split("x")[1:3]]

    with LidarMap(drive.map) as lidar_map:
        Localizer(lidar_map, drive.camera).warm_up()
        for told, (_, rows, columns, _) in gpu.shapes[4:]:  # after the known inputs
            assert 0.5 < rows * columns / (pixels(told, "opt")[0] * pixels(told, "opt")[1]) < 2
        for width, height in ((2400, 160), (160, 1200)):
            Localizer(lidar_map, Camera(width, height, 1000.0, 1000.0, width / 2, height / 2)).warm_up()
    for told, (_, *size, _) in gpu.shapes:
        assert all(a <= side <= b for a, side, b in zip(pixels(told, "min"), size, pixels(told, "max"), strict=True))


def test_on_cuda_no_frame_of_a_rig_opens_a_session_or_changes_the_size_of_one(drive, monkeypatch):
    sizes = []

    def on_cuda(path, *_):
        def run(names, inputs):
            own.update(each.shape for each in inputs.values())
            return on_cpu(path).run(names, inputs)

        sizes.append(own := set())
        return SimpleNamespace(run=run, get_providers=lambda: ["CUDAExecutionProvider"])

    monkeypatch.setattr(session, "StrictSession", on_cuda)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    with LidarMap(drive.map) as lidar_map:
        front, frame = Localizer(lidar_map, drive.camera), drive.frames[0]
        for localizer in (front, front.for_camera(Camera(320, 240, 400.0, 400.0, 160, 120))):
            localizer.warm_up()
        opened = len(sizes)
        assert (
            front.localize(drive.image(frame), frame.map_from_camera).pose.distance_to(frame.map_from_camera)[0] < 0.3
        )
    assert [len(each) for each in sizes] == [1] * opened
