"""Turns rough hints of where the vehicle is into new guesses for each frame, until one of them is right."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from edgepose.kernels.arrays import Floats
from edgepose.kernels.geometry.pose import Pose, rotation_from_vector
from edgepose.runtime.estimators.request import Origin, Start
from edgepose.runtime.tracking.area import Area, Look
from edgepose.runtime.tracking.readings import Reading, TurnReading, VelocityReading, WheelReading

_RECENT_S, _MAX_HINTS = 2.0, 50
_MAX_AHEAD_S = 1.5  # A hint is carried along its velocity for this long.
_MOVING_MPS, _MAX_SPEED_MPS = 1.0, 70.0
_STILL_PARKED, _PARKED_ELSEWHERE = 0.7, 0.02  # the chance of the last pose, if a fix allows it and if not
_GUESS_SIGMA_M = 1.2
_SPEED_SIGMA_MPS, _HEADING_SIGMA_RAD = 1.0, np.radians(4)
_TURN_S, _TURN_CHANGE_RPS = 1.05, 0.08  # The rate of turn may have changed by this much since then.
_HINT_LIFE_S = 5.0
_SAME_MOMENT_S = 0.01


@dataclass(frozen=True)
class Hint:
    """Of a point on the vehicle."""

    stamp: float
    position: Floats  # in the map; z is NaN if it is not known
    point_in_vehicle: Floats
    sigma_m: float
    map_from_vehicle: Floats | None = None  # a rotation
    velocity_mps: Floats | None = None  # along the map's x and y
    knows_height: bool = False  # to within 2 m


class Initialiser:
    """Its poses are the vehicle's."""

    def __init__(self, last_pose: Pose | None = None) -> None:
        self._hints: deque[Hint] = deque(maxlen=_MAX_HINTS)
        self._given: tuple[float, Pose] | None = None  # the user's last guess
        self._found: tuple[float, Pose] | None = None
        self._parked = last_pose and _hint_of(-math.inf, last_pose)
        self._rolled_at = -math.inf
        self._area, self._parked_area = Area(), Area()
        self._offered: list[tuple[Start, Look]] = []

    def hint(self, hint: Hint) -> None:
        """After a jump that no vehicle could drive, the earlier ones say nothing of its motion."""
        if self._hints:
            last = self._hints[-1]
            if hint.stamp <= last.stamp:
                return
            drivable_m = _MAX_SPEED_MPS * (hint.stamp - last.stamp) + 3 * math.hypot(hint.sigma_m, last.sigma_m)
            if math.dist(hint.position[:2], last.position[:2]) > drivable_m:
                self._hints.clear()
                self._area = Area()
        self._hints.append(hint)

    def hint_pose(self, stamp: float, pose: Pose) -> None:
        self._given = stamp, pose
        self.hint(_hint_of(stamp, pose))

    def roll(self, wheels: WheelReading) -> None:
        """The vehicle may drive off before it is found."""
        since, self._rolled_at = self._rolled_at, wheels.stamp
        if (parked := self._parked) and parked.map_from_vehicle is not None and 0 < wheels.stamp - since < _RECENT_S:
            half_turn = facing((wheels.yaw_rate_rps or 0.0) * (wheels.stamp - since) / 2)
            way = wheels.speed_mps * (wheels.stamp - since) * half_turn @ parked.map_from_vehicle[:, 0]
            rotation = half_turn @ half_turn @ parked.map_from_vehicle
            self._parked = replace(parked, position=parked.position + way, map_from_vehicle=rotation)

    def found(self, stamp: float, pose: Pose) -> None:
        """A measured pose replaces hints that are much older, and the next guess is the likeliest again."""
        self._found, self._parked, self._area = (stamp, pose), None, Area()

    def advance(self, tried: Sequence[Start]) -> None:
        for start, look in self._offered:
            if any(start is each for each in tried):
                look.area.mark(look)

    def given(self, stamp: float) -> Pose | None:
        """The user's guess for this very moment."""
        return self._given[1] if self._given and abs(self._given[0] - stamp) <= _SAME_MOMENT_S else None

    def starts(self, stamp: float, mount: Pose, height_m: float, budget_ms: float, count: int) -> list[Start]:
        """For a camera: the likeliest places and headings, given those that have been tried in vain."""
        if self._found and not (self._hints and self._hints[-1].stamp >= self._found[0] - _HINT_LIFE_S):
            self.hint(_hint_of(*self._found))
        self._offered = []
        for look, hint, pose in sorted(self._guesses(stamp, count), key=lambda guess: -guess[0].chance)[:count]:
            over_road_m = None if hint.knows_height else height_m
            start = Start(Origin.HINT, pose @ mount, "search", budget_ms, over_road_m, is_long_shot=look.is_long_shot)
            self._offered.append((start, look))
        return [start for start, _ in self._offered]

    def _guesses(self, stamp: float, count: int) -> Iterator[tuple[Look, Hint, Pose]]:
        parked, hint = self._parked, self._hints[-1] if self._hints else None
        if hint:
            moving = self._velocity(hint.stamp)
            velocity = np.zeros(2) if moving is None else moving.velocity_mps
            likely = [] if hint.map_from_vehicle is None else [hint.map_from_vehicle]
            if moving and np.linalg.norm(velocity) > max(_MOVING_MPS, 2 * moving.sigma_mps):
                likely.append(facing(math.atan2(velocity[1], velocity[0])))
            ahead = velocity * np.clip(stamp - hint.stamp, -_MAX_AHEAD_S, _MAX_AHEAD_S)
            for look in self._area.best(hint.sigma_m, likely, count):
                yield look, hint, _pose_at(hint, look.rotation, look.offset + ahead)
        if parked and parked.map_from_vehicle is not None:  # It may have been towed.
            is_far = hint and math.dist(hint.position[:2], parked.position[:2]) > 3 * (hint.sigma_m + parked.sigma_m)
            chance = _PARKED_ELSEWHERE if is_far else _STILL_PARKED
            for look in self._parked_area.best(parked.sigma_m, [parked.map_from_vehicle], count, chance):
                yield look, parked, _pose_at(parked, look.rotation, look.offset)

    def rates(self, stamp: float) -> list[Reading]:
        """What the hints say of the motion of a track that begins now."""
        return [rate for rate in (self._velocity(stamp), self._turn(stamp)) if rate]

    def speed_sigma_mps(self, stamp: float) -> float:
        moving = self._velocity(stamp)
        return moving.sigma_mps if moving else math.inf

    def least_speed(self, stamp: float) -> float:
        """That the hints leave no doubt of."""
        moving = self._velocity(stamp)
        return max(math.hypot(*moving.velocity_mps) - 2 * moving.sigma_mps, 0.0) if moving else 0.0

    def _turn(self, stamp: float) -> TurnReading | None:
        """From the line through the last second's headings."""
        headings = {
            hint.stamp: math.atan2(hint.map_from_vehicle[1, 0], hint.map_from_vehicle[0, 0])
            for hint in self._hints
            if hint.map_from_vehicle is not None and hint.stamp >= stamp - _TURN_S
        }
        if len(headings) < 2:
            return None
        rate_rps, sigma_rps = _slope(list(headings), np.unwrap(list(headings.values())), _HEADING_SIGMA_RAD)
        return TurnReading(stamp, float(rate_rps), math.hypot(sigma_rps, _TURN_CHANGE_RPS))

    def _velocity(self, stamp: float) -> VelocityReading | None:
        """As the newest hint gives it, or else from the line through the recent ones."""
        recent = [hint for hint in self._hints if hint.stamp >= stamp - _RECENT_S]
        if recent and recent[-1].velocity_mps is not None:
            return VelocityReading(stamp, recent[-1].velocity_mps, _SPEED_SIGMA_MPS)
        if len(recent) < 2:
            return None
        offsets = np.array([(hint.position - recent[0].position)[:2] for hint in recent])
        velocity, sigma_mps = _slope([hint.stamp for hint in recent], offsets, recent[-1].sigma_m)
        trust = 1 / (1 + (sigma_mps / 10) ** 2)  # Two hints in quick succession say next to nothing.
        return VelocityReading(stamp, trust * velocity, math.hypot(sigma_mps, 2.0))


def _hint_of(stamp: float, pose: Pose) -> Hint:
    return Hint(stamp, pose.position, np.zeros(3), _GUESS_SIGMA_M, pose.rotation, knows_height=True)


def _pose_at(hint: Hint, rotation: Floats, shift: Floats) -> Pose:
    return Pose(rotation, hint.position + np.append(shift, 0) - rotation @ hint.point_in_vehicle)


def _slope(stamps: list[float], values: Floats, sigma: float) -> tuple[Floats, float]:
    """Of the least-squares line through values that each have this standard deviation, and its own."""
    times = np.array(stamps) - np.mean(stamps)
    return times @ values / (times @ times), sigma / math.sqrt(times @ times)


def facing(heading_rad: float) -> Floats:
    """The rotation of a level vehicle."""
    return rotation_from_vector([0, 0, heading_rad])
