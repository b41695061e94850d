"""The cabin estimator, beside its network alone and SIFT with PoseLib, on the same pairs."""

import subprocess
from functools import partial
from itertools import pairwise

import numpy as np
import pytest

from edgepose import CabinLocator, CabinReference, Camera, PairNetwork, Pose, enroll_cabin
from edgepose.maps.readers.image_files import write_image
from edgepose.models.pair import FOR_A_CABIN
from edgepose.runtime.estimators.pair.picture import Picture
from edgepose.runtime.estimators.pair.source import Source
from edgepose.runtime.tools.bench.peers.features import KINDS, Features, relative_pose
from edgepose.sim.interior import AnyInterior
from tests.benchmarks import pair_sets
from tests.benchmarks.tally import Tally
from tests.cabins import Interior
from tests.rig import EDGEPOSE

SETS = {
    "cabins, turned": partial(pair_sets.cabins, False),
    "cabins, turned and shifted": partial(pair_sets.cabins, True),
    "kitchen": pair_sets.kitchen,
    "office": pair_sets.turning,
    "fisheye stereo": pair_sets.fisheye_stereo,
}


def from_scratch(locator, image):
    locator.reset()
    return locator.locate(image)


def network_alone(source, locator, image):
    picture = Picture(locator.camera, image, locator.network)
    return locator.network.propose(source.network_input, picture.network_input).first_from_second


def sift(reference, camera, range_m, image, true_length_m):
    """Without depth it has no scale, so it is given the true one."""
    pose = relative_pose(reference, Features(reference.kind, camera, image), range_m)
    return Pose(pose.rotation, pose.position * true_length_m) if pose and range_m is None else pose


@pytest.mark.parametrize(
    ("name", "depth"), [(name, depth) for name in SETS for depth in (True, False) if not (depth and "stereo" in name)]
)
def test_from_scratch(benchmark, pair_network, name, depth):
    cases, (ours, alone, peer, others) = list(SETS[name]()), (Tally(0.25) for _ in range(4))

    def run():
        for number, case in enumerate(cases):
            range_m, camera = case.range_m if depth else None, case.query_camera or case.camera
            keyframe = enroll_cabin(case.camera, case.image, range_m=range_m, network=pair_network).keyframe
            locator, source = CabinLocator(CabinReference(camera, keyframe), pair_network, grow=False), Source(keyframe)
            features = Features(KINDS["SIFT"], case.camera, case.image)
            locator.warm_up()
            for image, truth in case.queries:
                ours.add(truth, from_scratch, locator, image)
                alone.add(truth, network_alone, source, locator, image)
                peer.add(truth, sift, features, camera, range_m, image, np.linalg.norm(truth.position))
            for other in range(1, 4) if "cabins" in name else ():
                for image, truth in cases[number - other].queries:
                    others.add(truth, from_scratch, locator, image)

    benchmark.pedantic(run, rounds=1)
    benchmark.extra_info |= {"ours": str(ours), "network": str(alone), "sift": str(peer)}
    benchmark.extra_info |= {"another cabin": str(others)} if others.errors else {}


@pytest.mark.parametrize("scale", [1, 3], ids=["640x480", "1920x1440"])
@pytest.mark.parametrize("depth", [True, False])
def test_following(benchmark, pair_network, depth, scale):
    """A mirror that is swung by 25 degrees and 4 cm each way, once in 2 s at 30 Hz."""
    tally = Tally(0.25)

    def run():
        for seed in range(5 if scale == 1 else 1):
            interior = Interior(seed, scale)
            locator = CabinLocator(interior.reference(pair_network, depth), pair_network)
            locator.warm_up()
            locator.locate(interior.shot(interior.swung(-1)).image)
            for image, pose in [(interior.shot(pose).image, pose) for pose in map(interior.swung, range(60))]:
                tally.add(pose, locator.locate, image)

    benchmark.pedantic(run, rounds=1)
    benchmark.extra_info["ours"] = str(tally)


def carried_far(seed):
    """A dark, empty cabin through a lens of 124 degrees: half a metre in, then out past the mount, and turns of 45."""
    interior = AnyInterior(seed, 1, Camera(342, 256, 158.0, 158.0, 170.5, 127.5, "fisheye", (0, 0, 0, 0)), empty=True)
    stops = [
        (0, 0, 0, 0, 0, 0),
        (0, 0, 0.5, 0, 10, 0),
        (0, 0, -0.3, 0, 0, 0),
        (0.15, 0, 0, 0, 45, 10),
        (0, 0, 0, 0, -45, 0),
    ]
    moves = [move for start, end in pairwise(stops) for move in np.linspace(start, end, 17)[1:]]
    poses = [interior.mount @ Pose.identity().moved(np.append(move[:3], np.radians(move[3:]))) for move in moves]
    return (
        interior.camera,
        interior.mount,
        interior.shot(interior.mount).image,
        [(interior.shot(pose).image, pose) for pose in poses],
    )


def test_carried_far(benchmark, pair_network):
    tally, network = Tally(0.25), PairNetwork(FOR_A_CABIN, "cpu")

    def run():
        for camera, mount, image, frames in map(carried_far, range(300, 308)):
            locator = CabinLocator(enroll_cabin(camera, image, mount, network=network), network)
            for image, truth in frames:
                locator.finish_growing()
                tally.add(truth, locator.locate, image)

    benchmark.pedantic(run, rounds=1)
    benchmark.extra_info["ours"] = str(tally)


def test_command(benchmark, pair_network, tmp_path):
    interior = Interior(0)
    interior.reference(pair_network, True).save(tmp_path / "reference")
    for frame in range(60):
        write_image(tmp_path / "images" / f"{frame}.png", interior.shot(interior.swung(frame)).image)
    command = [*EDGEPOSE, "cabin", "locate", *(f"--{key}={tmp_path / key}" for key in ("reference", "images", "out"))]
    benchmark.group = "edgepose cabin locate, 60 frames, with start-up"
    benchmark.pedantic(subprocess.check_output, (command,), rounds=3, warmup_rounds=1)
