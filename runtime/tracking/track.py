"""One account of how the vehicle has moved: a filter, and how well each camera has agreed with it."""

import math
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from edgepose.kernels.arrays import Floats
from edgepose.runtime.estimators.lidar.basins import ALIGN_BASIN, SEARCH_BASIN
from edgepose.runtime.tracking.history import History
from edgepose.runtime.tracking.motion import Motion
from edgepose.runtime.tracking.sighting import Sighting

MAX_COAST_S = 3.0  # Without a measurement for this long, the motion is forgotten,
MAX_AIDED_COAST_S = 60.0  # unless the vehicle's sensors keep it within a search's basin.
MAX_REFUSALS = 2  # in a row, before a camera no longer holds the track
WITNESS_S = 1.1  # A camera speaks for the track for this long after it agreed.


@dataclass
class Track:
    history: History = field(default_factory=History)
    first: Motion | None = None
    measured_at: float = -math.inf
    fits: int = 0  # verified ones
    confirmed: bool = False  # whether it has passed a test that a wrong one would have failed
    is_vouched_for: bool = False  # by the user's guess, or the keyframes
    agreed_at: dict[str, float] = field(default_factory=dict)  # for each camera
    refusals: Counter[str] = field(default_factory=Counter)  # in a row
    disputes: list[Floats] = field(default_factory=list)  # steps to verified poses, if nothing says who is right

    def at(self, stamp: float) -> Motion | None:
        """It forgets a motion that has coasted for too long."""
        motion, age_s = self.history.at(stamp, hurried=True), stamp - self.measured_at
        if motion and age_s > MAX_COAST_S and not (age_s < MAX_AIDED_COAST_S and SEARCH_BASIN.covers(motion.sigmas)):
            self.history.forget()
            return None
        return motion

    def add(self, camera: str, sighting: Sighting) -> None:
        self.history.add(sighting)
        self.count(camera, sighting.stamp)

    def count(self, camera: str, stamp: float) -> None:
        """A verified fit that the filter already has."""
        self.measured_at, self.agreed_at[camera], self.refusals[camera] = max(stamp, self.measured_at), stamp, 0
        self.fits, self.disputes = self.fits + 1, []

    def branched(self, motion: Motion) -> "Track":
        """Another, from this motion on. It shares the readings since then."""
        return Track(self.history.branched(motion), motion, motion.stamp)

    def witnesses(self, camera: str, stamp: float, refusals: int = 1) -> list[str]:
        """The other cameras that have agreed lately, and been refused less often than this since."""
        recent = (name for name, at in self.agreed_at.items() if name != camera and at >= stamp - WITNESS_S)
        return [name for name in recent if self.refusals[name] < refusals]

    def is_followed(self, camera: str, motion: Motion | None) -> bool:
        """Whether a frame of this camera needs no search."""
        if not (self.confirmed and motion and ALIGN_BASIN.covers(motion.sigmas)):
            return False
        holds_it = camera in self.agreed_at and self.refusals[camera] < MAX_REFUSALS
        return holds_it or bool(self.witnesses(camera, motion.stamp, MAX_REFUSALS))

    @property
    def dispute(self) -> Floats:
        """As a covariance."""
        return sum((np.outer(step, step) for step in self.disputes), np.zeros((6, 6)))
