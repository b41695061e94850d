"""Each fault happens to a real service, and an outside subscriber must hear the truth."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest

from edgepose.maps.store.tile_file import TileFile, write_tile_file
from tests.rig import PATIENCE_S, Driver, Rig

SLOW_DISK = """
import os, time
read = os.pread
def slow(*arguments):
    time.sleep(0.3 * os.path.exists({flag!r}))
    return read(*arguments)
os.pread = slow
"""


@pytest.fixture(scope="module")
def running(world):
    with Rig(world.table()) as rig:
        yield Driver(rig, world)


@pytest.fixture
def driver(running):
    running.until(status="measured")
    yield running
    running.until(status="measured")
    running.check_contract()


def test_a_killed_worker_is_predicted_for_and_replaced(driver):
    pid = driver.rig.health["worker_pid"]
    os.kill(pid, signal.SIGKILL)
    first, second = driver.until(reason="worker_down"), driver.answer()
    assert (first["status"], first["source"], second["status"]) == ("predicted", "motion", "predicted")
    assert second["covariance"][0] > first["covariance"][0]
    driver.until(status="measured")
    assert driver.rig.health["worker_pid"] != pid


def test_a_stopped_worker_times_out_and_is_replaced(driver):
    worker = psutil.Process(driver.rig.health["worker_pid"])
    worker.suspend()
    assert driver.until(reason="timeout")["status"] == "predicted"
    driver.until(reason="worker_down")
    driver.rig.until(lambda: not worker.is_running())


def test_a_slow_workers_result_is_never_published_as_measured(driver):
    worker = psutil.Process(driver.rig.health["worker_pid"])
    for _ in range(4):
        worker.suspend()
        answer = driver.answer()
        worker.resume()
        assert answer["status"] != "measured"
        driver.answer()
    assert driver.rig.health["worker_pid"] == worker.pid


def test_a_silent_camera_is_predicted_for_a_while_and_then_invalid(driver):
    since = len(driver.rig.heard)
    driver.rig.until(lambda: any(message["status"] == "invalid" for message in driver.rig.answers(since)))
    heard = driver.rig.answers(since)
    assert {message["reason"] for message in heard} == {"no_frame"}
    assert heard[0]["status"] == "predicted"
    assert (np.diff([message["covariance"][0] for message in heard if message["covariance"]]) > 0).all()


def test_a_frozen_camera_is_refused_once_the_vehicle_has_moved_even_with_a_stamp_drawn_on_it(driver, monkeypatch):
    shuttle = driver.world.shuttle
    while not 6 <= driver.frame % (shuttle.places - 1) <= 10:  # so that it does not stop to turn back meanwhile
        driver.answer()
    picture = driver.world.pictures[shuttle.place(driver.frame)].copy()

    def frozen(_, stamp):
        picture[:4, :100] = stamp % 251
        driver.rig.send_image(picture.copy(), capture_ns=stamp)

    with monkeypatch.context() as patch:
        patch.setattr(driver, "send_picture", frozen)
        reasons = [driver.answer()["reason"] for _ in range(12)]
    assert set(reasons[reasons.index("frozen_image") :]) == {"frozen_image"}


def test_a_picture_from_further_down_the_street_is_not_taken_for_the_truth(driver, monkeypatch):
    pictures = driver.world.pictures

    def elsewhere(picture, stamp):
        place = next(n for n, each in enumerate(pictures) if each is picture)
        driver.rig.send_image(pictures[(place + 15) % 30], capture_ns=stamp)

    with monkeypatch.context() as patch:
        patch.setattr(driver, "send_picture", elsewhere)
        assert driver.answer()["status"] == "predicted"


def test_a_covered_lens_is_named_in_health_and_in_the_log(driver, monkeypatch):
    rng = np.random.default_rng(0)

    def noise(picture, stamp):
        driver.rig.send_image(rng.integers(30, size=picture.shape, dtype=np.uint8), capture_ns=stamp)

    with monkeypatch.context() as patch:
        patch.setattr(driver, "send_picture", noise)
        driver.until(reason="no_match")
        health = driver.rig.until(lambda: (lidar := driver.rig.health["cameras"]["lidar"])["reason"] and lidar)
    assert health["refusals"]["no_match"] and "lidar: no_match: the image does not fit" in driver.rig.log.read_text()


def test_busy_cores_change_no_promise(driver):
    hogs = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(2 * min(os.cpu_count(), 8))]
    try:
        for _ in range(20):
            driver.step()
    finally:
        for hog in hogs:
            hog.kill()
            hog.wait()


def test_a_late_frame_is_answered_at_once_and_counted_apart(driver):
    rig, late_inputs = driver.rig, driver.rig.health["cameras"]["lidar"]["late_inputs"]
    rig.clock.sleep(0.3)
    stamp = rig.send_image(np.zeros((320, 960), np.uint8), capture_ns=rig.stamp() - 210_000_000)
    (answer,) = rig.until(lambda: [message for message in rig.answers() if message["capture_ns"] == stamp])
    assert (answer["status"], answer["reason"]) == ("predicted", "late_input")
    rig.until(lambda: rig.health["cameras"]["lidar"]["late_inputs"] > late_inputs)


def test_missing_tiles_give_no_pose(world, tmp_path):
    whole = TileFile(world.folder / "map")
    last = len(whole) - 1
    write_tile_file(tmp_path / "map", whole.origin, True, [(int(whole._keys[last]), whole.read(last))])
    with Rig(world.table(tmp_path / "map")) as rig:
        driver = Driver(rig, world)
        driver.until(reason="empty_map")
        assert {driver.answer()["status"] for _ in range(5)} == {"invalid"}


@pytest.fixture(scope="module")
def with_own_disk(world, tmp_path_factory):
    """Its map, and a file that makes reading slow while it exists."""
    folder = tmp_path_factory.mktemp("disk")
    path, flag = shutil.copy(world.folder / "map", folder / "map"), folder / "slow"
    with Rig(world.table(path), prelude=SLOW_DISK.format(flag=str(flag))) as rig:
        yield rig, path, flag


def test_a_damaged_tile_is_reported_and_the_worker_lives_on(world, with_own_disk):
    rig, path, _ = with_own_disk
    with path.open("r+b") as file:
        driver, pid, whole = Driver(rig, world), rig.health["worker_pid"], file.read()
        os.pwrite(file.fileno(), bytes(len(whole) // 2), 100)
        assert driver.until(reason="map_fault")["status"] == "invalid"
        assert f"{path}: the map is damaged" in rig.log.read_text()
        os.pwrite(file.fileno(), whole, 0)
        driver.until(status="measured")
        assert rig.health["worker_pid"] == pid
        driver.check_contract()


def test_a_worker_that_cannot_start_is_retried_ever_more_slowly_and_slow_tiles_then_time_out(world, with_own_disk):
    rig, path, flag = with_own_disk
    gone = path.rename(path.with_name("gone"))
    os.kill(rig.health["worker_pid"], signal.SIGKILL)
    rig.until(lambda: rig.log.read_text().count("again in") >= 3)
    pauses = [float(line.split()[-2]) for line in rig.log.read_text().splitlines() if "again in" in line]
    assert pauses[0] < pauses[1] < pauses[2]
    gone.rename(path)
    rig.until(lambda: rig.health["state"] == "running" and rig.answers()[-1]["status"] == "invalid")

    flag.touch()
    driver, since = Driver(rig, world), len(rig.heard)
    assert {driver.answer()["status"] for _ in range(6)} == {"invalid"}
    assert "timeout" in {message["reason"] for message in rig.answers(since)}
    flag.unlink()
    driver.until(status="measured")
    driver.check_contract()


def test_systemd_is_fed_and_even_a_stopped_worker_dies_with_the_watchdog(world):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0edgepose-test-{os.getpid()}")
        systemd.settimeout(PATIENCE_S)
        rig = Rig(world.table(), environment={"NOTIFY_SOCKET": f"@edgepose-test-{os.getpid()}"})
        rig.callback(rig.process.kill)
        while systemd.recv(100) != b"READY=1":
            pass
        with rig:
            assert systemd.recv(100) == b"WATCHDOG=1"
            loaded = " ".join(part.path for part in psutil.Process(rig.process.pid).memory_maps())
            assert "llvmlite" not in loaded and "onnxruntime" not in loaded
            worker = psutil.Process(rig.health["worker_pid"])
            worker.suspend()
            rig.process.kill()
            end = time.monotonic() + PATIENCE_S
            while worker.is_running() and worker.status() != psutil.STATUS_ZOMBIE:
                assert time.monotonic() < end
                time.sleep(0.01)
