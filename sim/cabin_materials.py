"""How the surfaces of a cabin or a room look, in one band of light. `colour[0]` is a solid's albedo."""

from typing import Any

import numpy as np

from edgepose.kernels.arrays import Image
from edgepose.kernels.geometry.small import Vector, along, dot, scaled
from edgepose.kernels.jit import inline
from edgepose.sim.noise import smooth, speckle
from edgepose.sim.raycast import to_unit_box
from edgepose.sim.scene import BUTTONS, CLOTH, CLOTHING, SKIN

MOULDED, LEATHER, PICTURE, PATTERN = range(32, 36)  # Seamless; with ribs; one print on each face; a repeated print.
USUAL_SHININESS = 40.0


@inline
def surface(solid: Any, point: Vector, normal: Vector, enlarged: float, prints: Image) -> tuple[float, Vector, float]:
    """The albedo, the normal for shading, and the highlight's exponent. The scene is `enlarged` times its true size."""
    u, v, w = to_unit_box(solid, along(point, solid.centre, -1.0))
    x, y, z = u * solid.half[0] / enlarged, v * solid.half[1] / enlarged, w * solid.half[2] / enlarged
    style, own = solid.style, solid.centre[0] + 7 * solid.centre[1] + 1000 * solid.style[3]
    if solid.material < MOULDED:
        return solid.colour[0] * _seamed(solid, x, y, z, own, enlarged), normal, USUAL_SHININESS
    shininess = 5 * 30 ** style[2]
    if solid.material >= PICTURE:
        across, down = (u, v) if solid.material == PICTURE else (x, y)
        if abs(dot(normal, solid.axes[2])) < 0.7:
            facing_x = abs(dot(normal, solid.axes[0])) > 0.7
            across, down = (down if facing_x else across), -(w if solid.material == PICTURE else z)
        size = 2.0 + 2 * style[1] if solid.material == PICTURE else 0.3 * 12 ** style[1]
        ink = _print_at(prints[int(style[0] * len(prints))], across / size + own, down / size + 0.5)
        return solid.colour[0] * (1 - (ink * style[3] if solid.material == PATTERN else ink)), normal, shininess

    # Padding and moulding curve a flat face, so that its highlight slides as the lamp moves.
    bulge, ribs = 0.2 + 0.9 * style[1], 0.0
    wrinkle = smooth(x / 0.11 + own, y / 0.11, z / 0.11)
    if solid.material == LEATHER:
        ribs = max(style[3] - 0.3, 0.0) * np.sin((x + z) / (0.012 + 0.025 * style[0])) + 0.3 * wrinkle
    normal = along(along(normal, solid.axes[0], bulge * u**3 + ribs), solid.axes[1], bulge * v**3)
    normal = along(normal, solid.axes[2], bulge * w**3 + ribs)
    return solid.colour[0] * (1 + 0.12 * wrinkle), scaled(normal, 1 / np.sqrt(dot(normal, normal))), shininess


@inline
def _print_at(ink: Image, across: float, down: float) -> float:
    x, y = (across % 1) * (len(ink) - 1.001), (down % 1) * (len(ink) - 1.001)
    i, j = int(y), int(x)
    upper, lower = (
        ink[i, j] * (j + 1 - x) + ink[i, j + 1] * (x - j),
        ink[i + 1, j] * (j + 1 - x) + ink[i + 1, j + 1] * (x - j),
    )
    return (upper * (i + 1 - y) + lower * (y - i)) / 265


@inline
def _groove(coordinate: float, period: float, width: float) -> float:
    return max(1 - abs(coordinate / period - np.rint(coordinate / period)) * period / width, 0.0)


@inline
def _seamed(solid: Any, x: float, y: float, z: float, own: float, enlarged: float) -> float:
    """Trim is plain, but for its seams and some wear."""
    style, shade = solid.style, 1.0
    if solid.material == BUTTONS:
        pitch = 0.015 + 0.03 * style[0]
        shade = 0.4 + 1.2 * speckle(x / pitch + own, y / pitch, z / pitch)
    elif solid.material == CLOTHING:
        size = 0.015 + 0.06 * style[0]
        shade += 0.5 * smooth(x / 0.08, y / 0.03 + own, z / 0.08)
        shade += style[1] * (speckle(x / size, (style[2] > 0.5) * y / size, z / size) - 0.5) * (style[3] > 0.4)
    elif solid.material != SKIN:
        period = (0.12 + 0.25 * style[0]) * max(1.0, max(solid.half[0], solid.half[1]) / enlarged / 0.45)
        across = _groove(x + z + 0.3 * y * y + style[1], period, 0.006)
        seam = max(across, _groove(abs(y) + 0.5 * period, period * (1 + style[2]), 0.006) * (solid.half[1] > 1))
        shade -= (0.25 + 0.4 * style[3]) * seam
        grain = 0.04 + 0.14 * style[1] if solid.material == CLOTH else 0.04
        shade += grain * (smooth(x / 0.02 + own, y / 0.02, z / 0.02) + smooth(x / 0.09, y / 0.09 + own, z / 0.09))
    return shade
