"""Streets of every kind, built up in both directions: avenues, junctions, car parks, slip roads and motorways."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from edgepose.kernels.arrays import Bools
from edgepose.sim import props
from edgepose.sim.furniture import furnished, mast
from edgepose.sim.props import Parts, look
from edgepose.sim.scene import CAR_BODY, FACADE, PLAIN, SIGN, Look, Solids, placed, solid
from edgepose.sim.street import Street, make_street, put

_BEHIND_M, _AHEAD_M = 90.0, 100.0
_SLIP_ROAD_SHARE, _JUNCTION_SHARE, _CAR_PARK_SHARE = 0.2, 0.45, 0.3


def make_district(seed: int, length_m: float = 60.0) -> Street:
    rng = np.random.default_rng([seed, 7])
    slip_road, more_lanes = rng.random() < _SLIP_ROAD_SHARE, int(rng.choice([0, 0, 0, 1, 2, 3]))
    street = make_street(seed, length_m, slip_road, more_lanes // (1 + slip_road), _BEHIND_M)
    road = street.road._replace(
        grime=rng.uniform(0.2, 1.1),
        reflectivity=rng.uniform(0.1, 0.4),
        paint_reflectivity=rng.choice([0.12, 0.25, 0.45, 0.6]),
        grass_m=rng.uniform(0, 0.2),
    )
    street = replace(street, road=road)
    if slip_road:
        return _with(street, _country(street, rng))
    street = _with(furnished(street, rng, -_BEHIND_M / 2), [_shop_fronts(street, rng), *_planting(street, rng)])
    if rng.random() < _CAR_PARK_SHARE:
        street = _with_car_park(street, rng)
    return _with_junction(street, rng) if rng.random() < _JUNCTION_SHARE else street


def _with(street: Street, added: list[Solids]) -> Street:
    return replace(street, fixtures=np.concatenate([street.fixtures, *added]))


def _along(street: Street, step_m: float) -> list[float]:
    return np.arange(-_BEHIND_M, street.length_m + _AHEAD_M, step_m).tolist()


def _cleared(street: Street, x: float, half_m: float, side: int, depth_m: float) -> Street:
    """Without what reaches into that stretch, on one `side` of the road or, for 0, on both. Cars go whole."""

    def is_clear(solids: Solids) -> Bools:
        reach_m = np.einsum("ni,ni->n", np.abs(solids["axes"][:, :, 0]), solids["half"])
        lateral_m = street.lateral_m(solids)
        is_beside = (side * lateral_m >= 0) & (np.abs(lateral_m) < street.road.half_width_m + depth_m)
        return ~is_beside | (np.abs(solids["centre"][:, 0] - x) > half_m + reach_m)

    def whole(cars: Solids) -> Solids:
        bodies = cars["material"] == CAR_BODY
        return cars[is_clear(cars[bodies])[bodies.cumsum() - 1]]

    fixtures = street.fixtures[is_clear(street.fixtures)]
    return replace(street, fixtures=fixtures, then=whole(street.then), now=whole(street.now))


def _with_junction(street: Street, rng: Generator) -> Street:
    x, half_m = rng.uniform(0, street.length_m + 15), rng.uniform(3.5, 13)
    street = _cleared(street, x, half_m + 1, 0, 80)
    road, added = street.road._replace(junction_m=x, junction_half_width_m=half_m), []
    for ahead, side in ((-1, -1), (-1, 1), (1, -1), (1, 1)):
        corner = mast(rng) if rng.random() < 0.4 else props.pole(rng)
        added.append(put(road, corner, x + ahead * (half_m + 1.5), side * (road.half_width_m + rng.uniform(0.5, 3))))
        for beside_m in rng.uniform(6, 60, rng.poisson(4)):
            prop = (props.car, props.pole, props.tree)[rng.integers(3)](rng)
            added.append(put(road, prop, x + ahead * half_m, side * (road.half_width_m + beside_m), np.pi / 2))
    return _with(replace(street, road=road), added)


def _with_car_park(street: Street, rng: Generator) -> Street:
    x, half_m, side = rng.uniform(0, street.length_m), rng.uniform(12, 35), int(rng.choice([-1, 1]))
    street, full = _cleared(street, x, half_m, side, 24), rng.uniform(0.05, 0.8)
    road, cars, lamps = street.road, [street.now[:0]], []
    for beside_m in (6, 17, 22):
        lateral_m = side * (road.half_width_m + beside_m)
        lamps += [put(road, props.pole(rng), at, lateral_m - 3 * side) for at in x + rng.uniform(-half_m, half_m, 2)]
        for at in np.arange(x - half_m, x + half_m, 2.7):
            if rng.random() < full:
                cars.append(put(road, props.car(rng), at, lateral_m, rng.choice([-1, 1]) * np.pi / 2))
    return replace(
        _with(street, lamps), then=np.concatenate([street.then, *cars]), now=np.concatenate([street.now, *cars])
    )


def _shop_fronts(street: Street, rng: Generator) -> Solids:
    """Signs, ledges, pillars and chimneys, on the side of each building that faces the road."""
    added, busy = [street.fixtures[:0]], rng.uniform(0, 8)
    for house in street.fixtures[(street.fixtures["material"] == FACADE) & (street.fixtures["half"][:, 1] > 3)]:
        (half, depth, height), parts = house["half"], []
        for _ in range(rng.poisson(busy)):
            x, z, width, tall = rng.uniform(-half, half), rng.uniform(2.2, 4.5), *rng.uniform(0.2, 1.0, 2)
            centre, size = [
                ((x, -depth - width, z), (0.08, width, tall)),
                ((x, -depth, z), (2 * width, 0.2, 0.5 * tall)),
                ((0, -depth, rng.uniform(0.3, 2 * height)), (half, 0.3 * width, 0.08)),
                ((x, -depth, height), (0.3 * width, 0.25, height)),
                ((x, rng.uniform(-depth, 0), 2 * height + 0.5), (0.6 * width, 0.4, 2 * tall)),
            ][rng.integers(5)]
            parts.append(solid(centre, size, look(rng, rng.choice([PLAIN, SIGN]), rng.choice([0.1, 0.8]), 0.03)))
        if parts:
            (ahead_x, ahead_y, _), (x, y, _) = house["axes"][0], house["centre"]
            added.append(placed(parts, (x, y, 0), np.arctan2(ahead_y, ahead_x)))
    return np.concatenate(added)


def _planting(street: Street, rng: Generator) -> list[Solids]:
    """Beds of low shrubs, and in some streets palms."""
    road, added, shrubs, palms = street.road, [], rng.uniform(-0.2, 0.5), rng.uniform(-2, 0.5)
    for x in _along(street, 5):
        lateral_m = rng.choice([-1, 1]) * (road.half_width_m + rng.uniform(2.8, 7))
        if rng.random() < shrubs:
            added.append(put(road, _weeds(rng), x, lateral_m))
        elif rng.random() < palms:
            height, crown = rng.uniform(4, 14), rng.uniform(1, 2.2)
            trunk = solid((0, 0, height / 2), (0.2, 0.2, height / 2), look(rng, PLAIN), (0, 0, 0), 1, 0)
            fronds = solid((0, 0, height), (crown, crown, 0.7 * crown), props.foliage(rng), radius=1)
            added.append(put(road, [trunk, fronds], x, lateral_m))
    return added


def _weeds(rng: Generator) -> Parts:
    return [solid((0, 0, 0), rng.uniform((1, 0.5, 0.3), (4, 1.5, 1.1)), props.foliage(rng), radius=1.2)]


def _country(street: Street, rng: Generator) -> list[Solids]:
    """Guard rails, marker posts, rough verges and the edge of a wood."""
    road, added = street.road, []
    for side in (-1, 1):
        kerb_m, steel = road.half_width_m, look(rng, PLAIN, 0.05, 0.08, 0.6)
        rail = [
            solid((0, 0, 0.6), (2.3, 0.05, rng.uniform(0.12, 0.2)), steel),
            solid((0, 0.1, 0.3), (0.05, 0.05, 0.3), steel),
        ]
        for beside_m in (rng.uniform(0.4, 1.5), rng.uniform(3, 14))[: rng.integers(3)]:
            added += [put(road, rail, x, side * (kerb_m + beside_m)) for x in _along(street, 3.6)]
        post = [solid((0, 0, 0.5), (0.05, 0.06, 0.5), Look(SIGN, (0.1,) * 3, 0.8, rng.random(4)))]
        added += [put(road, post, x, side * (kerb_m + 0.7)) for x in _along(street, rng.uniform(12, 50))]
        wood_m, weeds = rng.uniform(6, 50), rng.uniform(0, 0.8)
        for x in _along(street, 4):
            if rng.random() < weeds:
                added.append(put(road, _weeds(rng), x, side * (kerb_m + rng.uniform(2, 9))))
            if wood_m < 40:
                plant = props.tree(rng) if rng.random() < 0.5 else props.bush(rng)
                added.append(put(road, plant, x, side * (kerb_m + wood_m + rng.uniform(0, 5))))
        for x in rng.uniform(-20, street.length_m + 50, rng.poisson(1)):
            added.append(put(road, props.pole(rng), x, side * (kerb_m + rng.uniform(1, 4))))
    return added
