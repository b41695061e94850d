"""`edgepose demo --rig`: six simulated cameras through the service's tracker, on a simulated clock."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from edgepose.maps.atomic import check_writable
from edgepose.maps.drive import read_drive, rig_folders
from edgepose.maps.readers.image_files import write_image
from edgepose.models.matcher import Matcher
from edgepose.models.provider import Precision, Provider
from edgepose.runtime.tools.bench.rig import simulated_rig
from edgepose.runtime.tools.campaign.driving import Driver, Said
from edgepose.runtime.tools.cli.output import explain, print_markdown
from edgepose.runtime.tools.report.overlay import before_and_after


def demo_rig(
    picture: Path, seed: int, frames: int, model: Path | None, provider: Provider, precision: Precision | None
) -> None:
    check_writable(picture)
    matcher = Matcher(model, provider, precision)
    explain("Simulating six cameras. The first run also compiles the kernels, which takes a while.")
    with TemporaryDirectory() as scratch:
        course = simulated_rig(stem := Path(scratch, "rig"), seed, frames)
        said = Driver(matcher).drive(course)
        shown = before_and_after(read_drive(next(iter(rig_folders(stem).values()))), matcher)
    print(f"Simulated rig {seed}, on a map from another day, on {matcher.runs_on}")
    rows = {name or "state": [each for each in said if each.camera == name] for name in (*course.streams, None)}
    print_markdown("Topic", {name: _cells(each) for name, each in rows.items()})
    write_image(picture, shown)
    print(f"The map over the first image, before and after: {picture}")


def _cells(said: list[Said]) -> dict[str, str]:
    """Of a camera's measured poses, or of the states."""
    posed = [(each.error_m, each.error_deg, each.protection_m) for each in said if each.is_measured or not each.camera]
    metres, degrees, bound_m = np.median(posed or [(np.nan, np.nan, np.nan)], axis=0)
    return {
        "Poses": f"{len(posed)} of {len(said)}",
        "Median error": f"{metres:.2f} m, {degrees:.2f} deg" if posed else "-",
        "protection_m": f"{bound_m:.2f}" if posed else "-",
    }
