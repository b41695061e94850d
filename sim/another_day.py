"""What changes between the day of a street's map and the day of its images."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from edgepose.sim import props
from edgepose.sim.scene import CAR_BODY, LEAVES, PLAIN, SIGN, Look, Solids, placed, solid
from edgepose.sim.street import Street, put

_CROWN_M = 2.5  # Leaves above this height may fall.


def on_another_day(street: Street, rng: Generator) -> Street:
    """Most parked cars differ, half the crowns are bare on one of the days, and there are roadworks and new lines."""
    fixtures, road = street.fixtures, street.road
    falls = (fixtures["material"] == LEAVES) & (fixtures["centre"][:, 2] > _CROWN_M) & (fixtures["style"][:, 3] < 0.5)
    twigs = fixtures[falls]
    twigs["style"][:, 2], twigs["colour"] = -0.37, (0.06, 0.08, 0.1)  # a crown that hardly stops a ray
    crowns = [fixtures[falls], twigs][:: rng.choice([-1, 1])]
    works = [_roadworks(street, rng), fixtures[:0]][:: rng.choice([-1, 1])]
    return replace(
        street,
        fixtures=fixtures[~falls],
        then=np.concatenate([street.then, crowns[0], works[0]]),
        now=np.concatenate([_parked_again(street, rng), crowns[1], works[1]]),
        repainted=road._replace(dash_shift_m=rng.uniform(0, 12), paint=rng.uniform(0.3, 1) * bool(road.paint)),
    )


def _parked_again(street: Street, rng: Generator) -> Solids:
    """A third of the cars have stayed, and a third of the places have another car, not quite where the first was."""
    bodies = street.now["material"] == CAR_BODY
    cars = [street.now[:0]]
    for car in np.split(street.now, np.flatnonzero(bodies))[1:]:
        luck = rng.integers(3)
        if luck == 1:
            cars.append(car)
        elif luck == 2:
            (x, y, _), (ahead_x, ahead_y, _) = car[0]["centre"], car[0]["axes"][0]
            shift_m, heading = rng.uniform(-1, 1), np.arctan2(ahead_y, ahead_x)
            cars.append(placed(props.car(rng), (x + shift_m * ahead_x, y + shift_m * ahead_y, 0), heading))
    return np.concatenate(cars)


def _roadworks(street: Street, rng: Generator) -> Solids:
    """A row of cones along one kerb, with barriers and a skip behind them."""
    road, start_m, side = street.road, rng.uniform(0, street.length_m + 20), rng.choice([-1, 1])
    orange = Look(SIGN, (0.03, 0.25, 0.9), 0.9, rng.random(4))
    cone, barrier = solid((0, 0, 0), (0.17, 0.17, 0.75), orange, radius=1), solid((0, 0, 0.9), (1, 0.03, 0.2), orange)
    skip = solid((0, 0, 0.7), (1.8, 0.9, 0.7), props.look(rng, PLAIN, 0.9))
    pieces = [put(road, [skip], start_m + 6, side * (road.half_width_m + 0.9))]
    for x in start_m + np.arange(0, rng.uniform(8, 25), rng.uniform(2, 4)):
        pieces.append(put(road, [cone if rng.random() < 0.7 else barrier], x, side * (road.half_width_m - 0.3)))
    return np.concatenate(pieces)
