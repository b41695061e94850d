"""Puts one fault into a course. Each function takes the fault's size, then the course and the occasion."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import structs
from numpy.random import Generator

from edgepose.kernels.arrays import Floats, Image
from edgepose.kernels.clouds.cloud import Cloud
from edgepose.kernels.geometry.pose import Pose, rotation_from_vector
from edgepose.maps.readers.pose_file import Trajectory
from edgepose.maps.store.lidar_map import LidarMap
from edgepose.runtime.service.protocol.inputs import Aid, Fix, Imu, Odometry, PoseGuess
from edgepose.runtime.tools.campaign import hardships
from edgepose.runtime.tools.campaign.aids import rate_at, with_aids
from edgepose.runtime.tools.campaign.course import Course

_STARTING_S = 1.0  # A camera that is alone gets fixes for this long.
_PARKED_S = 3.0


@dataclass(frozen=True)
class Occasion:
    """When a fault strikes, and which camera."""

    begin: float
    end: float
    camera: str
    rng: Generator
    scratch: Path  # a folder that lasts for the run

    def covers(self, stamp: float) -> bool:
        return self.begin <= stamp < self.end


def nothing(course: Course, _: Occasion) -> Course:
    return course


def camera_alone(course: Course, _: Occasion) -> Course:
    until = course.span[0] + _STARTING_S
    return replace(
        course, readings=[(at, each) for at, each in course.readings if isinstance(each, Fix) and at < until]
    )


def without_imu(course: Course, _: Occasion) -> Course:
    return replace(course, readings=[(at, each) for at, each in course.readings if not isinstance(each, Imu)])


def untimed(course: Course, _: Occasion) -> Course:
    return replace(course, is_timed=False)


def parked(course: Course, occasion: Occasion) -> Course:
    """Halfway along. A video encoder repeats a still picture to the last bit."""
    course = course.since(sum(course.span) / 2)
    begin, streams = course.span[0], {}
    pose = course.true_pose(begin)
    for name, stream in course.streams.items():
        taken, load = stream.shots[0]
        mount = pose.inverse() @ course.true_pose(taken) @ stream.vehicle_from_camera
        shots = [(stamp, load) for stamp in np.arange(taken, begin + _PARKED_S, stream.period_s).tolist()]
        streams[name] = replace(stream, vehicle_from_camera=mount, shots=shots)
    truth = Trajectory({begin: pose, begin + _PARKED_S: pose})
    return with_aids(replace(course, streams=streams, truth=truth), occasion.rng)


def wheels_times(gain: float, course: Course, occasion: Occasion) -> Course:
    return _reread(course, occasion, Odometry, lambda each: structs.replace(each, speed_mps=gain * each.speed_mps))


def imu_through(spin: Floats, force: Floats, course: Course, occasion: Occasion) -> Course:
    """Each vector is multiplied by its matrix."""

    def spoilt(imu: Imu) -> Imu:
        spun, felt = spin @ np.array(imu.angular_velocity), force @ np.array(imu.linear_acceleration)
        return structs.replace(imu, angular_velocity=tuple(spun.tolist()), linear_acceleration=tuple(felt.tolist()))

    return _reread(course, occasion, Imu, spoilt)


def fixes_off(metres: float, course: Course, occasion: Occasion) -> Course:
    shift = metres * _level_direction(occasion.rng)[:2]
    return _reread(course, occasion, Fix, lambda fix: structs.replace(fix, position=(fix.position + shift).tolist()))


def guesses_off(metres: float, degrees: float, course: Course, occasion: Occasion) -> Course:
    """In place of the fixes."""

    def guess(fix: Fix) -> PoseGuess:
        turn = np.radians([0, 0, float(occasion.rng.choice([-degrees, degrees]))])
        pose = course.true_pose(fix.capture_ns / 1e9).moved(np.r_[metres * _level_direction(occasion.rng), turn])
        position, orientation = tuple(pose.position.tolist()), tuple(pose.quaternion.tolist())
        return PoseGuess(capture_ns=fix.capture_ns, position=position, orientation=orientation, child_frame="vehicle")

    return _reread(course, occasion, Fix, guess)


def keyframes_off(metres: float, course: Course, occasion: Occasion) -> Course:
    """With no fixes. Keyframes in another frame give poses that are sure, move rightly, and are wrong."""
    shift, mount = np.r_[metres * _level_direction(occasion.rng), 0, 0, 0], next(iter(course.streams.values()))
    return replace(
        course,
        readings=[(stamp, each) for stamp, each in course.readings if not isinstance(each, Fix)],
        relocalise=lambda stamp: course.true_pose(stamp).moved(shift) @ mount.vehicle_from_camera,
    )


def images_with(hardship: Callable[[Image, Generator], Image], course: Course, occasion: Occasion) -> Course:
    return _reshot(course, occasion, lambda image, _: hardship(image, occasion.rng))


def frozen(course: Course, occasion: Occasion) -> Course:
    """While the clock on the picture runs on."""
    last = [load for stamp, load in course.streams[occasion.camera].shots if stamp < occasion.begin][-1]
    return _reshot(course, occasion, lambda _, stamp: hardships.with_clock(last(), stamp, occasion.rng))


def unplugged(course: Course, occasion: Occasion) -> Course:
    stream = course.streams[occasion.camera]
    shots = [shot for shot in stream.shots if not occasion.covers(shot[0])]
    return course.with_stream(occasion.camera, replace(stream, shots=shots))


def knocked(degrees: float, course: Course, occasion: Occasion) -> Course:
    """About any axis."""
    axis, camera = occasion.rng.normal(size=3), course.streams[occasion.camera].camera
    rotation = rotation_from_vector(np.radians(degrees) * axis / np.linalg.norm(axis))
    return _reshot(course, occasion, lambda image, _: hardships.turned(image, camera, rotation))


def focal_times(gain: float, course: Course, occasion: Occasion) -> Course:
    """The calibration's, over the true one."""
    stream = course.streams[occasion.camera]
    camera = replace(stream.camera, fx=gain * stream.camera.fx, fy=gain * stream.camera.fy)
    return course.with_stream(occasion.camera, replace(stream, camera=camera))


