import json

import cv2
import msgspec
import pytest
from msgspec import structs

from edgepose import EdgeposeError
from edgepose.runtime.estimators.lidar.helper import AtOnce
from edgepose.runtime.tools.bench import alone, machine, scenes, workloads
from edgepose.runtime.tools.bench.budget import misses, parse_budget
from edgepose.runtime.tools.bench.peers import clouds, solver
from edgepose.runtime.tools.bench.results import Footprint, Quality, Row, read_result
from edgepose.runtime.tools.evaluation import Latency
from tests import commands

GOOD = Quality(1.0, 0, 0.1, 0.2)
ROW = Row("lidar-tracked", "cpu (int8)", Latency(9, 14, 20), {}, 100, {}, GOOD, Footprint(1, 200, 250), [])
QUICK = ["--frames=8", "--rounds=1", "--precision=int8"]


def bench(*arguments, **options):
    return commands.run("bench", *arguments, **options)


@pytest.fixture
def in_brief(monkeypatch):
    """In this process, with a fifth of the mirror's swing, and fewer points and sizes for the peers."""
    monkeypatch.setattr(alone, "ProcessPoolExecutor", lambda *_: AtOnce())
    monkeypatch.setattr(scenes, "SWING_FRAMES", 12)
    monkeypatch.setattr(workloads, "_CLIP", slice(0, 12, 2))
    monkeypatch.setattr(clouds, "_POINTS", 100_000)
    monkeypatch.setattr(solver, "_SIZES", solver._SIZES[:1])


def test_it_times_every_estimator_the_sockets_and_the_peers_with_no_data(pair_network, in_brief, tmp_path):
    out, plot = tmp_path / "result.json", tmp_path / "plot.png"
    run = bench(
        *QUICK, "--width=480", "--peers", "--json", "--out", out, "--plot", plot, "--budget=cabin-following=60000"
    )
    assert run.returncode == 0, run.stderr
    result = read_result(out)
    rows = {row.name: row for row in result.rows}
    assert len(rows) == 10, list(rows)
    assert json.loads(run.stdout) == json.loads(out.read_text()) and not result.skipped
    for name in ("lidar-tracked", "lidar-rough", "cabin-following", "cabin-scratch", "reloc", "bridge"):
        assert rows[name].quality.error_m < 0.1 and rows[name].quality.wrong == 0
    assert [name for name, row in rows.items() if not (row.processor_ms or 0) > 0] == ["rig-state"]
    assert {"search", "align", "confirm"} <= rows["lidar-rough"].stages_ms.keys()
    assert all(row.latency_ms.max == max(row.times_ms) for row in result.rows)
    assert result.peers[0].name.startswith("solver, 200 to 400 matches")
    for peer in ("PoseLib", "OpenCV", "NumPy", "small-gicp", "SIFT", "ORB"):
        assert any(peer in each.name and each.no_worse for each in result.peers)
    paper = next(each for each in result.peers if "paper" in each.name)  # Eight frames are too few to rank medians.
    assert (paper.ours.valid_share, paper.ours.wrong) == (1, 0) and max(paper.ours.error_m, paper.peer.error_m) < 0.1
    assert cv2.imread(str(plot)).std() > 10


def test_a_users_drive_is_compared_with_a_result_of_0_1_0_and_a_missed_budget_fails(drive, tmp_path):
    row = {key: value for key, value in msgspec.to_builtins(ROW).items() if key != "processor_ms"}
    earlier = {
        "version": 1,
        "machine": machine.describe_machine(),
        "data": "",
        "rows": [row],
        "peers": [],
        "skipped": [],
    }
    (tmp_path / "earlier.json").write_bytes(msgspec.json.encode(earlier))
    own = ["--only=lidar", "--drive", drive.map.parent, "--provider=cpu", *QUICK]
    run = bench(*own, "--compare", tmp_path / "earlier.json", "--budget=0.001")
    assert run.returncode == 3 and "lidar-tracked takes" in run.stderr
    assert f"the drive {drive.name}" in run.stdout and "%)" in run.stdout.partition("Against")[2]


def test_without_the_backbone_it_names_what_it_skips(tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEPOSE_CACHE", str(tmp_path))
    run = bench("--only=cabin", "--budget=15")
    assert "Skipped cabin: needs `edgepose models fetch`" in run.stdout
    assert run.returncode == 3 and "was not timed" in run.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--budget=soon"], "give milliseconds"),
        (["--compare=text"], "text: not a result"),
        (["--map=text"], "describe a --drive"),
        (["--plot=plot.svg"], "name a .png"),
        (["--drive=missing"], "missing"),
    ],
)
def test_bad_input_is_refused_before_any_work(tmp_path, arguments, cause):
    (tmp_path / "text").write_text("{}")
    run = bench(*arguments, cwd=tmp_path)
    assert run.returncode == 1 and cause in run.stderr and "Traceback" not in run.stderr


def test_a_budget_is_kept_only_by_poses_that_are_quick_valid_and_right():
    assert not list(misses([parse_budget("15 ms"), parse_budget("Lidar-Tracked=14")], [ROW]))
    assert list(misses([parse_budget("13")], [ROW]))
    for quality in (structs.replace(GOOD, valid_share=0.8), structs.replace(GOOD, wrong=1)):
        assert list(misses([parse_budget("15")], [structs.replace(ROW, quality=quality)]))
    for text in ("nan", "0", "lidar=15"):
        with pytest.raises(EdgeposeError):
            parse_budget(text)


def test_a_jetsons_model_mode_and_power_are_recorded(tmp_path, monkeypatch):
    monitor = "sys/bus/i2c/drivers/ina3221/1-0040/hwmon/hwmon2"
    files = {"etc/nv_tegra_release": "# R36 (release), REVISION: 4.3, GCID: 1", "proc/device-tree/model": "Orin\0"}
    files |= {f"{monitor}/in1_label": "VDD_IN\n", f"{monitor}/in1_input": "5000\n", f"{monitor}/curr1_input": "1500\n"}
    for name, text in (files | {f"{monitor}/curr2_input": ""}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "power_mode", lambda: "MAXN")
    board = machine.describe_machine(tmp_path)
    assert (board.processor, board.power_mode, board.versions["jetson-linux"]) == (
        "Orin",
        "MAXN",
        "R36 (release), REVISION: 4.3",
    )
    with machine.Meter(tmp_path) as meter:
        pass
    assert meter.readings.power_w == {"VDD_IN": 7.5}
