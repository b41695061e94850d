"""How surfaces look to a camera and to a LiDAR. The two agree in part, as they do on a real street."""

from typing import Any

import numpy as np

from edgepose.kernels.geometry.small import Vector, along, scaled
from edgepose.kernels.jit import inline, kernel
from edgepose.sim.noise import smooth, speckle
from edgepose.sim.raycast import to_unit_box
from edgepose.sim.scene import BRICK, CAR_BODY, CAR_CABIN, FACADE, LEAVES, SIGN, SMOOTH, Road

Surface = tuple[Vector, float, float]  # albedo in BGR, LiDAR reflectivity (negative: seldom any return), gloss
_GLASS = ((0.04, 0.035, 0.03), -1.0, 0.8)


@kernel
def solid_surface(solid: Any, point: Vector) -> Surface:
    u, v, w = to_unit_box(solid, along(point, solid.centre, -1.0))
    x, y, z = point
    style, material = solid.style, solid.material
    across = (u * solid.half[0]) if abs(v) * solid.half[1] - solid.half[1] > -1e-3 else (v * solid.half[1])
    if material == SMOOTH:
        return scaled(solid.colour, 1.0), solid.reflectivity, 0.0
    if material == LEAVES:
        gain = (0.4 + 1.2 * speckle(x * 9, y * 9, z * 9)) * (1 + smooth(x * 1.5, y * 1.5, z * 1.5))
        return scaled(solid.colour, gain), solid.reflectivity * (0.5 + speckle(y * 20, z * 20, x * 20)), 0.0
    if (
        material == CAR_CABIN
        and 0.05 < w < 0.8
        and abs(u + 0.1) > 0.04
        and not (abs(u) > 0.55 and 0.62 < abs(v) < 0.74)
    ):
        return _GLASS
    if material == CAR_BODY:
        if abs(u) > 0.85 and abs(v) < 0.29 and abs(w + 0.4 * style[0]) < 0.17:
            return (0.8, 0.8, 0.8), 1.0, 0.0
        if abs(u) > 0.8 and abs(v) > 0.5 and abs(w - 0.4) < 0.22:
            return (0.02, 0.02, 0.45) if u < 0 else (0.6, 0.6, 0.6), 0.7, 0.3
        if w < -0.65:
            return (0.02, 0.02, 0.02), 0.05, 0.0
    if material in (CAR_BODY, CAR_CABIN):
        return scaled(solid.colour, 1.0), solid.reflectivity, 0.5
    if material == SIGN:
        mark = smooth(x * 7, y * 7, z * 7) > 0.1 and max(abs(v), abs(w)) < 0.75
        return (0.8, 0.8, 0.8) if mark else scaled(solid.colour, 1.0), solid.reflectivity, 0.0

    shared = 0.5 * style[3] * smooth(x * 0.8, y * 0.8, z * 0.8)
    gain = 1 + shared + 0.7 * style[2] * smooth(x * 6, y * 6, z * 6)
    if material == FACADE:
        bay, storey = across / (1.8 + 2.2 * style[0]), z / (2.7 + 0.8 * style[1])
        pane = speckle(bay, storey, style[0] * 999)
        edge = max(abs(bay % 1 - 0.5) / (0.15 + 0.25 * style[2]), abs(storey % 1 - 0.55) / (0.18 + 0.15 * style[3]))
        if pane > 0.2 and edge < 1:
            if edge > 0.85 or abs(bay % 1 - 0.5) < 0.015:
                return (0.7, 0.7, 0.7), 0.45, 0.0
            return (scaled((0.5, 0.5, 0.5), pane), 0.35, 0.0) if pane > 0.8 else _GLASS
        if z < 0.9 * style[1] or storey % 1 < 0.08 * style[0]:
            gain, shared = 0.55 * gain, shared - 0.3
    elif material == BRICK:
        course = z / (0.1 + 0.3 * style[0])
        gain *= 0.55 if course % 1 < 0.15 else 0.7 + 0.6 * speckle(across * 3 + 0.5 * np.floor(course), course, 0.0)
    return scaled(solid.colour, gain), solid.reflectivity * (1 + shared), 0.0


@kernel
def ground_surface(road: Road, x: float, y: float) -> Surface:
    lateral = y - road.sway_m * np.sin(x / road.sway_length_m)
    grain = road.wear * (0.35 * smooth(x * 9, y * 9, road.seed) + 0.4 * smooth(x * 0.2, lateral * 1.5, road.seed))
    stain = road.wear * 0.45 * smooth(x * 0.5, y * 0.5, road.seed + 7)
    plot = speckle(x / 17 + 0.06 * stain, (lateral - road.half_width_m) / (2 * road.half_width_m), road.seed)
    across_m = abs(x - road.junction_m) - road.junction_half_width_m if road.junction_half_width_m else 1e3
    if min(abs(lateral) - road.half_width_m * (1 + 0.1 * stain), across_m) > 0 and road.wear > 0:
        if plot < 0.55:
            return scaled((0.04, 0.17, 0.08 + 0.2 * plot), 1 + 2.5 * (grain + stain)), 0.42 + 0.3 * stain, 0.0
        return scaled((0.85, 0.95, 1.0), 0.4 * plot * (1 + grain + stain)), 0.4 * plot * (1 + stain), 0.0

    if across_m < 4:
        is_painted = _painted_at_junction(road, x, lateral, across_m)
    else:
        is_painted = _painted(road, x + road.dash_shift_m, lateral)
    if road.paint > 0 and is_painted:
        paint = road.paint * (1 + grain + stain)
        return (
            scaled((1.0, 1.0, 1.0), road.grey + 0.55 * paint),
            road.reflectivity + road.paint_reflectivity * paint,
            0.0,
        )
    patch = speckle(x / 5.3, lateral / 1.7, road.seed + 3)
    repair = road.wear * (12 * patch - 0.45) if patch < 0.06 else 0.0
    gain = road.grey * (1 + grain + stain + repair)
    return scaled((1.0, 0.98, 0.97), gain), road.reflectivity * (1 + 0.5 * stain + repair * np.sign(plot - 0.2)), 0.1


