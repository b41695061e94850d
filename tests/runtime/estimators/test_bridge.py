import json
import shlex
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from edgepose import Camera, EdgeposeError, Pose, relate
from edgepose.kernels.geometry.pose import LOOKING_FORWARD
from edgepose.maps.readers.camera_file import write_camera
from edgepose.maps.readers.image_files import write_image
from edgepose.runtime.estimators.bridge.chain import PoseNode
from edgepose.runtime.estimators.bridge.consensus import find_consensus
from edgepose.runtime.estimators.bridge.generator import Generator
from edgepose.runtime.estimators.bridge.vanishing import find_axes, nearest_allowed
from edgepose.runtime.estimators.pair.picture import Picture
from edgepose.runtime.integrity.status import Reason
from edgepose.sim.cabin_sensor import Sensor
from edgepose.sim.room import make_room
from tests import commands
from tests.benchmarks import clips
from tests.cabins import Interior

CAMERA = Camera(640, 480, 400.0, 400.0, 319.5, 239.5)
COPYING_GENERATOR = """
import shutil, sys
clip, log, *words, out = sys.argv[1:]
print(words, file=open(log, "a"))
shutil.copy(clip, out)
"""


@pytest.fixture(scope="module")
def pan():
    """Frames that turn by 90 degrees, with a lens of 77; the first one's ranges; and the last one's pose in it."""
    interior = Interior(1, camera=CAMERA)
    poses = [interior.moved(0.1 * share, 0, 0, -10, 90 * share - 45, 0) for share in np.linspace(0, 1, 12)]
    shots = [interior.shot(pose) for pose in poses]
    return [shot.image for shot in shots], shots[0].range_m, poses[0].inverse() @ poses[-1]


def write_video(path, frames):
    video = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*"MJPG"), 10, frames[0].shape[::-1])
    for frame in frames:
        video.write(cv2.cvtColor(frame, cv2.COLOR_GRAY2BGR))
    video.release()


def test_a_real_clip_is_measured_though_reversed_and_cropped_and_depth_makes_it_metric(pan, pair_network):
    frames, range_m, truth = pan
    a, b = frames[0], frames[-1]
    pairing = relate(CAMERA, a, b, [clips.cross_fade(a, b)[::2]], range_m, pair_network, [clips.cropped(frames[::-1])])
    assert (pairing.clip, pairing.metric, pairing.basis, pairing.unverified) == (1, True, "real_clip", None)
    assert pairing.clips[0].fault
    assert np.less(pairing.estimate.pose.distance_to(truth), (0.05, np.radians(3))).all()
    assert pairing.estimate.pose.squared_sigmas_to(truth, pairing.estimate.covariance) < 22
    assert pairing.clips[1].interpose_pose.distance_to(truth)[1] < np.radians(10)


def test_a_real_clip_whose_way_is_too_unsure_gives_only_an_unverified_pose(pan, pair_network, monkeypatch):
    frames, step = pan[0], PoseNode.step
    looser = np.diag(np.repeat([0, np.radians(1.5)], 3) ** 2)
    monkeypatch.setattr(
        PoseNode, "step", lambda *given: replace(node := step(*given), covariance=node.covariance + looser)
    )
    pairing = relate(CAMERA, frames[0], frames[-1], network=pair_network, real_clips=[frames[::2]])
    assert pairing.estimate.reason is Reason.NO_GRIP and pairing.unverified


def test_views_that_overlap_need_no_clip(pan, pair_network):
    pairing = relate(CAMERA, pan[0][0], pan[0][2], network=pair_network)
    assert (pairing.estimate.status, pairing.basis, pairing.metric) == ("measured", "overlap", False)


def test_copies_of_a_flawless_clip_of_unknown_origin_give_only_an_unverified_pose(pan, pair_network):
    frames, _, truth = pan
    pairing = relate(CAMERA, frames[0], frames[-1], [frames] * 3, network=pair_network)
    assert (pairing.estimate.pose, pairing.basis) == (None, None)
    assert pairing.unverified.pose.distance_to(truth)[1] < np.radians(8)
    assert pairing.unverified.pose.squared_sigmas_to(truth, pairing.unverified.covariance) < 12.6


def test_says_so_when_every_clip_is_bad_even_if_it_is_called_real(pan, pair_network):
    frames, other = pan[0], Interior(2, camera=CAMERA)
    a, b, elsewhere = frames[0], frames[-1], [other.shot(other.swung(n)).image for n in range(2)]
    bad = [[*frames[:2], *elsewhere, *frames[-2:]], [0 * a] * 3]
    assert relate(CAMERA, a, b, network=pair_network).estimate.reason is Reason.NO_MATCH
    pairing = relate(CAMERA, a, b, network=pair_network, real_clips=bad)
    assert (pairing.estimate.reason, pairing.clip) == (Reason.BAD_CLIPS, None)


