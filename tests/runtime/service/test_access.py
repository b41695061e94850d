"""Who can reach a service. Every socket here is the test's own, on this machine."""

import os
import resource
import socket
import stat
import subprocess
import time

import pytest
import zmq.auth

from edgepose import ClientKeys, EdgeposeError, Odometry, Sender, Subscriber
from edgepose.runtime.service.protocol.keys import write_keys
from tests.rig import EDGEPOSE, PATIENCE_S, Rig


def free_endpoint():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"


def test_keys_are_zeromqs_own_format_private_and_never_replaced(tmp_path):
    subprocess.run([*EDGEPOSE, "keys", tmp_path / "ecu.1"], check=True)
    public, secret = zmq.auth.load_certificate(tmp_path / "ecu.1.key_secret")
    assert zmq.auth.load_certificate(tmp_path / "ecu.1.key") == (public, None)
    assert zmq.curve_public(secret) == public
    assert stat.S_IMODE((tmp_path / "ecu.1.key_secret").stat().st_mode) == 0o600
    with pytest.raises(EdgeposeError, match="exists"):
        write_keys(tmp_path / "ecu.1")


def test_keys_that_do_not_fit_on_the_disk_leave_no_file(tmp_path):
    def room_for_the_public_key():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    command, environment = [*EDGEPOSE, "keys", tmp_path / "ecu"], os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    result = subprocess.run(command, preexec_fn=room_for_the_public_key, env=environment, capture_output=True)
    assert result.stderr.decode() == f"edgepose: {tmp_path}/ecu.key_secret: File too large\n"
    assert list(tmp_path.iterdir()) == []


def test_only_listed_keys_get_in_each_for_its_own_role_and_ipc_is_private(world, tmp_path):
    for name in ("service", "reader", "writer", "stranger"):
        write_keys(tmp_path / name)
    poses, inputs = free_endpoint(), free_endpoint()
    sockets = (
        f'poses = ["{poses}", "{{poses}}"]\ninputs = ["{inputs}", "{{inputs}}"]\n'
        f'secret_key = "{tmp_path}/service.key_secret"\n'
        f'subscriber_keys = ["{tmp_path}/reader.key"]\nsender_keys = ["{tmp_path}/writer.key"]'
    )

    def keys(name):
        return name and ClientKeys(tmp_path / f"{name}.key_secret", tmp_path / "service.key")

    with Rig(world.table(), sockets, is_timed=True) as rig:
        assert {stat.S_IMODE((rig.folder / name).stat().st_mode) for name in ("poses", "inputs")} == {0o600}
        refused = [rig.enter_context(Subscriber(poses, keys=keys(name))) for name in (None, "stranger", "writer")]
        for name in (None, "stranger", "reader", "writer"):
            sender = rig.enter_context(Sender(inputs, keys(name)))
            sender.wait_for_service(PATIENCE_S if name == "writer" else 0.3)
            sender.send(Odometry(capture_ns=0 if name == "writer" else 2 * time.monotonic_ns(), speed_mps=0))
        rig.until(lambda: "stale" in rig.health["drops"])
        assert rig.enter_context(Subscriber(poses, max_age_ms=1e6, keys=keys("reader"))).receive(PATIENCE_S)
        assert [subscriber.receive(0.2) for subscriber in refused] == [None] * 3
        assert "future" not in rig.health["drops"]

        second = subprocess.run([*EDGEPOSE, "run", rig.config], capture_output=True, text=True)
        assert second.returncode == 1 and "another edgepose service" in second.stderr
        assert (rig.folder / "poses").is_socket()
        rig.process.terminate()
        assert rig.process.wait(PATIENCE_S) == 0 and not (rig.folder / "poses").exists()


def test_a_file_in_a_sockets_place_is_not_deleted(world, tmp_path):
    (tmp_path / "notes").write_text("keep")
    (tmp_path / "service.toml").write_text(f'{world.table()}[sockets]\nposes = "ipc://{tmp_path}/notes"')
    result = subprocess.run([*EDGEPOSE, "run", tmp_path / "service.toml"], capture_output=True, text=True)
    assert "is not a socket" in result.stderr and (tmp_path / "notes").read_text() == "keep"
