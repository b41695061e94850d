"""The pair network: from two views' features to their rough relative pose, their matches, and what each one shows."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from edgepose.kernels.arrays import Floats
from edgepose.kernels.geometry.pose import Pose
from edgepose.models.backbone import Backbone, backbone_part
from edgepose.models.network import Network
from edgepose.models.provider import Precision, Provider
from edgepose.models.session import Part

SHIPPED = Path(__file__).parent / "weights" / "pair"
SHIPPED_SIM = SHIPPED.with_name("pair-sim")
FOR_A_CABIN = SHIPPED_SIM  # These know dark cabins better, and the others real rooms and streets.


@dataclass(frozen=True)
class Proposal:
    first_from_second: Pose  # the mean of both directions' answers
    bearings: Floats  # (patches, 3): where the second view sees each patch of the first
    trust: Floats  # (patches,), from 0 to 1
    log_size: Floats  # on half patches of the first view: the log of a patch's width in metres
    rigid: Floats  # there too: how likely it is to be neither a person, nor luggage, nor a window


def pair_folder(given: str | PathLike[str] | None) -> Path:
    folder = Path(given or SHIPPED)
    return SHIPPED_SIM if folder.name == "@sim" else folder


def pair_graphs(given: str | PathLike[str] | None) -> Network:
    return Network([backbone_part(), Part(pair_folder(given), "pair")])


class PairNetwork:
    def __init__(
        self,
        folder: str | PathLike[str] | None = None,
        provider: Provider | str = Provider.AUTO,
        precision: Precision | str | None = None,
    ) -> None:
        """From a model folder, or with the shipped weights. `@sim` names those from simulation alone.

        It needs `edgepose models fetch` to have run.
        """
        backbone, self._session = pair_graphs(folder).open(provider, precision)
        self.folder, self.backbone = pair_folder(folder), Backbone(backbone)

    @property
    def runs_on(self) -> str:
        return str(self._session)

    def propose(self, first: Floats, second: Floats) -> Proposal:
        """Each view is its features, with its `Canvas.lens` as four more channels."""
        rotations, directions, lengths, matches, scene = self._session.run(np.stack([first, second]))
        one, two = (Pose(rotations[i].astype(float), (directions[i] * lengths[i]).astype(float)) for i in range(2))
        halfway = two.moved(two.step_to(one.inverse()) / 2)
        pose = Pose.from_quaternion(halfway.position, halfway.quaternion)
        return Proposal(
            pose, matches[0, :, :3], matches[0, :, 3], scene[0, 0], 1 / (1 + np.exp(-scene[0, 1].clip(-30)))
        )
