"""`edgepose train`"""

from enum import Enum
from pathlib import Path
from typing import Annotated

from typer import Option

from edgepose.errors import needing_extra
from edgepose.models.rotation_form import RotationForm
from edgepose.runtime.tools.cli.options import AlongRayOption, DepthUnitOption, StreamOption


class Network(str, Enum):
    MATCHER = "matcher"
    PAIR = "pair"


# Steps, and simulated places.
_FROM_SCRATCH = {Network.MATCHER: (14_000, 240), Network.PAIR: (9_000, 400)}
_ADAPTING = {Network.MATCHER: (1_000, 30), Network.PAIR: (500, 30)}


def train(
    work: Annotated[Path, Option(help="Holds downloads, drives and the checkpoint. Run again to resume.")],
    out: Annotated[Path, Option(help="The model folder to write.")],
    network: Annotated[Network, Option(help="The LiDAR matcher, or the pair network.")] = Network.MATCHER,
    drive: Annotated[
        list[Path] | None, Option(help="Your own drive or cabin, to adapt the shipped weights to. May be repeated.")
    ] = None,
    real_data: Annotated[bool, Option(help="Use non-commercial data, or weights trained on it.")] = True,
    further: Annotated[bool, Option("--further", help="Train the shipped matcher on, not a new one.")] = False,
    steps: Annotated[int | None, Option(min=1, help="The length of the run.")] = None,
    streets: Annotated[int | None, Option(min=1, max=9999, help="How many to simulate, for the matcher.")] = None,
    cabins: Annotated[int | None, Option(min=1, max=9999, help="How many to simulate, for the pair.")] = None,
    form: Annotated[RotationForm, Option(help="How the pair's head gives a rotation.")] = RotationForm.QUATERNION,
    validate: Annotated[list[Path] | None, Option(help="A drive to report the matcher's loss on.")] = None,
    stream: StreamOption = None,
    depth_unit: DepthUnitOption = 0.001,
    along_ray: AlongRayOption = False,
) -> None:
    """Train, export and quantise a network."""
    from edgepose.maps.drive import open_drives
    from edgepose.maps.readers.depth_files import DepthFormat
    from edgepose.models.matcher import SHIPPED, SHIPPED_SIM
    from edgepose.runtime.tools.cli.output import progress_bars
    from edgepose.runtime.tools.cli.trial_report import print_comparison

    with needing_extra("train", "training"):
        from edgepose.training.pair.recipe import PairRecipe, train_pair
        from edgepose.training.recipe import Recipe, train_matcher
    usual_steps, places = (_ADAPTING if drive else _FROM_SCRATCH)[network]
    with open_drives(validate or []) as drives, progress_bars() as progress:
        if network is Network.PAIR:
            depth_format = DepthFormat(depth_unit, along_ray)
            recipe = PairRecipe(steps or usual_steps, cabins or places, real_data, form, drive or (), depth_format)
            train_pair(recipe, work, out, progress)
        else:
            streets_recipe = Recipe(steps or usual_steps, streets or places, real_data, drive or (), stream, further)
            for held_out in train_matcher(streets_recipe, work, out, drives, progress):
                print_comparison(held_out, SHIPPED if real_data else SHIPPED_SIM, out, progress)
    print(f"Wrote the model to {out}")
