"""Reads video files."""

import math
import os
from pathlib import Path

import cv2

from edgepose.errors import blame
from edgepose.kernels.arrays import Image

MAX_FRAMES = 5000
_MAX_PIXELS = 1_000_000  # Larger frames are shrunk as they are read.


def open_video(path: Path) -> "cv2.VideoCapture":
    """As the sensor saw it, with no rotation applied."""
    path.open("rb").close()  # so that what is not a file is not taken for an address
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    video = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)
    if not video.isOpened():
        raise ValueError("damaged, or not a video")
    video.set(cv2.CAP_PROP_ORIENTATION_AUTO, 0)
    return video


def sample_video(path: Path, count: int) -> list[Image]:
    """Up to `count` evenly spaced grey frames, with the first and the last."""
    with blame(path, cv2.error):
        video = open_video(path)
        stated = int(video.get(cv2.CAP_PROP_FRAME_COUNT))
        frames, length = _sample(video, stated, count)
        if not 2 <= length <= MAX_FRAMES:
            raise ValueError(f"a clip must have 2 to {MAX_FRAMES:,} frames")
        return frames if length == stated else _sample(open_video(path), length, count)[0]  # Headers are often wrong.


def _sample(video: "cv2.VideoCapture", expected: int, count: int) -> tuple[list[Image], int]:
    """As if it had the `expected` length; and its true length, or one over the limit."""
    wanted, frames, length = {round(n * (expected - 1) / (count - 1)) for n in range(count)}, [], 0
    while length <= MAX_FRAMES and video.grab():
        if length in wanted:
            grey = cv2.cvtColor(video.retrieve()[1], cv2.COLOR_BGR2GRAY)
            shrink = min(math.sqrt(_MAX_PIXELS / grey.size), 1)
            frames.append(cv2.resize(grey, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA))
        length += 1
    return frames, length
