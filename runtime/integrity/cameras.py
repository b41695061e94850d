"""Tests each road camera against the vehicle's motion, and against the rig's other cameras."""

import math

from edgepose.runtime.integrity.status import Reason
from edgepose.runtime.integrity.stillness import Stillness

_BLIND_S, _BLIND_FRAMES = 1.5, 3  # A passing lorry hides the street for less.
_OUTVOTED_FRAMES, _RELEARNT_FRAMES = 2, 4
_MEMORY, _LEAST_USE = 0.7, 0.05


class CameraCheck:
    def __init__(self) -> None:
        self.stillness = Stillness()
        self.misalignment = ""  # how far it has been found to be from its calibration, if that is far
        self.usefulness = 1.0  # the share of its recent frames that agreed with the track
        self._blind_since, self._blind_frames, self._is_blind = math.inf, 0, False
        self._outvoted_frames, self._frames_to_relearn = 0, 0

    @property
    def fault(self) -> str:
        """Its likely cause, or nothing."""
        if self.stillness.has_frozen:
            return "the picture stands still while the vehicle moves"
        if self._is_blind:
            return "nothing that it shows fits the map, while other cameras' views do; it is covered or has been turned"
        return self.misalignment or ("its poses have jumped; it may have been knocked" if self.is_relearning else "")

    @property
    def is_relearning(self) -> bool:
        """Its mount and stamps are being measured anew, and until then its poses say nothing of the vehicle."""
        return self._frames_to_relearn > 0

    def agreed(self) -> None:
        self._saw_the_map(is_useful=True)
        self._outvoted_frames, self._frames_to_relearn = 0, max(self._frames_to_relearn - 1, 0)

    def outvoted(self) -> bool:
        """Its verified pose is not that of the others. True if its calibration is no longer to be believed."""
        self._saw_the_map(is_useful=False)
        self._outvoted_frames += 1
        return self._outvoted_frames >= _OUTVOTED_FRAMES

    def relearn(self) -> None:
        self._outvoted_frames, self._frames_to_relearn = 0, _RELEARNT_FRAMES

    def refused(self, stamp: float, reason: Reason | None, others_see: bool, ratio: float = 0.0) -> None:
        """`ratio` is the fit's observed over expected log-likelihood. Over a half, it is nearer to a right fit than to
        chance, so the camera does see the street, and the map may only be thin there."""
        if reason not in (Reason.BLANK_IMAGE, Reason.NO_MATCH) or ratio > 0.5:
            self._saw_the_map(is_useful=False)
            return
        self.usefulness = max(_MEMORY * self.usefulness, _LEAST_USE)
        if others_see:
            self._blind_since, self._blind_frames = min(self._blind_since, stamp), self._blind_frames + 1
            self._is_blind = stamp >= self._blind_since + _BLIND_S and self._blind_frames >= _BLIND_FRAMES

    def _saw_the_map(self, is_useful: bool) -> None:
        self.usefulness = max(_MEMORY * self.usefulness + (1 - _MEMORY) * is_useful, _LEAST_USE)
        self._blind_since, self._blind_frames, self._is_blind = math.inf, 0, False
