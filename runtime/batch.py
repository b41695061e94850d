"""Runs an estimator over the images of a folder."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from edgepose.kernels.arrays import Image
from edgepose.kernels.camera import Camera
from edgepose.maps.image_files import read_image
from edgepose.runtime.estimate import Estimate


@dataclass(frozen=True)
class Result:
    stamp: float
    estimate: Estimate
    latency_ms: float  # decoded image in, pose out
    starting: bool = False  # whether a LiDAR track had to start here, with a search


def estimate_files(
    estimator: Callable[[Image], Estimate], files: Mapping[float, Path], camera: Camera
) -> Iterator[Result]:
    for stamp, path in files.items():
        image = read_image(path, (camera.width, camera.height))
        start = time.perf_counter()
        estimate = estimator(image)
        yield Result(stamp, estimate, 1e3 * (time.perf_counter() - start))
