"""Where to look next around a hint: a Bayesian search over places and headings.

Each cell has a chance of holding the vehicle, and a look that finds nothing cuts it. So the search covers what the hint
allows, goes back to the likeliest cells, and then widens. Cells move with the hint, as a receiver's error lasts.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from edgepose.kernels.arrays import Floats
from edgepose.kernels.geometry.pose import rotation_from_vector

_SPACING_M, _RADIUS_M, _HEADINGS = 4.5, 60.0, 18  # so that every pose is within the coarse stage's basin of some cell
_BLUR_M = 1.0
_LYING_CHANCE, _LYING_SIGMA_M = 0.3, 10.0  # A hint may be much worse than it claims.
_RIGHT_HEADING, _REVERSED = 0.9, 0.04
_MISSED = 0.25  # the chance that a look at the right cell finds nothing
_RETURN_LOOKS = 12  # The likeliest cell is never left for longer, as the lens may only have been covered.


def _hexagonal_grid() -> Floats:
    reach = math.ceil(2 * _RADIUS_M / _SPACING_M)
    steps = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1).T
    points = _SPACING_M * steps @ np.array([[1, 0], [0.5, math.sqrt(0.75)]])
    distances = np.hypot(*points.T)
    return points[np.argsort(distances, kind="stable")][: np.count_nonzero(distances <= _RADIUS_M)]


_OFFSETS = _hexagonal_grid()


@dataclass(frozen=True)
class Look:
    area: "Area"
    cell: int
    chance: float
    offset: Floats  # along the map's x and y
    rotation: Floats
    is_long_shot: bool


class Area:
    def __init__(self) -> None:
        self._misses: dict[int, int] = {}
        self._since_return, self._has_heading = 0, False

    def best(self, sigma_m: float, likely: Sequence[Floats], count: int, share: float = 1.0) -> list[Look]:
        """`likely` are rotations of the vehicle, and `share` the chance that this is the right area at all."""
        if bool(likely) != self._has_heading:  # Headings count from the first likely one.
            self._misses, self._has_heading = {}, bool(likely)
        chances = share * np.outer(_of_places(sigma_m), _of_headings(likely)).ravel()
        chances[list(self._misses)] *= _MISSED ** np.array(list(self._misses.values()))
        if likely and self._since_return >= _RETURN_LOOKS:
            chances[0] = 2 * chances.max()
        cells = np.argpartition(-chances, count)[:count].tolist()
        return [self._look(cell, float(chances[cell]), likely) for cell in sorted(cells)]

    def mark(self, look: Look) -> None:
        self._misses[look.cell] = self._misses.get(look.cell, 0) + 1
        self._since_return = self._since_return + 1 if look.cell else 0
        if len(self._misses) > len(_OFFSETS):  # By now the vehicle is somewhere else, with another error.
            self._misses = {}

    def _look(self, cell: int, chance: float, likely: Sequence[Floats]) -> Look:
        """A second look is from a little aside, or a vehicle that stands still would give the same answer."""
        (place, heading), misses = divmod(cell, _HEADINGS), self._misses.get(cell, 0)
        aside = _SPACING_M / 4 * (misses % 2) * np.array([math.cos(1.2 * misses), math.sin(1.2 * misses)])
        rotation = rotation_from_vector([0, 0, heading * math.tau / _HEADINGS]) @ (likely[0] if likely else np.eye(3))
        return Look(self, cell, chance, _OFFSETS[place] + aside, rotation, is_long_shot=bool(cell) or not likely)


@lru_cache(maxsize=4)
def _of_places(sigma_m: float) -> Floats:
    squares = np.square(_OFFSETS).sum(axis=1)
    claimed = np.exp(-squares / (2 * (sigma_m**2 + _BLUR_M**2)))
    lying = (1 + squares / (2 * max(sigma_m, _LYING_SIGMA_M) ** 2)) ** -2
    return (1 - _LYING_CHANCE) * claimed / claimed.sum() + _LYING_CHANCE * lying / lying.sum()


def _of_headings(likely: Sequence[Floats]) -> Floats:
    chances = np.full(_HEADINGS, (1 - _RIGHT_HEADING - _REVERSED) / _HEADINGS)
    for rotation in likely:
        turn = rotation @ likely[0].T
        heading = round(math.atan2(turn[1, 0], turn[0, 0]) / math.tau * _HEADINGS)
        chances[heading % _HEADINGS] += _RIGHT_HEADING / len(likely)
        chances[(heading + _HEADINGS // 2) % _HEADINGS] += _REVERSED / len(likely)
    return chances / chances.sum()
