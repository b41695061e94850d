"""The benchmark's inputs, written to a folder, so that each fresh process reads only the frame that it works on."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from rich.progress import Progress

from edgepose.kernels.arrays import Floats, Image
from edgepose.kernels.geometry.pose import Pose
from edgepose.maps.drive import Drive, read_drive, write_drive, write_frames
from edgepose.maps.readers.colmap import CalibratedImage
from edgepose.models.pair import PairNetwork
from edgepose.runtime.estimators.cabin.enrolment import enroll_cabin
from edgepose.runtime.estimators.reloc.building import build_keyframes
from edgepose.runtime.tools.campaign.course import Course
from edgepose.sim import cabin_camera, drives
from edgepose.sim.interior import SWING_FRAMES, Interior
from edgepose.sim.street import make_street

CABIN_HZ = 30.0
_KEYFRAME_STEP = 4


@dataclass(frozen=True)
class Places:
    """Some of a drive's frames as keyframes, and the rest as queries."""

    file: Path
    keyframes: Drive
    queries: Drive


@dataclass(frozen=True)
class Cabin:
    reference: Path
    grey: Image  # of the reference
    range_m: Floats
    mount: Pose
    swing: Drive  # a mirror that is swung without end
    jumps: Drive  # unrelated poses over the whole range, each with other people


@dataclass(frozen=True)
class Scenes:
    street: Drive | None
    places: Places | None
    cabin: Cabin | None
    rig: Course | None


def simulated_street(folder: Path, seed: int, frames: int, width: int | None, progress: Progress) -> Drive:
    street = make_street(seed, frames * drives.METRES_A_FRAME)
    camera = drives.CAMERA.scaled(width / drives.CAMERA.width) if width else drives.CAMERA
    shots = progress.track(drives.drive(street, seed, frames, camera), frames, description="Simulating a street")
    write_drive(folder, drives.survey(street, seed), camera, shots)
    return read_drive(folder)


def places_of(street: Drive, file: Path, network: PairNetwork, progress: Progress) -> Places:
    keyframes = street.frames[::_KEYFRAME_STEP]
    images = [CalibratedImage(frame.image, street.camera, frame.map_from_camera) for frame in keyframes]
    task = progress.add_task("Making keyframes", total=len(images))
    build_keyframes(images, file, network, lambda _: None, lambda: progress.advance(task))
    queries = tuple(frame for number, frame in enumerate(street.frames) if number % _KEYFRAME_STEP)
    return Places(file, replace(street, frames=keyframes), replace(street, frames=queries))


def simulated_cabin(
    folder: Path, seed: int, frames: int, width: int | None, network: PairNetwork, progress: Progress
) -> Cabin:
    interior = Interior(seed, width / cabin_camera.CAMERA.width if width else 1)
    first = interior.shot(interior.mount)

    def swing() -> Iterator[tuple[float, Image, Pose]]:
        interior.change()
        for frame in progress.track(range(SWING_FRAMES), description="Simulating a cabin"):
            yield frame / CABIN_HZ, interior.shot(pose := interior.swung(frame)).image, pose

    def jumps() -> Iterator[tuple[float, Image, Pose]]:
        for frame in progress.track(range(frames // 2), description="Moving its camera"):
            interior.change()
            yield frame, interior.shot(pose := interior.cabin.moved_camera(interior.rng, True)).image, pose

    write_frames(folder / "swing", interior.camera, swing())
    write_frames(folder / "jumps", interior.camera, jumps())
    range_m = first.range_m.astype(np.float32)
    enroll_cabin(interior.camera, first.image, interior.mount, range_m, network=network).save(folder / "reference")
    swung, jumped = read_drive(folder / "swing"), read_drive(folder / "jumps")
    return Cabin(folder / "reference", first.image, range_m, interior.mount, swung, jumped)
