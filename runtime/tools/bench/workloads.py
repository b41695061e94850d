"""What each estimator is timed on. The truth makes the guesses and judges the answers, and never reaches it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import cv2
from numpy.random import Generator

from edgepose.kernels.arrays import Image
from edgepose.maps.drive import Drive
from edgepose.maps.readers.posed_images import Frame
from edgepose.maps.store.cabin_reference import read_cabin_reference
from edgepose.maps.store.keyframe_file import Keyframes
from edgepose.maps.store.lidar_map import LidarMap
from edgepose.models.matcher import Matcher
from edgepose.models.pair import FOR_A_CABIN, PairNetwork
from edgepose.runtime.estimators.bridge.pairing import relate
from edgepose.runtime.estimators.cabin.locator import CabinLocator
from edgepose.runtime.estimators.lidar.localizer import Localizer
from edgepose.runtime.estimators.reloc.relocalizer import Relocalizer
from edgepose.runtime.estimators.stopwatch import Stopwatch
from edgepose.runtime.service.config import Networks
from edgepose.runtime.tools import trials
from edgepose.runtime.tools.bench.scenes import Cabin, Places
from edgepose.runtime.tools.evaluation import WRONG_M
from edgepose.runtime.tools.trials import Outcome

WRONG_IN_STREET_M, WRONG_IN_CABIN_M = WRONG_M, 0.25
_CLIP = slice(15, 46, 2)  # of the swing: from one end of it to the other


@dataclass(frozen=True)
class Workload:
    name: str
    scene: str  # the field of `Scenes` that it needs
    wrong_m: float
    load: Callable[[Any, Networks], Any]  # an estimator, from that scene
    run: Callable[[Any, Any, Generator], Iterator[Outcome]]


def grey_of(drive: Drive, frame: Frame) -> Image:
    return cv2.cvtColor(drive.image(frame), cv2.COLOR_BGR2GRAY)


def load_localizer(street: Drive, networks: Networks) -> Localizer:
    return Localizer(LidarMap(street.map), street.camera, Matcher(None, networks.provider, networks.precision))


def load_locator(cabin: Cabin, networks: Networks) -> CabinLocator:
    network = PairNetwork(FOR_A_CABIN, networks.provider, networks.precision)
    return CabinLocator(read_cabin_reference(cabin.reference), network)


def load_relocalizer(places: Places, networks: Networks) -> Relocalizer:
    network = PairNetwork(None, networks.provider, networks.precision)
    return Relocalizer(Keyframes(places.file), places.queries.camera, network)


def following(locator: CabinLocator, cabin: Cabin, _: Generator) -> Iterator[Outcome]:
    locator.reset()
    for number, frame in enumerate(cabin.swing.frames):
        yield Outcome(frame, locator.locate(grey_of(cabin.swing, frame)), timed=number > 0)


def from_scratch(locator: CabinLocator, cabin: Cabin, _: Generator) -> Iterator[Outcome]:
    for frame in cabin.jumps.frames:
        locator.reset()
        yield Outcome(frame, locator.locate(grey_of(cabin.jumps, frame)))


def relocalising(relocalizer: Relocalizer, places: Places, _: Generator) -> Iterator[Outcome]:
    for frame in places.queries.frames:
        yield Outcome(frame, relocalizer.relocalize(grey_of(places.queries, frame)))


def bridging(locator: CabinLocator, cabin: Cabin, _: Generator) -> Iterator[Outcome]:
    frames = cabin.swing.frames[_CLIP]
    clip, watch = [grey_of(cabin.swing, frame) for frame in frames], Stopwatch()
    estimate = watch.stop(
        relate(locator.camera, clip[0], clip[-1], network=locator.network, real_clips=[clip]).estimate
    )
    truth = frames[0].map_from_camera.inverse() @ frames[-1].map_from_camera
    yield Outcome(replace(frames[-1], map_from_camera=truth), estimate)


WORKLOADS = (
    Workload("lidar-tracked", "street", WRONG_IN_STREET_M, load_localizer, trials.tracked),
    Workload("lidar-rough", "street", WRONG_IN_STREET_M, load_localizer, trials.from_rough_guesses),
    Workload("cabin-following", "cabin", WRONG_IN_CABIN_M, load_locator, following),
    Workload("cabin-scratch", "cabin", WRONG_IN_CABIN_M, load_locator, from_scratch),
    Workload("reloc", "places", WRONG_IN_STREET_M, load_relocalizer, relocalising),
    Workload("bridge", "cabin", WRONG_IN_CABIN_M, load_locator, bridging),
)
