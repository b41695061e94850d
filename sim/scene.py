"""What a simulated world is made of: solids on a ground plane, found through a grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from edgepose.kernels.arrays import Floats, Ints
from edgepose.kernels.geometry.pose import rotation_from_vector

PLAIN, FACADE, BRICK, LEAVES, FENCE, CAR_BODY, CAR_CABIN, SIGN, SMOOTH = range(9)  # materials of a street
CLOTH, PLASTIC, BUTTONS, CLOTHING, SKIN = range(9, 14)  # and of a cabin
CELL_M = 2.5

# Every solid is a box cut by a quadric: x^2 + y^2 + z_weight * z^2 <= radius^2, with the box's faces at +-1.
SOLID = np.dtype(
    [
        ("centre", "f8", 3),
        ("axes", "f8", (3, 3)),  # rows: the solid's axes in the world
        ("half", "f8", 3),
        ("radius", "f8"),
        ("z_weight", "f8"),
        ("material", "i8"),
        ("colour", "f8", 3),
        ("reflectivity", "f8"),
        ("style", "f8", 4),  # uniform random numbers, which each material reads in its own way
    ]
)
Solids = NDArray[Any]


class Road(NamedTuple):
    """Runs along x. Its centre line is y = sway_m * sin(x / sway_length_m)."""

    sway_m: float
    sway_length_m: float
    half_width_m: float
    lanes: int
    dash_period_m: float  # 0 for solid lines
    paint: float  # 0 for no markings, to 1 for fresh ones
    grey: float
    wear: float  # 0 for a road and verges without any texture
    seed: float
    hatch_period_m: float = 0.0  # of the chevrons on stretches of its outer lanes; 0 for none
    junction_m: float = 0.0  # the x of a road across
    junction_half_width_m: float = 0.0  # 0 for none
    dash_shift_m: float = 0.0  # along the road, of all its markings
    grime: float = 0.0  # how much cracks, stains and posters show, which a LiDAR does not see
    reflectivity: float = 0.22  # of asphalt
    paint_reflectivity: float = 0.45  # what fresh paint adds to that
    grass_m: float = 0.0  # how rough the verges are


class Grid(NamedTuple):
    """The solids in cell (i, j) are `members[starts[k]:starts[k + 1]]`, where k = i * tops.shape[1] + j."""

    corner: Floats
    tops: Floats
    starts: Ints
    members: Ints

    @staticmethod
    def of(solids: Solids) -> "Grid":
        reach = np.einsum("nij,ni->nj", np.abs(solids["axes"]), solids["half"])
        low, high = solids["centre"] - reach, solids["centre"] + reach
        corner = low[:, :2].min(axis=0) - 20
        first, last = (((bound[:, :2] - corner) / CELL_M).astype(int) for bound in (low, high))
        shape = last.max(axis=0) + 9
        spans = last - first + 1
        counts = spans.prod(axis=1)
        members = np.repeat(np.arange(len(solids)), counts)
        i, j = np.divmod(np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts), spans[members, 1])
        cells = (first[members, 0] + i) * shape[1] + first[members, 1] + j
        tops = np.zeros(shape)
        np.maximum.at(tops.reshape(-1), cells, high[members, 2])
        order = np.argsort(cells, kind="stable")
        starts = np.searchsorted(cells[order], np.arange(tops.size + 1))
        return Grid(corner, tops, starts, members[order])


@dataclass(frozen=True)
class Look:
    material: int
    colour: ArrayLike  # albedo, in BGR
    reflectivity: float
    style: ArrayLike


def solid(
    centre: ArrayLike,
    half: ArrayLike,
    look: Look,
    turn: ArrayLike = (0, 0, 0),
    radius: float = 2.0,
    z_weight: float = 1.0,
) -> tuple[Any, ...]:
    """A box. Radius 1 makes it an ellipsoid, or a cylinder with no `z_weight`; up to 1.7 rounds its corners."""
    axes = rotation_from_vector(turn).T
    return (centre, axes, half, radius, z_weight, look.material, look.colour, look.reflectivity, look.style)


def placed(parts: Sequence[tuple[Any, ...]], position: ArrayLike, heading: float) -> Solids:
    solids = np.array(parts, SOLID)
    world_from_prop = rotation_from_vector([0, 0, heading])
    solids["centre"] = solids["centre"] @ world_from_prop.T + position
    solids["axes"] = solids["axes"] @ world_from_prop.T
    return solids


@dataclass(frozen=True)
class Scene:
    road: Road
    solids: Solids
    grid: Grid

    @staticmethod
    def of(road: Road, solids: Solids) -> "Scene":
        return Scene(road, solids, Grid.of(solids))
