"""The Python and C subscribers: against a mock that misbehaves, and against the demo's service."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import msgspec
import numpy as np
import pytest
import zmq

from edgepose import Health, PoseMessage, Status, Subscriber
from edgepose.runtime.integrity.status import Reason
from edgepose.runtime.service.client.subscriber import Faults
from edgepose.runtime.service.protocol import inputs
from edgepose.runtime.service.protocol.messages import Calibration, CameraHealth, StateMessage, sealed
from edgepose.sim.shuttle import Shuttle
from tests.patient_clock import PatientClock
from tests.rig import EDGEPOSE, PATIENCE_S

ROOT = Path(__file__).parents[3]
TOPIC = b"pose.lidar"
TCP_REPAIR = 19
MAX_AGE_MS = 1000 * min(PATIENCE_S, int(time.monotonic() / 2))  # A stale stamp must still be after the boot.


@pytest.fixture(scope="module")
def c_subscriber(tmp_path_factory):
    folder = shutil.copytree(ROOT / "deploy", tmp_path_factory.mktemp("c") / "deploy")
    if subprocess.run(f"make --dry-run -C {folder} 2>&1 | grep -q -- -lzmq", shell=True).returncode:
        pytest.skip("needs make, and the packages that deploy/Makefile names")
    subprocess.run(["make", "-C", folder, "CC=cc -Werror"], check=True)
    return folder / "subscriber"


@pytest.fixture
def mock(tmp_path):
    with zmq.Context() as context, context.socket(zmq.XPUB) as publisher:
        publisher.linger = 0
        publisher.bind(f"ipc://{tmp_path}/poses")
        yield publisher


def misbehave(mock):
    """Only the messages at x = 1, 2, 3 and 4 may be used."""

    def message(seq, x, age_s=0, **changes):
        fields = {"camera": "lidar", "source": "lidar", "reason": None, "parent_frame": "map", "child_frame": "camera"}
        fields |= {"position": (float(x), 0.0, 0.0), "orientation": (0.0, 0.0, 0.0, 1.0), "covariance": [0.0] * 36}
        capture_ns = time.monotonic_ns() - age_s * 10**9
        return sealed(TOPIC, PoseMessage(seq=seq, capture_ns=capture_ns, status=Status.MEASURED, **fields | changes))

    assert mock.poll(1000 * PATIENCE_S) and mock.recv()
    flipped = bytearray(message(1, 9))
    flipped[-60] ^= 1
    for payload in (
        *(message(0, 1), flipped, b"", message(0, 9), message(1, 9, version=2), message(3, 2)),
        *(
            message(4, 9, age_s=MAX_AGE_MS // 1000 + 1),
            message(5, 9, age_s=-3600),
            message(0, 3, boot_id=1),
            message(1, 4, boot_id=1),
        ),
    ):
        mock.send_multipart([TOPIC, payload])


def test_python_lets_only_intact_new_and_fresh_messages_through(mock):
    with Subscriber(mock.last_endpoint.decode(), ["pose."], max_age_ms=MAX_AGE_MS) as subscriber:
        misbehave(mock)
        assert [subscriber.receive(PATIENCE_S).position[0] for _ in range(4)] == [1, 2, 3, 4]
        assert subscriber.receive(0.01) is None
    assert subscriber.faults == Faults(corrupt=3, lost=2, repeated=1, stale=2, restarts=1)


def test_c_lets_only_intact_new_and_fresh_messages_through(mock, c_subscriber):
    command = [c_subscriber, mock.last_endpoint, "4", str(MAX_AGE_MS)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        misbehave(mock)
        used, faults = process.communicate(timeout=PATIENCE_S)
    assert [float(line.split()[3]) for line in used.splitlines()] == [1, 2, 3, 4]
    assert [faults.count(word) for word in ("corrupt", "lost 2", "repeated", "stale", "restarted")] == [3, 1, 1, 2, 1]


def test_both_read_the_state_and_the_protection_level(mock, c_subscriber):
    fields = {"camera": "state", "source": "motion", "reason": None, "parent_frame": "map", "child_frame": "vehicle"}
    fields |= {"position": (1.0, 2.0, 3.0), "orientation": (0.0, 0.0, 0.0, 1.0), "protection_m": 0.4}
    fields |= {"velocity": (9.0, 0.0, 0.0), "angular_velocity": (0.0, 0.0, 0.1), "latitude": 49.0, "longitude": 8.4}
    state = StateMessage(capture_ns=time.monotonic_ns(), status=Status.PREDICTED, **fields)
    mock.xpub_verbose = True
    with Subscriber(mock.last_endpoint.decode(), ["state"], MAX_AGE_MS) as subscriber:
        with subprocess.Popen(
            [c_subscriber, mock.last_endpoint, "1", str(MAX_AGE_MS)], stdout=subprocess.PIPE
        ) as process:
            assert all(mock.poll(1000 * PATIENCE_S) and mock.recv() for _ in range(3))
            mock.send_multipart([b"state", sealed(b"state", state)])
            line = process.communicate(timeout=PATIENCE_S)[0].split()
        heard = subscriber.receive(PATIENCE_S)
    assert heard == msgspec.structs.replace(state, crc=heard.crc)
    assert list(map(float, line[3:])) == [1, 2, 3, 0, 0, 0, 1, 0.4, 9, 0, 0, 0, 0, 0.1, 49, 8.4]


def lose_power(mock):
    """Returns the next boot's socket. The old connection ends with no packet, as one in repair mode does."""
    endpoint = mock.last_endpoint
    assert mock.poll(1000 * PATIENCE_S)
    with socket.socket(fileno=os.dup(mock.recv(copy=False).get(zmq.SRCFD))) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)  # or a repeated packet would give it away
        connection.setsockopt(socket.IPPROTO_TCP, TCP_REPAIR, 1)
    mock.context.destroy(0)
    reborn = zmq.Context().socket(zmq.XPUB)
    reborn.bind(endpoint)
    return reborn


