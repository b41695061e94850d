"""The cabin and relocalisation, in a real service."""

import os
import signal

import numpy as np
import pytest

from edgepose import Pose
from edgepose.kernels.clouds.cloud import Cloud
from edgepose.maps.build.from_clouds import build_map
from edgepose.maps.readers.colmap import CalibratedImage
from edgepose.maps.readers.image_files import write_image
from edgepose.runtime.estimators.reloc.building import build_keyframes
from edgepose.sim import drives
from edgepose.sim.shuttle import VEHICLE_FROM_CAMERA
from tests.cabins import Interior
from tests.commands import result_of
from tests.rig import Driver, Rig, World, pose_of

# As JetPack 6's ONNX Runtime does, the LiDAR's load holds the GIL for longer than `hang_s`, after the cabin is ready.
SLOW_LOAD = """
import ctypes, gc, os, time
nice = os.nice
def slow(increment):
    end = time.monotonic() + 3
    while not gc.get_freeze_count() and time.monotonic() < end:
        time.sleep(0.05)
    time.sleep(0.2)
    ctypes.PyDLL(None).usleep(1_300_000)
    return nice(increment)
os.nice = slow
"""


def cabin_answer(rig, interior, pose):
    image = interior.shot(pose).image
    stamp = rig.send_image(image, "cabin")
    return rig.until(lambda: [message for message in rig.answers(camera="cabin") if message["capture_ns"] == stamp])[0]


def measured_cabin(rig, interior, pose):
    answer = next(m for m in (cabin_answer(rig, interior, pose) for _ in range(100)) if m["status"] == "measured")
    assert np.less(pose_of(answer).distance_to(pose), 0.01).all()
    return answer


@pytest.mark.parametrize("own_worker", [False, True])
def test_both_cameras_are_served_and_a_late_cabin_frame_is_never_predicted(world, pair_network, tmp_path, own_worker):
    interior = Interior(1)
    interior.reference(pair_network, True).save(tmp_path / "reference")
    table = f'[cabin]\nreference = "{tmp_path}/reference"\nown_worker = {str(own_worker).lower()}\n'
    record = ["--record", tmp_path / "run.mcap"]
    with Rig(table + world.table(), prelude="" if own_worker else SLOW_LOAD, options=record) as rig:
        assert "again" not in rig.log.read_text()
        Driver(rig, world).until(status="measured")
        answer = measured_cabin(rig, interior, interior.swung(10))
        assert (answer["source"], answer["parent_frame"], answer["child_frame"]) == ("cabin", "vehicle", "cabin_camera")

        pids = {name: camera["worker_pid"] for name, camera in rig.health["cameras"].items()}
        assert (pids["cabin"] != pids["lidar"]) == own_worker
        os.kill(pids["lidar"], signal.SIGSTOP)
        if not own_worker:
            assert cabin_answer(rig, interior, interior.mount)["status"] == "invalid"
        rig.until(lambda: rig.health["cameras"]["lidar"]["restarts"])
        measured_cabin(rig, interior, interior.moved(0, 0, 0, 30, -40, 0))
        assert (rig.health["cameras"]["cabin"]["worker_pid"] == pids["cabin"]) == own_worker
        assert "predicted" not in {message["status"] for message in rig.answers(camera="cabin")}
        (tmp_path / "service.toml").write_text(rig.config.read_text())
    offline = result_of(
        "replay", "run.mcap", "--offline=service.toml", "--camera=cabin", "--out=poses.txt", cwd=tmp_path
    )
    assert offline["valid"] >= 2 and offline["recomputed"] >= 2 and offline["differing"] == 0


def test_keyframes_start_the_vehicle_and_find_it_again_in_another_street(world, pair_network, tmp_path):
    worlds, shifts = (world, World.make(tmp_path, 5, 14)), [Pose.identity(), Pose(np.eye(3), np.array([0, 1000.0, 0]))]
    clouds, images = [], []
    for each, shift in zip(worlds, shifts, strict=True):
        clouds += [
            Cloud(shift.apply(c.points), c.intensity) for c in drives.survey(each.shuttle.street, each.shuttle.seed)
        ]
        for frame in range(1, each.shuttle.places, 4):
            pose = shift @ each.shuttle.moment(frame).map_from_vehicle @ VEHICLE_FROM_CAMERA
            images.append(CalibratedImage(tmp_path / f"{len(images)}.png", drives.CAMERA, pose))
            write_image(images[-1].path, each.pictures[frame])
    build_map(clouds, tmp_path / "both")
    build_keyframes(images, tmp_path / "keyframes", pair_network, lambda _: None, lambda: None)

    with Rig(world.table(tmp_path / "both") + f'keyframes = "{tmp_path}/keyframes"\n') as rig:
        for each, shift in zip(worlds, shifts, strict=True):
            driver = Driver(rig, each)
            driver.send_aids = lambda *_: None
            driver.until(status="measured", source="lidar")
            for answer in rig.answers():
                if answer["status"] == "measured" and answer["capture_ns"] in driver.truths:
                    assert pose_of(answer).distance_to(shift @ driver.truths[answer["capture_ns"]])[0] < 0.4
