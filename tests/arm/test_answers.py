import json
import time

import cv2
import numpy as np
import pytest

import edgepose
from edgepose.kernels.arm_counter import counter_s
from edgepose.maps.readers.colmap import CalibratedImage
from edgepose.models import matcher, pair
from edgepose.models.backbone import backbone_folder
from edgepose.models.manifest import answer, probe
from edgepose.models.runtime import onnxruntime
from edgepose.runtime.estimators.reloc.building import build_keyframes
from edgepose.sim import drives
from tests.cabins import Interior
from tests.conftest import STREET_SEED


@pytest.mark.parametrize("folder", [matcher.SHIPPED, matcher.SHIPPED_SIM, pair.SHIPPED, backbone_folder()])
def test_every_graph_gives_its_known_answer(folder):
    for graph in json.loads((folder / "manifest.json").read_text())["graphs"]:
        session = onnxruntime.InferenceSession(folder / graph["file"], providers=["CPUExecutionProvider"])
        given = answer(session.run(graph["outputs"], {graph["input"]: probe(graph["probe_shape"])}))
        share = np.linalg.norm(given - graph["known_answer"]) / np.linalg.norm(graph["known_answer"])
        assert share < (0.01 if graph["precision"] == "fp32" else 0.1), graph["file"]


def test_the_system_counter_counts_seconds():
    counter_s()
    outer_start, start, inner_start = time.time(), counter_s(), time.time()
    time.sleep(0.1)
    inner_end, end, outer_end = time.time(), counter_s(), time.time()
    assert 0.99 * (inner_end - inner_start) < end - start < 1.01 * (outer_end - outer_start)


def assert_near(estimate, truth, metres, degrees):
    assert estimate.pose, estimate.reason
    assert np.less(estimate.pose.distance_to(truth), (metres, np.radians(degrees))).all()


def test_a_street_is_localised_from_a_rough_guess_and_then_tracked(street, tmp_path):
    edgepose.build_map(drives.survey(street, STREET_SEED), tmp_path / "map")
    with edgepose.LidarMap(tmp_path / "map") as lidar_map:
        tracker = edgepose.Tracker(edgepose.Localizer(lidar_map, drives.CAMERA))
        for stamp, image, truth in drives.drive(street, STREET_SEED, 4):
            guess = truth.moved(np.array([1.0, -1.0, 0.3, 0.02, -0.02, 0.08]))
            assert_near(tracker.track(stamp, image, guess), truth, 0.3, 1)


@pytest.fixture(scope="module")
def swing():
    """A cabin, and its camera's shot and pose at each of some turns."""
    interior = Interior(1, camera=edgepose.Camera(640, 480, 400.0, 400.0, 319.5, 239.5))
    poses = [interior.moved(0.1 * share, 0, 0, -10, 90 * share - 45, 0) for share in np.linspace(0, 1, 12)]
    return interior, [interior.shot(pose) for pose in poses], poses


def test_a_cabin_camera_is_located_and_then_followed(swing, pair_network):
    interior, shots, poses = swing
    reference = edgepose.enroll_cabin(interior.camera, shots[5].image, poses[5], shots[5].range_m, network=pair_network)
    locator = edgepose.CabinLocator(reference, pair_network)
    for number in (7, 7, 6):
        assert_near(locator.locate(shots[number].image), poses[number], 0.02, 1)


def test_a_view_is_relocalised_among_keyframes(swing, pair_network, tmp_path):
    interior, shots, poses = swing
    for number in (3, 5, 7):
        cv2.imwrite(str(tmp_path / f"{number}.png"), shots[number].image)
    images = [CalibratedImage(tmp_path / f"{number}.png", interior.camera, poses[number]) for number in (3, 5, 7)]
    build_keyframes(images, tmp_path / "keyframes", pair_network, lambda _: None, lambda: None)
    with edgepose.Keyframes(tmp_path / "keyframes") as keyframes:
        relocalizer = edgepose.Relocalizer(keyframes, interior.camera, pair_network)
        for number in (4, 6):
            assert_near(relocalizer.relocalize(shots[number].image), poses[number], 0.05, 1)


def test_two_views_are_bridged_by_a_clip(swing, pair_network):
    interior, shots, poses = swing
    clip = [shot.image for shot in shots]
    pairing = edgepose.relate(interior.camera, clip[0], clip[-1], (), shots[0].range_m, pair_network, [clip])
    assert_near(pairing.estimate, poses[0].inverse() @ poses[-1], 0.05, 3)