@pytest.fixture
def tcp_mock():
    with socket.socket() as probe:
        try:
            probe.setsockopt(socket.IPPROTO_TCP, TCP_REPAIR, 1)
        except OSError:
            pytest.skip("needs CAP_NET_ADMIN")
    mock = zmq.Context().socket(zmq.XPUB)
    mock.bind("tcp://127.0.0.1:*")
    return mock


def test_python_hears_a_board_again_after_it_lost_power(tcp_mock):
    with (
        Subscriber(tcp_mock.last_endpoint.decode(), ["pose."], MAX_AGE_MS) as subscriber,
        lose_power(tcp_mock) as reborn,
    ):
        assert any(
            subscriber.receive(0.05) or reborn.poll(0) for _ in range(20 * PATIENCE_S)
        )  # It subscribes again as it listens.
        misbehave(reborn)
        assert subscriber.receive(PATIENCE_S).position[0] == 1


def test_c_hears_a_board_again_after_it_lost_power(tcp_mock, c_subscriber):
    with subprocess.Popen(
        [c_subscriber, tcp_mock.last_endpoint, "1", str(MAX_AGE_MS)], stdout=subprocess.PIPE
    ) as process:
        try:
            with lose_power(tcp_mock) as reborn:
                misbehave(reborn)
                assert b"measured 1.0000" in process.communicate(timeout=PATIENCE_S)[0]
        finally:
            process.kill()


def test_python_loads_nothing_heavy():
    code = "import sys; from edgepose import Subscriber; print({'numba', 'numpy', 'onnxruntime'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.fixture(scope="module")
def on_its_clock(tmp_path_factory):
    with closing(PatientClock(tmp_path_factory.mktemp("clock"))) as clock:
        yield {"env": clock.environment, "text": True}


@pytest.fixture(scope="module")
def demo(tmp_path_factory, on_its_clock):
    endpoint = f"ipc://{tmp_path_factory.mktemp('demo')}/poses"
    with subprocess.Popen([*EDGEPOSE, "demo", "--publish", endpoint, "--frames", "16"], **on_its_clock) as process:
        try:
            with Subscriber(endpoint, ["pose."], 1e9) as subscriber:
                end = time.monotonic() + PATIENCE_S
                while getattr(subscriber.receive(1), "status", None) != "measured":
                    assert process.poll() is None and time.monotonic() < end
            yield endpoint
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0


def test_listen_shows_the_demo(demo, on_its_clock):
    shown = subprocess.check_output([*EDGEPOSE, "listen", demo, "--count", "20"], **on_its_clock)
    assert "measured" in shown and "health: running on" in shown
    lines = subprocess.check_output([*EDGEPOSE, "listen", demo, "--count", "5", "--json"], **on_its_clock).splitlines()
    assert [json.loads(line)["topic"] for line in lines].count("pose.lidar") == 5


def test_c_hears_the_demos_vehicle_on_its_path(demo, c_subscriber):
    rows = [line.split() for line in subprocess.check_output([c_subscriber, demo, "20", "1e9"], text=True).splitlines()]
    path = np.array([Shuttle(7, 16).moment(frame).map_from_vehicle.position for frame in range(16)])
    misses = [np.linalg.norm(path - np.array(row[3:6], float), axis=1).min() for row in rows if row[2] == "measured"]
    assert max(misses) < 0.3


def test_the_manuals_example_runs(demo, on_its_clock):
    example = re.search(r"```python\n(.*?)```", (ROOT / "docs" / "service.md").read_text(), re.DOTALL)[1]
    command = [sys.executable, "-u", "-c", example.replace("ipc:///run/edgepose/poses", demo)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, **on_its_clock) as process:
        line = process.stdout.readline()
        process.kill()
    assert line.startswith("(")


def test_the_reference_names_every_key_and_reason():
    reference = (ROOT / "docs" / "messages.md").read_text()
    kinds = [PoseMessage, StateMessage, Health, CameraHealth, Calibration, inputs.Frame, *inputs.AID_TOPICS]
    names = [field.name for kind in kinds for field in msgspec.structs.fields(kind)] + [
        each.value for each in Reason if each is not Reason.BAD_CLIPS
    ]
    assert [name for name in names if f"`{name}`" not in reference] == []
