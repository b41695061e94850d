"""`edgepose map build` on 100 million points, and on a recording."""

import subprocess
import sys

import numpy as np
import pytest

from edgepose import read_cloud
from edgepose.training import sources
from tests.benchmarks.pair_sets import fetched
from tests.benchmarks.test_frame_speed import MEASURE_MEMORY


def build(benchmark, points, *arguments):
    command = [sys.executable, "-c", MEASURE_MEMORY, "map", "build", *arguments]
    output = benchmark.pedantic(subprocess.check_output, (command,), rounds=1)
    benchmark.extra_info["peak_resident_mb"] = int(output.split()[-1]) // 1000
    benchmark.extra_info["million_points_a_second"] = round(points / benchmark.stats.stats.max / 1e6, 1)


def test_100_million_points(benchmark, real_data, tmp_path):
    """Shuffled copies of a real street, side by side, so that no two points share a voxel."""
    (cloud,) = read_cloud(real_data / "kitti-0009" / "map.laz")
    rows = np.random.default_rng(0).permutation(np.column_stack([cloud.points, cloud.intensity]))
    with (tmp_path / "cloud.bin").open("wb") as file:
        for copy in range(147):
            (rows + np.array([*divmod(copy, 12), 0, 0]) * 256).astype("<f4").tofile(file)
    build(benchmark, 147 * len(rows), tmp_path / "cloud.bin", f"--out={tmp_path}/map")
    for path in list(tmp_path.iterdir()):
        path.unlink()


@pytest.mark.parametrize("posed", [True, False], ids=["by poses", "by odometry"])
def test_recording(benchmark, tmp_path, posed):
    drive = fetched(sources._ODOMETRY_04) if posed else fetched(sources._RAW_0005) / "2011_09_26_drive_0005_sync"
    build(benchmark, sum(path.stat().st_size for path in drive.rglob("*.bin")) / 16, drive, f"--out={tmp_path}/map")
