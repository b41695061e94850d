"""A drive as the vehicle's computer gets it, with the truth beside it. Each fault makes one course of another."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from edgepose.errors import EdgeposeError
from edgepose.kernels.geometry.camera import Camera
from edgepose.kernels.geometry.pose import Pose
from edgepose.maps.drive import Drive
from edgepose.maps.readers.pose_file import Trajectory
from edgepose.maps.readers.recordings.recording import Shot
from edgepose.runtime.service.protocol.inputs import Aid
from edgepose.runtime.tools.evaluation import road_axes

_USUAL_PLACE = np.array([1.2, 0.0, 1.65])  # of a camera in a vehicle, if a drive does not say


@dataclass(frozen=True)
class Stream:
    """One camera, as it is configured, and what it sends."""

    camera: Camera
    vehicle_from_camera: Pose
    period_s: float
    shots: Sequence[Shot]


@dataclass(frozen=True)
class Course:
    name: str
    map: Path
    streams: Mapping[str, Stream]
    truth: Trajectory  # map_from_vehicle
    readings: Sequence[tuple[float, Aid]] = ()  # in time order
    use_intensity: bool = True
    is_timed: bool = True  # whether the config gives the time offset, as zero
    relocalise: Callable[[float], Pose] | None = None  # what keyframes would answer at a stamp, for the first camera

    @property
    def span(self) -> tuple[float, float]:
        stamps = [stamp for stream in self.streams.values() for stamp, _ in stream.shots]
        return min(stamps), max(stamps)

    def true_pose(self, stamp: float) -> Pose:
        """Held at either end, and straight across a gap."""
        stamps, poses = self.truth.stamps, self.truth.poses
        before, after = stamps[np.clip(stamps.searchsorted(stamp), 1, len(stamps) - 1) + np.array([-1, 0])].tolist()
        share = min(max((stamp - before) / (after - before), 0.0), 1.0)
        return poses[before].moved(share * poses[before].step_to(poses[after]))

    def with_stream(self, name: str, stream: Stream) -> "Course":
        return replace(self, streams={**self.streams, name: stream})

    def since(self, start: float) -> "Course":
        """As if the computer had been switched on then."""
        streams = {
            name: replace(stream, shots=[shot for shot in stream.shots if shot[0] >= start])
            for name, stream in self.streams.items()
        }
        return replace(self, streams=streams, readings=[each for each in self.readings if each[0] >= start])


def course_of(name: str, drives: Mapping[str, Drive]) -> Course:
    """Of a rig's drives, by camera. It has no readings yet. Each image is decoded once, and kept."""
    streams = {camera: _stream(drive) for camera, drive in drives.items()}
    first, mount = next(iter(drives.values())), next(iter(streams.values())).vehicle_from_camera
    truth = first.map_from_vehicle or Trajectory({f.stamp: f.map_from_camera @ mount.inverse() for f in first.frames})
    return Course(name, first.map, streams, truth)


def _stream(drive: Drive) -> Stream:
    axes = road_axes([frame.map_from_camera for frame in drive.frames])
    if axes is None:
        raise EdgeposeError(f"{drive.name}: its truth does not move like a vehicle, in a map with z up")
    period_s = float(np.median(np.diff([frame.stamp for frame in drive.frames])))
    shots: list[Shot] = [(frame.stamp, cache(partial(drive.image, frame))) for frame in drive.frames]
    return Stream(drive.camera, drive.vehicle_from_camera or Pose(axes, _USUAL_PLACE), period_s, shots)
