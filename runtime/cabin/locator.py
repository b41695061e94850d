"""The cabin estimator."""

import time
from dataclasses import replace

import numpy as np

from edgepose.kernels.arrays import Image
from edgepose.kernels.pose import Pose
from edgepose.maps.cabin_reference import CabinReference
from edgepose.models.pair import PairNetwork
from edgepose.runtime.estimate import Estimate
from edgepose.runtime.images import is_blank
from edgepose.runtime.pair.engine import NEAR, Attempt
from edgepose.runtime.pair.picture import Picture
from edgepose.runtime.pair.stage import Source
from edgepose.runtime.status import Reason

MAX_SIGMA_M = 0.11
_FOLLOWING_ROUNDS, _ROUNDS = 2, 5
_STEADY_RAD = np.radians(12)  # A longer step between two frames is a jump, and says nothing of the next.


class CabinLocator:
    """Finds `vehicle_from_camera`. Every pose is measured against the reference, so none drifts: earlier frames only
    say where to start."""

    def __init__(self, reference: CabinReference, network: PairNetwork | None = None) -> None:
        self.camera, self.network = reference.camera, network or PairNetwork()
        self._source = Source(reference.anchor)
        self.reset()

    def reset(self) -> None:
        """The next frame starts from scratch."""
        self._last: Pose | None = None
        self._step = np.zeros(6)

    def locate(self, image: Image, search: bool = True) -> Estimate:
        """From the last pose, or if that fails and it may `search`, from scratch."""
        start = time.perf_counter()
        picture = Picture(self.camera, image, self.network)
        estimate = Estimate(reason=Reason.BLANK_IMAGE) if is_blank(picture.grey) else self._measure(picture, search)
        step = self._last.step_to(estimate.pose) if self._last and estimate.pose else np.zeros(6)
        self._step = step * (np.linalg.norm(step[3:]) < _STEADY_RAD)
        self._last = estimate.pose or self._last
        return replace(estimate, timings_ms={"total": 1e3 * (time.perf_counter() - start)})

    def warm_up(self) -> None:
        """Compile or load every kernel, so that the first frame is as fast as the rest."""
        anchor = self._source.anchor
        Attempt(Picture(anchor.camera, anchor.grey, self.network), _ROUNDS).find(self._source, self.network)

    def _measure(self, picture: Picture, search: bool) -> Estimate:
        attempt = Attempt(picture, _FOLLOWING_ROUNDS)
        if not (self._last and attempt.converge(self._source, self._last.moved(self._step), NEAR)) and search:
            attempt.max_rounds = _ROUNDS
            attempt.find(self._source, self.network)
        return attempt.verified(MAX_SIGMA_M)
