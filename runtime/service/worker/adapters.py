"""Loads a camera's estimator as a config describes it, and gives it frames as they come off the wire."""

import time
from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import version
from typing import TYPE_CHECKING, Protocol

from edgepose.kernels.geometry.camera import Camera
from edgepose.runtime.estimators.request import Estimator, Request, Result
from edgepose.runtime.integrity.estimate import Estimate
from edgepose.runtime.integrity.status import Reason
from edgepose.runtime.service.config import CABIN, Config
from edgepose.runtime.service.protocol.inputs import Frame
from edgepose.runtime.service.protocol.pixels import decode

if TYPE_CHECKING:
    from edgepose.runtime.estimators.lidar.localizer import Localizer


class Adapter(Estimator, Protocol):
    colour: bool
    step_ms: float  # a first estimate, or zero

    def work_ahead(self, request: Request) -> None:
        """After the answer to it: what can be done for the next frame before that comes."""


class Loader:
    """The road cameras that it loads share one map, with its cache, and one set of networks."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._sibling: Localizer | None = None

    def load(self, name: str, camera: Camera, beat: Callable[[], None] = lambda: None) -> Adapter:
        """Warm. It calls `beat` between the parts of a long task."""
        if name == CABIN and self._config.cabin:
            from edgepose.runtime.service.worker.cabin import CabinAdapter

            return CabinAdapter(self._config.cabin, self._config.networks)
        from edgepose.runtime.service.worker.road import RoadAdapter

        adapter = RoadAdapter(self._config, name, camera, self._sibling, beat)
        self._sibling = adapter.localizer
        return adapter


def measure_frame(adapter: Adapter, frame: Frame, pixels: memoryview, request: Request) -> Result:
    """Its total time includes decoding."""
    began, image = time.perf_counter(), decode(frame, pixels, adapter.colour)
    result = Result(Estimate(reason=Reason.BAD_IMAGE), "") if image is None else adapter.measure(image, request)
    timings_ms = {**result.estimate.timings_ms, "total": 1e3 * (time.perf_counter() - began)}
    return replace(result, estimate=replace(result.estimate, timings_ms=timings_ms))


def numerics() -> str:
    """Two workers with the same, on the same provider, round alike."""
    import cv2
    import numba
    import numpy
    from llvmlite import binding

    from edgepose.models.runtime import onnxruntime

    libraries = (f"{each.__name__} {each.__version__}" for each in (numba, numpy, onnxruntime, cv2))
    return ", ".join([binding.get_host_cpu_name(), f"edgepose {version('edgepose')}", *libraries])
