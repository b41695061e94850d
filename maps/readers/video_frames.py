"""Reads every frame of a video, one at a time."""

from collections.abc import Iterator
from pathlib import Path

import cv2

from edgepose.errors import blame
from edgepose.kernels.arrays import Image
from edgepose.maps.readers.image_files import check_size
from edgepose.maps.readers.video_files import MAX_FRAMES, open_video


def video_frames(path: Path, size: tuple[int, int] | None = None) -> Iterator[Image]:
    """There is at least one, and each has the `size` that a calibration asks for."""
    with blame(path, cv2.error):
        video, count = open_video(path), 0
        while video.grab():
            if (count := count + 1) > MAX_FRAMES:
                raise ValueError(f"has over {MAX_FRAMES:,} frames")
            yield check_size(video.retrieve()[1], size)
        if not count:
            raise ValueError("has no frames")
