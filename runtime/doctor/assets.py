"""Checks the networks, their caches and the map."""

from collections.abc import Iterator
from pathlib import Path

from edgepose.errors import EdgeposeError
from edgepose.models.manifest import read_graph
from edgepose.models.matcher import SHIPPED, Matcher
from edgepose.models.provider import PRECISIONS, Provider
from edgepose.models.session import engines_of, graph_encoding, installed_providers
from edgepose.runtime.doctor.board import is_jetson
from edgepose.runtime.doctor.finding import Finding
from edgepose.runtime.service.cameras import read_cameras
from edgepose.runtime.service.config import Config, Networks

_PREPARE = "Run `edgepose prepare CONFIG` as the service's user, with its NUMBA_CACHE_DIR and EDGEPOSE_CACHE."
_GPU_WHEEL = "Install onnxruntime-gpu in place of onnxruntime, as Jetson.md describes."


def check_assets(config: Config) -> Iterator[Finding]:
    yield (providers := _providers(config.networks.provider))
    yield (kernels := _kernels())
    if providers.level != "fault":
        yield from _matcher(config.lidar.model if config.lidar else None, config.networks)
    try:
        for name, camera in read_cameras(config).items():
            yield Finding(f"{name} camera", "ok", f"{camera.width}x{camera.height}, {camera.lens}")
    except EdgeposeError as error:
        yield Finding("camera", "fault", str(error), "Correct that file, or its path in the config.")
    if config.lidar and kernels.level != "fault":
        yield _map(config.lidar.map)


def _providers(wanted: Provider) -> Finding:
    installed = installed_providers()
    found = ", ".join(installed)
    if wanted not in (Provider.AUTO, *installed):
        return Finding("providers", "fault", f"{found}, but the config asks for {wanted.value}", _GPU_WHEEL)
    if is_jetson() and installed == [Provider.CPU]:
        return Finding("providers", "warning", "only the CPU, on a Jetson", _GPU_WHEEL)
    return Finding("providers", "ok", found)


def _kernels() -> Finding:
    try:
        from edgepose.kernels.zbuffer import draw_points
    except RuntimeError:
        return Finding("kernel cache", "fault", "Numba has no folder to write to", "Set NUMBA_CACHE_DIR to one.")
    folder = Path(draw_points.stats.cache_path)  # type: ignore[attr-defined]
    if not any(folder.glob("zbuffer.draw_points*.nbc")):
        return Finding("kernel cache", "warning", f"{folder} is cold, so the first start is slow", _PREPARE)
    return Finding("kernel cache", "ok", str(folder))


def _matcher(folder: Path | None, networks: Networks) -> Iterator[Finding]:
    try:
        if unbuilt := _unbuilt_engine(folder or SHIPPED, ("image", "map"), networks):
            yield unbuilt
        else:
            runs_on = Matcher(folder, networks.provider, networks.precision).runs_on
            yield Finding("matcher", "ok", f"gives its known answer on {runs_on}")
    except EdgeposeError as error:
        fix = "Install the model again. On TensorRT, also delete its engines and run `edgepose prepare CONFIG`."
        yield Finding("matcher", "fault", str(error), fix)


def _unbuilt_engine(folder: Path, names: tuple[str, ...], networks: Networks) -> Finding | None:
    """Loading such a model would build its engine, which takes minutes."""
    if networks.provider not in (Provider.AUTO, Provider.TENSORRT) or Provider.TENSORRT not in installed_providers():
        return None
    precision = networks.precision or PRECISIONS[Provider.TENSORRT][0]
    for name in names:
        engines = engines_of(read_graph(folder, name, graph_encoding(Provider.TENSORRT, precision))[0], precision)
        if not any(engines.glob("*.engine")):
            return Finding("engine cache", "fault", f"{engines} holds no engine", _PREPARE)
    return None


def _map(path: Path) -> Finding:
    from edgepose.maps.lidar_map import LidarMap

    try:
        with LidarMap(path) as lidar_map:
            for number in range(len(lidar_map.file)):
                lidar_map.file.read(number)
            return Finding("map", "ok", f"{lidar_map.file.point_count:,} points, and every checksum is right")
    except EdgeposeError as error:
        return Finding("map", "fault", str(error), "Copy the map again, or make it with `edgepose map build`.")
