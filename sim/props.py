"""The things along a street. Each stands at the origin, with x along the road and y away from it."""

from typing import Any

import numpy as np
from numpy.random import Generator

from edgepose.sim.scene import BRICK, CAR_BODY, CAR_CABIN, FACADE, FENCE, LEAVES, PLAIN, SIGN, Look, solid

Parts = list[tuple[Any, ...]]


def look(
    rng: Generator, material: int, saturation: float = 0.25, darkest: float = 0.08, lightest: float = 0.85
) -> Look:
    grey = np.exp(rng.uniform(np.log(darkest), np.log(lightest)))
    colour = grey * np.exp(saturation * (rng.normal(0, 0.6, 3) + rng.normal(0.6, 1) * np.array([-1, 0, 1])))
    return Look(material, colour.clip(0, 0.95), 0.1 + 0.35 * grey + rng.uniform(0, 0.2), rng.random(4))


def foliage(rng: Generator) -> Look:
    colour = np.array([rng.uniform(0.15, 0.55), 1, rng.uniform(0.5, 1.25)]) * rng.uniform(0.05, 0.22)
    return Look(LEAVES, colour, rng.uniform(0.25, 0.5), rng.random(4))


def car(rng: Generator) -> Parts:
    van = rng.random() < 0.2
    length, width = rng.uniform(1.85, 2.4) + 0.4 * van, rng.uniform(0.82, 0.93) + 0.08 * van
    waist, roof = rng.uniform(0.85, 1.05) + 0.15 * van, rng.uniform(1.38, 1.7) + van * rng.uniform(0.4, 1)
    paint = look(rng, CAR_BODY, rng.choice([0.1, 0.1, 0.9]), 0.015).colour
    reflectivity, style = rng.choice([-1, 0.05, 0.12, 0.3]), rng.random(4)
    cabin = 0.85 if van else rng.uniform(0.62, 0.8)
    cabin_centre = (length * (cabin - 0.95), 0, (roof + 0.3) / 2)
    tyre, hub = Look(PLAIN, (0.015,) * 3, 0.08, style), Look(PLAIN, (0.35,) * 3, 0.3, style)
    body = Look(CAR_BODY, paint, max(reflectivity, 0.02), style)
    top = Look(CAR_CABIN, paint, reflectivity, style)
    parts = [
        solid((0, 0, waist / 2 + 0.1), (length, width, waist / 2 - 0.1), body, radius=1.48),
        solid(cabin_centre, (length * cabin, width * 0.93, (roof - 0.3) / 2), top, radius=1.22 + 0.25 * van),
    ]
    for x in (-0.62 * length, 0.62 * length):
        for y in (0.09 - width, width - 0.09):
            parts.append(solid((x, y, 0.32), (0.32, 0.32, 0.11), tyre, (np.pi / 2, 0, 0), 1, 0))
            parts.append(solid((x, y, 0.32), (0.19, 0.19, 0.12), hub, (np.pi / 2, 0, 0), 1, 0))
    return parts


def lorry(rng: Generator) -> Parts:
    """Or a bus."""
    length, height = rng.uniform(2.8, 5.5), rng.uniform(1.1, 1.6)
    box, tyre = look(rng, rng.choice([PLAIN, SIGN, FACADE]), 0.5, 0.2), look(rng, PLAIN, 0, 0.01, 0.02)
    parts = [solid((0, 0, height + 0.6), (length, 1.2, height), box, radius=1.65)]
    for x in (-0.65 * length, 0.65 * length):
        parts += [solid((x, y, 0.48), (0.48, 0.48, 0.25), tyre, (np.pi / 2, 0, 0), 1, 0) for y in (-0.97, 0.97)]
    return parts


def person(rng: Generator) -> Parts:
    height = rng.uniform(0.85, 1.05)
    legs = look(rng, PLAIN, 0.4, 0.02)
    return [
        solid((0.1, -0.1, 0.45 * height), (0.09, 0.09, 0.5 * height), legs, (0, -0.15, 0), 1.2),
        solid((-0.1, 0.1, 0.45 * height), (0.09, 0.09, 0.5 * height), legs, (0, 0.15, 0), 1.2),
        solid((0, 0, 1.2 * height), (0.15, 0.25, 0.36 * height), look(rng, PLAIN, 0.8, 0.02), radius=1.2),
        solid((0, 0, 1.68 * height), (0.1, 0.09, 0.12), look(rng, PLAIN), radius=1),
    ]


def tree(rng: Generator) -> Parts:
    girth, clear, crown = rng.uniform(0.08, 0.35), rng.uniform(1.2, 4.0), rng.uniform(1.2, 4.0)
    bark, leaves = Look(PLAIN, np.array([0.6, 0.8, 1]) * rng.uniform(0.04, 0.25), 0.35, rng.random(4)), foliage(rng)
    parts = [solid((0, 0, clear / 2), (girth, girth, clear / 2 + 1), bark, rng.normal(0, 0.04, 3), 1, 0)]
    if rng.random() < 0.2:  # a conifer
        sizes = 0.7 * crown * np.array([1.0, 0.72, 0.42])
        return parts + [
            solid((0, 0, 0.5 * clear + crown * (0.5 + 0.8 * i)), (r, r, crown * 0.8), leaves, radius=1)
            for i, r in enumerate(sizes)
        ]
    for _ in range(3):
        lean = rng.normal(0, 0.4, 3)
        limb = np.array([lean[1], -lean[0], 1]) * crown * 0.45
        parts.append(
            solid(limb + np.array([0, 0, clear + 0.5]), (girth / 2, girth / 2, crown / 2), bark, lean * [1, 1, 0], 1, 0)
        )
        if leaves.reflectivity > 0.27:  # The rest are bare.
            size = crown * rng.uniform(0.55, 1.0, 3)
            parts.append(
                solid(2 * limb * [1, 1, 0] + [0, 0, clear + size[2] * rng.uniform(0.8, 1.6)], size, leaves, radius=1)
            )
    return parts


