"""A real service is recorded through a loss of its worker and a covered lens, and then replayed."""

import io
import json
import os
import re
import signal
import subprocess
from pathlib import Path

import cv2
import numpy as np
import pytest
from mcap.reader import make_reader
from rosbags.typesys import Stores, get_typestore

from edgepose import EdgeposeError, open_recording, read_poses
from edgepose.maps.readers.pose_file import write_poses
from edgepose.runtime.replay.records import Arrival, Outcome
from edgepose.runtime.replay.run_file import RunFile
from edgepose.runtime.replay.writer import FullError, RunWriter
from edgepose.runtime.tools.report.recorded import RunLog
from edgepose.sim.shuttle import VEHICLE_FROM_CAMERA
from tests.commands import error_of, result_of
from tests.rig import EDGEPOSE, Driver, Rig


@pytest.fixture(scope="module")
def live(world, tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("recorded"), np.random.default_rng(0)
    (folder / "run.mcap").write_bytes((Path(__file__).parent / "stored" / "run-1.mcap").read_bytes())
    with Rig(world.table(), options=["--record", folder / "run.mcap"]) as rig:
        driver = Driver(rig, world)
        driver.until(status="measured")
        for _ in range(8):
            driver.step()
        driver.send_picture = lambda p, stamp: rig.send_image(
            rng.integers(30, size=p.shape, dtype="u1"), capture_ns=stamp
        )
        for _ in range(5):
            driver.answer()
        os.kill(rig.health["worker_pid"], signal.SIGKILL)
        header = {"encoding": "jpeg", "width": 960, "height": 320}
        driver.send_picture = lambda p, stamp: rig.send(
            "frame.lidar", cv2.imencode(".jpg", p)[1], capture_ns=stamp, **header
        )
        driver.until(reason="worker_down")
        driver.until(status="measured")
        driver.check_contract()
        assert rig.health["recording"]
        (folder / "service.toml").write_text(rig.config.read_text())
    driver.folder, driver.path = folder, folder / "run.mcap"
    driver.heard = {m["capture_ns"] / 1e9: m for m in rig.answers() if m["capture_ns"] in driver.truths}
    return driver


def replayed(live, path, *options):
    out, details = live.folder / "poses.txt", live.folder / "details.jsonl"
    summary = result_of(
        "replay", path, "--offline", live.folder / "service.toml", "--out", out, "--details", details, *options
    )
    return summary, read_poses(out).poses, [json.loads(line) for line in details.read_text().splitlines()]


def assert_as_live(live, poses, rows):
    for row in rows:
        message = live.heard[row["stamp"]]
        assert (row["status"], row["reason"]) == (message["status"], message["reason"])
        assert row["position"] == (message["position"] and pytest.approx(message["position"], abs=1e-6))
    assert list(poses) == [row["stamp"] for row in rows if row["status"] == "measured"]


def test_offline_gives_the_live_poses_and_reasons(live):
    summary, poses, rows = replayed(live, live.path)
    assert_as_live(live, poses, rows)
    assert (len(rows), summary["differing"]) == (len(live.heard), 0) and summary["recomputed"] > 10


def test_a_run_from_another_computer_is_replayed_from_its_recorded_results(live, monkeypatch):
    monkeypatch.setattr("edgepose.runtime.tools.cli.offline.numerics", lambda: "another")
    summary, poses, rows = replayed(live, live.path)
    assert_as_live(live, poses, rows)
    assert (len(rows), summary["recomputed"]) == (len(live.heard), 0)


def test_recorded_results_are_not_given_to_a_policy_that_asks_for_other_work(live, monkeypatch):
    monkeypatch.setattr("edgepose.runtime.tools.cli.offline.numerics", lambda: "another")
    monkeypatch.setattr("edgepose.runtime.tracking.track.MAX_REFUSALS", 0)
    said = error_of("replay", live.path, "--offline", live.folder / "service.toml", "--out", live.folder / "poses.txt")
    assert re.search(r"run\.mcap: this config .* give --latency-ms", said)


def test_a_chosen_latency_replaces_the_recorded_one(live):
    summary, poses, _ = replayed(live, live.path, "--latency-ms", 300)
    assert not poses and summary["frames"] == len(live.heard) and "worker_down" not in summary["refused"]


@pytest.mark.parametrize("tail", [b"", bytes(5000), b"\xff" * 5000])
def test_a_file_that_a_power_loss_cut_short_opens_as_far_as_it_is_whole(live, tmp_path, tail):
    whole = live.path.read_bytes()
    (tmp_path / "cut.mcap").write_bytes(whole[: len(whole) // 2] + tail)
    cut, entries = RunFile(tmp_path / "cut.mcap"), [entry.record for entry in RunFile(live.path).entries()]
    kept = [entry.record for entry in cut.entries()]
    assert len(kept) > 10 and kept == entries[: len(kept)] and not cut.is_whole


def test_inspect_eval_and_the_report_read_it(live, tmp_path, world):
    measured = sum(message["status"] == "measured" for message in live.heard.values())
    facts = result_of("inspect", live.path)
    assert (facts["kind"], facts["whole"], facts["frames"]) == ("run", True, len(live.heard))
    assert facts["cameras"]["lidar"]["restarts"] >= 1
    for mount in (VEHICLE_FROM_CAMERA, VEHICLE_FROM_CAMERA.inverse() @ VEHICLE_FROM_CAMERA):
        write_poses(tmp_path / "truth.txt", {stamp / 1e9: pose @ mount for stamp, pose in live.truths.items()})
        accuracy = result_of("eval", live.path, tmp_path / "truth.txt")
        assert (accuracy["frames"], accuracy["valid"], accuracy["wrong"]) == (len(live.heard), measured, 0)
    summary = result_of("eval", live.path, "--report", tmp_path / "report.html", "--map", world.folder / "map")
    covered = next(truth for at, truth in live.truths.items() if live.heard[at / 1e9]["reason"] == "no_match")
    assert np.linalg.norm(summary["misfits"][0]["from"] - (covered @ VEHICLE_FROM_CAMERA).position[:2]) < 3
    assert "Here the images did not fit the map" in (tmp_path / "report.html").read_text()


def test_other_readers_get_its_images_and_plain_schemas(live, world):
    with live.path.open("rb") as file:
        messages = list(make_reader(file, validate_crcs=True).iter_messages())
    store, decoded = get_typestore(Stores.ROS1_NOETIC), {}
    for schema, channel, message in messages:
        if channel.message_encoding == "ros1":
            decoded.setdefault(channel.topic, store.deserialize_ros1(message.data, schema.name.replace("/", "/msg/")))
        else:
            assert b"$ref" not in schema.data and b"anyOf" not in schema.data
            assert json.loads(message.data).keys() <= json.loads(schema.data)["properties"].keys()
    first = next(open_recording(live.path).frames())[1]()
    assert (decoded["/lidar/image"].data == first.ravel()).all() and any((first == p).all() for p in world.pictures)
    assert cv2.imdecode(decoded["/lidar/jpeg"].data, cv2.IMREAD_COLOR).shape == first.shape


def test_an_earlier_recording_is_kept_and_version_1_opens_whole(live):
    log = RunLog(live.folder / "run.1.mcap")
    records = [entry.record for entry in log.file.entries()]
    assert log.facts()["whole"] and log.facts()["cameras"]["lidar"]["statuses"]["measured"] > 0
    assert {"gnss", "odometry"} <= log.readings.keys() and any(isinstance(record, Arrival) for record in records)
    assert any(isinstance(record, Outcome) and record.result.estimate.pose for record in records)


def test_a_file_that_is_no_recording_is_not_replaced(world, tmp_path):
    (tmp_path / "service.toml").write_text(world.table())
    command = [*EDGEPOSE, "run", tmp_path / "service.toml", "--record", tmp_path / "service.toml"]
    done = subprocess.run(command, capture_output=True, text=True, env={"XDG_RUNTIME_DIR": str(tmp_path)})
    assert done.returncode == 1 and done.stderr.endswith("is not a recorded run; record to another file\n")
    assert (tmp_path / "service.toml").read_text() == world.table()


def test_at_its_limit_it_drops_images_first_and_then_ends_whole(tmp_path):
    with (tmp_path / "run.mcap").open("wb") as file:
        writer = RunWriter(file, 10**6)
        with pytest.raises(FullError, match="limit"):
            for number in range(10**5):
                writer.add("/lidar/image", number, bytes(50_000))
                writer.add("/lidar/tick", number, b'{"at":0,"now_ns":0}')
        writer.finish()
    content = (tmp_path / "run.mcap").read_bytes()
    counts = make_reader(io.BytesIO(content)).get_summary().statistics.channel_message_counts
    assert len(content) <= 10**6 and counts[1] == 16 and counts[2] > 1000


def test_a_later_version_is_refused_by_name(tmp_path):
    with (tmp_path / "run.mcap").open("wb") as file:
        writer = RunWriter(file, 10**6)
        writer.add("/run", 0, b'{"version": 2}')
        writer.finish()
    with pytest.raises(EdgeposeError, match=r"run\.mcap: is a recording of version 2"):
        RunFile(tmp_path / "run.mcap")
