"""Options that several commands share."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edgepose.errors import EdgeposeError
from edgepose.models.provider import Precision, Provider

AlongRayOption = Annotated[
    bool, Option("--along-ray", help="Depth is the range along each ray, as suits a fisheye, and not along the axis.")
]
_CAMERA = "A ROS, OpenCV, Kalibr, KITTI or COLMAP calibration. FILE:NAME picks one of several."
CameraOption = Annotated[Path, Option(help=_CAMERA)]
OptionalCameraOption = Annotated[Path | None, Option(help=f"{_CAMERA} By default, the recording's own.")]
StreamOption = Annotated[str | None, Option(help="Which of a recording's cameras: a topic, or a folder's name.")]
LeaveOutOption = Annotated[
    list[str] | None, Option(help="A recording's camera that does not see the road. It may be given several times.")
]
DepthUnitOption = Annotated[float, Option(min=1e-6, max=1, help="Metres for each unit of a depth image.")]
DetailsOption = Annotated[Path | None, Option(help="JSON lines to write: every frame's covariance or reason.")]
ImagesOption = Annotated[Path, Option(help="A recording, or a folder of images that are named by their stamps.")]
PosesOutOption = Annotated[Path, Option(help="TUM poses to write: one for each measured frame.")]
ConfigArgument = Annotated[Path, Argument(help="The service's TOML file.")]
JsonOption = Annotated[bool, Option("--json", help="Print one JSON object.")]
ModelOption = Annotated[Path | None, Option(help="A model folder, or @sim for the weights that a company may use.")]
PrecisionOption = Annotated[
    Precision | None,
    Option(case_sensitive=False, help="By default, int8 where the provider has it, or what `prepare` chose."),
]
ProviderOption = Annotated[Provider, Option(case_sensitive=False, help="Where the network runs.")]
SecretKeyOption = Annotated[Path | None, Option(help="For CURVE: this client's .key_secret file.")]
ServerKeyOption = Annotated[Path | None, Option(help="For CURVE: the service's .key file.")]


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Before long work: that each can be written, and is neither an input nor another output."""
    from edgepose.maps.atomic import check_writable
    from edgepose.maps.readers.doubts import split_words

    used = {split_words(path)[0].resolve() for path in inputs if path}
    for path in filter(None, outputs):
        check_writable(path)
        if path.resolve() in used:
            raise EdgeposeError(f"{path}: this command already uses that file; write to another one")
        used.add(path.resolve())
