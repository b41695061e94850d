"""Gets an estimator ready in a process that runs nothing else."""

import gc
from typing import Protocol, TypeVar

import cv2


class _Estimator(Protocol):
    def warm_up(self) -> None: ...


Estimator = TypeVar("Estimator", bound=_Estimator)


def warmed(estimator: Estimator) -> Estimator:
    cv2.setNumThreads(0)  # The estimator's own threads fill the cores.
    estimator.warm_up()
    gc.collect()
    gc.freeze()  # or a full collection would stall some frame for tens of milliseconds
    return estimator
