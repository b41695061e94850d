"""The networks that a service's estimators use and share."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

from edgepose.models.manifest import read_manifest
from edgepose.models.matcher import matcher_graphs
from edgepose.models.network import Network
from edgepose.models.pair import FOR_A_CABIN, PairNetwork, pair_graphs
from edgepose.runtime.service.config import CABIN, LIDAR, Config, Networks


@cache
def pair_network(folder: Path | None, networks: Networks) -> PairNetwork:
    return PairNetwork(folder, networks.provider, networks.precision)


def pair_folders(config: Config) -> dict[str, Path | None]:
    """Of each camera that needs the pair network. None is the shipped one."""
    folders = dict[str, Path | None]({CABIN: config.cabin.model or FOR_A_CABIN} if config.cabin else {})
    return folders | ({LIDAR: config.lidar.keyframes_model} if config.lidar and config.lidar.keyframes else {})


def networks_of(config: Config, camera: str | None = None) -> Iterator[tuple[str, Network]]:
    """Those that its service loads, or that one camera's table names, each with a name."""
    if config.lidar and camera in (None, LIDAR):
        yield "matcher", matcher_graphs(config.lidar.model)
    for folder in {folder for name, folder in pair_folders(config).items() if camera in (None, name)}:
        yield "pair network", pair_graphs(folder)


def provenance(name: str, network: Network) -> str:
    """Where its weights are, what they were trained on, and their licence."""
    folder = network.parts[-1].folder
    manifest = read_manifest(folder)
    return f"the {name} is {folder.resolve()}, trained on {manifest.training_data}. Licence: {manifest.licence}"
