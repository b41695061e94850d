"""A real service, timed by an outside subscriber. SOAK_S sets the length of the long run."""

import gc
import os
import signal
import threading
import time

import msgpack
import numpy as np
import psutil
import pytest

from edgepose.runtime.service.client.pacing import paced
from tests.cabins import Interior
from tests.rig import Driver, Rig, World, pose_of


@pytest.fixture(scope="module")
def long_world(tmp_path_factory):
    return World.make(tmp_path_factory.mktemp("long"), 11, 200)


@pytest.fixture(autouse=True)
def without_collections():
    """One in this process would pass for a pause of the service."""
    gc.disable()
    yield
    gc.enable()


def resident_mb(rig):
    return sum(psutil.Process(rig.health[key]).memory_info().rss for key in ("watchdog_pid", "worker_pid")) / 1e6


def percentiles(values):
    return np.percentile(values, [50, 99, 100]).round(2).tolist()


def test_soak(benchmark, long_world):
    with Rig(long_world.table(deadline_ms=50), is_timed=True) as rig:
        driver, memory = Driver(rig, long_world), []

        def drive():
            for frame in range(10 * int(os.environ.get("SOAK_S", 600))):
                driver.step()
                if frame % 100 == 99:
                    memory.append(resident_mb(rig))

        benchmark.pedantic(drive, rounds=1)
        driver.check_contract()
        answers = [message for message in rig.answers() if message["capture_ns"] in driver.truths]
    latencies = {m["seq"]: (m["heard_ns"] - m["capture_ns"]) / 1e6 for m in answers}
    measured = [message for message in answers if message["status"] == "measured"]
    benchmark.extra_info |= {
        "frames": len(answers),
        "deadline_misses": sum(latency > 50 for latency in latencies.values()),
        "measured_share": round(len(measured) / len(answers), 4),
        "error_m": percentiles([pose_of(m).distance_to(driver.truths[m["capture_ns"]])[0] for m in measured]),
        "latency_ms": percentiles(list(latencies.values())),
        "added_ms": percentiles([latencies[message["seq"]] - message["estimator_ms"] for message in measured]),
        "resident_mb_after_10_s_and_at_the_end": [round(memory[0], 1), round(memory[-1], 1)],
    }


def test_recovery_from_a_killed_worker(benchmark, long_world):
    with Rig(long_world.table(deadline_ms=50), is_timed=True) as rig:
        driver = Driver(rig, long_world)

        def settle():
            end = time.monotonic() + 11  # A worker that fails again sooner is held back.
            while time.monotonic() < end:
                driver.until(status="measured")

        def recover():
            os.kill(rig.health["worker_pid"], signal.SIGKILL)
            driver.until(status="measured")

        benchmark.pedantic(recover, setup=settle, rounds=5)
        driver.check_contract()


@pytest.mark.parametrize("own_worker", [False, True])
def test_both_cameras(benchmark, long_world, pair_network, tmp_path, own_worker):
    """For a minute: a swinging mirror at 30 Hz with a 15 ms deadline, beside the drive."""
    interior, stamps = Interior(0), set()
    interior.reference(pair_network, True).save(tmp_path / "reference")
    images = [interior.shot(interior.swung(frame)).image for frame in range(60)]
    table = f'[cabin]\nreference = "{tmp_path}/reference"\ndeadline_ms = 15\nown_worker = {str(own_worker).lower()}\n'
    with Rig(table + long_world.table(deadline_ms=50), is_timed=True) as rig:
        driver, socket = Driver(rig, long_world), rig.pusher()

        def film():
            for frame in paced((frame / 30.3, frame) for frame in range(1800)):  # It drifts past the other camera.
                header = {"capture_ns": time.monotonic_ns(), "encoding": "grey", "width": 640, "height": 480}
                socket.send_multipart([b"frame.cabin", msgpack.packb(header), images[frame % 60]], copy=False)
                stamps.add(header["capture_ns"])

        def drive():
            (camera := threading.Thread(target=film)).start()
            while camera.is_alive():
                driver.step()

        benchmark.pedantic(drive, rounds=1)
        driver.check_contract()
        cabin = [message for message in rig.answers(camera="cabin") if message["capture_ns"] in stamps]
        lidar = [message for message in rig.answers() if message["capture_ns"] in driver.truths]
        benchmark.extra_info["resident_mb"] = rig.health["memory_mb"]
    latencies = np.array([(message["heard_ns"] - message["capture_ns"]) / 1e6 for message in cabin])
    measured = np.array([message["status"] == "measured" for message in cabin])
    benchmark.extra_info |= {
        "cabin_measured_in_time": round(np.mean(measured & (latencies <= 15)), 4),
        "cabin_deadline_misses": int(np.sum(latencies > 15)),
        "cabin_latency_ms": percentiles(latencies),
        "lidar_measured": round(np.mean([message["status"] == "measured" for message in lidar]), 4),
    }
