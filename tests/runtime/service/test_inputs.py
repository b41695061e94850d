"""What a real service makes of each kind of input."""

import math
import subprocess
import sys
import time
import zlib

import cv2
import msgpack
import numpy as np
import pyproj
import pytest

from edgepose import Pose
from edgepose.kernels.clouds.cloud import Cloud
from edgepose.maps.build.from_clouds import build_map
from edgepose.maps.readers.image_files import write_image
from edgepose.maps.readers.pose_file import write_poses
from edgepose.sim import drives
from edgepose.sim.shuttle import VEHICLE_FROM_CAMERA
from tests.rig import EDGEPOSE, Driver, Rig, pose_of

FLOOD = """
import sys, time, msgpack, zmq
socket = zmq.Context().socket(zmq.PUSH)
socket.connect(sys.argv[1])
while True:
    socket.send_multipart([b"imu", msgpack.packb({"capture_ns": time.monotonic_ns(), "angular_velocity": [30, 0, 0]})])
    socket.send_multipart([b"frame.lidar", b"junk", b""])
"""
FRAME = {"encoding": "grey", "width": 960, "height": 320}


@pytest.fixture(scope="module")
def driver(world):
    with Rig(world.table()) as rig:
        yield Driver(rig, world)


def to_nv12(picture):
    planes = cv2.cvtColor(picture, cv2.COLOR_BGR2YUV_I420).ravel()
    luma, chroma = np.split(planes, [picture.size // 3])
    return luma.tobytes() + chroma.reshape(2, -1).T.tobytes()


ENCODERS = {
    "grey": lambda picture: cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY),
    "bgr": lambda picture: picture,
    "nv12": to_nv12,
    "jpeg": lambda picture: cv2.imencode(".jpg", picture)[1],
}


@pytest.mark.parametrize("encoding", ENCODERS)
def test_each_encoding_is_measured(driver, encoding, monkeypatch):
    def send(picture, stamp):
        driver.rig.send("frame.lidar", ENCODERS[encoding](picture), capture_ns=stamp, **FRAME | {"encoding": encoding})

    monkeypatch.setattr(driver, "send_picture", send)
    answer = driver.until(status="measured")
    assert (answer["source"], answer["parent_frame"], answer["child_frame"]) == ("lidar", "map", "vehicle")
    driver.check_contract()
    expected = {"lidar": "ok", "gnss": "ok", "odometry": "ok", "imu": "silent"}
    driver.rig.until(lambda: driver.answer() and driver.rig.health["sensors"] == expected)


@pytest.mark.parametrize("size", [(32, 32), (4000, 4000), None])
def test_a_jpeg_that_is_broken_or_lies_about_its_size_is_refused(driver, size, monkeypatch):
    data = cv2.imencode(".jpg", np.zeros(size, np.uint8))[1].tobytes() if size else b"\xff\xd8\xff junk"

    def send(_, stamp):
        padded = data + bytes(stamp % 1009)
        driver.rig.send("frame.lidar", padded, capture_ns=stamp, **FRAME | {"encoding": "jpeg"})

    monkeypatch.setattr(driver, "send_picture", send)
    driver.until(reason="bad_image")


def with_crc(topic, fields):
    body = msgpack.packb(fields | {"crc": 0xFFFFFFFF})[:-4]
    return body + zlib.crc32(topic + body).to_bytes(4, "big")


def test_bad_input_is_dropped_and_counted_by_cause(driver):
    rig, now, pixels = driver.rig, driver.rig.stamp, bytes(960 * 320)

    def raw(*parts):
        return lambda: rig.sender.send_multipart(parts)

    cases = [
        ("malformed", raw(b"frame.lidar")),
        ("malformed", raw(b"frame.lidar", b"\xc1", pixels)),
        ("malformed", raw(b"gnss", b"\x91" * 1000)),
        ("malformed", raw(b"gnss", b"\x81\xa1\xff\x01")),
        ("malformed", raw(b"frame.lidar", b"", b"", b"", b"")),
        ("malformed", raw(b"odometry", with_crc(b"other", {"capture_ns": now(), "speed_mps": 1}))),
        ("malformed", lambda: rig.send("frame.rear", pixels, **FRAME)),
        ("malformed", lambda: rig.send("frame.lidar", pixels[1:], **FRAME)),
        ("malformed", lambda: rig.send("frame.lidar", pixels, **FRAME | {"width": 320, "height": 960})),
        ("malformed", lambda: rig.send("frame.lidar", pixels, version=2, **FRAME)),
        ("malformed", lambda: rig.send("frame.lidar", pixels, clock="tai", **FRAME)),
        ("malformed", lambda: rig.send("odometry", speed_mps=math.nan)),
        ("malformed", lambda: rig.send("gnss", latitude=49.0)),
        ("malformed", lambda: rig.send("guess", position=[0, 0, 0], orientation=[0, 0, 0, 0])),
        ("unusable", lambda: rig.send("gnss", latitude=49.0, longitude=8.4)),
        ("oversized", lambda: rig.send("frame.lidar", 4 * pixels, **FRAME)),
        ("oversized", raw(b"imu", bytes(5000))),
        ("stale", lambda: rig.send("frame.lidar", pixels, capture_ns=now() - 5 * 10**9, **FRAME)),
        ("future", lambda: rig.send("frame.lidar", pixels, capture_ns=time.time_ns(), **FRAME)),
        ("disconnected", lambda: rig.pusher().send(bytes(40 << 20))),
    ]
    for cause, send in cases:
        expected = rig.health["drops"] | {cause: rig.health["drops"].get(cause, 0) + 1}
        send()
        rig.until(lambda expected=expected: rig.health["drops"] == expected)
    rig.sender.send_multipart([b"odometry", with_crc(b"odometry", {"capture_ns": now(), "speed_mps": 1})])
    driver.until(status="measured")
    assert rig.health["drops"] == expected
    assert "Traceback" not in rig.log.read_text()


def test_a_flood_does_not_stop_the_poses(driver):
    driver.until(status="measured")
    with subprocess.Popen([sys.executable, "-c", FLOOD, driver.rig.inputs], env=driver.rig.clock.environment) as flood:
        driver.rig.intruders.append(flood.pid)
        try:
            while driver.rig.health["drops"].get("flooding", 0) < 1000:
                driver.answer()
            driver.until(status="measured")
        finally:
            flood.kill()
    driver.check_contract()


def test_of_frames_in_a_burst_each_is_answered_or_dropped_and_the_newest_wins(driver, world):
    def counts():
        return np.array([rig.health["cameras"]["lidar"]["frames"], rig.health["drops"].get("flooding", 0)])

    (rig := driver.rig).clock.sleep(0.5)
    before, stamps = counts(), [rig.send_image(picture) for picture in world.pictures[:20]]
    rig.until(lambda: sum(counts() - before) == 20)
    frames = (counts() - before)[0]
    rig.until(lambda: sum(message["capture_ns"] in stamps for message in rig.answers()) == frames)
    reasons = {m["capture_ns"]: m["reason"] for m in rig.answers() if m["capture_ns"] in stamps}
    assert 8 <= frames < 20 and "superseded" in reasons.values()
    assert reasons[max(reasons)] != "superseded"


def test_latitude_and_longitude_start_it_in_utm_with_a_wrong_course_and_altitude(world, tmp_path):
    corner = np.array([456_000.0, 5_428_000.0, 115.0])
    clouds = drives.survey(world.shuttle.street, world.shuttle.seed)
    build_map((Cloud(cloud.points + corner, cloud.intensity, "EPSG:32632") for cloud in clouds), tmp_path / "map")
    to_degrees = pyproj.Transformer.from_crs("EPSG:32632", "EPSG:4326")
    with Rig(world.table(tmp_path / "map")) as rig:
        driver = Driver(rig, world)

        def send_fix(moment, stamp):
            latitude, longitude = to_degrees.transform(*moment.fix + corner[:2])
            rig.send("gnss", capture_ns=stamp, latitude=latitude, longitude=longitude, altitude_m=163, course_deg=200)
            driver.truths[stamp] = Pose(np.eye(3), corner) @ moment.map_from_vehicle

        driver.send_aids = send_fix
        driver.until(status="measured")
        driver.check_contract()


def test_replay_feeds_a_drive_on_the_tai_clock(world, tmp_path):
    shuttle, guesses = world.shuttle, {}
    for frame in range(30):
        write_image(tmp_path / "images" / f"{frame / 10}.jpg", world.pictures[shuttle.place(frame)])
        truth = shuttle.moment(frame).map_from_vehicle @ VEHICLE_FROM_CAMERA
        guesses[frame / 10] = truth.moved(np.array([1, -1, 0.5, 0.05, 0.05, -0.1]))
    write_poses(tmp_path / "guesses.txt", guesses)
    with Rig('clock = "tai"\n' + world.table()) as rig:
        command = [*EDGEPOSE, "replay", tmp_path, "--to", rig.config]
        result = subprocess.run(command, capture_output=True, text=True, env=rig.clock.environment)
        assert "Sent 30 of 30 frames" in result.stdout
        rig.until(lambda: rig.health["cameras"]["lidar"]["frames"] == 30)
        measured = [message for message in rig.answers() if message["status"] == "measured"]
        assert measured and abs(measured[-1]["capture_ns"] - time.clock_gettime_ns(time.CLOCK_TAI)) < 3600e9


def test_a_video_file_is_played_from_the_start_in_the_config(world, tmp_path):
    video = cv2.VideoWriter(str(tmp_path / "drive.avi"), cv2.VideoWriter_fourcc(*"MJPG"), 10, (960, 320))
    for frame in range(30):
        video.write(world.pictures[world.shuttle.place(frame)])
    video.release()
    start = world.shuttle.moment(0).map_from_vehicle @ VEHICLE_FROM_CAMERA
    keys = f"start = {{ position = {(start.position + 0.8).tolist()}, orientation = {start.quaternion.tolist()} }}\n"
    with Rig(world.table() + keys + f'video = "{tmp_path / "drive.avi"}"') as rig:
        rig.until(lambda: rig.health["cameras"]["lidar"]["frames"] == 30 and rig.answers()[-1]["reason"] == "no_frame")
        answers = [message for message in rig.answers() if message["reason"] != "no_frame"]
        errors = [
            pose_of(message).distance_to(world.shuttle.moment(frame).map_from_vehicle)[0]
            for frame, message in enumerate(sorted(answers, key=lambda message: message["capture_ns"]))
            if message["status"] == "measured"
        ]
        assert max(errors) < 0.4


@pytest.fixture(scope="module")
def mistaken(world):
    """Its camera is absent, and its start is the vehicle's pose."""
    start = world.shuttle.moment(0).map_from_vehicle
    keys = f"start = {{ position = {start.position.tolist()}, orientation = {start.quaternion.tolist()} }}\n"
    with Rig(world.table() + keys + 'video = "/dev/video-that-is-not-there"') as rig:
        rig.until(lambda: rig.log.read_text().count("is not a V4L2 camera") >= 2)
        yield rig, rig.answers()


def test_a_camera_device_that_is_absent_is_tried_again_while_the_service_runs(mistaken):
    assert {message["reason"] for message in mistaken[1]} == {"no_frame"}


def test_a_start_that_is_the_vehicles_pose_is_diagnosed_in_the_log(mistaken, world):
    driver = Driver(rig := mistaken[0], world)
    driver.send_aids = lambda *_: None
    driver.send_picture = lambda _, stamp: rig.send_image(world.pictures[len(driver.truths) % 2], capture_ns=stamp)
    rig.until(lambda: driver.answer() and "x forward and z up, as a vehicle has" in rig.log.read_text())
