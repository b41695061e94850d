"""What stands in a cabin. Seats and what sits on them have the hip at the origin, and face along x."""

from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from edgepose.kernels.arrays import Floats
from edgepose.sim.props import Parts
from edgepose.sim.scene import BUTTONS, CLOTH, CLOTHING, PLASTIC, SKIN, Look, solid


def trim(rng: Generator, material: int, darkest: float = 0.08) -> Look:
    """`colour` is the near-infrared albedo, and `reflectivity` the gloss."""
    albedo = np.exp(rng.uniform(np.log(darkest), np.log(0.75)))
    return Look(material, (albedo,) * 3, rng.uniform(0, 0.5) * (material in (PLASTIC, BUTTONS)), rng.random(4))


def bar(start: ArrayLike, end: ArrayLike, across: float, along: float, look: Look) -> tuple[Any, ...]:
    """A rounded rod. If it is upright, `across` is its half width in y, and `along` in x."""
    span = np.subtract(end, start)
    length = np.linalg.norm(span)
    axis = np.cross([0, 0, 1], span)
    turn = axis / (np.linalg.norm(axis) + 1e-9) * np.arccos(span[2] / length)
    return solid(np.add(start, end) / 2, (along, across, length / 2 + min(across, along) / 2), look, turn, 1.15, 0.5)


def _up_the_back(recline: float, height: float, forward: float = 0.0, left: float = 0.0) -> Floats:
    sine, cosine = np.sin(recline), np.cos(recline)
    return np.array([forward * cosine - height * sine, left, forward * sine + height * cosine])


def seat(shape: Floats, cover: Look, frame: Look, half_width: float, recline: float) -> Parts:
    height, tilt = 0.56 + 0.1 * shape[1], (0, -recline, 0)
    head = (0.05, 0.1 + 0.04 * shape[2], 0.08 + 0.03 * shape[3])
    parts = [
        solid((0.17, 0, -0.07), (0.28, half_width, 0.08), cover, (0, -0.12, 0), 1.45),
        solid((0.12, 0, -0.2), (0.24, half_width - 0.03, 0.08), frame),
        solid(_up_the_back(recline, height / 2, -0.12), (0.07, half_width, height / 2 + 0.02), cover, tilt, 1.4),
        solid(_up_the_back(recline, height + 0.14, -0.09), head, cover, tilt, 1.15 + 0.3 * shape[4]),
        solid((0.02, half_width, 0.0), (0.02, 0.012, 0.04), frame),
    ]
    for sign in (-1, 1):
        y = sign * (half_width - 0.045)
        post = [_up_the_back(recline, height + lift, -0.11, 0.06 * sign) for lift in (0, 0.1)]
        parts.append(bar(post[0], post[1], 0.008, 0.008, frame))
        if shape[4] > 0.25:
            parts.append(solid(_up_the_back(recline, 0.25, -0.05, y), (0.07, 0.05, 0.25), cover, tilt, 1.05))
            parts.append(solid((0.17, y, 0), (0.24, 0.05, 0.05), cover, (0, -0.12, 0), 1.05))
    return parts


def cockpit(rng: Generator, side: float, waist: float, wheel_y: float, first_row: float) -> Parts:
    """The dashboard, the wheel and the console, with the floor at z = 0."""
    dash, console, wheel = (trim(rng, PLASTIC) for _ in range(3))
    face, top, half_width = rng.uniform(0.22, 0.36), rng.uniform(0.24, 0.34), rng.uniform(0.08, 0.12)
    parts = [
        solid((face + 0.5, 0, waist / 2 + 0.12), (0.5, side + 0.1, waist / 2 - 0.1), dash, radius=1.6),
        solid((face + 0.7, 0, 0.15), (0.2, side, 0.2), dash),
        solid((face + 0.12, wheel_y, waist), (0.13, 0.19, 0.08), dash, radius=1.2),
        solid((face, 0, waist - rng.uniform(0, 0.1)), (0.015, rng.uniform(0.09, 0.16), 0.07), trim(rng, PLASTIC)),
        solid((face, 0, waist - 0.25), (0.05, half_width, 0.08), trim(rng, BUTTONS), (0, 0.4, 0)),
        solid((first_row / 2 + 0.1, 0, top / 2), (0.3 - first_row / 2, half_width, top / 2), console, radius=1.65),
        solid((first_row + 0.03, 0, top + 0.04), (0.17, half_width, 0.05), trim(rng, CLOTH), radius=1.45),
        solid((rng.uniform(-0.1, 0.1), 0, top + 0.05), (0.03, 0.025, 0.07), wheel, radius=1.1),
        solid((rng.uniform(-0.15, 0), 0, top), (0.09, 0.8 * half_width, 0.004), trim(rng, BUTTONS)),
    ]
    cups, vents = trim(rng, PLASTIC), trim(rng, BUTTONS)
    parts += [solid((first_row + x, 0, top), (0.04, 0.04, 0.005), cups, radius=1, z_weight=0) for x in (0.27, 0.36)]
    parts += [solid((face, y * side, waist - 0.14), (0.03, 0.06, 0.03), vents) for y in (-0.88, -0.14, 0.14, 0.88)]
    hub, angles = np.array([face - 0.16, wheel_y, waist - 0.04]), np.linspace(0, 2 * np.pi, 11)
    rim = hub + 0.18 * np.column_stack([0.4 * np.sin(angles), np.cos(angles), 0.92 * np.sin(angles)])
    parts += [bar(rim[i], rim[i + 1], 0.017, 0.017, wheel) for i in range(10)]
    return [*parts, bar(rim[0], rim[5], 0.02, 0.03, wheel), solid(hub, (0.04, 0.07, 0.06), wheel, radius=1.2)]


