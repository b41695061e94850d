"""The LiDAR estimator, as a worker runs it."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from edgepose.errors import EdgeposeError
from edgepose.kernels.arrays import Image
from edgepose.kernels.geometry.camera import Camera
from edgepose.maps.store.keyframe_file import Keyframes
from edgepose.maps.store.lidar_map import LidarMap
from edgepose.models.matcher import Matcher
from edgepose.runtime.estimators.lidar.diagnosis import diagnose
from edgepose.runtime.estimators.lidar.localizer import SOURCE, Localizer
from edgepose.runtime.estimators.reloc.relocalizer import Relocalizer
from edgepose.runtime.estimators.request import RELOC, Request, Result
from edgepose.runtime.integrity.estimate import Estimate
from edgepose.runtime.integrity.status import Reason
from edgepose.runtime.service.channels import pose_of
from edgepose.runtime.service.config import LIDAR, Config, Lidar, Networks, table_of, under_key
from edgepose.runtime.service.worker.networks import pair_network

_IMAGE_SHARE = 0.55  # of a step, which describing the image takes
_RELOC_STEPS = 3.0
_MISFITS = (Reason.EMPTY_MAP, Reason.NO_MATCH, Reason.NO_GRIP, Reason.JUMP)


class RoadAdapter:
    colour = True

    def __init__(
        self, config: Config, name: str, camera: Camera, sibling: Localizer | None, beat: Callable[[], None]
    ) -> None:
        assert config.lidar is not None
        with under_key(f"{table_of(name)}.camera"):
            self.localizer = sibling.for_camera(camera) if sibling else _open(config.lidar, config.networks, camera)
        self.localizer.warm_up()
        image, began = np.zeros((camera.height, camera.width, 3), np.uint8), time.perf_counter()
        self.localizer.describe(image).wait()
        self.step_ms = 1e3 * (time.perf_counter() - began) / _IMAGE_SHARE
        self._relocalizer = _warm_relocalizer(config.lidar, config.networks, camera) if name == LIDAR else None
        self.runs_on, self._last_fault = self.localizer.runs_on, ""
        self._mount, self._beat = pose_of(config.road[name].mount), beat

    def measure(self, image: Image, request: Request) -> Result:
        try:
            if request.from_scratch:
                assert self._relocalizer is not None
                return Result(self._relocalizer.relocalize(image), RELOC, _RELOC_STEPS)
            result = self.localizer.measure(image, request)
            if request.suspect and result.estimate.reason in _MISFITS and not result.hypotheses:
                notes = diagnose(self.localizer, [(image, request.suspect)], self._mount, self._beat)
                return replace(result, steps=0.0, notes=("Nothing fits at `start`, or at the last `guess`.", *notes))
            return result
        except EdgeposeError as error:
            is_new, self._last_fault = str(error) != self._last_fault, str(error)
            return Result(Estimate(reason=Reason.MAP_FAULT), SOURCE, notes=(str(error),) * is_new)

    def work_ahead(self, request: Request) -> None:
        if request.ahead:
            with suppress(EdgeposeError):  # The frame that needs the damaged tile reports it.
                self.localizer.draw_ahead(request.ahead)


def _open(table: Lidar, networks: Networks, camera: Camera) -> Localizer:
    with under_key("lidar.map"):
        lidar_map = LidarMap(table.map)
    with under_key("lidar.model" if table.model else "networks.provider"):
        matcher = Matcher(table.model, networks.provider, networks.precision)
    return Localizer(lidar_map, camera, matcher)


def _warm_relocalizer(table: Lidar, networks: Networks, camera: Camera) -> Relocalizer | None:
    if table.keyframes is None:
        return None
    with under_key("lidar.keyframes"):
        network = pair_network(table.keyframes_model, networks)
        relocalizer = Relocalizer(Keyframes(table.keyframes), camera, network)
        relocalizer.warm_up()
    return relocalizer
