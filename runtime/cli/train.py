"""`edgepose train`"""

from enum import Enum
from pathlib import Path
from typing import Annotated

from typer import Option

from edgepose.errors import EdgeposeError
from edgepose.models.rotation_form import RotationForm


class Network(str, Enum):
    MATCHER = "matcher"
    PAIR = "pair"


def train(
    work: Annotated[Path, Option(help="Holds downloads, drives and the checkpoint. Run again to resume.")],
    out: Annotated[Path, Option(help="The model folder to write.")],
    network: Annotated[Network, Option(help="The LiDAR matcher, or the pair network.")] = Network.MATCHER,
    steps: Annotated[
        int | None, Option(min=1, help="By default, 29,000 for the matcher and 9,000 for the pair.")
    ] = None,
    streets: Annotated[int, Option(min=1, max=9999, help="How many streets to simulate, for the matcher.")] = 400,
    cabins: Annotated[int, Option(min=1, max=9999, help="How many cabins to simulate, for the pair.")] = 400,
    form: Annotated[RotationForm, Option(help="How the pair's head gives a rotation.")] = RotationForm.QUATERNION,
    real_data: Annotated[bool, Option(help="Also fetch and use real data, which is non-commercial.")] = True,
    validate: Annotated[
        list[Path] | None, Option(help="A drive to report the matcher's loss on. May be repeated.")
    ] = None,
) -> None:
    """Train, export and quantise a network. The defaults make the shipped weights."""
    from edgepose.maps.drive import open_drives
    from edgepose.runtime.cli.output import progress_bars

    try:
        from edgepose.training.pair.recipe import PairRecipe, train_pair
        from edgepose.training.recipe import Recipe, train_matcher
    except ImportError as error:
        raise EdgeposeError(f"training needs {error.name}: install edgepose with its [train] extra") from error
    with open_drives(validate or []) as drives, progress_bars() as progress:
        if network is Network.PAIR:
            train_pair(PairRecipe(steps or 9_000, cabins, real_data, form), work, out, progress)
        else:
            train_matcher(Recipe(steps or 29_000, streets, real_data), work, out, drives, progress)
    print(f"Wrote the model to {out}")
