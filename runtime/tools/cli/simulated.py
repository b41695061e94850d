"""The simulated drives that `edgepose campaign` knows by name."""

from pathlib import Path

import numpy as np

from edgepose.maps.drive import View, is_drive, write_rig
from edgepose.maps.readers.pose_file import Trajectory
from edgepose.sim import drives
from edgepose.sim.another_day import on_another_day
from edgepose.sim.districts import make_district
from edgepose.sim.rig import RIG, rig_drive
from edgepose.sim.shuttle import VEHICLE_FROM_CAMERA, Shuttle

_SEED, _CAR_FRAMES, _RIG_S, _RIG_M, _TRUTH_S = 11, 90, 6.0, 55.0, 0.02


def _car(stem: Path) -> None:
    """From rest to 36 km/h, and to rest again."""
    shuttle = Shuttle(_SEED, _CAR_FRAMES)
    stamps = {frame: frame * drives.FRAME_PERIOD_S for frame in range(_CAR_FRAMES)}
    view = View(drives.CAMERA, VEHICLE_FROM_CAMERA, ((at, shuttle.picture(frame)) for frame, at in stamps.items()))
    truth = Trajectory({at: shuttle.moment(frame).map_from_vehicle for frame, at in stamps.items()})
    write_rig(stem, drives.survey(shuttle.street, _SEED), {"": view}, truth)


def _rig(stem: Path) -> None:
    """Six cameras at 5 Hz, on a map from another day."""
    street = on_another_day(make_district(_SEED, _RIG_M), np.random.default_rng(_SEED))
    shots = list(rig_drive(street, _SEED, _RIG_S))
    views = {
        name: View(each.camera, each.vehicle_from_camera, [(at, image) for of, at, image, _ in shots if of == name])
        for name, each in RIG.items()
    }
    truth = Trajectory({at: drives.weaving(street, at, _RIG_S) for at in np.arange(0, _RIG_S, _TRUTH_S).tolist()})
    write_rig(stem, drives.survey_all_round(street, _SEED), views, truth)


SIMULATED = {"@car": (_car, ""), "@rig": (_rig, f".{list(RIG)[-1]}")}  # each with the suffix of its last folder


def simulated(name: str, work: Path) -> Path:
    """It is written in `work`, unless it is there already."""
    (write, last), stem = SIMULATED[name], work / name.removeprefix("@")
    if not is_drive(stem.with_name(stem.name + last)):
        write(stem)
    return stem
