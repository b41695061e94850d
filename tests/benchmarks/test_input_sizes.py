"""The real street through the library, the sockets and the command, with small and large images and maps."""

import json
import math
import subprocess

import cv2
import pytest

from edgepose.kernels.clouds.cloud import Cloud
from edgepose.maps.drive import read_drive, write_drive
from edgepose.maps.readers.cloud_files import read_cloud
from tests.rig import EDGEPOSE


@pytest.mark.parametrize(("megapixels", "thinning"), [(0.3, 1), (0.3, 5), (2, 1), (8, 1)])
def test_sizes(benchmark, real_data, tmp_path, megapixels, thinning):
    street = real_data / "kitti-0009"
    drive, (cloud,) = read_drive(street), read_cloud(street / "map.laz")
    camera = drive.camera.scaled(math.sqrt(1e6 * megapixels / (drive.camera.width * drive.camera.height)))
    shots = (
        (frame.stamp, cv2.resize(drive.image(frame), (camera.width, camera.height)), frame.map_from_camera)
        for frame in drive.frames[:20]
    )
    write_drive(tmp_path, [Cloud(cloud.points[::thinning], cloud.intensity[::thinning])], camera, shots)

    def printed(*arguments):
        return json.loads(subprocess.check_output([*EDGEPOSE, *arguments, "--json"], cwd=tmp_path))

    options = ["--only=lidar", "--only=sockets", "--precision=int8", "--rounds=1"]
    for row in printed("bench", f"--drive={tmp_path}", *options)["rows"]:
        benchmark.extra_info[row["name"]] = f"{row['latency_ms']}, {row['quality']}"
    options = ["--map=map", "--camera=camera.yaml", "--images=images", "--guesses=truth.txt", "--out=poses.txt"]
    assert benchmark.pedantic(printed, ("localize", "--track", *options), rounds=1)["valid"] > 15
