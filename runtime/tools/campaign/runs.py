"""One fault on one course: when it strikes, and what came of it."""

import math
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.random import Generator

from edgepose.runtime.tools.campaign.aids import with_aids
from edgepose.runtime.tools.campaign.course import Course
from edgepose.runtime.tools.campaign.driving import Driver, Said
from edgepose.runtime.tools.campaign.faults import CAMERA, Fault, Timing
from edgepose.runtime.tools.campaign.spoilers import Occasion

# As shares of a drive's duration
_LATEST_START, _ONSETS, _PASSING = 0.2, (0.2, 0.35), 0.42
_LONGEST_S = 5.0
# A second is as usual if it has this share of the sound run's measured frames, and errors up to this many times its
# own and a little more.
_USUAL_S, _USUAL_SHARE, _USUAL_TIMES, _USUAL_SLACK = 1.0, 0.8, 1.5, (0.03, 0.3)


@dataclass(frozen=True)
class Run:
    drive: str
    fault: Fault
    seed: int
    culprit: str | None
    begin: float
    end: float  # of the fault; infinite if it lasts
    said: Sequence[Said]  # from its beginning on
    sound: Sequence[Said]  # of the same drive without it

    @property
    def frames(self) -> list[Said]:
        """While the fault lasted."""
        return [each for each in self.said if each.camera and each.stamp < self.end]

    @property
    def named_s(self) -> float | None:
        return next((each.stamp - self.begin for each in self.said if self.culprit in each.faults), None)

    @property
    def blamed(self) -> dict[str, str]:
        """The sound sensors that were named, with the alleged cause."""
        return {name: cause for each in self.said for name, cause in each.faults.items() if name != self.culprit}

    @property
    def recovered_s(self) -> float | None:
        """Until a second that is as usual: from the end of a passing fault, or the beginning of one that lasts."""
        has_passed = math.isfinite(self.end)
        since = self.end if has_passed else self.begin
        for each in self.said:
            is_mended = each.stamp >= since and each.is_measured and not (has_passed and each.faults)
            if is_mended and self._is_usual(each.stamp):
                return each.stamp - since
        return None

    def _is_usual(self, start: float) -> bool:
        ours, usual = (
            [(each.error_m, each.error_deg) for each in said if each.is_measured and 0 <= each.stamp - start < _USUAL_S]
            for said in (self.said, self.sound)
        )
        if len(ours) < _USUAL_SHARE * len(usual):
            return False
        return not usual or bool(np.all(np.median(ours, 0) <= _USUAL_TIMES * np.median(usual, 0) + _USUAL_SLACK))


def runs_on(course: Course, faults: Iterable[Fault], seed: int, driver: Driver) -> Iterator[Run]:
    """A run depends only on the seed and on the names of the course and the fault. Seed 0 takes the whole course."""
    rng, (first, last) = _generator(seed, course.name), course.span
    course = with_aids(course.since(first + bool(seed) * rng.uniform(0, _LATEST_START) * (last - first)), rng)
    sound = {}
    for fault in faults:
        with TemporaryDirectory() as scratch:
            plain = fault.setting(course, _occasion(course, Timing.ALWAYS, _generator(seed, course.name), scratch))
            if fault.setting not in sound:
                sound[fault.setting] = driver.drive(plain)
            occasion = _occasion(plain, fault.timing, _generator(seed, course.name, fault.name), scratch)
            spoilt = fault.spoil(plain, occasion)
            said = sound[fault.setting] if spoilt is plain else driver.drive(spoilt)
        culprit = occasion.camera if fault.culprit == CAMERA else fault.culprit
        since = [each for each in said if each.stamp >= occasion.begin]
        yield Run(course.name, fault, seed, culprit, occasion.begin, occasion.end, since, sound[fault.setting])


def _occasion(course: Course, timing: Timing, rng: Generator, scratch: str) -> Occasion:
    (first, last), camera = course.span, str(rng.choice(list(course.streams)))
    settled = course.streams[camera].shots[1][0]
    begin = first if timing is Timing.ALWAYS else max(first + rng.uniform(*_ONSETS) * (last - first), settled)
    end = begin + min(_PASSING * (last - first), _LONGEST_S) if timing is Timing.PASSING else math.inf
    return Occasion(begin, end, camera, rng, Path(scratch))


def _generator(seed: int, *names: str) -> Generator:
    return np.random.default_rng([seed, *(zlib.crc32(name.encode()) for name in names)])
