"""`edgepose cabin enroll` and `edgepose cabin locate`"""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from edgepose.errors import EdgeposeError, blame
from edgepose.models.provider import Provider
from edgepose.runtime.tools.cli.options import (
    AlongRayOption,
    CameraOption,
    DepthUnitOption,
    DetailsOption,
    ImagesOption,
    JsonOption,
    ModelOption,
    PosesOutOption,
    PrecisionOption,
    ProviderOption,
    StreamOption,
    check_outputs,
)

if TYPE_CHECKING:
    from edgepose.runtime.estimators.cabin.enrolment import Length

_MAX_VIEWS = 100


def enroll(
    camera: CameraOption,
    out: Annotated[Path, Option(help="The reference file to write.")],
    image: Annotated[
        Path | None, Option(help="The reference view, best of an empty cabin. By default, the video's first frame.")
    ] = None,
    pose: Annotated[
        str | None, Option(help="Vehicle from camera: 'tx ty tz qx qy qz qw', or a TUM file with one pose.")
    ] = None,
    depth: Annotated[Path | None, Option(help="A 16-bit depth image of the same view, for an exact scale.")] = None,
    depth_unit: DepthUnitOption = 0.001,
    along_ray: AlongRayOption = False,
    views: Annotated[Path | None, Option(help="In place of depth: a folder of more images, named by stamps.")] = None,
    view_poses: Annotated[Path | None, Option(help="Their TUM poses, in the frame of --pose.")] = None,
    video: Annotated[
        Path | None, Option(help="A video, or a folder of its frames, in which the camera is moved about by hand.")
    ] = None,
    length: Annotated[
        str | None, Option(help="For a video's scale: two pixels of the view and their distance, 'x1 y1 x2 y2 metres'.")
    ] = None,
    model: ModelOption = None,
    provider: ProviderOption = Provider.AUTO,
    json: JsonOption = False,
) -> None:
    """Store a cabin's reference: one view, and what a video or more views add to it."""
    from edgepose.maps.readers.camera_file import read_camera
    from edgepose.maps.readers.depth_files import DepthFormat, read_range
    from edgepose.maps.readers.image_files import list_images, read_image
    from edgepose.maps.readers.pose_file import read_one_pose
    from edgepose.maps.readers.posed_images import list_posed_images
    from edgepose.maps.readers.video_frames import video_frames
    from edgepose.models.pair import FOR_A_CABIN, PairNetwork
    from edgepose.runtime.estimators.cabin.enrolment import enroll_cabin
    from edgepose.runtime.tools.cli.output import to_json

    if bool(views) != bool(view_poses) or (views and depth):
        raise EdgeposeError("give --depth, or --views with --view-poses, or neither")
    others = list_posed_images(views, view_poses) if views and view_poses else []
    if len(others) > _MAX_VIEWS:
        raise EdgeposeError(f"{views}: holds over {_MAX_VIEWS} posed images; a few are enough")
    known = _length(length) if length else None
    files = [path for _, path in sorted(list_images(video).items())] if video and video.is_dir() else []
    first = image or (files[0] if files else video)
    if first is None:
        raise EdgeposeError("give --image, --video, or both")
    inputs = [camera, image, depth, view_poses, video, Path(pose or ""), *files, *(each.image for each in others)]
    check_outputs([out], inputs)
    picture = read_image(first) if image or files else next(video_frames(first))
    calibration, mount = (
        read_camera(camera, (picture.shape[1], picture.shape[0])),
        read_one_pose(pose) if pose else None,
    )
    size = calibration.width, calibration.height
    frames = (read_image(path, size) for path in files) if files else video_frames(video, size) if video else None
    posed = [(read_image(each.image, size), each.map_from_camera) for each in others]
    range_m = read_range(depth, calibration, DepthFormat(depth_unit, along_ray)) if depth else None
    network = PairNetwork(model or FOR_A_CABIN, provider)
    with blame(first, EdgeposeError):
        reference = enroll_cabin(calibration, picture, mount, range_m, posed, network, frames, known)
    reference.save(out)
    scale = "depth" if depth else "views" if views else "length" if length else "network"
    landmarks, keyframes = len(reference.keyframe.landmarks), 1 + len(reference.grown)
    scale_sigma = reference.keyframe.log_scale_sigma
    if json:
        print(to_json({"landmarks": landmarks, "keyframes": keyframes, "scale": scale, "scale_sigma": scale_sigma}))
    else:
        more = f" and {keyframes - 1} more views" if reference.grown else ""
        print(f"{out}: {landmarks} landmarks{more}, with a scale from the {scale}, good to {scale_sigma:.0%}")


def _length(text: str) -> "Length":
    from edgepose.runtime.estimators.cabin.enrolment import Length

    try:
        x1, y1, x2, y2, metres = map(float, text.replace(",", " ").split())
    except ValueError:
        raise EdgeposeError(f"--length: needs five numbers, 'x1 y1 x2 y2 metres', not '{text}'") from None
    return Length((x1, y1), (x2, y2), metres)


def locate(
    reference: Annotated[Path, Option(help="From `edgepose cabin enroll`.")],
    images: ImagesOption,
    out: PosesOutOption,
    track: Annotated[
        bool, Option("--track", help="The frames are consecutive: bridge swings away from the reference.")
    ] = False,
    stream: StreamOption = None,
    details: DetailsOption = None,
    model: ModelOption = None,
    provider: ProviderOption = Provider.AUTO,
    precision: PrecisionOption = None,
    json: JsonOption = False,
) -> None:
    """Find each image's pose in the vehicle."""
    from edgepose.maps.readers.recordings.recording import Shot
    from edgepose.maps.store.cabin_reference import read_cabin_reference
    from edgepose.models.pair import FOR_A_CABIN, PairNetwork
    from edgepose.runtime.estimators.cabin.locator import CabinLocator
    from edgepose.runtime.estimators.start_up import warmed
    from edgepose.runtime.replay.run_footage import open_recording
    from edgepose.runtime.tools.batch import estimate_shots
    from edgepose.runtime.tools.cli.footage import files_of
    from edgepose.runtime.tools.cli.run_report import finish_run

    stored, recording = read_cabin_reference(reference), open_recording(images, stream)
    check_outputs([out, details], [reference, *files_of(recording)])
    locator = warmed(CabinLocator(stored, PairNetwork(model or FOR_A_CABIN, provider, precision), track))

    def shots() -> Iterator[Shot]:
        """The reference grows between frames, as it does beside them in the service."""
        for shot in recording.frames((stored.camera.width, stored.camera.height)):
            locator.finish_growing()
            yield shot

    running = estimate_shots(locator.locate, shots())
    finish_run(running, recording.frame_count, out, details, locator.network.runs_on, json)
