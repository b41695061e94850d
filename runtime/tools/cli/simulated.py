"""The simulated drives that `edgepose campaign` knows by name."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from edgepose.maps.drive import View, is_drive, write_rig
from edgepose.maps.readers.pose_file import Trajectory
from edgepose.runtime.tools.bench.rig import write_simulated_rig
from edgepose.sim import drives
from edgepose.sim.rig import RIG
from edgepose.sim.shuttle import VEHICLE_FROM_CAMERA, Shuttle

_SEED, _CAR_FRAMES, _RIG_S, _RIG_M = 11, 90, 6.0, 55.0


def _car(stem: Path) -> None:
    """From rest to 36 km/h, and to rest again."""
    shuttle = Shuttle(_SEED, _CAR_FRAMES)
    stamps = {frame: frame * drives.FRAME_PERIOD_S for frame in range(_CAR_FRAMES)}
    view = View(drives.CAMERA, VEHICLE_FROM_CAMERA, ((at, shuttle.picture(frame)) for frame, at in stamps.items()))
    truth = Trajectory({at: shuttle.moment(frame).map_from_vehicle for frame, at in stamps.items()})
    write_rig(stem, drives.survey(shuttle.street, _SEED), {"": view}, truth)


# Each with the suffix of the folder that it writes last
SIMULATED: dict[str, tuple[Callable[[Path], object], str]] = {
    "@car": (_car, ""),
    "@rig": (partial(write_simulated_rig, seed=_SEED, seconds=_RIG_S, length_m=_RIG_M), f".{list(RIG)[-1]}"),
}


def simulated(name: str, work: Path) -> Path:
    """It is written in `work`, unless it is there already."""
    (write, last), stem = SIMULATED[name], work / name.removeprefix("@")
    if not is_drive(stem.with_name(stem.name + last)):
        write(stem)
    return stem
