import json
import os
import shutil
import subprocess
from types import SimpleNamespace

from edgepose.kernels.cache import KernelFolder
from edgepose.runtime.service.config import Config
from edgepose.runtime.tools.doctor import assets
from edgepose.runtime.tools.doctor.board import check_board
from tests import commands
from tests.rig import EDGEPOSE


def doctor(*arguments, **environment):
    command = [*EDGEPOSE, "doctor", "--json", *arguments]
    result = subprocess.run(command, capture_output=True, env=os.environ | environment)
    findings = {finding["check"]: finding for finding in json.loads(result.stdout)["findings"]}
    assert all(finding["fix"] for finding in findings.values() if finding["level"] != "ok")
    assert result.returncode == any(finding["level"] == "fault" for finding in findings.values())
    return findings


def test_a_prepared_set_up_is_healthy_and_then_its_faults_are_found(world, tmp_path):
    path, config = shutil.copy(world.folder / "map", tmp_path / "map"), tmp_path / "service.toml"
    config.write_text(world.table(path))
    assert "lidar is ready on" in commands.run("prepare", config).stdout
    findings = doctor(config)
    assert {findings[check]["level"] for check in ("map", "matcher", "kernel cache", "lidar camera")} == {"ok"}

    with path.open("r+b") as file:
        os.pwrite(file.fileno(), b"damage", 5000)
    config.write_text(world.table(path) + '[networks]\nprovider = "tensorrt"')
    findings = doctor(config, NUMBA_CACHE_DIR=str(tmp_path / "cold"))
    assert [findings[check]["level"] for check in ("map", "providers", "kernel cache")] == ["fault", "fault", "warning"]


def test_a_missing_backbone_is_a_fault_only_if_the_config_needs_it(tmp_path):
    (tmp_path / "service.toml").write_text('[cabin]\nreference = "absent"')
    assert doctor(EDGEPOSE_CACHE=str(tmp_path))["backbone"]["level"] == "warning"
    findings = doctor(tmp_path / "service.toml", EDGEPOSE_CACHE=str(tmp_path))
    assert findings["backbone"]["level"] == findings["camera"]["level"] == "fault"


def test_a_mixed_install_is_a_fault(tmp_path):
    (tmp_path / "onnxruntime_gpu-1.20.0.dist-info").mkdir()
    (tmp_path / "onnxruntime_gpu-1.20.0.dist-info" / "METADATA").write_text("Name: onnxruntime-gpu\nVersion: 1.20.0\n")
    assert "overwrite each other" in doctor(PYTHONPATH=str(tmp_path))["onnxruntime"]["found"]


def test_a_mock_jetson_in_a_slow_mode_is_told_what_to_run(tmp_path, monkeypatch):
    policy = "sys/devices/system/cpu/cpufreq/policy0/scaling_"
    files = {"etc/nv_tegra_release": "# R36", "nvpmodel": "#!/bin/sh\necho 'NV Power Mode: 15W'"}
    modes = "# < POWER_MODEL ID=9 NAME=99W >\n< POWER_MODEL ID=0 NAME=15W >\n< POWER_MODEL ID=1 NAME=7W >\n"
    files |= {"etc/nvpmodel.conf": modes + "< POWER_MODEL ID=2 NAME=MAXN_SUPER >", "dev/dri/renderD128": ""}
    files |= {"sys/devices/system/cpu/online": "0-3", "sys/devices/system/cpu/present": "0-5"}
    for name, text in (
        files | {policy + "governor": "schedutil", policy + "min_freq": "1", policy + "max_freq": "2"}
    ).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "nvpmodel").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(os, "access", lambda *_: False)  # Root may open anything.
    findings = {finding.check: finding for finding in check_board(Config(), tmp_path)}
    assert findings["power mode"].found == "15W" and "nvpmodel -m 2" in findings["power mode"].fix
    assert "jetson_clocks" in findings["CPU clocks"].fix
    assert findings["cores"].level == "warning" and f"--group-add {os.getgid()}" in findings["GPU access"].fix

    (tmp_path / "etc/nvpmodel.conf").write_text(modes)
    assert next(each for each in check_board(Config(), tmp_path) if each.check == "power mode").level == "ok"


def test_a_damaged_kernel_and_a_full_disk_are_found(tmp_path, monkeypatch):
    def finding():
        return next(each for each in assets.check_assets(Config()) if each.check == "kernel cache")

    folder = KernelFolder(tmp_path / "kernels-0")
    monkeypatch.setattr(assets, "kernel_folder", lambda: folder)
    with monkeypatch.context() as full:
        full.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
        assert finding().level == "fault"
        folder.write("kernel", b"code")
        assert finding().level == "warning"
    assert finding().level == "ok"
    os.truncate(next(folder.path.iterdir()), 0)
    assert finding().level == "warning" and "damaged" in finding().found
