import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from edgepose import read_poses
from edgepose.maps.readers.pose_file import write_poses
from tests.commands import result_of, run


def localize(**changes):
    options = {"map": "map", "camera": "camera.yaml", "images": "images", "guesses": "guesses.txt", "out": "poses.txt"}
    return ["localize", *(word for key, value in (options | changes).items() for word in (f"--{key}", value))]


@pytest.fixture
def folder(drive, tmp_path):
    shutil.copytree(drive.map.parent, tmp_path, dirs_exist_ok=True)
    error = np.array([1.0, -1.5, 0.5, 0.1, -0.1, 0.1])
    write_poses(tmp_path / "guesses.txt", {f.stamp: f.map_from_camera.moved(error) for f in drive.frames[:10]})
    return tmp_path


@pytest.mark.parametrize(("flags", "valid"), [([], 10), (["--track"], 12)])
def test_localize_writes_the_measured_frames_and_eval_counts_the_rest(folder, flags, valid):
    said = result_of(*localize(details="details.jsonl"), *flags, cwd=folder)
    assert (said["frames"], said["valid"], set(said["latency_ms"])) == (12, valid, {"p50", "p99", "max"})
    accuracy = result_of("eval", "poses.txt", "truth.txt", cwd=folder)
    assert (accuracy["frames"], accuracy["valid"], accuracy["wrong"]) == (12, valid, 0)
    assert accuracy["translation_m"]["median"] < 0.15
    details = [json.loads(line) for line in (folder / "details.jsonl").read_text().splitlines()]
    assert [row["reason"] for row in details] == [None] * valid + ["no_guess"] * (12 - valid)
    assert np.linalg.eigvalsh(details[0]["covariance"]).min() > 0


def test_refusing_every_frame_is_a_result(folder):
    (folder / "guesses.txt").write_text("".join(f"{i / 10} 5000 0 0 0 0 0 1\n" for i in range(12)))
    done = run(*localize(), "--json", cwd=folder)
    assert (done.returncode, json.loads(done.stdout)["refused"]) == (0, {"empty_map": 12})
    assert "12 of 12 frames refused" in done.stderr
    assert read_poses(folder / "poses.txt").poses == {}
    assert "refused" in run("eval", "poses.txt", "truth.txt", cwd=folder).stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (localize(map="truth.txt"), "truth.txt: not an edgepose map"),
        (localize(camera="[red]gone.yaml"), "[red]gone.yaml: No such file"),
        (localize(guesses="poses.txt", out="new.txt"), "poses.txt: no pose has the stamp of an image"),
        (localize(out="guesses.txt"), "guesses.txt: this command already uses"),
        (localize(out="images"), "images: is a folder"),
        (localize(model="images"), "manifest.json: No such file"),
        (["map", "build", "truth.txt", "--out", "poses.txt"], "truth.txt: not a point cloud"),
        (["eval", "poses.txt", "truth.txt"], "poses.txt: 1 poses have no stamp in truth.txt"),
    ],
)
def test_bad_input_is_one_line_and_changes_nothing(folder, arguments, message):
    (folder / "poses.txt").write_text("77 0 0 0 0 0 0 1\n")
    before = {path: path.read_bytes() for path in folder.iterdir() if path.is_file()}
    done = run(*arguments, cwd=folder)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert message in done.stderr
    assert {path: path.read_bytes() for path in folder.iterdir() if path.is_file()} == before


def test_the_installed_command_runs_the_demo_and_saves_its_picture(tmp_path):
    command = [Path(sys.executable).with_name("edgepose"), "demo", "--frames=4"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.stdout.count("4 of 4 (100%)") == 2, done.stdout + done.stderr
    assert cv2.imread(str(tmp_path / "edgepose-demo.png")).shape == (640, 960, 3)


def test_the_demo_of_a_rig_shows_each_camera_and_the_state(tmp_path):
    done = run("demo", "--rig", "--frames=4", cwd=tmp_path)
    errors_m = dict(re.findall(r"\| (\w+) .* (\d\.\d\d) m, ", done.stdout))
    assert len(errors_m) >= 5 and float(errors_m["state"]) < 0.2 and (tmp_path / "edgepose-demo.png").exists()


def test_help_loads_no_compiler_and_no_runtime():
    code = "import sys, edgepose.runtime.tools.cli; print({'numba', 'onnxruntime', 'cv2', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_the_readmes_python_example_runs(folder):
    example = re.search(r"```python\n(.*?)```", (Path(__file__).parents[3] / "README.md").read_text(), re.DOTALL)[1]
    (folder / "map").rename(folder / "street")
    shutil.copy(folder / "images/0.000.jpg", folder / "images/100.000.jpg")
    write_poses(folder / "guesses.txt", {100.0: read_poses(folder / "guesses.txt").at(0)})
    assert subprocess.check_output([sys.executable, "-c", example], text=True, cwd=folder).startswith("measured")


@pytest.mark.parametrize(
    ("flags", "metres", "degrees", "share"), [([], 0.1, 0.21, 0.97), (["--track"], 0.09, 0.15, 0.97)]
)
def test_keeps_its_accuracy_on_a_real_street(real_data, tmp_path, flags, metres, degrees, share):
    data = real_data / "kitti-0009"
    built = result_of("map", "build", data / "map.laz", "--out", "map", cwd=tmp_path)
    assert built["bytes"] <= 8 * built["points"]
    inputs = {"camera": data / "camera.yaml", "images": data / "images", "guesses": data / "guesses.txt"}
    result_of(*localize(**inputs), *flags, cwd=tmp_path)
    accuracy = result_of("eval", "poses.txt", data / "truth.txt", cwd=tmp_path)
    assert accuracy["translation_m"]["median"] <= metres
    assert accuracy["rotation_deg"]["median"] <= degrees
    assert accuracy["valid_share"] >= share
    assert accuracy["wrong"] == 0


def test_no_real_image_is_valid_in_a_wrong_place(real_data, folder):
    real = shutil.copytree(real_data / "kitti-0009", folder / "real", ignore=shutil.ignore_patterns("*.[!05]00.jpg"))
    report = result_of("validate", real, folder, "--rounds", 1)["drives"]
    assert [(drive["wrong_place_frames"], drive["wrong_place_valid"]) for drive in report.values()] == [
        (18, 0),
        (24, 0),
    ]
