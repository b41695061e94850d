"""`edgepose eval`"""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from edgepose.errors import EdgeposeError, needing_extra
from edgepose.runtime.tools.cli.options import JsonOption, OptionalCameraOption, StreamOption, check_outputs

if TYPE_CHECKING:
    from edgepose.maps.readers.pose_file import Trajectory


def evaluate(
    poses: Annotated[Path, Argument(help="Poses, as `edgepose localize` writes them, or a recorded run.")],
    truth: Annotated[
        Path | None, Argument(help="True poses. A stamp that POSES lacks is a refused frame. A run needs none.")
    ] = None,
    images: Annotated[Path | None, Option(help="Count these images' stamps, and not those of TRUTH.")] = None,
    details: Annotated[Path | None, Option(help="The run's --details, for its stamps, bounds and times.")] = None,
    report: Annotated[Path | None, Option(help="An HTML page to write.")] = None,
    map: Annotated[Path | None, Option(help="To draw in the report.")] = None,
    camera: OptionalCameraOption = None,
    stream: StreamOption = None,
    json: JsonOption = False,
) -> None:
    """Compare poses with the truth. Refused frames count as failures."""
    from edgepose.maps.atomic import write_bytes
    from edgepose.maps.readers.pose_file import read_poses
    from edgepose.runtime.replay.run_file import is_run
    from edgepose.runtime.replay.run_footage import RunFootage, open_recording
    from edgepose.runtime.tools import evaluation
    from edgepose.runtime.tools.cli.footage import camera_of, files_of
    from edgepose.runtime.tools.cli.output import accuracy_rows, print_table, to_json
    from edgepose.runtime.tools.report.frames import read_details
    from edgepose.runtime.tools.report.judging import check_matched, judged_poses, judged_run
    from edgepose.runtime.tools.report.recorded import RunLog, facts_of

    if is_run(poses) and (images or details):
        raise EdgeposeError(f"{poses}: holds its own images and details, so it takes neither --images nor --details")
    source = poses if is_run(poses) else images
    recording = open_recording(source, stream) if source else None
    log, true = None, read_poses(truth) if truth else None
    check_outputs([report], [poses, truth, details, map, camera, *(files_of(recording) if recording else ())])
    if isinstance(recording, RunFootage) and source is poses:
        log = RunLog(poses).cameras[recording.name]
        frames, unmatched = judged_run(log, recording.vehicle_from_camera(), true)
        check_matched(unmatched, poses, truth)
    elif true is None:
        raise EdgeposeError(f"{poses}: is not a recorded run, so it needs the TRUTH to compare with")
    else:
        estimated, known = read_poses(poses), read_details(details) if details else {}
        check_matched([stamp for stamp in estimated.poses if true.between(stamp) is None], poses, truth)
        stamps = [stamp for stamp, _ in recording.frames()] if recording else known or _stamps(estimated, true)
        frames = judged_poses(estimated, true, stamps, known)
    if not frames:
        raise EdgeposeError(f"{truth or poses}: holds no pose" + (f" for an image in {source}" if source else ""))

    summary: Any
    if log and true is None:
        summary, valid = facts_of(log), sum(frame.pose is not None for frame in frames)
        rows = {"Valid frames": f"{valid} of {len(frames)} ({valid / len(frames):.0%})"}
    else:
        summary = evaluation.evaluate([frame.pose for frame in frames], [f.truth for f in frames if f.truth])
        summary = replace(summary, protection=evaluation.Protection.of(filter(None, (f.protected for f in frames))))
        rows = accuracy_rows(summary)
    if report:
        from edgepose.maps.store.lidar_map import LidarMap

        with needing_extra("tools", "--report"):
            from edgepose.runtime.tools.report.page import page
        with ExitStack() as stack:
            lidar_map = stack.enter_context(LidarMap(map)) if map else None
            footage = (recording, camera_of(recording, camera)) if recording and map else None
            title = f"{poses.name} against {truth.name}" if truth else poses.name
            write_bytes(report, page(title, rows, frames, lidar_map, footage, log))
    if json:
        print(to_json(summary))
    else:
        reasons = facts_of(log)["reasons"].most_common() if log else []
        print_table({"Result": rows | {f"Not measured: {reason}": str(count) for reason, count in reasons}})


def _stamps(estimated: "Trajectory", true: "Trajectory") -> Iterable[float]:
    from edgepose.runtime.tools.cli.output import explain

    if all(map(true.at, estimated.poses)):
        return true.poses
    explain("The truth has other stamps, so it is interpolated. Give --images or --details to count refused frames.")
    return estimated.poses
