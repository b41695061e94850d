"""`edgepose eval`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edgepose.errors import EdgeposeError
from edgepose.runtime.cli.options import JsonOption


def evaluate(
    poses: Annotated[Path, Argument(help="TUM poses, as `edgepose localize` writes them.")],
    truth: Annotated[Path, Argument(help="TUM poses. A stamp that POSES lacks is a refused frame.")],
    images: Annotated[Path | None, Option(help="Count only these images' stamps, if TRUTH has more.")] = None,
    json: JsonOption = False,
) -> None:
    """Compare poses with the truth. Refused frames count as failures."""
    from edgepose.maps.pose_file import read_poses
    from edgepose.runtime import evaluation
    from edgepose.runtime.cli.output import accuracy_rows, print_table, to_json

    estimated, true = read_poses(poses), read_poses(truth)
    frames = true.poses
    if images:
        from edgepose.maps.image_files import list_images

        frames = {stamp: pose for stamp in list_images(images) if (pose := true.at(stamp))}
    if not frames:
        raise EdgeposeError(f"{truth}: holds no pose" + (f" for an image in {images}" if images else ""))
    # A pose that is left out could be a wrong one.
    if unmatched := [stamp for stamp in estimated.poses if true.at(stamp) is None]:
        raise EdgeposeError(f"{poses}: {len(unmatched)} poses have no stamp in {truth}, the first at {unmatched[0]} s")
    accuracy = evaluation.evaluate([estimated.at(stamp) for stamp in frames], list(frames.values()))
    if json:
        print(to_json(accuracy))
    else:
        print_table({"Result": accuracy_rows(accuracy)})
