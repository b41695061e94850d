"""`edgepose bench`"""

from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from edgepose.errors import EdgeposeError, blame
from edgepose.models.provider import Precision, Provider
from edgepose.runtime.tools.bench.parts import Part
from edgepose.runtime.tools.cli.options import JsonOption, OptionalCameraOption, StreamOption, check_outputs

if TYPE_CHECKING:
    from edgepose.maps.drive import Drive

OVER_BUDGET = 3  # as the exit status
_LEAST_FRAMES = 8


def bench(
    budget: Annotated[
        list[str] | None,
        Option(help="MS for each frame's p99, or ROW=MS. Exit with 3 if it is missed. May be repeated."),
    ] = None,
    peers: Annotated[bool, Option("--peers", help="Also time other libraries on the same inputs.")] = False,
    only: Annotated[list[Part] | None, Option(case_sensitive=False, help="Time this alone. May be repeated.")] = None,
    provider: Annotated[Provider | None, Option(case_sensitive=False, help="By default, each that is present.")] = None,
    precision: Annotated[Precision | None, Option(case_sensitive=False, help="By default, each.")] = None,
    drive: Annotated[Path | None, Option(help="Your own drive, rig or recording, in place of a simulated one.")] = None,
    map: Annotated[Path | None, Option(help="Its map. By default, the one in its folder.")] = None,
    poses: Annotated[Path | None, Option(help="Its true poses. By default, truth.txt in its folder.")] = None,
    camera: OptionalCameraOption = None,
    stream: StreamOption = None,
    frames: Annotated[
        int, Option(min=_LEAST_FRAMES, max=1000, help="How many to simulate, or take from the drive.")
    ] = 80,
    rounds: Annotated[int, Option(min=1, max=1000, help="Runs over those frames.")] = 3,
    width: Annotated[int | None, Option(min=480, max=5000, help="Of the simulated images, in pixels.")] = None,
    seed: Annotated[int, Option(min=0, max=999_999, help="Which street and cabin. None was trained on.")] = 7,
    out: Annotated[Path | None, Option(help="Write the result as JSON.")] = None,
    plot: Annotated[Path | None, Option(help="Draw every frame's latency, as a .png or .jpg.")] = None,
    compare: Annotated[Path | None, Option(help="An earlier --out, to show what has changed.")] = None,
    json: JsonOption = False,
) -> None:
    """Time every estimator on this machine. It needs no data and no network."""
    import msgspec

    from edgepose.maps.atomic import write_bytes
    from edgepose.maps.drive import rig_folders
    from edgepose.maps.readers.image_files import write_image
    from edgepose.runtime.tools.bench.budget import misses, parse_budget
    from edgepose.runtime.tools.bench.plan import Plan, run_plan
    from edgepose.runtime.tools.bench.plot import plot_latencies
    from edgepose.runtime.tools.bench.results import read_result
    from edgepose.runtime.tools.bench.rig import read_rig
    from edgepose.runtime.tools.cli.bench_report import comparison, print_result, show
    from edgepose.runtime.tools.cli.output import explain, progress_bars

    budgets, earlier = [parse_budget(text) for text in budget or []], read_result(compare) if compare else None
    if drive is None and (map or poses or camera or stream):
        raise EdgeposeError("--map, --poses, --camera and --stream describe a --drive; name that too")
    if plot and plot.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise EdgeposeError(f"{plot}: name a .png or a .jpg file")
    check_outputs(
        [out, plot], [drive, map, poses, camera, *(drive.glob("*.*") if drive else ()), drive and drive / "map"]
    )
    plan = Plan(only or list(Part), provider, precision, peers, frames, rounds, seed, width)
    explain("This takes some minutes. Leave the machine otherwise idle.")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        views = list(rig_folders(drive).values()) if drive and not (map or poses or camera or stream) else []
        rig = read_rig(drive, seed) if drive and len(views) > 1 else None
        first = views[0] if rig else drive
        own = _own_drive(first, map, poses, camera, stream, frames, folder / "own") if first else None
        result = run_plan(plan, own, rig, folder, stack.enter_context(progress_bars()))

    if json:
        print(msgspec.json.encode(result).decode())
    else:
        print_result(result)
    if out:
        write_bytes(out, msgspec.json.encode(result))
    if plot:
        write_image(plot, plot_latencies(result.rows))
    if earlier:
        show(comparison(result, earlier), stderr=json)
    if budgets:
        settings = dict.fromkeys(row.runs_on for row in result.rows) or {"this machine": None}
        missed = {each: list(misses(budgets, [row for row in result.rows if row.runs_on == each])) for each in settings}
        for runs_on, faults in missed.items():
            explain(f"On {runs_on}, the budget is " + (f"missed: {'; '.join(faults)}." if faults else "kept."))
        if all(missed.values()):
            raise Exit(OVER_BUDGET)


def _own_drive(
    path: Path, map: Path | None, poses: Path | None, camera: Path | None, stream: str | None, frames: int, folder: Path
) -> "Drive":
    """A copy of its first posed frames."""
    from dataclasses import replace

    from edgepose.maps.drive import TRUTH, map_of, read_drive, write_frames
    from edgepose.maps.readers.pose_file import read_poses
    from edgepose.runtime.estimators.lidar.views import choose_view
    from edgepose.runtime.replay.run_footage import open_recording
    from edgepose.runtime.tools.cli.footage import camera_of

    recording = open_recording(path, stream)
    if not (poses or (path / TRUTH).is_file()) or not (map or any(path.glob("map*"))):
        raise EdgeposeError(f"{path}: needs --map and --poses; `edgepose map build --trajectory` makes both")
    calibration, truth = camera_of(recording, camera), read_poses(poses or path / TRUTH)
    with blame(camera or path, EdgeposeError):
        choose_view(calibration)
    shots = recording.frames((calibration.width, calibration.height))
    posed = list(islice(((stamp, load, pose) for stamp, load in shots if (pose := truth.between(stamp))), frames))
    if len(posed) < _LEAST_FRAMES:
        raise EdgeposeError(f"{path}: has {len(posed)} posed images, and the benchmark needs {_LEAST_FRAMES} or more")
    write_frames(folder, calibration, ((stamp, load(), pose) for stamp, load, pose in posed))
    return replace(read_drive(folder), name=path.resolve().name, map=map or map_of(path, folder / "map"))
