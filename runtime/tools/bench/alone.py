"""Runs a workload in a fresh process, so that its start-up and memory are those of a user's program."""

import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any

import numpy as np

from edgepose.errors import EdgeposeError
from edgepose.maps.readers.image_files import read_image
from edgepose.runtime.estimators.start_up import warmed
from edgepose.runtime.service.child import die_with
from edgepose.runtime.service.config import Networks
from edgepose.runtime.tools.bench.machine import footprint
from edgepose.runtime.tools.bench.results import Row
from edgepose.runtime.tools.bench.workloads import Workload
from edgepose.runtime.tools.trials import Outcome


def time_alone(workload: Workload, scene: Any, networks: Networks, rounds: int) -> Row | None:
    """With no `rounds`, it only fills the caches of kernels and engines."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), die_with, (os.getpid(),)) as fresh:
        try:
            return fresh.submit(_run, workload, scene, networks, rounds, time.monotonic()).result()
        except BrokenProcessPool:
            raise EdgeposeError(f"{workload.name}: its process was killed; was there enough memory?") from None


def _run(workload: Workload, scene: Any, networks: Networks, rounds: int, launched_at: float) -> Row | None:
    estimator, rng = warmed(workload.load(scene, networks)), np.random.default_rng(0)
    startup_s = time.monotonic() - launched_at
    if not rounds:
        return None
    began_s = time.process_time()
    outcomes = [outcome for _ in range(rounds) for outcome in workload.run(estimator, scene, rng)]
    worked_s, used = time.process_time() - began_s, footprint(startup_s, [os.getpid()])
    processor_ms = 1e3 * (worked_s - _decoding_s(outcomes)) / len(outcomes)
    return Row.of(workload.name, estimator.runs_on, outcomes, workload.wrong_m, used, processor_ms)


def _decoding_s(outcomes: list[Outcome]) -> float:
    """Of their images, which a workload reads as it goes."""
    began_s = time.process_time()
    for outcome in outcomes:
        read_image(outcome.frame.image)
    return time.process_time() - began_s
