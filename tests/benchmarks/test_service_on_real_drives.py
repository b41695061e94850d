"""A real service on real KITTI drives, through its sockets, with only the drive's own GNSS to start from."""

import json
import subprocess

import cv2
import numpy as np
import pytest

from tests.rig import EDGEPOSE, Rig, pose_of

# Each of the worker's tasks is made to take so many times as long.
SLOW_WORKER = """
import dataclasses, sys, time
if "worker" in " ".join(sys.orig_argv[:3]):
    from edgepose.runtime.service.protocol import line
    receive, send = line.Line.receive, line.Line.send
    def timed(self):
        task, self.began = receive(self), time.monotonic()
        return task
    def slowly(self, note):
        if isinstance(note, line.Result):
            time.sleep(({slowdown} - 1) * (time.monotonic() - self.began))
        if isinstance(note, line.Ready):
            note = dataclasses.replace(note, step_ms={slowdown} * note.step_ms)
        send(self, note)
    line.Line.receive, line.Line.send = timed, slowly
"""


def latencies_ms(answers):
    return np.array([(message["heard_ns"] - message["capture_ns"]) / 1e6 for message in answers])


def summary(answers, deadline_ms):
    measured = [message for message in answers if message["status"] == "measured"]
    errors = np.array([pose_of(message).distance_to(message["truth"]) for message in measured]).reshape(-1, 2)
    assert not (errors > (1.0, np.radians(5))).any()
    ordered = sorted(answers, key=lambda message: message["capture_ns"])
    return {
        "measured": f"{len(measured)} of {len(answers)}",
        "first": next((number for number, message in enumerate(ordered) if message["status"] == "measured"), None),
        "median_m": round(float(np.median(errors[:, 0])), 3) if measured else None,
        "missed": int(np.sum(latencies_ms(answers) > deadline_ms)),
        "latency_ms": np.percentile(latencies_ms(measured or answers), [50, 99]).round(1).tolist(),
    }


@pytest.mark.parametrize(("slowdown", "deadline_ms"), [(1, 50), (3, 200), (4, 200), (6, 200)])
def test_a_slow_worker(benchmark, raw_drive, tmp_path, slowdown, deadline_ms):
    (tmp_path / "sitecustomize.py").write_text(SLOW_WORKER.format(slowdown=slowdown))
    options = ["--record", tmp_path / "run.mcap"]
    with Rig(
        raw_drive.table(deadline_ms), environment={"PYTHONPATH": str(tmp_path)}, options=options, is_timed=True
    ) as rig:
        answers = benchmark.pedantic(raw_drive.play, (rig,), rounds=1)
        (tmp_path / "service.toml").write_text(rig.config.read_text())
    command = [*EDGEPOSE, "replay", "run.mcap", "--offline=service.toml", "--out=poses.txt", "--json"]
    offline = json.loads(subprocess.check_output(command, cwd=tmp_path))
    assert (offline["differing"], offline["frames"]) == (0, len(answers)) and offline["recomputed"]
    benchmark.extra_info["ours"] = str(summary(answers, deadline_ms))


def test_what_recording_costs(benchmark, raw_drive, tmp_path):
    """Runs with it and without take turns."""
    runs = {False: [], True: []}

    def both():
        for is_on, answers in runs.items():
            with Rig(raw_drive.table(50), options=["--record", tmp_path / "run.mcap"] * is_on, is_timed=True) as rig:
                answers += raw_drive.play(rig)[5:]
            (tmp_path / "run.mcap").unlink(missing_ok=True)

    benchmark.pedantic(both, rounds=4)
    benchmark.extra_info |= {f"recording {is_on}": str(summary(answers, 50)) for is_on, answers in runs.items()}


@pytest.mark.parametrize("is_recorded", [False, True])
def test_8_megapixel_frames_against_15_ms(benchmark, raw_drive, tmp_path, is_recorded):
    """None can be measured in that time, but each must be answered."""
    frames = [event for _, event in raw_drive.events if isinstance(event, np.ndarray)][:4]
    frames = [cv2.resize(frame, (3840, 2160)) for frame in frames]
    matrix = "camera_matrix: {data: [2231, 0, 1885, 0, 4156, 996, 0, 0, 1]}"
    lens = "distortion_model: plumb_bob\ndistortion_coefficients: {data: [0, 0, 0, 0, 0]}"
    (raw_drive.folder / "large.yaml").write_text(f"image_width: 3840\nimage_height: 2160\n{matrix}\n{lens}\n")
    events = [raw_drive.events[0], *((raw_drive.events[0][0] + n / 10, frames[n % 4]) for n in range(300))]
    options = ["--record", tmp_path / "run.mcap", "--record-limit-mb=2000"] * is_recorded
    with Rig(raw_drive.table(15, "large.yaml"), options=options, is_timed=True) as rig:
        answers = benchmark.pedantic(raw_drive.play, (rig, events), rounds=1)
        lidar = rig.health["cameras"]["lidar"]
    (tmp_path / "run.mcap").unlink(missing_ok=True)
    in_time = latencies_ms([message for message in answers if message["reason"] != "late_input"])
    assert len(answers) == 300
    benchmark.extra_info["ours"] = (
        f"{lidar['late_inputs']} arrived too late; of the rest {np.sum(in_time > 15)} were answered late, "
        f"the slowest after {max(in_time, default=0):.1f} ms"
    )
