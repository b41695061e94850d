"""Keeps the last second's readings in time order, so that one that comes late is applied where it belongs."""

from bisect import bisect_right

from edgepose.runtime.tracking.motion import Motion
from edgepose.runtime.tracking.readings import Reading

KEPT_S = 1.0
_MOMENT_S = 0.01


class History:
    def __init__(self) -> None:
        self._readings: list[Reading] = []
        self._motions: list[Motion] = []  # before the first reading, and after each, as far as they are worked out
        self._asked: tuple[Motion, Motion] | None = None  # the last prediction, which a frame asks for several times

    def branched(self, motion: Motion) -> "History":
        """Another, from this motion on. Readings since then count in both."""
        other = History()
        other._readings, other._motions = self._readings[self._place(motion.stamp) :], [motion]
        return other

    def forget(self) -> None:
        self._motions = []

    def begins_after(self, stamp: float) -> bool:
        return bool(self._motions) and stamp < self._motions[0].stamp

    def add(self, reading: Reading) -> None:
        """One that is older than what is kept is ignored."""
        if self.begins_after(reading.stamp):
            return
        place = self._place(reading.stamp)
        self._readings.insert(place, reading)
        del self._motions[place + 1 :]
        old = self._place(reading.stamp - KEPT_S)
        while len(self._motions) <= old and self.catch_up():
            pass
        del self._readings[:old], self._motions[:old]

    def catch_up(self) -> bool:
        """Apply one reading ahead of need. False if none waits."""
        if not self.is_behind:
            return False
        reading = self._readings[len(self._motions) - 1]
        self._motions.append(reading.applied(self._motions[-1].predicted(reading.stamp)))
        return True

    @property
    def is_behind(self) -> bool:
        return 0 < len(self._motions) <= len(self._readings)

    def at(self, stamp: float, hurried: bool = False) -> Motion | None:
        """The same, however much `catch_up` has done. If `hurried`, without the readings of the last moment, which
        come together with a frame and would delay it."""
        if not self._motions or self.begins_after(stamp):
            return None
        place = self._place(stamp - hurried * _MOMENT_S)
        while len(self._motions) <= place:
            self.catch_up()
        if not (self._asked and self._asked[0] is self._motions[place] and self._asked[1].stamp == stamp):
            self._asked = self._motions[place], self._motions[place].predicted(stamp)
        return self._asked[1]

    def _place(self, stamp: float) -> int:
        return bisect_right(self._readings, stamp, key=lambda reading: reading.stamp)
