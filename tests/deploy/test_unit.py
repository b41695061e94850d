import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

DEPLOY = Path(__file__).parents[2] / "deploy"


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
def test_systemd_finds_no_mistake_in_the_unit(tmp_path):
    unit = tmp_path / "edgepose.service"
    unit.write_text((DEPLOY / unit.name).read_text().replace("/opt/edgepose/bin/edgepose", "/bin/true"))
    result = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert result.returncode == 0 and unit.name not in result.stderr


def test_an_install_that_fails_leaves_the_old_one(tmp_path):
    (tmp_path / "opt" / "old").mkdir(parents=True)
    (tmp_path / "opt" / "edgepose").symlink_to("old")
    (tmp_path / "edgepose-0-py3-none-any.whl").touch()
    result = subprocess.run([DEPLOY / "install.sh", "--cpu", "--wheels", tmp_path, "--root", tmp_path])
    assert result.returncode != 0
    assert (tmp_path / "opt" / "edgepose").readlink() == Path("old")
    assert list((tmp_path / "opt" / "edgepose-releases").iterdir()) == []


def test_the_sockets_folder_outlives_the_service():
    assert "RuntimeDirectoryPreserve=yes" in (DEPLOY / "edgepose.service").read_text().splitlines()


def test_the_unit_and_the_container_can_write_the_samples_last_pose():
    folder = Path(re.search('^last_pose = "(.*)"', (DEPLOY / "edgepose.toml").read_text(), re.MULTILINE)[1]).parent
    assert f"StateDirectory={folder.relative_to('/var/lib')}" in (DEPLOY / "edgepose.service").read_text().splitlines()
    assert f"VOLUME {folder}" in (DEPLOY / "Containerfile").read_text().splitlines()


MOCK_TOOL = """#!/bin/sh
echo "$(basename "$0") $*" >>"$CALLS"
case "$*" in
    "-m venv "*) mkdir "$3/bin"; for tool in python pip edgepose; do cp "$0" "$3/bin/$tool"; done ;;
    *"import cv2"*) exit "$IMPORT_STATUS" ;;
esac
"""


def with_mock_tools(folder, *command, import_status=0):
    """The script's result, and each call that it made to Python, pip or edgepose."""
    for tool in ("python3", "edgepose"):
        (folder / tool).write_text(MOCK_TOOL)
        (folder / tool).chmod(0o755)
    mocks = {"PATH": f"{folder}:{os.defpath}", "CALLS": f"{folder}/calls", "IMPORT_STATUS": str(import_status)}
    return subprocess.run(command, env=mocks, capture_output=True, text=True), (folder / "calls").read_text()


def test_nothing_is_imported_until_the_gpu_wheel_is_in_place_and_an_abort_is_explained(tmp_path):
    (wheel := tmp_path / "gpu.whl").touch()
    command = DEPLOY / "install.sh", "--gpu-wheel", wheel, "--root", tmp_path
    result, calls = with_mock_tools(tmp_path, *command)
    assert result.returncode == 0 and calls.index("gpu.whl") < calls.index("import cv2") < calls.index("models fetch")
    result, _ = with_mock_tools(tmp_path, *command, import_status=134)
    assert result.returncode == 1 and "every core online" in result.stderr


def test_what_an_older_gpu_wheel_needs_is_gathered(tmp_path):
    result, calls = with_mock_tools(tmp_path, DEPLOY / "gather.sh", tmp_path / "wheels")
    download = next(call for call in calls.splitlines() if "pip download" in call)
    assert result.returncode == 0 and {"coloredlogs", "sympy"} <= set(download.split())
