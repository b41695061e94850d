"""`edgepose localize`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from edgepose.errors import EdgeposeError, blame
from edgepose.models.provider import Provider
from edgepose.runtime.cli.options import JsonOption, ModelOption, PrecisionOption, ProviderOption, refuse_to_overwrite


def localize(
    map: Annotated[Path, Option(help="From `edgepose map build`.")],
    camera: Annotated[Path, Option(help="ROS camera_info YAML.")],
    images: Annotated[Path, Option(help="A folder of images, each named by its stamp in seconds.")],
    guesses: Annotated[Path, Option(help="TUM poses, map from camera, within 2 m and 10 degrees on each axis.")],
    out: Annotated[Path, Option(help="TUM poses to write: one for each measured frame.")],
    track: Annotated[
        bool, Option("--track", help="Follow the drive; take a guess only to start or when lost.")
    ] = False,
    details: Annotated[Path | None, Option(help="JSON lines to write: every frame's covariance or reason.")] = None,
    model: ModelOption = None,
    provider: ProviderOption = Provider.AUTO,
    precision: PrecisionOption = None,
    json: JsonOption = False,
) -> None:
    """Find each image's pose in a LiDAR map."""
    from edgepose.maps.atomic import check_writable, write_bytes
    from edgepose.maps.camera_file import read_camera
    from edgepose.maps.image_files import list_images
    from edgepose.maps.lidar_map import LidarMap
    from edgepose.maps.pose_file import read_poses, write_poses
    from edgepose.models.matcher import Matcher
    from edgepose.runtime.cli.output import progress_bars
    from edgepose.runtime.cli.run_report import detail_lines, report
    from edgepose.runtime.cli.start_up import warm_localizer
    from edgepose.runtime.lidar.batch import localize_files
    from edgepose.runtime.lidar.views import choose_view

    calibration, files, starts = read_camera(camera), list_images(images), read_poses(guesses)
    with blame(camera, EdgeposeError):
        choose_view(calibration)
    if not any(starts.at(stamp) for stamp in files):
        raise EdgeposeError(f"{guesses}: no pose has the stamp of an image ({min(files)} to {max(files)} s)")
    used = [map, camera, guesses, *files.values()]
    for path in filter(None, (out, details)):
        refuse_to_overwrite(path, used)
        check_writable(path)
        used.append(path)

    with LidarMap(map) as lidar_map, progress_bars() as progress:
        localizer = warm_localizer(lidar_map, calibration, Matcher(model, provider, precision))
        running = localize_files(localizer, files, starts, track)
        results = list(progress.track(running, len(files), description="Localising"))
    write_poses(out, {result.stamp: result.estimate.pose for result in results if result.estimate.pose})
    if details:
        write_bytes(details, detail_lines(results))
    report(results, localizer.matcher.runs_on, track, json)
