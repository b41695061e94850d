"""Cabins as different as real ones: small or large, pale or black, matt or glossy, with the camera high or low."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from edgepose.kernels.geometry.pose import Pose, rotation_from_vector
from edgepose.sim.cabin import ANY_SIZE, FLOOR_M, LOOKING_BACK, Cabin, make_cabin
from edgepose.sim.cabin_materials import LEATHER, MOULDED, PATTERN, PICTURE
from edgepose.sim.cabin_props import bar, trim
from edgepose.sim.props import Parts
from edgepose.sim.scene import BUTTONS, CLOTH, Look, Solids, placed, solid


def any_cabin(seed: int) -> Cabin:
    cabin, rng = make_cabin(seed, ANY_SIZE), np.random.default_rng([seed, 11])
    fixtures = np.concatenate([_repainted(cabin, rng), placed(_extras(cabin, rng), (0, 0, 0), 0)])
    low_m, high_m = cabin.waist_m + 0.14, cabin.roof_m - 0.1  # from the dashboard's top to the roof's console
    position = np.array([rng.uniform(-0.1, 0.3), rng.normal(0, 0.04), rng.uniform(low_m, high_m)])
    down = np.arctan2(position[2] - cabin.waist_m, position[0] - cabin.seats[0].hip[0] + 0.2)  # at the seats' backs
    rotation = LOOKING_BACK @ rotation_from_vector(rng.normal([-down, 0, 0], [0.13, 0.1, 0.03]))
    return replace(cabin, fixtures=fixtures, vehicle_from_camera=Pose(rotation, position))


def carried_camera(cabin: Cabin, rng: Generator, shift_m: float, turn_deg: float) -> Pose:
    """`vehicle_from_camera`, under the roof and between the doors. Small moves are as likely as large ones."""
    mount, direction = cabin.vehicle_from_camera, rng.normal(0, [1, 0.8, 0.5])
    position = mount.position + direction / np.linalg.norm(direction) * rng.uniform(0, shift_m)
    side_m = cabin.half_width_m - 0.2
    position = position.clip((-np.inf, -side_m, cabin.waist_m - 0.2), (0.55, side_m, cabin.roof_m - 0.06))
    axis = rng.normal(0, [0.7, 1, 0.6])
    turn = axis / np.linalg.norm(axis) * np.radians(rng.uniform(0, turn_deg))
    return Pose(mount.rotation @ rotation_from_vector(turn), position)


def _repainted(cabin: Cabin, rng: Generator) -> Solids:
    """Solids that had one finish get one finish. The roof's lining is mostly pale, even over black trim."""
    solids = cabin.fixtures.copy()
    black, seamless = rng.choice([0, 0.5, 0.85, 0.95]), rng.choice([0.3, 0.9, 1])
    finishes = np.unique(solids["style"][:, 0], return_inverse=True)[1]
    for finish in range(finishes.max() + 1):
        chosen = finishes == finish
        material = solids["material"][chosen][0]
        is_high = solids["centre"][chosen, 2].mean() > (cabin.waist_m + cabin.roof_m) / 2
        if rng.random() < black * (0.2 if is_high else 1):
            solids["colour"][chosen] = np.exp(rng.uniform(np.log(0.006), np.log(0.06)))
        if material != BUTTONS and rng.random() < seamless:
            padded = material == CLOTH or chosen.sum() > 12
            new = rng.choice([LEATHER, LEATHER, LEATHER, MOULDED, PATTERN]) if padded and not is_high else MOULDED
            solids["material"][chosen] = new
            solids["reflectivity"][chosen] = np.exp(rng.uniform(np.log(0.008), np.log(0.04 if is_high else 0.25)))
    return solids


def _extras(cabin: Cabin, rng: Generator) -> Parts:
    """Bright strips, belts' buckles, panels in other finishes, labels, screens, and what stays in a car."""
    chrome, side, waist = (
        Look(MOULDED, (rng.uniform(0.03, 0.5),) * 3, rng.uniform(0.3, 3), rng.random(4)),
        cabin.half_width_m,
        cabin.waist_m,
    )
    parts, back = [], cabin.seats[-1].hip[0]
    for _ in range(rng.integers(4)):
        start, end = rng.uniform([0, 0, -0.3], [0.5, 0, 0]), rng.uniform([back, 0, -0.3], [-0.3, 0, 0])
        girth = rng.uniform(0.004, 0.015)
        parts += [
            bar(np.add(start, (0, y, waist)), np.add(end, (0, y, waist)), girth, girth, chrome) for y in (-side, side)
        ]
    for _ in range(rng.integers(2, 12)):
        host = cabin.fixtures[rng.integers(len(cabin.fixtures))]
        centre = host["centre"] + (host["half"] * rng.uniform(-1, 1, 3)) @ host["axes"]
        look = chrome if rng.random() < 0.5 else trim(rng, rng.choice([MOULDED, PICTURE, BUTTONS]), 0.03)
        parts.append(solid(centre, rng.uniform(0.006, 0.05, 3), look, rng.normal(0, 0.3, 3), rng.uniform(1.1, 1.8)))
    for _ in range(rng.integers(5)):
        x = rng.uniform(back - 0.3, 0.1)
        height_m = FLOOR_M + rng.uniform(0.3, 0.45) if x > back else waist + rng.uniform(-0.2, 0.15)
        half, look = (
            (*rng.uniform(0.04, 0.16, 2), rng.uniform(0.004, 0.04)),
            trim(rng, rng.choice([PICTURE, MOULDED]), 0.15),
        )
        turn = (0, rng.uniform(0, 0.5 if x > back else 1.5), rng.normal(0, 0.2))
        parts.append(solid((x, rng.normal(0, 0.15), height_m), half, look, turn, rng.uniform(1.3, 2)))
    return parts
