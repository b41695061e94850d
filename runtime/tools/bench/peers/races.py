"""Each estimator beside its peers. OpenCV may use every core while it is a peer's turn."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from rich.progress import Progress

from edgepose.kernels.arrays import Image
from edgepose.kernels.geometry.pose import Pose
from edgepose.maps.drive import Drive
from edgepose.runtime.estimators.pair.picture import Picture
from edgepose.runtime.estimators.start_up import warmed
from edgepose.runtime.service.config import Networks
from edgepose.runtime.tools.bench import workloads
from edgepose.runtime.tools.bench.parts import Part
from edgepose.runtime.tools.bench.peers.clouds import race_map_building, race_projections
from edgepose.runtime.tools.bench.peers.features import KINDS, FeatureMap, Features, relative_pose
from edgepose.runtime.tools.bench.peers.paper import as_in_the_paper
from edgepose.runtime.tools.bench.peers.race import Method, race
from edgepose.runtime.tools.bench.peers.solver import race_solvers
from edgepose.runtime.tools.bench.results import Peer
from edgepose.runtime.tools.bench.scenes import Cabin, Places, Scenes
from edgepose.runtime.tools.bench.workloads import WRONG_IN_CABIN_M, WRONG_IN_STREET_M, grey_of
from edgepose.runtime.tools.trials import rough_guess

_MOST_FRAMES = 40


def run_races(
    scenes: Scenes,
    parts: Collection[Part],
    networks: Networks,
    seed: int,
    frames: int,
    folder: Path,
    progress: Progress,
) -> Iterator[Peer]:
    races: list[Callable[[], Iterable[Peer]]] = [partial(race_solvers, frames)]
    if scenes.street and Part.LIDAR in parts:
        races += [
            race_projections,
            lambda: [race_map_building(seed, frames, folder)],
            partial(_lidar, scenes.street, networks),
        ]
    if scenes.cabin and Part.CABIN in parts:
        races.append(partial(_cabin, scenes.cabin, networks))
    if scenes.places:
        races.append(partial(_reloc, scenes.places, networks))
    for each in progress.track(races, description="Timing the peers"):
        yield from each()


def on_all_cores(method: Method[Any]) -> Method[Any]:
    def run(given: Any) -> Pose | None:
        cv2.setNumThreads(len(os.sched_getaffinity(0)))
        try:
            return method(given)
        finally:
            cv2.setNumThreads(0)

    return run


def _lidar(street: Drive, networks: Networks) -> list[Peer]:
    localizer, rng = warmed(workloads.load_localizer(street, networks)), np.random.default_rng(0)
    inputs = (
        ((street.image(frame), rough_guess(frame.map_from_camera, rng)), frame.map_from_camera)
        for frame in street.frames[:_MOST_FRAMES]
    )
    peers = {"the paper's recipe": on_all_cores(lambda given: as_in_the_paper(localizer, *given))}
    with localizer.map:
        return race("lidar-rough", lambda given: localizer.localize(*given).pose, peers, inputs, WRONG_IN_STREET_M)


def _cabin(cabin: Cabin, networks: Networks) -> Iterator[Peer]:
    """On the swing: over the whole range the peers find one pose in ten, so their times would mean nothing."""
    locator = warmed(workloads.load_locator(cabin, networks))

    def from_scratch(grey: Image) -> Pose | None:
        locator.reset()
        return locator.locate(grey).pose

    def classical(reference: Features, grey: Image) -> Pose | None:
        pose = relative_pose(reference, Features(reference.kind, locator.camera, grey), cabin.range_m)
        return cabin.mount @ pose if pose else None

    references = {name: Features(kind, locator.camera, cabin.grey) for name, kind in KINDS.items()}
    peers = {f"{name} with PoseLib": on_all_cores(partial(classical, each)) for name, each in references.items()}
    for job, ours in (("cabin-following", lambda grey: locator.locate(grey).pose), ("cabin-scratch", from_scratch)):
        inputs = ((grey_of(cabin.swing, frame), frame.map_from_camera) for frame in cabin.swing.frames)
        yield from race(job, ours, peers, inputs, WRONG_IN_CABIN_M)


def _reloc(places: Places, networks: Networks) -> list[Peer]:
    """The peers are given our ten retrieved keyframes for nothing."""
    relocalizer, camera = warmed(workloads.load_relocalizer(places, networks)), places.queries.camera
    poses = [frame.map_from_camera for frame in places.keyframes.frames]
    peers = {}
    for name, kind in KINDS.items():
        greys = (grey_of(places.keyframes, frame) for frame in places.keyframes.frames)
        locate = FeatureMap(kind, camera, greys, poses).locate
        peers[f"{name} with PoseLib"] = on_all_cores(partial(lambda method, given: method(*given), locate))
    queries = ((grey_of(places.queries, frame), frame) for frame in places.queries.frames[:_MOST_FRAMES])
    inputs = (
        ((grey, relocalizer.retrieve(Picture(camera, grey, relocalizer.network))), frame.map_from_camera)
        for grey, frame in queries
    )
    with relocalizer.keyframes:
        return race("reloc", lambda given: relocalizer.relocalize(given[0]).pose, peers, inputs, WRONG_IN_STREET_M)
