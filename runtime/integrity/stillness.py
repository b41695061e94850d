"""Notices a road camera whose picture stands still while the vehicle does not."""

from collections.abc import Callable

import numpy as np

_CHANGE_LEVELS, _CHANGED_SHARE = 2, 0.08  # Noise and compression change less, and a clock overlay fewer cells.
_FROZEN_M = 0.3
AT_REST_MPS = 0.25  # The noise of a speed must not add up at a red light.
_SURELY_MOVING_MPS = 1.5  # The picture of a vehicle that stops goes on changing until it is slower than this.


class Stillness:
    def __init__(self) -> None:
        self._reference = np.empty(0, np.int16)  # the picture as it was when it last changed
        self._stamp = self._moved_m = self._onset_mps = 0.0
        self.is_still = False  # whether the last picture was the same as before

    def is_frozen(
        self,
        stamp: float,
        thumbnail: bytes,
        tracked_mps: float,
        witnessed_mps: float | None,
        gnss_mps: Callable[[], float],
    ) -> bool:
        """Of each frame in turn. The witness is another camera, or the wheels. Without one, the vehicle is taken to
        keep the speed that it was tracked at, or that of its fixes."""
        cells, elapsed_s = np.frombuffer(thumbnail, np.uint8).astype(np.int16), stamp - self._stamp
        self._stamp = stamp
        self.is_still = len(cells) == len(self._reference) and bool(
            np.count_nonzero(abs(cells - self._reference) > _CHANGE_LEVELS) <= _CHANGED_SHARE * len(cells)
        )
        if not self.is_still:
            self._reference, self._moved_m = cells, 0.0
            self._onset_mps = tracked_mps if tracked_mps > _SURELY_MOVING_MPS else 0.0
        else:
            speed_mps = max(self._onset_mps, gnss_mps()) if witnessed_mps is None else witnessed_mps
            self._moved_m += elapsed_s * speed_mps * (speed_mps > AT_REST_MPS)
        return self.has_frozen

    @property
    def has_frozen(self) -> bool:
        return self._moved_m > _FROZEN_M
