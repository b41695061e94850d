"""Checks the networks, their caches and the map."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from edgepose.errors import EdgeposeError
from edgepose.kernels.cache import kernel_folder
from edgepose.models.backbone import has_backbone
from edgepose.models.matcher import matcher_graphs
from edgepose.models.network import Network
from edgepose.models.pair import pair_graphs
from edgepose.models.provider import Provider
from edgepose.models.session import installed_providers
from edgepose.runtime.service.cameras import read_cameras
from edgepose.runtime.service.config import Config, Networks
from edgepose.runtime.service.last_pose import read_last_pose
from edgepose.runtime.service.worker.networks import networks_of, pair_folders
from edgepose.runtime.tools.doctor.board import is_jetson
from edgepose.runtime.tools.doctor.finding import Finding, Level

_PREPARE = "Run `edgepose prepare CONFIG` as the service's user, with its NUMBA_CACHE_DIR and EDGEPOSE_CACHE."
_ROOM = "Set NUMBA_CACHE_DIR to a writable folder with room."
_KERNELS_BYTES = 10 << 20
_GPU_WHEEL = "Install onnxruntime-gpu in place of onnxruntime, as Jetson.md describes."


def check_assets(config: Config) -> Iterator[Finding]:
    yield (providers := _providers(config.networks.provider))
    yield _kernels(config)
    if providers.level != "fault":
        yield from _models(config)
    try:
        for name, camera in read_cameras(config).items():
            yield Finding(f"{name} camera", "ok", f"{camera.width}x{camera.height}, {camera.lens}")
    except EdgeposeError as error:
        yield Finding("camera", "fault", str(error), "Correct that file, or its path in the config.")
    if config.lidar:
        yield _map(config.lidar.map)
        if config.lidar.keyframes:
            yield _keyframes(config.lidar.keyframes)
        if config.lidar.last_pose:
            yield _last_pose(config.lidar.last_pose)


def _providers(wanted: Provider) -> Finding:
    installed = installed_providers()
    found = ", ".join(installed)
    if wanted not in (Provider.AUTO, *installed):
        return Finding("providers", "fault", f"{found}, but the config asks for {wanted.value}", _GPU_WHEEL)
    if is_jetson() and installed == [Provider.CPU]:
        return Finding("providers", "warning", "only the CPU, on a Jetson", _GPU_WHEEL)
    return Finding("providers", "ok", found)


def _kernels(config: Config) -> Finding:
    folder, needed = kernel_folder(), ["lidar"] * bool(config.lidar) + ["pair"] * bool(pair_folders(config))
    names = folder.names()
    is_warm = names and all(any(name.startswith(f"edgepose.kernels.{each}.") for name in names) for each in needed)
    existing = _nearest_existing(folder.path)
    if os.access(existing, os.W_OK) and shutil.disk_usage(existing).free < _KERNELS_BYTES:
        found = f"{existing} is on a full disk, so kernels that it lacks are compiled at each start"
        return Finding("kernel cache", "warning" if is_warm else "fault", found, _ROOM)
    if damaged := folder.damaged():
        return Finding("kernel cache", "warning", f"{damaged[0]} is damaged, so the next start is slow", _PREPARE)
    if is_warm:
        return Finding("kernel cache", "ok", str(folder.path))
    if not os.access(existing, os.W_OK):
        return Finding("kernel cache", "fault", f"{existing} is read-only, so each start compiles the kernels", _ROOM)
    return Finding("kernel cache", "warning", f"{folder.path} is cold, so the first start is slow", _PREPARE)


def _nearest_existing(folder: Path) -> Path:
    return next(path for path in (folder, *folder.absolute().parents) if os.access(path, os.F_OK))


def _last_pose(path: Path) -> Finding:
    folder = _nearest_existing(path.resolve().parent)
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        fix = "Name a file in a folder that the service's user may write to."
        return Finding("last pose", "warning", f"{folder} is not a writable folder, so no pose is kept", fix)
    try:
        kept = read_last_pose(path)
    except EdgeposeError as error:
        return Finding("last pose", "warning", str(error), "The service starts without it, and then replaces it.")
    return Finding("last pose", "ok", "({:.1f}, {:.1f}, {:.1f})".format(*kept.position) if kept else "none yet")


def _models(config: Config) -> Iterator[Finding]:
    if not has_backbone() and (pair_folders(config) or not config.lidar):
        level: Level = "fault" if config.cameras else "warning"
        yield Finding("backbone", level, "missing, and only LiDAR works without it", "Run `edgepose models fetch`.")
    if not config.cameras:
        yield _network("matcher", matcher_graphs(None), config.networks)
        if has_backbone():
            yield _network("pair network", pair_graphs(None), config.networks)
    with suppress(EdgeposeError):  # for want of the backbone
        for name, network in networks_of(config):
            yield _network(name, network, config.networks)


def _network(check: str, network: Network, wanted: Networks) -> Finding:
    try:
        provider, precision = network.settings(wanted.provider, wanted.precision)[0]
        if provider is Provider.TENSORRT and (folder := network.unbuilt_engines(precision)):
            return Finding("engine cache", "fault", f"{folder} holds no whole engine", _PREPARE)
        return Finding(check, "ok", f"gives its known answer on {network.open(wanted.provider, wanted.precision)[0]}")
    except EdgeposeError as error:
        fix = "Install or fetch the model again. On TensorRT, leave `precision` out, and run `edgepose prepare CONFIG`."
        return Finding(check, "fault", str(error), fix)


def _map(path: Path) -> Finding:
    from edgepose.maps.store.lidar_map import LidarMap

    try:
        with LidarMap(path) as lidar_map:
            for number in range(len(lidar_map.file)):
                lidar_map.file.read(number)
            return Finding("map", "ok", f"{lidar_map.file.point_count:,} points, and every checksum is right")
    except EdgeposeError as error:
        return Finding("map", "fault", str(error), "Copy the map again, or make it with `edgepose map build`.")


def _keyframes(path: Path) -> Finding:
    from edgepose.maps.store.keyframe_file import Keyframes

    try:
        with Keyframes(path) as keyframes:
            for number in range(len(keyframes)):
                keyframes.record(number)
            return Finding("keyframes", "ok", f"{len(keyframes):,}, and every checksum is right")
    except EdgeposeError as error:
        return Finding(
            "keyframes", "fault", str(error), "Copy them again, or make them with `edgepose keyframes build`."
        )
