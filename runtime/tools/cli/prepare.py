"""`edgepose prepare`"""

import time
from typing import TYPE_CHECKING

from edgepose.errors import EdgeposeError, blame
from edgepose.models.provider import Provider
from edgepose.runtime.tools.cli.options import ConfigArgument

if TYPE_CHECKING:
    from edgepose.models.network import Network
    from edgepose.runtime.service.config import Networks


def prepare(config: ConfigArgument) -> None:
    """Compile the kernels and build the engines that a service needs, so that it starts at once.

    On TensorRT, unless the config names a precision, it keeps the fastest that gives the right answers.
    """
    from edgepose.kernels.cache import kernel_folder
    from edgepose.runtime.service.cameras import read_cameras
    from edgepose.runtime.service.config import KeyedError, read_config, under_key
    from edgepose.runtime.service.worker.adapters import Loader
    from edgepose.runtime.service.worker.networks import networks_of

    settings = read_config(config)
    for file in kernel_folder().damaged():  # Those that this service does not need would otherwise stay.
        with blame(file):
            file.unlink(missing_ok=True)
    with blame(config, KeyedError):
        cameras, loader = read_cameras(settings), Loader(settings)
        with under_key("networks"):
            for name, network in networks_of(settings):
                _build_engines(name, network, settings.networks)
        for name, camera in cameras.items():
            start = time.monotonic()
            estimator = loader.load(name, camera)
            if fault := kernel_folder().fault:
                raise EdgeposeError(f"{fault}; make room there, or set NUMBA_CACHE_DIR to another folder")
            print(f"{name} is ready on {estimator.runs_on}, after {time.monotonic() - start:.1f} s")


def _build_engines(name: str, network: "Network", wanted: "Networks") -> None:
    if network.settings(wanted.provider, wanted.precision)[0][0] is not Provider.TENSORRT:
        return
    for trial in () if wanted.precision else network.tune():
        print(f"{name} on tensorrt ({trial.precision.value}): {trial.fault or f'right, in {trial.run_ms:.2f} ms'}")
    used = network.open(wanted.provider, wanted.precision)[0]
    if used.provider is Provider.TENSORRT and (folder := network.unbuilt_engines(used.precision)):
        raise EdgeposeError(f"{folder}: the engine could not be kept; is that disk full?")
