"""Run with `pytest tests/benchmarks --benchmark-only`. Each group holds our code and its peers, on one input."""

import cv2
import pytest


@pytest.fixture(autouse=True, scope="package")
def one_opencv_thread():
    cv2.setNumThreads(0)
