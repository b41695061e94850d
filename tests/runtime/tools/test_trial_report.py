from dataclasses import replace
from shutil import copyfile

from edgepose.runtime.tools.cli.trial_report import _is_elsewhere


def test_drives_are_one_place_by_their_map_and_not_by_their_names(drive, tmp_path):
    same, other = copyfile(drive.map, tmp_path / "rig.left"), tmp_path / "rig.2"
    other.write_bytes(drive.map.read_bytes()[:-1])
    assert not _is_elsewhere(drive, replace(drive, map=same))
    assert _is_elsewhere(replace(drive, map=same), replace(drive, map=other))
