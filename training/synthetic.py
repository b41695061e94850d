"""Writes simulated streets as drives to train on."""

import os
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from edgepose.kernels.geometry.camera import Camera
from edgepose.maps.drive import write_drive
from edgepose.sim.another_day import on_another_day
from edgepose.sim.districts import make_district
from edgepose.sim.drives import FIRST_TRAINING_SEED, snapshots, survey_all_round

_STREET_M, _FRAMES = 48.0, 12
_FOCALS_PX = (330.0, 380.0, 450.0, 540.0, 700.0)
_ANOTHER_DAY_SHARE = 0.3


def write_training_streets(folders: Mapping[int, Path]) -> Iterable[None]:
    """Each number's street, on every core: the ray casters release the GIL. Yields as each is done."""
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        yield from pool.map(write_training_street, folders.values(), folders)


def write_training_street(folder: Path, number: int) -> None:
    seed = FIRST_TRAINING_SEED + number
    rng = np.random.default_rng(seed)
    focal = rng.choice(_FOCALS_PX)
    camera = Camera(640, 272, focal, focal, 319.5, 140.0)
    street = make_district(seed, _STREET_M)
    if rng.random() < _ANOTHER_DAY_SHARE:
        street = on_another_day(street, rng)
    write_drive(folder, survey_all_round(street, seed), camera, snapshots(street, seed, _FRAMES, camera))
