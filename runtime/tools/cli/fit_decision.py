"""`edgepose fit-decision`"""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import Argument, Option


def fit_decision(
    model: Annotated[Path, Argument(help="A model folder. Its manifest gets the decisions.")],
    drives: Annotated[list[Path] | None, Argument(help="Real drives to fit on, beside simulated ones.")] = None,
    work: Annotated[Path | None, Option(help="Keeps a matcher's simulated streets for the next run.")] = None,
    images: Annotated[int | None, Option(min=50, max=100_000, help="How many to try. Each gives several fits.")] = None,
) -> None:
    """Fit the chance that a pose is wrong, and its covariance, for a model's own weights."""
    from edgepose.maps.drive import open_drives
    from edgepose.models.manifest import graph_names
    from edgepose.runtime.tools.cli.output import progress_bars
    from edgepose.training import lidar_decision, pair_decision

    is_pair = model.name != "@sim" and "pair" in graph_names(model)
    with TemporaryDirectory() as scratch, open_drives(drives or []) as real, progress_bars() as progress:
        if is_pair:
            tally = pair_decision.fit_pair_decision(model, real, progress, images or pair_decision.IMAGES)
        else:
            count = images or lidar_decision.IMAGES
            tally = lidar_decision.fit_lidar_decisions(model, real, work or Path(scratch), progress, count)
    print(f"Fitted on {tally.right} right poses and {tally.wrong} wrong ones.")
    print(f"It accepts {tally.right_accepted} of the right ones, and {tally.wrong_accepted} of the wrong.")
