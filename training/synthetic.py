"""Writes simulated streets as drives to train on."""

from pathlib import Path

import numpy as np

from edgepose.kernels.camera import Camera
from edgepose.maps.drive import write_drive
from edgepose.sim.drives import FIRST_TRAINING_SEED, snapshots, survey
from edgepose.sim.street import make_street

_STREET_M, _FRAMES = 48.0, 8


def write_training_street(folder: Path, number: int) -> None:
    seed = FIRST_TRAINING_SEED + number
    focal = np.random.default_rng(seed).choice([360.0, 420.0, 480.0, 640.0])
    camera = Camera(768, 272, focal, focal, 383.5, 130.0)
    street = make_street(seed, _STREET_M)
    write_drive(folder, survey(street, seed), camera, snapshots(street, seed, _FRAMES, camera))
