"""Lays out a car's cabin from a seed. The vehicle's frame has x forward, y left and z up, from under the mirror."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from edgepose.kernels.arrays import Floats
from edgepose.kernels.geometry.pose import Pose, rotation_from_vector
from edgepose.sim import cabin_props as props
from edgepose.sim.cabin_props import trim
from edgepose.sim.scene import CLOTH, PLASTIC, Solids, placed, solid

FLOOR_M = 0.3
MAX_TURN_DEG = np.array([80.0, 80.0, 50.0])  # of the camera, about its x, y and z axes
MAX_SHIFT_M = 0.2  # along each

LOOKING_BACK = np.array([[0.0, 0, -1], [1, 0, 0], [0, -1, 0]])
_CLEARANCE_M = 0.33  # around the camera's mount, so that no shift takes it through the roof or the windscreen


class Seat(NamedTuple):
    hip: tuple[float, float, float]
    recline: float


class Sizes(NamedTuple):
    """The least and the most of each, in metres."""

    half_width: tuple[float, float] = (0.68, 0.85)
    height: tuple[float, float] = (1.18, 1.42)
    waist: tuple[float, float] = (0.58, 0.72)  # from the floor to the windows
    first_row: tuple[float, float] = (0.55, 0.75)  # from the mirror back to the hips
    row_pitch: tuple[float, float] = (0.78, 0.95)
    lean: tuple[float, float] = (0.04, 0.16)  # of the sides, inwards at the roof
    pillar: tuple[float, float] = (0.04, 0.07)


LARGE = Sizes()
ANY_SIZE = Sizes((0.62, 0.8), (1.04, 1.32), (0.55, 0.72), (0.42, 0.72), (0.7, 0.92), (0.06, 0.22), (0.035, 0.08))


@dataclass(frozen=True)
class Cabin:
    fixtures: Solids
    seats: tuple[Seat, ...]
    vehicle_from_camera: Pose  # as it is mounted
    half_width_m: float
    waist_m: float  # as z
    roof_m: float

    def load(self, rng: Generator) -> Solids:
        """People and things on the seats. The driver is nearly always there."""
        loads = [self.fixtures[:0]]
        for number, seat in enumerate(self.seats):
            draw = rng.random()
            if draw < (0.85 if number == 0 else 0.4):
                loads.append(placed(props.occupant(rng, seat.recline), seat.hip, 0))
            elif draw < 0.7:
                loads.append(placed(props.luggage(rng), seat.hip, rng.normal(0, 0.3)))
        return np.concatenate(loads)

    def moved_camera(self, rng: Generator, shifted: bool = True, reach: float = 1.0) -> Pose:
        """`vehicle_from_camera`, drawn evenly from `reach` times the range."""
        x, y, z = (
            rotation_from_vector(turn) for turn in np.diag(np.radians(reach * rng.uniform(-1, 1, 3) * MAX_TURN_DEG))
        )
        return self.vehicle_from_camera @ Pose(x @ y @ z, shifted * reach * rng.uniform(-MAX_SHIFT_M, MAX_SHIFT_M, 3))


def make_cabin(seed: int, sizes: Sizes = LARGE) -> Cabin:
    rng = np.random.default_rng([seed, 10])
    side, roof = rng.uniform(*sizes.half_width), FLOOR_M + rng.uniform(*sizes.height)
    waist, first_row = FLOOR_M + rng.uniform(*sizes.waist), -rng.uniform(*sizes.first_row)
    rows = first_row - rng.uniform(*sizes.row_pitch) * np.arange(rng.choice([1, 2, 2, 2, 2, 3]))
    back = rows[-1] - rng.uniform(0.55, 0.9)
    parts = _body(rng, sizes, side, roof, waist, back, rows)

    cover, frame = trim(rng, rng.choice([CLOTH, CLOTH, PLASTIC])), trim(rng, PLASTIC)
    shape, driver_side, seats = rng.random(5), rng.choice([1, 1, 1, -1]), []
    for row, x in enumerate(rows):
        for y in (0.5, -0.5) if row == 0 else (0.62, 0, -0.62):
            hip = (x + rng.normal(0, 0.04) * (row == 0), driver_side * y * side, FLOOR_M + 0.27 + 0.03 * row)
            seats.append(Seat(hip, rng.uniform(0.2, 0.42) if row == 0 else 0.3 + 0.1 * shape[0]))
            half_width = 0.25 if row == 0 else 0.31 * side
            parts.append(placed(props.seat(shape, cover, frame, half_width, seats[-1].recline), hip, 0))
    parts.append(placed(props.cockpit(rng, side, waist - FLOOR_M, seats[0].hip[1], first_row), (0, 0, FLOOR_M), 0))

    tilt = rotation_from_vector([-rng.uniform(0.1, 0.45), rng.normal(0, 0.06), rng.normal(0, 0.02)])
    mount = Pose(LOOKING_BACK @ tilt, np.array([0, rng.normal(0, 0.02), roof - 0.8 * _CLEARANCE_M - 0.03]))
    return Cabin(np.concatenate(parts), tuple(seats), mount, side, waist, roof)


def _body(
    rng: Generator, sizes: Sizes, side: float, roof: float, waist: float, back: float, rows: Floats
) -> list[Solids]:
    """The roof, floor, doors and pillars. What they leave open is glass."""
    lining, panel, carpet = trim(rng, CLOTH, 0.3), trim(rng, PLASTIC), trim(rng, CLOTH)
    front, nose, height = _CLEARANCE_M - 0.1, rng.uniform(0.85, 1.15), roof - waist
    lean, pillar = rng.uniform(*sizes.lean), rng.uniform(*sizes.pillar)
    middle, half = (front + back) / 2, (front - back) / 2
    parts = [
        solid((middle, 0, roof + 0.02), (half, side, 0.02), lining),
        solid((middle + 0.4, 0, FLOOR_M - 0.02), (half + 0.6, side + 0.1, 0.02), carpet),
        solid((back, 0, waist / 2 + 0.1), (0.05, side + 0.1, waist / 2), panel),
        solid((back + 0.05, 0, roof - 0.04), (0.07, side, 0.06), lining, radius=1.5),
        *props.roof_fittings(rng, roof, side - lean, front, back),
    ]
    door, handle = rng.random(6), trim(rng, PLASTIC)
    for sign in (-1, 1):
        low, high = sign * side, sign * (side - lean)
        parts += [
            solid((middle + 0.4, low + 0.04 * sign, waist / 2), (half + 0.6, 0.04, waist / 2), panel),
            props.bar((front, high, roof), (back, high, roof), 0.06, 0.06, lining),
            props.bar((nose, low, waist), (front - 0.05, high, roof), pillar, pillar, lining),
            props.bar((back, low, waist), (back + 0.1, high, roof), 0.06, rng.uniform(0.1, 0.2), lining),
        ]
        for x in rows:
            foot, top = np.array([x - 0.2, low, waist - 0.1]), np.array([x - 0.3 - 0.1 * door[0], high, roof])
            anchor = foot + (top - foot) * (0.55 + 0.2 * door[1]) - (0, 0.04 * sign, 0)
            grip = np.array([x + 0.1, high - 0.07 * sign, roof - 0.04 - 0.05 * height])
            parts += [
                props.bar(foot, top, 0.04, 1.4 * pillar, lining),
                solid(anchor, (0.025, 0.02, 0.045), handle, radius=1.4),
                props.bar(anchor, (x - 0.15, low - 0.06 * sign, FLOOR_M), 0.004, 0.024, carpet),
                props.bar(grip, grip + np.array([0.14 + 0.1 * door[2], 0, 0]), 0.014, 0.014, handle),
            ]
            parts += props.door_fittings(door, (x + 0.45, low, waist), panel, handle, carpet)
    return [placed(parts, (0, 0, 0), 0)]
