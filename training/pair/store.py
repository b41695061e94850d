"""Describes places on all cores, and keeps each in a file."""

import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context
from pathlib import Path

import cv2

from edgepose.models.backbone import Backbone, backbone_part
from edgepose.models.provider import Provider
from edgepose.training.pair.views import Shot, write_place

Maker = Callable[[], Iterable[Shot]]  # It must pickle.


class Store:
    """Works in the order that it is asked."""

    def __init__(self, folder: Path) -> None:
        backbone_part()
        self._folder = folder
        self._workers = ProcessPoolExecutor(len(os.sched_getaffinity(0)), get_context("spawn"), os.nice, (10,))

    def ask(self, name: str, number: int, make: Maker) -> Future[Path]:
        path = self._folder / name / f"{number:04d}.npz"
        if not path.exists():
            return self._workers.submit(described, path, make)
        (done := Future[Path]()).set_result(path)
        return done

    def ask_all(self, name: str, makers: Sequence[Maker]) -> list[Future[Path]]:
        return [self.ask(name, number, make) for number, make in enumerate(makers)]

    def close(self) -> None:
        self._workers.shutdown(cancel_futures=True)


def described(path: Path, make: Maker) -> Path:
    write_place(path, make(), _backbone())
    return path


@cache
def _backbone() -> Backbone:
    """On one thread: a session takes as many as the cores that it finds when it opens."""
    cv2.setNumThreads(0)
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        return Backbone(Provider.CPU)
    finally:
        os.sched_setaffinity(0, cores)
