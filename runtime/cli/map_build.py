"""`edgepose map build`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edgepose.runtime.cli.options import JsonOption, check_outputs


def build(
    sources: Annotated[list[Path], Argument(help="LAS, LAZ, PCD, PLY or KITTI .bin clouds in one frame, with z up.")],
    out: Annotated[Path, Option(help="The map file to write.")],
    json: JsonOption = False,
) -> None:
    """Make a map from point clouds."""
    from edgepose.maps.build import build_map
    from edgepose.maps.cloud_files import read_cloud
    from edgepose.maps.lidar_map import LidarMap
    from edgepose.runtime.cli.output import progress_bars, to_json

    check_outputs([out], sources)
    with progress_bars() as progress:
        build_map((cloud for path in progress.track(sources, description="Reading") for cloud in read_cloud(path)), out)
    with LidarMap(out) as built:
        points, size, has_intensity = built.file.point_count, out.stat().st_size, built.has_intensity
    if json:
        print(to_json({"points": points, "bytes": size, "intensity": has_intensity}))
    else:
        print(f"{out}: {points:,} points {'with' if has_intensity else 'without'} intensity, in {size / 1e6:.1f} MB")
