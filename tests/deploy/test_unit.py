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
