"""The process that runs the estimators: one thread for each camera."""

import logging
import mmap
import os
import sys
import threading
import traceback
from functools import cache
from typing import TYPE_CHECKING

from edgepose.errors import EdgeposeError
from edgepose.kernels.geometry.camera import Camera
from edgepose.runtime.service.cameras import camera_from_json
from edgepose.runtime.service.config import CABIN, Config
from edgepose.runtime.service.host import set_scheduler
from edgepose.runtime.service.protocol.line import BEAT_S, Beat, Failed, Line, Ready, Task

if TYPE_CHECKING:
    from edgepose.runtime.service.worker.adapters import Loader

_LIDAR_NICENESS = 5
_LOADING = threading.Lock()


def main(config_json: str, *lines: str) -> None:
    """Each of the `lines` is a camera's name, its calibration, and the descriptors of its socket and its pixels."""
    logging.basicConfig(format="edgepose: %(message)s")
    config = Config.from_json(config_json)
    cameras = {line.split()[0]: camera_from_json(line.split()[1]) for line in lines}
    # A JPEG's header could otherwise make OpenCV allocate gigabytes. It reads this limit when it is imported.
    os.environ["OPENCV_IO_MAX_IMAGE_PIXELS"] = str(max(camera.width * camera.height for camera in cameras.values()))
    sys.modules["scipy"] = None  # type: ignore[assignment]  # If it is installed, Numba loads it for nothing.
    from edgepose.runtime.estimators.start_up import take_over
    from edgepose.runtime.service.worker.adapters import Loader

    take_over()
    sys.setswitchinterval(5e-5)  # or one camera's thread could keep the other's waiting for 5 ms
    loader, memory = Loader(config), cache(lambda descriptor: mmap.mmap(int(descriptor), 0))
    for name, _, socket, pixels in map(str.split, lines):
        line = Line(int(socket), memory(pixels))
        threading.Thread(target=_serve, args=(config, loader, name, cameras[name], line)).start()
    threading.Event().wait()  # The watchdog ends this process, after it has read why a thread failed.


def _serve(config: Config, loader: "Loader", name: str, camera: Camera, line: Line) -> None:
    from edgepose.runtime.estimators.start_up import settle
    from edgepose.runtime.service.worker.adapters import measure_frame, numerics
    from edgepose.runtime.service.worker.networks import networks_of, provenance

    try:
        if name != CABIN and config.cabin:
            os.nice(_LIDAR_NICENESS)  # On Linux, this holds for the one thread, and for those that it starts.
        with _LOADING:
            estimator = loader.load(name, camera, lambda: line.send(Beat()))
        if name == CABIN and config.watchdog.realtime_priority > 1:
            set_scheduler(os.SCHED_FIFO, config.watchdog.realtime_priority - 1)
        settle()
        weights = tuple(provenance(*each) for each in networks_of(config, name))
        line.send(Ready(estimator.runs_on, numerics(), estimator.step_ms, weights))
        line.socket.settimeout(BEAT_S)
        while True:
            try:
                task = line.receive()
            except TimeoutError:
                line.send(Beat())
            else:
                assert isinstance(task, Task)
                line.send(measure_frame(estimator, task.frame, memoryview(line.pixels)[: task.size], task.request))
                estimator.work_ahead(task.request)
    except ConnectionError:
        os._exit(0)
    except EdgeposeError as error:
        line.send(Failed(str(error)[:2000]))
    except Exception as error:
        traceback.print_exc()
        line.send(Failed(f"{name}: {error!r}"[:2000]))
