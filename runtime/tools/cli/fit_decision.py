"""`edgepose fit-decision`"""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import Argument, Option


def fit_decision(
    model: Annotated[Path, Argument(help="A model folder. Its manifest gets the decisions.")],
    drives: Annotated[
        list[Path] | None, Argument(help="Real drives to fit a matcher's on, beside simulated ones.")
    ] = None,
    work: Annotated[Path | None, Option(help="Keeps the simulated streets for the next run.")] = None,
    images: Annotated[int | None, Option(min=50, max=100_000, help="How many to try. Each gives about 9 fits.")] = None,
) -> None:
    """Fit the chance that a pose is wrong, and its covariance, for a model's own weights."""
    from edgepose.maps.drive import open_drives
    from edgepose.runtime.tools.cli.output import progress_bars
    from edgepose.training.lidar_decision import IMAGES, fit_lidar_decisions

    with TemporaryDirectory() as scratch, open_drives(drives or []) as real, progress_bars() as progress:
        tally = fit_lidar_decisions(model, real, work or Path(scratch), progress, images or IMAGES)
    print(f"Fitted on {tally.right} right poses and {tally.wrong} wrong ones.")
    print(f"It accepts {tally.right_accepted} of the right ones, and {tally.wrong_accepted} of the wrong.")
