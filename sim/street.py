"""Lays out a street from a seed: town, suburb or country road."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from edgepose.kernels.arrays import Floats
from edgepose.kernels.geometry.pose import Pose, rotation_from_vector
from edgepose.sim import props
from edgepose.sim.scene import PLAIN, SMOOTH, Look, Road, Scene, Solids, placed, solid

_BEHIND_M, _BEYOND_M = 25.0, 110.0


@dataclass(frozen=True)
class Street:
    """Can be driven from x = 0 to `length_m`."""

    road: Road
    length_m: float
    fixtures: Solids
    then: Solids  # what else was there when the map was made, such as parked cars
    now: Solids  # and what is there now: often the same
    repainted: Road | None = None  # the road now, if it has changed

    def as_mapped(self) -> Scene:
        return Scene.of(self.road, np.concatenate([self.fixtures, self.then]))

    def as_driven(self, traffic: Solids) -> Scene:
        return Scene.of(self.repainted or self.road, np.concatenate([self.fixtures, self.now, traffic]))

    def lateral_m(self, solids: Solids) -> Floats:
        """How far left of the centre line each lies."""
        x, y = solids["centre"][:, :2].T
        return y - self.road.sway_m * np.sin(x / self.road.sway_length_m)

    def vehicle_pose(self, x: float, lateral_m: float, height_m: float) -> Pose:
        """x forward, y left, z up."""
        position, heading = _on_road(self.road, x, lateral_m)
        return Pose(rotation_from_vector([0, 0, heading]), np.array([*position, height_m]))

    def traffic(self, rng: Generator, x: float, count: int, direction: float = 1.0) -> Solids:
        """Vehicles and people ahead of `x`, or behind it, which no map holds."""
        movers = [self.fixtures[:0]]
        for _ in range(count):
            walks = rng.random() < 0.3
            lateral = rng.uniform(-1, 1) * (self.road.half_width_m + (1.5 if walks else -1.0))
            parts = props.person(rng) if walks else props.car(rng) if rng.random() < 0.88 else props.lorry(rng)
            movers.append(put(self.road, parts, x + direction * rng.uniform(9, 50), lateral))
        return np.concatenate(movers)


def make_street(
    seed: int, length_m: float = 60.0, slip_road: bool = False, more_lanes: int = 0, behind_m: float = _BEHIND_M
) -> Street:
    """A slip road bends tightly through the country, with painted chevrons that look alike a step further on."""
    rng = np.random.default_rng([seed, 0])
    lanes = int(rng.choice([2, 2, 2, 3, 4])) + more_lanes
    sway_length_m = rng.uniform(30, 90)
    road = Road(
        sway_m=rng.uniform(-0.35, 0.35) * sway_length_m * rng.random(),
        sway_length_m=sway_length_m,
        half_width_m=lanes * rng.uniform(1.4, 1.9),
        lanes=lanes,
        dash_period_m=rng.uniform(4, 14),
        paint=rng.uniform(0.3, 1) * (lanes > 2 or rng.random() < 0.6),
        grey=rng.uniform(0.1, 0.35),
        wear=rng.uniform(0.3, 1.2),
        seed=float(rng.integers(1 << 16)),
    )
    if slip_road:
        bend_m = rng.uniform(18, 35)
        sway_m, hatch_m = rng.choice([-1, 1]) * rng.uniform(0.4, 0.8) * bend_m, rng.uniform(1.2, 3.5)
        road = road._replace(sway_m=sway_m, sway_length_m=bend_m, paint=rng.uniform(0.5, 1), hatch_period_m=hatch_m)
    fixtures: list[Solids] = []
    cars = [put(road, props.car(rng), -behind_m, road.half_width_m)]
    built_up = rng.random() - slip_road
    for side in (-1, 1):
        roadside = _Roadside(rng, road, side, -behind_m, length_m + _BEYOND_M)
        fixtures += roadside.fixtures(np.clip(built_up + rng.normal(0, 0.2), 0, 1))
        cars += roadside.cars
    if rng.random() < 0.1:
        deck = solid((0, 0, 5.3), (rng.uniform(2, 7), 40, 0.6), props.look(rng, PLAIN))
        fixtures.append(put(road, [deck], rng.uniform(20, length_m + 40), 0))

    changed = rng.random(len(cars)) < rng.choice([0, 0.1, 0.4])
    left = rng.random(len(cars)) < 0.5
    mapped, parked = (
        np.concatenate([cars[0][:0], *(car for car, gone in zip(cars, absent, strict=True) if not gone)])
        for absent in (changed & ~left, changed & left)
    )
    return Street(road, length_m, np.concatenate(fixtures), mapped, parked)


def make_tunnel(length_m: float = 60.0) -> Street:
    """Every cross-section is the same, so nothing tells how far along it the camera is."""
    road = Road(0.0, 1.0, 3.6, 2, 0.0, 0.9, 0.15, 0.0, 0.0)
    half = length_m / 2 + 250

    def strip(y: float, z: float, width: float, height: float, grey: float) -> Solids:
        finish = Look(SMOOTH, (grey,) * 3, 0.6 * grey, np.zeros(4))
        return placed([solid((0, y, z), (half, width, height), finish)], (length_m / 2, 0, 0), 0)

    parts = [strip(0, 5.2, 6, 0.2, 0.3), strip(1.5, 4.9, 0.3, 0.15, 0.9)]
    for side in (-1, 1):
        parts += [strip(5 * side, 2.5, 0.2, 2.5, 0.7), strip(4.3 * side, 0, 0.6, 0.2, 0.4)]
        parts.append(strip(4.7 * side, 1.1 + 0.3 * side, 0.2, 0.12, 0.1))
    return Street(road, length_m, np.concatenate(parts), parts[0][:0], parts[0][:0])


def _on_road(road: Road, x: float, lateral_m: float) -> tuple[tuple[float, float], float]:
    phase = x / road.sway_length_m
    return (x, road.sway_m * np.sin(phase) + lateral_m), np.arctan(road.sway_m / road.sway_length_m * np.cos(phase))


def put(road: Road, parts: props.Parts, x: float, lateral_m: float, turn: float = 0.0) -> Solids:
    """Right of the centre line a prop is turned round, so that its y points away from the road."""
    position, heading = _on_road(road, x, lateral_m)
    return placed(parts, (*position, 0), heading + turn + np.pi * (lateral_m < 0))


class _Roadside:
    """One side of the road."""

    def __init__(self, rng: Generator, road: Road, side: int, start_m: float, end_m: float) -> None:
        self.rng, self.road, self.side, self.start_m, self.end_m = rng, road, side, start_m, end_m
        self.cars: list[Solids] = []

    def fixtures(self, built_up: float) -> list[Solids]:
        rng = self.rng
        parking_m = 2.1 * (rng.random() < built_up + 0.1)
        pavement_m = parking_m + rng.uniform(1, 3.5)
        solids = list(self._pavement(parking_m, pavement_m)) if rng.random() < built_up + 0.35 else []
        if parking_m:
            for x, _ in self._stretches(4.9, 6.5, rng.uniform(0.2, 0.95)):
                turn = rng.normal(0, 0.03) + np.pi * (rng.random() < 0.7)
                self.cars.append(self._put(props.car(rng), x, rng.normal(1, 0.15), turn))

        setback_m = pavement_m + (1 - built_up) * rng.uniform(0, 22)
        for x, length in self._stretches(8, 24, 0.05 + 1.05 * built_up):
            storeys = rng.uniform(1, 2.2 + 4 * built_up**2)
            house = props.building(rng, length * min(0.45 + 0.65 * built_up, 1), storeys)
            solids.append(self._put(house, x, setback_m + rng.uniform(0, 5.5 - 5 * built_up), rng.normal(0, 0.04)))
        for x, length in self._stretches(15, 40, 0.5):
            far = props.building(rng, 0.7 * length, rng.uniform(1, 6))
            solids.append(self._put(far, x, setback_m + rng.uniform(16, 45), rng.normal(0, 0.4)))
        for x, length in self._stretches(4, 16, rng.uniform(0, 1) * (built_up < 0.85)):
            solids.append(self._put(props.boundary(rng, 0.9 * length), x, pavement_m + rng.uniform(0, 0.5)))
        for x, length in self._stretches(20, 50, 0.5 * (built_up < 0.3)):
            grass = Look(PLAIN, props.foliage(rng).colour, 0.4, np.ones(4))
            bank = solid((0, 8, 0), (length, 8, rng.uniform(0.8, 4)), grass, radius=1)
            solids.append(self._put([bank], x, pavement_m + rng.uniform(0, 5)))
        for x, _ in self._stretches(3, 9, 0.4 * rng.random() * (setback_m > pavement_m + 5)):
            self.cars.append(self._put(props.car(rng), x, rng.uniform(pavement_m + 3, setback_m + 3), np.pi / 2))

        green = rng.uniform(0.15, 1) * (1.15 - built_up)
        solids += self._scatter(props.tree, 6, 16, rng.random() ** 2, parking_m + 0.4, pavement_m)
        solids += self._scatter(props.tree, 2, 6, green, pavement_m + 1, pavement_m + 14)
        solids += self._scatter(props.tree, 3, 8, green + 0.15, pavement_m + 14, pavement_m + 55)
        solids += self._scatter(props.bush, 1, 5, green, pavement_m + 1, pavement_m + 8)
        solids += self._scatter(props.pole, 5, 20, rng.uniform(0.3, 1), parking_m + 0.3, pavement_m)
        return solids + self._scatter(props.clutter, 3, 14, rng.uniform(0.1, 0.8), parking_m + 0.3, pavement_m + 2)

    def _pavement(self, start_m: float, end_m: float) -> Iterator[Solids]:
        slabs, kerb, height = (
            props.look(self.rng, PLAIN, 0.1, 0.15),
            props.look(self.rng, PLAIN, 0.05, 0.25),
            self.rng.uniform(0.04, 0.16),
        )
        half = (end_m - start_m) / 2
        for x, length in self._stretches(5, 7, 0.92):
            parts = [solid((0, half, 0), (0.54 * length, half, height), slabs)]
            parts.append(solid((0, 0, 0), (0.54 * length, 0.08, height + 0.005), kerb))
            yield self._put(parts, x, start_m)

    def _scatter(
        self,
        prop: Callable[[Generator], props.Parts],
        least_m: float,
        most_m: float,
        share: float,
        near_m: float,
        far_m: float,
    ) -> list[Solids]:
        stretches = self._stretches(least_m, most_m, share)
        return [
            self._put(prop(self.rng), x, self.rng.uniform(near_m, far_m), self.rng.normal(0, 0.15))
            for x, _ in stretches
        ]

    def _stretches(self, least_m: float, most_m: float, share: float) -> Iterator[tuple[float, float]]:
        """The middle and length of a share of the stretches that the road is cut into."""
        x = self.start_m
        while x < self.end_m:
            length = self.rng.uniform(least_m, most_m)
            if self.rng.random() < share:
                yield x + length / 2, length
            x += length

    def _put(self, parts: props.Parts, x: float, from_edge_m: float, turn: float = 0.0) -> Solids:
        return put(self.road, parts, x, self.side * (self.road.half_width_m + from_edge_m), turn)
