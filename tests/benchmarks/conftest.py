"""Run with `pytest tests/benchmarks --benchmark-only`. Each group holds our code and its peers, on one input."""

import cv2
import pytest


@pytest.fixture(autouse=True, scope="package")
def one_opencv_thread():
    cv2.setNumThreads(0)


def pytest_terminal_summary(terminalreporter, config):
    """pytest-benchmark's own table leaves out accuracy, percentiles and memory."""
    for benchmark in config._benchmarksession.benchmarks:
        for key, value in benchmark.extra_info.items():
            terminalreporter.write_line(f"{benchmark.name} {key}: {value}")
