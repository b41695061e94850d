"""What busier streets add to a plain one: wires, signals, lorries, awnings, and buildings across the way."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from edgepose.sim import props
from edgepose.sim.props import Parts, look
from edgepose.sim.scene import FACADE, PLAIN, SIGN, Solids, solid
from edgepose.sim.street import Street, put

_AHEAD_M = 70.0  # beyond a street's end
_WIRE_PIECES = 5


def furnished(street: Street, rng: Generator, start_m: float) -> Street:
    road, end_m, added = street.road, street.length_m + _AHEAD_M, list[Solids]()
    kerb_m = road.half_width_m
    for side in (-1, 1):
        if rng.random() < 0.3:
            span_m, lateral_m = rng.uniform(18, 40), side * (kerb_m + rng.uniform(0.5, 3.5))
            line = _power_line(rng, span_m)
            added += [put(road, line, x, lateral_m) for x in np.arange(start_m - rng.uniform(0, span_m), end_m, span_m)]
        for prop, usual, beside_m in ((mast, 0.7, (0.4, 2.5)), (_awning, 0.9, (2.5, 5)), (_hoarding, 1.2, (2, 9))):
            for x in rng.uniform(start_m, end_m, rng.poisson(usual)):
                added.append(put(road, prop(rng), x, side * (kerb_m + rng.uniform(*beside_m))))
        for x in rng.uniform(start_m, end_m, rng.poisson(0.3)):
            added.append(put(road, props.lorry(rng), x, side * (kerb_m + rng.uniform(1.2, 8))))
    for x in rng.uniform(start_m, end_m, rng.poisson(rng.choice([0.5, 0.5, 5]))):
        wire = _wire(rng, kerb_m + rng.uniform(4, 9), rng.uniform(5.5, 9))
        added.append(put(road, wire, x, 0, rng.normal(np.pi / 2, 0.3)))
    if rng.random() < 0.3:  # The road ends, or turns.
        across = props.building(rng, rng.uniform(20, 50), rng.uniform(1, 7))
        added.append(put(road, across, street.length_m + rng.uniform(18, 50), 0, rng.normal(-np.pi / 2, 0.25)))
    return replace(street, fixtures=np.concatenate([street.fixtures, *added]))


def _wire(rng: Generator, half_m: float, height_m: float, y: float = 0.0) -> Parts:
    """Sags from x = -`half_m` to `half_m`."""
    x = np.linspace(-half_m, half_m, _WIRE_PIECES + 1)
    z = height_m - rng.uniform(0.2, 0.9) * (1 - (x / half_m) ** 2)
    girth, finish = rng.uniform(0.012, 0.035), look(rng, PLAIN, 0.05, 0.01, 0.08)
    return [
        solid((left + dx / 2, y, low + dz / 2), (dx / 2, girth, girth), finish, (0, -np.arctan2(dz, dx), 0))
        for left, low, dx, dz in zip(x, z, np.diff(x), np.diff(z), strict=False)
    ]


def _power_line(rng: Generator, span_m: float) -> Parts:
    """One pole, and the wires to the next."""
    height, girth, wood = rng.uniform(7, 12), rng.uniform(0.11, 0.19), look(rng, PLAIN, 0.3, 0.03, 0.3)
    parts = [
        solid((-span_m / 2, 0, height / 2), (girth, girth, height / 2), wood, rng.normal(0, 0.015, 3), 1, 0),
        solid((-span_m / 2, 0, height - 0.5), (0.06, rng.uniform(0.6, 1.4), 0.06), wood),
    ]
    for _ in range(rng.integers(1, 5)):
        parts += _wire(rng, span_m / 2, height - rng.choice([0.4, 0.4, 2, 3]), rng.uniform(-0.8, 0.8))
    return parts


def mast(rng: Generator) -> Parts:
    """An arm over the road, with traffic lights and signs."""
    height, reach, girth = rng.uniform(5.2, 7), rng.uniform(3, 9), rng.uniform(0.08, 0.18)
    metal = look(rng, PLAIN, 0.15, 0.03)
    parts = [
        solid((0, 0, height / 2), (girth, girth, height / 2 + 0.4), metal, (0, 0, 0), 1, 0),
        solid((0, -reach / 2, height), (0.6 * girth, reach / 2, 0.6 * girth), metal),
    ]
    for y in rng.uniform(-reach, -1, rng.integers(1, 4)):
        if rng.random() < 0.6:
            parts.append(solid((0, y, height - 0.2), (0.18, 0.2, 0.55), look(rng, PLAIN, 0.6, 0.01, 0.4), radius=1.5))
        else:
            parts.append(solid((0, y, height), (0.15, *rng.uniform(0.3, 1.2, 2)), look(rng, SIGN, 1.0)))
    return parts


def _awning(rng: Generator) -> Parts:
    """A carport, a shelter or a shop's front."""
    half, depth, height = rng.uniform(1.5, 7), rng.uniform(0.8, 2.5), rng.uniform(2.3, 4)
    post, roof = look(rng, PLAIN, 0.2, 0.03), look(rng, rng.choice([PLAIN, SIGN]), 0.7, 0.04)
    parts = [solid((0, depth, height), (half, depth, rng.uniform(0.06, 0.4)), roof, (rng.uniform(0, 0.3), 0, 0))]
    parts += [solid((x, 0.1, height / 2), (0.06, 0.06, height / 2), post) for x in np.arange(-half, half, 2.9)]
    if rng.random() < 0.6:
        parts.append(solid((0, 2 * depth, height / 2), (half, 0.1, height / 2), look(rng, FACADE, 0.4, 0.05)))
    return parts


def _hoarding(rng: Generator) -> Parts:
    """A board that faces the traffic."""
    width, tall, height = rng.uniform(0.3, 2), rng.uniform(0.4, 1.6), rng.uniform(1.8, 7)
    return [
        solid((0, 0, height / 2), (0.07, 0.07, height / 2), look(rng, PLAIN, 0.1, 0.04)),
        solid((-0.1, 0, height), (0.06, width, tall), look(rng, SIGN, 0.9)),
    ]
