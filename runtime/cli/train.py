"""`edgepose train`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from edgepose.errors import EdgeposeError


def train(
    work: Annotated[Path, Option(help="Holds downloads, drives and the checkpoint. Run again to resume.")],
    out: Annotated[Path, Option(help="The model folder to write.")],
    steps: Annotated[int, Option(min=1)] = 29_000,
    streets: Annotated[int, Option(min=1, max=9999, help="How many streets to simulate.")] = 400,
    real_data: Annotated[bool, Option(help="Also fetch and use KITTI, which is non-commercial.")] = True,
    validate: Annotated[list[Path] | None, Option(help="A drive to report the loss on. May be repeated.")] = None,
) -> None:
    """Train, export and quantise the LiDAR matcher. The defaults make the shipped weights."""
    from edgepose.maps.drive import open_drives
    from edgepose.runtime.cli.output import progress_bars

    try:
        from edgepose.training.recipe import Recipe, train_matcher
    except ImportError as error:
        raise EdgeposeError(f"training needs {error.name}: install edgepose with its [train] extra") from error
    with open_drives(validate or []) as drives, progress_bars() as progress:
        train_matcher(Recipe(steps, streets, real_data), work, out, drives, progress)
    print(f"Wrote the model to {out}")
