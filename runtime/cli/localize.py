"""`edgepose localize`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from edgepose.errors import EdgeposeError, blame
from edgepose.models.provider import Provider
from edgepose.runtime.cli.options import (
    CameraOption,
    DetailsOption,
    ImagesOption,
    JsonOption,
    ModelOption,
    PosesOutOption,
    PrecisionOption,
    ProviderOption,
    check_outputs,
)


def localize(
    map: Annotated[Path, Option(help="From `edgepose map build`.")],
    camera: CameraOption,
    images: ImagesOption,
    guesses: Annotated[Path, Option(help="TUM poses, map from camera, within 2 m and 10 degrees on each axis.")],
    out: PosesOutOption,
    track: Annotated[
        bool, Option("--track", help="Follow the drive; take a guess only to start or when lost.")
    ] = False,
    details: DetailsOption = None,
    model: ModelOption = None,
    provider: ProviderOption = Provider.AUTO,
    precision: PrecisionOption = None,
    json: JsonOption = False,
) -> None:
    """Find each image's pose in a LiDAR map."""
    from edgepose.maps.camera_file import read_camera
    from edgepose.maps.image_files import list_images
    from edgepose.maps.lidar_map import LidarMap
    from edgepose.maps.pose_file import read_poses
    from edgepose.models.matcher import Matcher
    from edgepose.runtime.cli.run_report import finish_run
    from edgepose.runtime.cli.start_up import warmed
    from edgepose.runtime.lidar.batch import localize_files
    from edgepose.runtime.lidar.localizer import Localizer
    from edgepose.runtime.lidar.views import choose_view

    calibration, files, starts = read_camera(camera), list_images(images), read_poses(guesses)
    with blame(camera, EdgeposeError):
        choose_view(calibration)
    if not any(starts.at(stamp) for stamp in files):
        raise EdgeposeError(f"{guesses}: no pose has the stamp of an image ({min(files)} to {max(files)} s)")
    check_outputs([out, details], [map, camera, guesses, *files.values()])
    with LidarMap(map) as lidar_map:
        localizer = warmed(Localizer(lidar_map, calibration, Matcher(model, provider, precision)))
        running = localize_files(localizer, files, starts, track)
        finish_run(running, len(files), out, details, localizer.matcher.runs_on, json, track)