def roof_fittings(rng: Generator, roof: float, side: float, front: float, back: float) -> Parts:
    visor = trim(rng, CLOTH, 0.3)
    parts = [
        solid((front - 0.16, y * side, roof - 0.012), (0.08, 0.17, 0.012), visor, radius=1.6) for y in (-0.55, 0.55)
    ]
    parts.append(solid((front - rng.uniform(0.2, 0.35), 0, roof), (0.08, 0.08, 0.015), trim(rng, BUTTONS, 0.2)))
    lamp = (rng.uniform(0.03, 0.06), rng.uniform(0.05, 0.1), 0.012)
    parts.append(solid((rng.uniform(0.45, 0.75) * back, 0, roof), lamp, trim(rng, PLASTIC, 0.2), radius=1.5))
    if rng.random() < 0.4:
        half = (rng.uniform(0.17, 0.25), rng.uniform(0.3, 0.42), 0.004)
        parts.append(solid((-rng.uniform(0.45, 0.6), 0, roof), half, trim(rng, PLASTIC), radius=1.35, z_weight=0))
    return parts


def door_fittings(shape: Floats, sill: ArrayLike, panel: Look, handle: Look, insert: Look) -> Parts:
    """Below a point on the window's sill."""
    speaker = 0.06 + 0.04 * shape[5]
    return [
        solid(np.add(sill, (-0.15, 0, -0.25 - 0.05 * shape[3])), (0.26, 0.06, 0.025), panel, radius=1.4),
        solid(np.add(sill, (-0.2, 0, -0.14)), (0.15 + 0.1 * shape[4], 0.008, 0.06), insert, radius=1.5),
        solid(np.add(sill, (0.15, 0, -0.1)), (0.06, 0.02, 0.02), handle, radius=1.4),
        solid(np.add(sill, (0.15, 0, -0.42)), (speaker, speaker, 0.012), handle, (np.pi / 2, 0, 0), 1, 0),
    ]


def occupant(rng: Generator, recline: float) -> Parts:
    size, lean, sway = rng.uniform(0.75, 1.1), recline - abs(rng.normal(0, 0.17)), rng.normal(0, 0.05)
    shirt, trousers, hair, belt = trim(rng, CLOTHING, 0.2), trim(rng, CLOTHING, 0.15), trim(rng, CLOTH), trim(rng, SKIN)
    skin, tilt = trim(rng, SKIN, 0.45), (0, -lean, 0)
    head = _up_the_back(lean, 0.68 * size, 0.08, sway)
    chest = (0.11 * size, rng.uniform(0.17, 0.22) * size, 0.29 * size)
    parts = [
        solid(_up_the_back(lean, 0.28 * size, 0.05, sway / 2), chest, shirt, tilt, 1.2),
        solid(head, (0.095, 0.075, 0.115), skin, rng.normal(0, 0.2, 3), 1.05),
        solid(head + np.array([-0.02, 0, 0.03]), (0.1, 0.083, 0.1), hair, radius=1),
        bar(_up_the_back(lean, 0.5 * size, 0.15, 0.13), _up_the_back(lean, 0.1, 0.17, -0.15), 0.024, 0.004, belt),
    ]
    for sign in (-1, 1):
        shoulder = _up_the_back(lean, 0.5 * size, 0.05, sway + sign * (chest[1] + 0.02))
        elbow = shoulder + size * rng.normal([0.14, 0.03 * sign, -0.22], 0.04)
        hand = elbow + size * rng.normal([0.24, -0.08 * sign, 0.05], [0.02, 0.08, 0.1])
        knee = size * rng.normal([0.48, 0.13 * sign, 0.12], 0.03)
        parts += [
            solid(head + np.array([0.082, 0.03 * sign, 0.015]), (0.01, 0.015, 0.008), hair, radius=1),
            bar(shoulder, elbow, 0.045, 0.045, shirt),
            bar(elbow, hand, 0.035, 0.035, shirt if rng.random() < 0.6 else skin),
            solid(hand, (0.055, 0.04, 0.03), skin, rng.normal(0, 0.5, 3), 1.1),
            bar((0.05, 0.09 * sign, 0.06), knee, 0.07, 0.07, trousers),
            bar(knee, knee + np.array([0.2, 0, -0.36]), 0.05, 0.05, trousers),
        ]
    return parts


def luggage(rng: Generator) -> Parts:
    parts = []
    for _ in range(rng.integers(1, 4)):
        half = rng.uniform(0.04, [0.18, 0.18, 0.22])
        centre = (rng.uniform(0.1, 0.3), rng.normal(0, 0.06), half[2])
        look = trim(rng, rng.choice([CLOTHING, PLASTIC, BUTTONS]))
        parts.append(solid(centre, half, look, rng.normal(0, 0.2, 3), rng.uniform(1.1, 1.8)))
    return parts