@kernel
def ground_grime(road: Road, x: float, y: float) -> float:
    """A factor on the albedo: tyre tracks, cracks, the joints of slabs, and manholes."""
    lateral, kind = y - road.sway_m * np.sin(x / road.sway_length_m), speckle(x / 60, 0.0, road.seed + 17)
    shade = 0.7 * smooth(x * 0.03, lateral * 2.5, road.seed + 19) + 0.5 * smooth(x * 25, y * 25, road.seed)
    if kind < 0.5 and abs(smooth(x * 0.25, y * 0.4, road.seed + 23) + 0.15 * smooth(x * 3, y * 3, 0.0)) < 0.006:
        shade -= 0.7
    slab_m = 0.2 + 90 * (kind - 0.8) ** 2
    if kind > 0.75 and min(x % slab_m, lateral % slab_m) < 0.04:
        shade -= 0.5
    if speckle(x / 2, lateral / 2, road.seed + 29) < 0.012 and (x % 2 - 1) ** 2 + (lateral % 2 - 1) ** 2 < 0.13:
        shade -= 0.7
    return float(np.exp(road.grime * shade))


@kernel
def solid_grime(road: Road, solid: Any, point: Vector) -> Vector:
    """A factor on each colour: dirt, streaks, siding, and patches such as doors and posters."""
    if solid.material in (CAR_BODY, CAR_CABIN, LEAVES):
        return (1.0, 1.0, 1.0)
    x, y, z = point
    kind = speckle(solid.style[0] * 999, solid.style[1] * 999, 0.0)
    shade = 0.7 * smooth(x * 2.5, y * 2.5, z * (0.3 if kind < 0.5 else 2.5)) + 0.4 * smooth(x * 17, y * 17, z * 17)
    if kind > 0.75 and ((z if kind > 0.87 else x + y) / (0.15 + 0.5 * solid.style[2])) % 1 < 0.2:
        shade -= 0.6
    tint = 0.0
    for size_m in (0.35, 0.9, 2.1):
        patch = speckle(x / size_m + 0.37, y / size_m + 0.37, z / (size_m * (0.5 + kind)))
        if patch < 0.2 * solid.style[3] ** 2:
            shade, tint = shade + 2.4 * (patch * 997 % 1) - 1.6, patch * 9973 % 1 - 0.5
    return (np.exp(road.grime * (shade + tint)), np.exp(road.grime * shade), np.exp(road.grime * (shade - tint)))


@inline
def _painted_at_junction(road: Road, x: float, lateral: float, across_m: float) -> bool:
    """Crossings on its four arms, and the middle line of the road across."""
    beside_m = abs(lateral) - road.half_width_m
    depth_m, along_m = (across_m, lateral) if across_m > 0 else (beside_m, x)
    if 0.5 < depth_m < 3.5:
        is_zebra = road.seed % 2 < 1
        return along_m % 1.1 < 0.5 if is_zebra else abs(depth_m - 2) > 1.25
    return beside_m > 5 and abs(x - road.junction_m) < 0.08


@inline
def _painted(road: Road, x: float, lateral: float) -> bool:
    lanes = (lateral / (road.half_width_m - 0.3) + 1) * road.lanes / 2
    line = np.round(lanes)
    off_line_m = abs(lanes - line) * 2 * (road.half_width_m - 0.3) / road.lanes
    if road.dash_period_m == 0:
        return off_line_m < 0.08
    if off_line_m < 0.08:
        outer = line <= 0 or line >= road.lanes
        return speckle(x / 40, line, road.seed) < 0.7 if outer else (x / road.dash_period_m) % 1 < 0.4
    if road.hatch_period_m and abs(lanes - road.lanes / 2) > 0.5 and speckle(x / 19, lanes, road.seed + 13) < 0.4:
        return (x + abs(lanes % 1 - 0.5) * road.half_width_m) / road.hatch_period_m % 1 < 0.33
    feature, place_m = speckle(x / 12, 0.0, road.seed + 11), x % 12
    if feature < 0.05:  # a crossing
        return place_m < 3 and lateral % 1 < 0.5
    if feature < 0.12:  # a stop line
        return place_m < 0.5 and lateral < 0
    if feature < 0.25:  # arrows
        return abs(lanes % 1 - 0.5) < (0.025 if place_m < 3 else 0.08 * (4.5 - place_m))
    return False
