"""Lays out a furnished room from a seed, at true sizes. z is up, and the origin is under the middle of the floor."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from edgepose.kernels.arrays import Floats
from edgepose.sim.cabin_camera import Daylight, Stage
from edgepose.sim.cabin_materials import LEATHER, MOULDED, PATTERN, PICTURE
from edgepose.sim.cabin_props import bar, trim
from edgepose.sim.props import Parts
from edgepose.sim.scene import BUTTONS, CLOTHING, Look, Solids, placed, solid

FLOOR_M = 0.1


@dataclass(frozen=True)
class Room:
    fixtures: Solids
    half_m: Floats  # of its length and width
    height_m: float

    def staged(self, prints_seed: int) -> Stage:
        return Stage(self, self.fixtures[:0], prints_seed, enlarged=6.0)

    def random_light(self, rng: Generator) -> Daylight:
        x, y = rng.uniform(-0.7, 0.7, 2) * self.half_m
        bulb = (x, y, FLOOR_M + self.height_m - rng.uniform(0.2, 0.7))
        return Daylight((0.0, 0.0, 1.0), 0.0, rng.uniform(0.1, 1), 0.0, rng.uniform(0, 0.15), bulb, rng.uniform(0.5, 5))


def make_room(seed: int) -> Room:
    rng = np.random.default_rng([seed, 14])
    half, height = 1.5 + rng.exponential(0.9, 2).clip(max=4), rng.uniform(2.3, 3.1)
    floor = [solid((0, 0, -0.02), (*half, 0.02), trim(rng, PATTERN)), solid((0, 0, height), (*half, 0.02), _paint(rng))]
    parts, paint = [placed(floor, (0, 0, FLOOR_M), 0)], _paint(rng)
    for side in range(4):  # Each piece stands with its back at x = 0, and faces along x.
        heading, away, along = side * np.pi / 2, half[side % 2], half[1 - side % 2]
        wall = [solid((-0.05, 0, height / 2), (0.05, along, height / 2), paint)]
        wall.append(solid((0, 0, 0.04), (0.015, along, 0.05), trim(rng, MOULDED)))
        pieces, y = [placed(wall, (-away, 0, 0), 0)], -along
        while y < along - 0.4:
            width = rng.uniform(0.25, 0.8)
            low = rng.choice([_cupboard, _cupboard, _shelves, _table, _table, _sofa, _door, _pictures])
            hung = _pictures(rng, width) if rng.random() < 0.5 else []
            pieces.append(placed(low(rng, width) + hung, (-away, y + width, 0), 0))
            y += 2 * width + rng.exponential(0.15)
        parts.append(placed(list(np.concatenate(pieces)), (0, 0, FLOOR_M), heading))
    for _ in range(rng.poisson(half.prod())):
        piece = rng.choice([_table, _table, _chair, _chair, _chair, _sofa, _things, _plant])
        position = (*rng.uniform(0.7 - half, half - 0.7), FLOOR_M)
        parts.append(placed(piece(rng, rng.uniform(0.3, 0.8)), position, rng.uniform(0, 2 * np.pi)))
    return Room(np.concatenate(parts), half, height)


def _paint(rng: Generator) -> Look:
    """Mostly with a faint pattern."""
    return Look(PATTERN, (rng.uniform(0.4, 0.85),) * 3, 0.0, [*rng.random(3), 0.7 * rng.random() ** 4])


def _finish(rng: Generator) -> Look:
    look = _paint(rng) if rng.random() < 0.6 else trim(rng, PATTERN)
    return Look(look.material, (np.exp(rng.uniform(-3, -0.2)),) * 3, 0.0, look.style)


def _things(rng: Generator, width: float, height: float = 0.0, depth: float = 0.5) -> Parts:
    """Books, boxes, bottles, papers and screens, on a surface at this height."""
    parts = []
    for _ in range(1 + rng.poisson(rng.uniform(1, 10) * width)):
        half, radius, z_weight = np.exp(rng.uniform(np.log(0.025), np.log(0.16), 3)), 2.0, 1.0
        kind = rng.integers(6)
        if kind == 0:
            half[:2], radius, z_weight = rng.uniform(0.03, 0.07), 1.0, 0.0
        elif kind == 1:
            half = np.array([0.105, 0.15, rng.uniform(0.002, 0.03)])
        elif kind == 2:
            radius = rng.uniform(1, 1.5)
        elif kind == 3 and rng.random() < 0.4:
            half = rng.uniform(0.8, 1.3) * np.array([0.02, 0.22, 0.18])
        centre = (rng.uniform(0.1, 0.9) * depth, rng.uniform(-0.9, 0.9) * width, height + half[2])
        look = trim(rng, rng.choice([PICTURE, PICTURE, MOULDED, MOULDED, BUTTONS, CLOTHING]), 0.04)
        parts.append(solid(centre, half, look, (0, 0, rng.normal(0, 0.5)), radius, z_weight))
    return parts


def _cupboard(rng: Generator, width: float) -> Parts:
    front, handle, depth = _finish(rng), trim(rng, MOULDED, 0.02), rng.uniform(0.35, 0.62)
    spans = [(0.08, 0.9), (1.45, 2.15)][: rng.integers(1, 3)] if rng.random() < 0.7 else [(0.05, rng.uniform(0.6, 2))]
    parts, columns = _things(rng, width, spans[0][1] + 0.03, depth), max(round(width / 0.25), 1)
    parts.append(solid((depth / 2, 0, spans[0][1]), (depth / 2 + 0.03, width, 0.02), _finish(rng)))
    for low, high in spans:
        rows, deep = rng.choice([1, 1, 2, 4]), depth * (0.55 if low > 1 else 1)
        parts.append(solid((deep / 2, 0, (low + high) / 2), (deep / 2, width, (high - low) / 2), trim(rng, MOULDED)))
        half = np.array([0.012, width / columns - 0.008, (high - low) / rows / 2 - 0.008])
        for column, row in np.ndindex(columns, rows):
            y, z = width * ((2 * column + 1) / columns - 1), low + (high - low) * (row + 0.5) / rows
            parts.append(solid((deep, y, z), half, front))
            parts.append(solid((deep + 0.025, y, z + 0.6 * half[2]), (0.012, 0.05, 0.008), handle))
    return parts


def _shelves(rng: Generator, width: float) -> Parts:
    wood, levels = _finish(rng), np.arange(0.08, rng.uniform(0.9, 2.1), rng.uniform(0.3, 0.45))
    parts = [solid((0.16, y, levels[-1] / 2), (0.16, 0.012, levels[-1] / 2), wood) for y in (-width, width)]
    for z in levels:
        parts.append(solid((0.16, 0, z), (0.16, width, 0.012), wood))
        if rng.random() < 0.5:
            parts += _things(rng, 0.8 * width, z, 0.3)
        else:
            parts.append(solid((0.14, 0, z + 0.12), (0.1, rng.uniform(0.4, 1) * width, 0.12), trim(rng, PICTURE, 0.3)))
    return parts


def _legs(look: Look, depth: float, width: float, height: float) -> Parts:
    return [solid((x, y, height / 2), (0.018, 0.018, height / 2), look) for x in (0.03, depth) for y in (-width, width)]


def _table(rng: Generator, width: float) -> Parts:
    depth, height = rng.uniform(0.55, 0.9), rng.choice([0.45, 0.74, 0.74, 0.74])
    top = solid((depth / 2, 0, height), (depth / 2, width, 0.018), _finish(rng))
    return [top, *_legs(_finish(rng), depth - 0.03, width - 0.04, height), *_things(rng, width, height + 0.02, depth)]


def _chair(rng: Generator, _width: float) -> Parts:
    frame, cover, back = _finish(rng), trim(rng, rng.choice([MOULDED, PATTERN]), 0.03), rng.uniform(0.06, 0.22)
    parts = [solid((0.22, 0, 0.45), (0.22, 0.22, 0.025), cover, radius=1.4), *_legs(frame, 0.4, 0.19, 0.45)]
    parts += [bar((0.03, y, 0.45), (-0.02, y, 0.88), 0.015, 0.015, frame) for y in (-0.19, 0.19)]
    return [*parts, solid((0, 0, 0.92 - back), (0.02, 0.21, back), cover, (0, -0.1, 0), 1.4)]


def _sofa(rng: Generator, width: float) -> Parts:
    """Or a bed."""
    cover, depth = trim(rng, rng.choice([LEATHER, PATTERN, CLOTHING]), 0.04), rng.choice([0.45, 0.45, 0.95])
    parts = [solid((depth, 0, 0.24), (depth, width, 0.22), cover, radius=1.55)]
    parts.append(solid((0.12, 0, 0.55), (0.12, width, 0.33), cover, radius=1.5))
    for y in (-width, width):
        parts.append(solid((0.42, y, 0.35), (0.42, 0.09, 0.28), cover, radius=1.45))
        parts.append(solid((0.3, 0.6 * y, 0.6), (0.07, 0.2, 0.18), _finish(rng), rng.normal(0, 0.3, 3), 1.25))
    return parts


def _door(rng: Generator, _width: float) -> Parts:
    frame, leaf = solid((0, 0, 1.04), (0.02, 0.48, 1.04), _finish(rng)), solid((0, 0, 1), (0.03, 0.41, 1), _finish(rng))
    return [frame, leaf, solid((0.06, 0.32, 1.02), (0.02, 0.06, 0.012), trim(rng, MOULDED))]


def _pictures(rng: Generator, width: float) -> Parts:
    """Posters, boards and curtains, or a bright window."""
    parts = []
    for _ in range(rng.integers(1, 4)):
        centre, half = (0, rng.uniform(-width, width), rng.uniform(1.1, 1.9)), rng.uniform(0.08, 0.5, 2)
        look = trim(rng, PICTURE, 0.3) if rng.random() < 0.85 else Look(PATTERN, (5.0,) * 3, 0.0, rng.random(4))
        depth = rng.uniform(0.01, 0.04)
        parts += [solid(centre, (depth, *half + 0.03), _finish(rng)), solid(centre, (depth + 0.003, *half), look)]
    return parts


def _plant(rng: Generator, width: float) -> Parts:
    leaf, crown = trim(rng, MOULDED), np.array([0, 0, 0.4 + width])
    parts = [solid((0, 0, 0.17), (0.14, 0.14, 0.17), _finish(rng), radius=1, z_weight=0)]
    parts.append(bar((0, 0, 0.3), crown, 0.012, 0.012, leaf))
    return parts + [
        solid(rng.normal(crown, 0.17), (0.12, 0.05, 0.008), leaf, rng.normal(0, 1, 3), 1) for _ in range(20)
    ]