def test_the_consensus_passes_over_a_stray_clip_and_keeps_the_spread():
    rng, truth = np.random.default_rng(0), Pose.identity().moved(np.array([1, 0, 0, 0, 1, 0]))
    poses = [truth.moved(rng.normal(0, 0.05, 6)) for _ in range(8)]
    tight, strayed = (find_consensus(some, np.ones(len(some)), 2) for some in (poses, [Pose.identity(), *poses]))
    assert strayed.pose.distance_to(truth)[1] < np.radians(3)
    assert tight.spread_deg == pytest.approx(np.degrees(0.05 * 3**0.5), rel=0.35)
    assert strayed.covariance[4, 4] > 3 * tight.covariance[4, 4]


@pytest.fixture(scope="module")
def room_pan():
    """Three ways between two views of a room that share nothing, and the last one's pose in the first."""
    room, rng, camera = make_room(3), np.random.default_rng(0), CAMERA.scaled(0.6)
    stage, light, bearings = room.staged(3), room.random_light(rng), camera.bearings(camera.pixel_grid())

    def pose(share, detour_m):
        aside_m = detour_m * np.sin(np.pi * share)
        return LOOKING_FORWARD.moved(np.array([aside_m, 0.1 * share, 1.6 + aside_m, 0, 0, 0.3 + 1.4 * share]))

    ways = [[pose(share, detour_m) for share in np.linspace(0, 1, 8)] for detour_m in (0, -0.2, -0.4)]
    ways = [[stage.photograph(bearings, each, light, rng, Sensor(lamp=0.0)).image for each in way] for way in ways]
    return camera, ways, pose(0, 0).inverse() @ pose(1, 0)


def test_vanishing_points_give_the_rotation_without_overlap_and_nothing_in_noise(room_pan):
    camera, (frames, *_), truth = room_pan
    first, last = (find_axes(Picture(camera, frames[n], None)) for n in (0, -1))
    rough = truth.moved(np.radians([0, 0, 0, 10, -25, 5]))
    rotation, _ = nearest_allowed(first, last, rough.rotation)
    assert Rotation.from_matrix(rotation.T @ truth.rotation).magnitude() < np.radians(2)
    noise = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 256, frames[0].shape, np.uint8), (0, 0), 4)
    assert find_axes(Picture(camera, cv2.equalizeHist(noise), None)) is None


def test_different_clips_that_the_edges_bear_out_are_measured(room_pan, pair_network):
    camera, ways, truth = room_pan
    pairing = relate(camera, ways[0][0], ways[0][-1], ways, network=pair_network)
    assert pairing.basis == "clips_and_edges"
    assert pairing.estimate.pose.distance_to(truth)[1] < np.radians(2)


def test_the_command_gives_a_from_b_and_every_clips_score(pan, pair_network, tmp_path):
    frames, _, truth = pan
    write_camera(tmp_path / "camera.yaml", CAMERA)
    write_video(tmp_path / "real.avi", frames)
    for name, frame in (("a", frames[0]), ("b", frames[-1])):
        write_image(tmp_path / f"{name}.png", frame)

    def run(*arguments):
        return commands.run("pair", "a.png", *arguments, "--camera=camera.yaml", "--json", cwd=tmp_path)

    unknown, bridged = (json.loads(run("b.png", f"--{kind}=real.avi").stdout) for kind in ("video", "real-video"))
    assert (unknown["status"], unknown["orientation"], bridged["status"]) == ("invalid", None, "measured")
    assert abs(truth.quaternion @ unknown["unverified"]["orientation"]) > np.cos(np.radians(4))
    assert bridged["video"] == bridged["clips"][0]["video"] == "real.avi"
    assert abs(truth.quaternion @ bridged["orientation"]) > np.cos(np.radians(2.5))
    assert run("b.png", "--video=camera.yaml").stderr == "edgepose: camera.yaml: damaged, or not a video\n"


@pytest.fixture
def views(pan, tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEPOSE_CACHE", str(tmp_path / "cache"))
    write_video(tmp_path / "real.avi", pan[0])
    (tmp_path / "a b.png").write_text("a")
    (tmp_path / "b.png").write_text("b")
    return tmp_path / "a b.png", tmp_path / "b.png"


def test_a_generator_gets_each_caption_in_both_orders_as_plain_words_and_only_once(views, tmp_path):
    command = shlex.join(map(str, [sys.executable, "-c", COPYING_GENERATOR, tmp_path / "real.avi", tmp_path / "log"]))
    generator = Generator(command + " {first} {last} --prompt={caption} {out}", ["a room", "$(id); {out}"])
    made = list(generator.clips(*views))
    assert len(set(made)) == 4 and list(generator.clips(*views)) == made
    calls = (tmp_path / "log").read_text().splitlines()
    assert len(calls) == 4 and calls[3] == str([str(views[1]), str(views[0]), "--prompt=$(id); {out}"])


@pytest.mark.parametrize(
    ("code", "said"),
    [("import time; time.sleep(600)", "stopped after"), ("exit(3)", "exited with 3"), ("", "no video")],
)
def test_a_generator_that_hangs_or_fails_is_reported_and_nothing_is_kept(views, tmp_path, code, said):
    generator = Generator(
        shlex.join([sys.executable, "-c", code]) + " {first} {last} {out}", timeout_s=0.2 if "sleep" in code else 60
    )
    assert all(isinstance(made, EdgeposeError) and said in str(made) for made in generator.clips(*views))
    assert not any((tmp_path / "cache" / "clips").iterdir())
