"""`edgepose demo`"""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import Option

from edgepose.models.provider import Provider
from edgepose.runtime.tools.cli.options import ModelOption, PrecisionOption, ProviderOption


def demo(
    picture: Annotated[Path, Option(help="Where to save the map over an image.")] = Path("edgepose-demo.png"),
    seed: Annotated[int, Option(min=0, max=999_999, help="Which street. None of these was trained on.")] = 7,
    frames: Annotated[int, Option(min=1, max=300)] = 40,
    publish: Annotated[
        str | None, Option(help="Run the whole service until stopped, with poses on this endpoint.")
    ] = None,
    rig: Annotated[bool, Option("--rig", help="Six cameras with odometry, and the vehicle's state.")] = False,
    model: ModelOption = None,
    provider: ProviderOption = Provider.AUTO,
    precision: PrecisionOption = None,
) -> None:
    """Map a simulated street, drive through it, and localise the camera."""
    if publish is not None:
        from edgepose.runtime.service.config import Networks, under_key
        from edgepose.runtime.tools.cli.demo_service import publish_demo
        from edgepose.sim.shuttle import Shuttle

        with under_key("--precision"):
            networks = Networks(provider, precision)
        publish_demo(publish, Shuttle(seed, frames), rig, model, networks)
        return
    if rig:
        from edgepose.runtime.tools.cli.demo_rig import demo_rig

        demo_rig(picture, seed, frames, model, provider, precision)
        return

    from edgepose.maps.atomic import check_writable
    from edgepose.maps.drive import read_drive, write_drive
    from edgepose.maps.readers.image_files import write_image
    from edgepose.models.matcher import Matcher
    from edgepose.runtime.tools.cli.output import explain, progress_bars
    from edgepose.runtime.tools.cli.trial_report import print_report, run_trials
    from edgepose.runtime.tools.report.overlay import before_and_after
    from edgepose.sim import drives
    from edgepose.sim.street import make_street

    check_writable(picture)
    matcher, street = Matcher(model, provider, precision), make_street(seed, frames * drives.METRES_A_FRAME)
    explain("Simulating a street. The first run also compiles the kernels, which takes a while.")
    with TemporaryDirectory() as scratch, progress_bars() as progress:
        sweeps = progress.track(list(drives.survey(street, seed)), description="Mapping")
        shots = progress.track(drives.drive(street, seed, frames), frames, description="Driving")
        write_drive(Path(scratch), sweeps, drives.CAMERA, shots)
        drive = read_drive(Path(scratch))
        explain(f"Localising {frames} frames on {matcher.runs_on}.")
        report = run_trials(drive, [], matcher, 1, True, progress)
        shown = before_and_after(drive, matcher)
    print(f"Simulated street {seed}, on {matcher.runs_on}")
    print_report(report)
    write_image(picture, shown)
    print(f"The map over the first image, before and after: {picture}")