def bush(rng: Generator) -> Parts:
    size = rng.uniform(0.5, 2.2) * rng.uniform(0.7, 1.3, 3)
    return [solid((0, 0, 0.5 * size[2]), size, foliage(rng), radius=1)]


def pole(rng: Generator) -> Parts:
    """A lamp, a sign or a traffic light."""
    kind = rng.integers(4)
    height, girth = (rng.uniform(5, 9), rng.uniform(0.06, 0.14)) if kind == 0 else (rng.uniform(2, 3.6), 0.04)
    metal = look(rng, PLAIN, 0.1, 0.04)
    parts = [solid((0, 0, height / 2), (girth, girth, height / 2), metal, rng.normal(0, 0.01, 3), 1, 0)]
    if kind == 0:
        parts.append(solid((0, -0.9, height), (0.1, 1.0, 0.06), metal))
    elif kind == 1:
        parts.append(solid((-0.1, 0, height - 0.3), (0.14, 0.16, 0.48), look(rng, PLAIN, 0.1, 0.01), radius=1.5))
    else:
        plate = Look(SIGN, look(rng, SIGN, 1.2, 0.2).colour, rng.choice([1.0, 1.0, 0.2]), rng.random(4))
        size = rng.uniform(0.25, 0.45, 2) * rng.choice([1, 1, 1, 2.5])
        parts.append(solid((-0.06, 0, height), (0.02, *size), plate, radius=rng.choice([1.0, 2.0])))
    return parts


def clutter(rng: Generator) -> Parts:
    """Bins, cabinets, bollards and rocks."""
    if rng.random() < 0.4:
        post, gap_m = look(rng, rng.choice([PLAIN, SIGN]), 0.5), rng.uniform(1.2, 3)
        return [
            solid((i * gap_m, 0, 0.45), (0.06, 0.06, 0.5), post, (0, 0, 0), 1, 0) for i in range(rng.integers(1, 5))
        ]
    size = rng.uniform(0.2, 0.8, 3)
    return [
        solid((0, 0, size[2]), size, look(rng, PLAIN, 0.5, 0.03), rng.normal(0, (0.05, 0.05, 1)), rng.uniform(1, 2))
    ]


def boundary(rng: Generator, length_m: float) -> Parts:
    """A hedge, a wall, a fence or a guard rail."""
    kind, height, half = rng.integers(4), rng.uniform(0.4, 1.1), length_m / 2
    if kind == 0:
        return [solid((0, 0.5, height), (half, rng.uniform(0.4, 0.9), height), foliage(rng), radius=1.75)]
    finish = look(rng, [PLAIN, rng.choice([BRICK, PLAIN]), FENCE, PLAIN][kind], 0.3, 0.04)
    middle, depth, tall = (0.6, 0.04, 0.16) if kind == 3 else (height, 0.15 if kind == 1 else 0.02, height)
    top = (middle + tall) / 2 + 0.04
    post = Look(PLAIN, finish.colour, finish.reflectivity, finish.style)
    posts = [
        solid((x, 0, top), (depth + 0.04, depth + 0.04, top), post) for x in np.arange(-half, half, rng.uniform(2, 4))
    ]
    return [solid((0, 0, middle), (half, depth, tall), finish), *posts]


def building(rng: Generator, length_m: float, storeys: float) -> Parts:
    half, depth, height = length_m / 2, rng.uniform(3.5, 7), 1.5 * storeys
    walls = look(rng, rng.choice([FACADE] * 5 + [BRICK, PLAIN]), 0.25, 0.15)
    trim = look(rng, PLAIN, 0.4, 0.05)
    parts = [solid((0, depth, height), (half, depth, height), walls)]
    if storeys < 4 and rng.random() < 0.7:
        # A square prism on its edge is a gable.
        lengthwise = rng.random() < 0.6 or half > 7
        side = (depth if lengthwise else half) / np.sqrt(2)
        size, turn = (
            ((half - 0.02, side, side), (np.pi / 4, 0, 0))
            if lengthwise
            else ((side, depth - 0.02, side), (0, np.pi / 4, 0))
        )
        parts.append(solid((0, depth, 2 * height), size, look(rng, BRICK, 0.5, 0.05), turn))
    parts.append(solid((0, depth, 2 * height), (half + 0.3, depth + 0.3, 0.1), trim))
    for _ in range(rng.integers(5)):  # balconies, porches, awnings and pipes
        size = (0.06, 0.12, height) if rng.random() < 0.3 else tuple(rng.uniform((0.4, 0.15, 0.1), (2, 1.2, 1.3)))
        centre = (rng.uniform(-half, half), 0, rng.uniform(min(size[2], height), max(2 * height - size[2], height)))
        parts.append(solid(centre, size, trim if rng.random() < 0.5 else look(rng, rng.choice([PLAIN, SIGN]), 0.6)))
    return parts