def stamps_late(late_s: float, course: Course, occasion: Occasion) -> Course:
    stream = course.streams[occasion.camera]
    shots = [(stamp + late_s * occasion.covers(stamp), load) for stamp, load in stream.shots]
    known = [shot for shot in sorted(shots, key=itemgetter(0)) if shot[0] <= course.truth.stamps[-1]]
    return course.with_stream(occasion.camera, replace(stream, shots=known))


def rolling_shutter(readout_s: float, course: Course, occasion: Occasion) -> Course:
    stream = course.streams[occasion.camera]

    def rolled(image: Image, stamp: float, lidar_map: LidarMap) -> Image:
        vehicle, step = course.true_pose(stamp), readout_s * rate_at(course, stamp)
        pose, later = vehicle @ stream.vehicle_from_camera, vehicle.moved(step) @ stream.vehicle_from_camera
        motion = Pose.identity().step_to(pose.inverse() @ later)
        return hardships.rolled(image, stream.camera, lidar_map, pose, motion)

    with LidarMap(course.map) as lidar_map:
        images = {at: rolled(load(), at, lidar_map) for at, load in stream.shots if occasion.covers(at)}
    return _reshot(course, occasion, lambda _, stamp: images[stamp])


def no_intensity(course: Course, _: Occasion) -> Course:
    return replace(course, use_intensity=False)


def map_with(hardship: Callable[[Cloud, Generator], Cloud], course: Course, occasion: Occasion) -> Course:
    hardships.rebuild(course.map, hardship, occasion.rng, occasion.scratch / "map")
    return replace(course, map=occasion.scratch / "map")


def _reread(course: Course, occasion: Occasion, kind: type[Aid], spoil: Callable[[Any], Aid]) -> Course:
    readings = [
        (at, spoil(each) if type(each) is kind and occasion.covers(at) else each) for at, each in course.readings
    ]
    return replace(course, readings=readings)


def _reshot(course: Course, occasion: Occasion, spoil: Callable[[Image, float], Image]) -> Course:
    def spoilt(load: Callable[[], Image], stamp: float) -> Image:
        return spoil(load(), stamp)

    stream = course.streams[occasion.camera]
    shots = [(at, partial(spoilt, load, at) if occasion.covers(at) else load) for at, load in stream.shots]
    return course.with_stream(occasion.camera, replace(stream, shots=shots))


def _level_direction(rng: Generator) -> Floats:
    angle = rng.uniform(0, 2 * np.pi)
    return np.array([np.cos(angle), np.sin(angle), 0.0])
