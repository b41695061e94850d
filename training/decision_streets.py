"""Simulated drives to fit the LiDAR decision on: streets that were not trained on, and places that mislead."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.random import Generator

from edgepose.kernels.geometry.camera import Camera
from edgepose.maps.drive import Drive, is_drive, read_drive, write_drive
from edgepose.sim.another_day import on_another_day
from edgepose.sim.districts import make_district
from edgepose.sim.drives import FIRST_TRAINING_SEED, drive, snapshots, survey, survey_all_round
from edgepose.sim.scene import SMOOTH, Look, placed, solid
from edgepose.sim.street import Street, make_street, make_tunnel

_FIRST_SEED = FIRST_TRAINING_SEED // 2
_STREET_M, _FRAMES = 30.0, 4
_FOCALS_PX = (300.0, 380.0, 480.0, 700.0)
_KINDS = ("district", "slip road", "changed", "stripes", "plain", "tunnel", "slip road", "plain")


def decision_street(work: Path, number: int) -> Drive:
    """It is kept in `work`, for other weights."""
    folder, seed, kind = work / f"decision-{number:03d}", _FIRST_SEED + number, _KINDS[number % len(_KINDS)]
    if not is_drive(folder):
        rng = np.random.default_rng(seed)
        focal = rng.choice(_FOCALS_PX)
        camera, street = Camera(600, 240, focal, focal, 299.5, 120.0), _street(kind, seed, rng)
        if kind == "plain":  # With a sharp map and no traffic, its kerbs and lines score well anywhere along it.
            write_drive(folder, survey(street, seed), camera, drive(street, seed, 2 * _FRAMES, camera))
        else:
            write_drive(folder, survey_all_round(street, seed), camera, snapshots(street, seed, _FRAMES, camera))
    return read_drive(folder)


def _street(kind: str, seed: int, rng: Generator) -> Street:
    if kind == "tunnel":
        return make_tunnel(_STREET_M)
    if kind == "stripes":
        return _striped(make_street(seed, _STREET_M / 3), rng)
    if kind in ("plain", "slip road"):
        return make_street(seed, _STREET_M, slip_road=kind == "slip road")
    district = make_district(seed, _STREET_M)
    return on_another_day(district, rng) if kind == "changed" else district


def _striped(street: Street, rng: Generator) -> Street:
    """Crossings with little else near, so that a pose one stripe aside fits too."""
    period_m, paint = rng.uniform(1.0, 1.6), Look(SMOOTH, (0.85,) * 3, 0.85, np.zeros(4))
    rows = 6 + np.cumsum(rng.uniform(4, 7, 4))
    stripes = [solid((x, period_m * k, 0), (1.3, period_m / 4.5, 0.01), paint) for x in rows for k in range(-14, 15)]
    far = street.fixtures[np.hypot(*street.fixtures["centre"][:, :2].T) > rng.uniform(25, 45)]
    return replace(street, fixtures=np.concatenate([far, placed(stripes, (0, 0, 0), 0)]))
