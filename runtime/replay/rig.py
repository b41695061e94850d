"""The road cameras of a recording, each with its calibration, its mount, and the name that a config gives it."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from edgepose.errors import EdgeposeError
from edgepose.kernels.geometry.camera import Camera
from edgepose.kernels.geometry.pose import Pose
from edgepose.maps.readers.recordings.recording import Recording
from edgepose.runtime.estimators.lidar.views import choose_view
from edgepose.runtime.replay.run_footage import open_recording
from edgepose.runtime.service.config import CABIN, LIDAR, MAX_NAME_LENGTH, MAX_ROAD_CAMERAS, name_fault

_SAME_PLACE = 0.01  # metres and radians
_FORMAT_WORDS = r"(image|compressed|raw|rect|color)(_\D*)?"  # as a whole part of a topic


@dataclass(frozen=True)
class RigView:
    recording: Recording
    camera: Camera
    mount: Pose | None  # vehicle_from_camera. Only a rig of one may lack it.


def open_rig(first: Recording, left_out: Collection[str], explain: Callable[[str], None]) -> dict[str, RigView]:
    """The camera that `first` was opened with is `lidar`. It explains why any other is of no use."""
    streams, rig = first.streams(), {LIDAR: _view(first)}
    passed = {first.choose(streams, stream, "camera", "--leave-out") for stream in left_out} | {first.stream, CABIN}
    for stream, name in names_of(streams).items():
        if stream not in passed:
            try:
                rig[name] = _joining(rig, first.path, stream)
            except EdgeposeError as error:
                explain(f"{stream} is left out: {error}")
    return rig


def names_of(streams: Sequence[str]) -> dict[str, str]:
    """For each, what tells it from the others: `rear` for /camera/rear/image_raw."""
    parts = {stream: stream.strip("/").split("/") for stream in streams}
    names: dict[str, str] = {}
    for stream, own in parts.items():
        telling = [part for part in own if len(parts) == 1 or not all(part in each for each in parts.values())]
        name = "_".join(part for part in telling if not re.fullmatch(_FORMAT_WORDS, part))
        name = re.sub(r"[^\w-]", "_", name, flags=re.ASCII)[-MAX_NAME_LENGTH:]
        names[stream] = f"camera_{len(names) + 1}" if name_fault(name) or name in names.values() else name
    return names


def _view(recording: Recording) -> RigView:
    camera = recording.camera()
    try:
        choose_view(camera)
    except EdgeposeError as error:
        raise EdgeposeError(f"{recording.path}: {error}") from error
    return RigView(recording, camera, recording.vehicle_from_camera())


def _joining(rig: dict[str, RigView], path: Path, stream: str) -> RigView:
    view = _view(open_recording(path, stream))
    for other in rig.values():
        if view.mount is None or other.mount is None:
            unplaced = other.recording.stream if view.mount else "it"
            raise EdgeposeError(f"the recording does not say where {unplaced} is on the vehicle (a bag's base_link)")
        if max(view.mount.distance_to(other.mount)) < _SAME_PLACE:
            raise EdgeposeError(f"it is the same camera as {other.recording.stream}")
    if len(rig) == MAX_ROAD_CAMERAS:
        raise EdgeposeError(f"a rig has at most {MAX_ROAD_CAMERAS} cameras; choose them with --leave-out")
    return view
