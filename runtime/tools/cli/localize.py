"""`edgepose localize`"""

from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from edgepose.errors import EdgeposeError, blame
from edgepose.models.provider import Provider
from edgepose.runtime.tools.cli.options import (
    DetailsOption,
    ImagesOption,
    JsonOption,
    LeaveOutOption,
    ModelOption,
    OptionalCameraOption,
    PosesOutOption,
    PrecisionOption,
    ProviderOption,
    StreamOption,
    check_outputs,
)

if TYPE_CHECKING:
    from edgepose.runtime.tools.batch import Watcher

_DIAGNOSED = 3  # frames


def localize(
    map: Annotated[Path, Option(help="From `edgepose map build`.")],
    images: ImagesOption,
    out: PosesOutOption,
    guesses: Annotated[
        Path | None, Option(help="Poses, map from camera, within 2 m and 10 degrees on each axis.")
    ] = None,
    camera: OptionalCameraOption = None,
    stream: StreamOption = None,
    video: Annotated[Path | None, Option(help="A video to write, of the map over each image.")] = None,
    track: Annotated[
        bool, Option("--track", help="Follow the drive; take a guess only to start or when lost.")
    ] = False,
    rig: Annotated[
        bool, Option("--rig", help="Track with every camera of the recording, and write the vehicle's poses.")
    ] = False,
    leave_out: LeaveOutOption = None,
    sensors: Annotated[bool, Option(help="With --track, use the recording's GNSS, odometry and IMU.")] = True,
    details: DetailsOption = None,
    model: ModelOption = None,
    provider: ProviderOption = Provider.AUTO,
    precision: PrecisionOption = None,
    json: JsonOption = False,
) -> None:
    """Find each image's pose in a LiDAR map."""
    from edgepose.maps.readers.pose_file import Trajectory, read_poses
    from edgepose.maps.store.lidar_map import LidarMap
    from edgepose.models.matcher import Matcher
    from edgepose.runtime.estimators.lidar.diagnosis import diagnose
    from edgepose.runtime.estimators.lidar.localizer import Localizer
    from edgepose.runtime.estimators.lidar.views import choose_view
    from edgepose.runtime.estimators.start_up import warmed
    from edgepose.runtime.replay.feed import readings_of, rig_feed
    from edgepose.runtime.replay.rig import RigView, open_rig
    from edgepose.runtime.replay.run_footage import open_recording
    from edgepose.runtime.replay.tracker import Tracker
    from edgepose.runtime.service.config import LIDAR
    from edgepose.runtime.tools.batch import followed, from_guesses
    from edgepose.runtime.tools.cli.footage import camera_of, files_of
    from edgepose.runtime.tools.cli.output import explain
    from edgepose.runtime.tools.cli.run_report import finish_run, of_vehicle
    from edgepose.runtime.tools.report.video import filming

    if (rig and camera) or (leave_out and not rig):
        raise EdgeposeError("--rig takes each calibration from the recording, and --leave-out needs --rig")
    track = track or rig
    recording, starts = open_recording(images, stream), read_poses(guesses) if guesses else Trajectory({})
    calibration = camera_of(recording, camera)
    with blame(camera or images, EdgeposeError):
        choose_view(calibration)
    mount = recording.vehicle_from_camera() if track else None
    views = open_rig(recording, leave_out or (), explain) if rig else {LIDAR: RigView(recording, calibration, mount)}
    if rig and mount is None:
        raise EdgeposeError(f"{images}: does not say where its cameras are on the vehicle, which --rig needs")
    size = calibration.width, calibration.height
    shots = recording.frames(size) if guesses else ()
    guessed = list(islice(((load, guess) for stamp, load in shots if (guess := starts.between(stamp))), _DIAGNOSED))
    if guesses and not guessed:
        stamps = [stamp for stamp, _ in recording.frames()]
        raise EdgeposeError(f"{guesses}: no pose has the stamp of an image ({min(stamps)} to {max(stamps)} s)")
    check_outputs(
        [out, details, video], [map, camera, guesses, *(f for v in views.values() for f in files_of(v.recording))]
    )
    with LidarMap(map) as lidar_map, ExitStack() as stack:
        if not (guesses or (track and sensors and any(readings_of(recording, motion=False)))):
            raise EdgeposeError("give --guesses, or --track with a recording that has GNSS fixes")
        watchers = [stack.enter_context(filming(video, lidar_map, calibration, starts.between))] if video else []
        localizer = warmed(Localizer(lidar_map, calibration, Matcher(model, provider, precision)))
        if track:
            # Without a mount, odometry and an IMU say nothing of the camera.
            readings = readings_of(recording, motion=mount is not None) if sensors else ()
            further = {name: warmed(localizer.for_camera(view.camera)) for name, view in views.items() if name != LIDAR}
            mounts = {name: view.mount for name, view in views.items() if view.mount}
            tracker = Tracker({LIDAR: localizer, **further}, mounts, time_offset_s=0.0)  # The poses are the images'.
            frames = {name: v.recording.frames((v.camera.width, v.camera.height)) for name, v in views.items()}
            running = followed(
                tracker, rig_feed(frames, starts.between, readings), [_of_first_camera(each) for each in watchers]
            )
            running = (of_vehicle(result) if rig else result for result in running)
        else:
            running = from_guesses(localizer, recording.frames(size), starts.between, watchers)
        count = sum(view.recording.frame_count for view in views.values())
        if not finish_run(running, count, out, details, localizer.matcher.runs_on, json, track):
            samples = [(load(), guess) for load, guess in guessed]
            for sentence in diagnose(localizer, samples) if samples else _without_guesses(lidar_map.file.crs):
                explain(sentence)
        for sensor, cause in tracker.faults.items() if track else ():
            explain(f"Its {sensor} was left out: {cause}.")


def _of_first_camera(watcher: "Watcher") -> "Watcher":
    from edgepose.runtime.service.config import LIDAR

    return lambda result, image: watcher(result, image) if result.camera == LIDAR else None


def _without_guesses(crs: str | None) -> list[str]:
    return [] if crs else ["The map has no coordinate system to put latitude and longitude in. Give --guesses."]
