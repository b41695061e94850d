"""The threads that share a frame's work."""

import os
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any, TypeVar

Value = TypeVar("Value")


class AtOnce(Executor):
    """Does the work in the caller's thread."""

    def submit(self, work: Callable[..., Value], /, *arguments: Any, **options: Any) -> Future[Value]:
        future: Future[Value] = Future()
        future.set_result(work(*arguments, **options))
        return future


def new_helper() -> Executor:
    """For the image, and for a second view. On one core, threads would only evict each other from its caches."""
    return ThreadPoolExecutor(2, "edgepose-lidar") if len(os.sched_getaffinity(0)) > 1 else AtOnce()
