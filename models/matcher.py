"""The cross-modal matcher: describes an image and a view of the map, so that their features can be correlated."""

from os import PathLike
from pathlib import Path

from edgepose.kernels.arrays import Floats
from edgepose.kernels.lidar.channels import map_channels
from edgepose.kernels.lidar.patches import COARSE, FINE, LEVELS, Level
from edgepose.kernels.lidar.zbuffer import MapView
from edgepose.models.decision import Decision
from edgepose.models.manifest import graph_names, read_decision
from edgepose.models.network import Network
from edgepose.models.provider import Precision, Provider
from edgepose.models.session import Part

SHIPPED = Path(__file__).parent / "weights" / "matcher"
SHIPPED_SIM = SHIPPED.with_name("matcher-sim")  # trained on no real data
SIZE_MULTIPLE_PX = 16  # of an image's sides: the towers halve them four times
DECISIONS = ("lidar", "lidar-narrow")  # their names in a manifest
IMAGE_FINE = "image-fine"  # the image's tower without its coarse head, which older folders lack
_IMAGE_SIZES = ((16, 16), (192, 608), (448, 1056))
_MAP_SIZES = ((16, 16), (96, 304), (256, 640))  # It is drawn at half the image's size, with a margin for a search.

Features = dict[Level, Floats]  # (rows, columns, channels) at each level


def map_graph(level: Level) -> str:
    """A stage needs one level of the map, so each has its own graph."""
    return f"map-{level.name}"


def matcher_folder(given: str | PathLike[str] | None) -> Path:
    folder = Path(given or SHIPPED)
    return SHIPPED_SIM if folder.name == "@sim" else folder


def matcher_graphs(given: str | PathLike[str] | None) -> Network:
    folder = matcher_folder(given)
    maps = [Part(folder, map_graph(level), _MAP_SIZES) for level in LEVELS]
    images = ["image", *({IMAGE_FINE} & graph_names(folder))]
    return Network([*(Part(folder, name, _IMAGE_SIZES) for name in images), *maps])


def matcher_decisions(folder: Path) -> list[Decision]:
    """Until they are fitted for a folder's own weights, it gets stricter ones."""
    return [read_decision(folder, name) or _shipped_decision(name).stricter() for name in DECISIONS]


def _shipped_decision(name: str) -> Decision:
    decision = read_decision(SHIPPED, name)
    assert decision is not None
    return decision


class Matcher:
    def __init__(
        self,
        folder: str | PathLike[str] | None = None,
        provider: Provider | str = Provider.AUTO,
        precision: Precision | str | None = None,
    ) -> None:
        """From a model folder, or with the shipped weights. `@sim` names those from simulation alone."""
        self.folder = matcher_folder(folder)
        sessions = {session.part.name: session for session in matcher_graphs(folder).open(provider, precision)}
        self._image, self._maps = sessions["image"], {level: sessions[map_graph(level)] for level in LEVELS}
        self._images = {COARSE: self._image, FINE: sessions.get(IMAGE_FINE, self._image)}
        self.decisions = matcher_decisions(self.folder)
        self.provider = self._image.provider

    @property
    def runs_on(self) -> str:
        """Such as `cpu (int8)`."""
        return str(self._image)

    def describe_channels(self, channels: Floats, deepest: Level) -> Features:
        """An image's features at that level and the finer ones, and perhaps at the others."""
        outputs = self._images[deepest].run(channels[None])
        return {level: output[0] for level, output in zip(LEVELS, outputs, strict=False)}

    def describe_map(self, view: MapView, level: Level) -> Floats:
        return self._maps[level].run(map_channels(view)[None])[0][0]
