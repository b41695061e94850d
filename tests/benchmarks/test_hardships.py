"""The LiDAR estimator from rough guesses, on real drives that are made harder. No wrong pose may be valid."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from edgepose import LidarMap, Localizer
from edgepose.runtime.tools.campaign import hardships
from edgepose.runtime.tools.trials import rough_guess
from tests.benchmarks.tally import Tally

IMAGES = {name: getattr(hardships, name) for name in ("darkness", "glare", "blur", "jpeg", "traffic")}
MAPS = {name: getattr(hardships, name) for name in ("sparse", "old")}


@pytest.mark.parametrize("name", [*IMAGES, *MAPS, "fisheye"])
def test_hardship(benchmark, real_drive, matcher, tmp_path, name):
    rng, tally, path, camera = np.random.default_rng(0), Tally(1.0), real_drive.map, real_drive.camera
    if name in MAPS:
        hardships.rebuild(real_drive.map, MAPS[name], rng, path := tmp_path / "map")
    if name == "fisheye":
        camera = replace(camera, lens="fisheye", distortion=(0.0,) * 4)
    pixels = np.nan_to_num(real_drive.camera.project(camera.bearings(camera.pixel_grid()))).astype(np.float32)

    def run():
        with LidarMap(path) as lidar_map:
            localizer = Localizer(lidar_map, camera, matcher)
            for frame in real_drive.frames * 2:
                image = cv2.remap(real_drive.image(frame), pixels, None, cv2.INTER_LINEAR)
                image = IMAGES[name](image, rng) if name in IMAGES else image
                tally.add(frame.map_from_camera, localizer.localize, image, rough_guess(frame.map_from_camera, rng))

    benchmark.pedantic(run, rounds=1)
    benchmark.extra_info["ours"] = str(tally)
    assert len(tally.errors) == 2 * len(real_drive.frames) and tally.wrong == 0
