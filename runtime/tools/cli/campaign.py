"""`edgepose campaign`"""

from contextlib import ExitStack
from dataclasses import asdict
from fnmatch import fnmatchcase
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from edgepose.errors import EdgeposeError
from edgepose.models.provider import Provider
from edgepose.runtime.tools.cli.options import JsonOption, ModelOption, PrecisionOption, ProviderOption, check_outputs

if TYPE_CHECKING:
    from edgepose.runtime.tools.campaign.faults import Fault
    from edgepose.runtime.tools.campaign.runs import Run


def campaign(
    drives: Annotated[
        list[Path] | None,
        Argument(
            help="Drives, or NAME for the rig NAME.CAMERA, or @car or @rig for a simulated one. By default, those two."
        ),
    ] = None,
    only: Annotated[list[str] | None, Option(help="Faults to run, such as 'wheels-*'. It may be repeated.")] = None,
    rounds: Annotated[int, Option(min=1, max=100, help="Runs of each fault on each drive, at other times.")] = 1,
    seed: Annotated[int, Option(min=0, help="Of the first round.")] = 0,
    work: Annotated[
        Path | None, Option(help="A folder in which to keep the simulated drives for the next time.")
    ] = None,
    details: Annotated[Path | None, Option(help="JSON lines to write: every pose's error and bound.")] = None,
    model: ModelOption = None,
    provider: ProviderOption = Provider.AUTO,
    precision: PrecisionOption = None,
    json: JsonOption = False,
) -> None:
    """Put faults into the sensors, calibrations and maps of drives with known poses, and replay them."""
    from edgepose.maps.atomic import write_bytes
    from edgepose.maps.drive import open_drives, rig_folders
    from edgepose.models.matcher import Matcher
    from edgepose.runtime.estimators.start_up import take_over
    from edgepose.runtime.tools.campaign.course import course_of
    from edgepose.runtime.tools.campaign.driving import Driver
    from edgepose.runtime.tools.campaign.runs import runs_on
    from edgepose.runtime.tools.cli.output import progress_bars, to_json
    from edgepose.runtime.tools.cli.simulated import SIMULATED, simulated

    faults, paths, runs = _chosen(only or ["*"]), drives or list(map(Path, SIMULATED)), list["Run"]()
    check_outputs([details], [])
    take_over()
    matcher = Matcher(model, provider, precision)
    with ExitStack() as stack:
        progress, folder = stack.enter_context(progress_bars()), work or Path(stack.enter_context(TemporaryDirectory()))
        rigs = [rig_folders(simulated(str(path), folder) if str(path) in SIMULATED else path) for path in paths]
        courses = [
            course_of(path.resolve().name, dict(zip(rig, stack.enter_context(open_drives(rig.values())), strict=True)))
            for path, rig in zip(paths, rigs, strict=True)
        ]
        task = progress.add_task("Replaying", total=len(courses) * rounds * len(faults))
        while courses:  # Its images go with it.
            course = courses.pop(0)
            for number in range(seed, seed + rounds):
                for run in runs_on(course, faults, number, Driver(matcher)):
                    runs.append(run)
                    progress.advance(task)
    if details:
        lines = (_named(run) | {"since_s": said.stamp - run.begin} | asdict(said) for run in runs for said in run.said)
        write_bytes(details, "".join(to_json(line) + "\n" for line in lines).encode())
    _report(runs, json)


def _chosen(patterns: list[str]) -> list["Fault"]:
    from edgepose.runtime.tools.campaign.faults import FAULTS

    for pattern in patterns:
        if not any(fnmatchcase(fault.name, pattern) for fault in FAULTS):
            raise EdgeposeError(f"--only: no fault is called {pattern}; there are {', '.join(f.name for f in FAULTS)}")
    return [fault for fault in FAULTS if any(fnmatchcase(fault.name, pattern) for pattern in patterns)]


def _named(run: "Run") -> dict[str, object]:
    return {"drive": run.drive, "fault": run.fault.name, "seed": run.seed}


def _report(runs: list["Run"], json: bool) -> None:
    from edgepose.runtime.tools.campaign.tally import Tally, failures_of
    from edgepose.runtime.tools.cli.output import print_markdown, to_json

    names = dict.fromkeys(run.fault.name for run in runs)
    tallies = {name: Tally.of([run for run in runs if run.fault.name == name]) for name in names}
    sound = [run for run in runs if run.fault.name == "sound"]
    drives = {run.drive: Tally.of([each for each in sound if each.drive == run.drive]) for run in sound}
    failed = [(run, failures) for run in runs if (failures := failures_of(run))]
    if json:
        listed = [_named(run) | {"failures": failures} for run, failures in failed]
        print(to_json({"faults": tallies, "all": Tally.of(runs), "sound_drives": drives, "failed": listed}))
        return
    rows = {f"sound: {name}": tally for name, tally in drives.items()} | tallies | {"all": Tally.of(runs)}
    print_markdown("Fault", {name: tally.cells() for name, tally in rows.items()})
    for run, found in failed:
        print(f"{run.drive} --only {run.fault.name} --seed {run.seed}: {'; '.join(found)}")
