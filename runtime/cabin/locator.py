"""The cabin estimator."""

import time
from dataclasses import replace

import numpy as np

from edgepose.kernels.arrays import Image
from edgepose.kernels.pose import Pose
from edgepose.maps.cabin_reference import CabinReference
from edgepose.models.pair import PairNetwork
from edgepose.runtime.bridge.chain import Node, Station
from edgepose.runtime.bridge.trail import Trail
from edgepose.runtime.estimate import Estimate, PairEvidence
from edgepose.runtime.images import is_blank
from edgepose.runtime.pair.engine import NEAR, Attempt
from edgepose.runtime.pair.picture import Picture
from edgepose.runtime.pair.stage import Source
from edgepose.runtime.pair.verify import is_firm
from edgepose.runtime.status import Reason

MAX_SIGMA_M = 0.11
_FOLLOWING_ROUNDS, _ROUNDS = 2, 5
_GLIMPSE, _IN_VIEW = 0.05, 0.35  # shares of the reference
_STEADY_RAD = np.radians(12)  # A longer step between two frames is a jump, and says nothing of the next.


class CabinLocator:
    """Finds `vehicle_from_camera`. While the reference is in view, each pose is measured against it, so none
    drifts: earlier frames only say where to start."""

    def __init__(self, reference: CabinReference, network: PairNetwork | None = None, bridge: bool = False) -> None:
        """With `bridge`, for consecutive frames, a pose is carried through them while the reference is out of view."""
        self.camera, self.network = reference.camera, network or PairNetwork()
        self._source = Source(reference.anchor)
        self._bridge, self._trail = bridge, Trail()
        self.reset()

    def reset(self) -> None:
        """The next frame starts from scratch."""
        self._last: Pose | None = None
        self._step, self._away = np.zeros(6), False
        self._trail.restart(None)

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
        node, attempt = Node(picture, self.network), Attempt(picture, _FOLLOWING_ROUNDS)
        bridged = self._trail.reach(node) if self._away else None
        start = bridged.pose if bridged else self._last and self._last.moved(self._step)
        if start and (not bridged or self._source.promise(picture, start) > _GLIMPSE):
            attempt.converge(self._source, start, NEAR)
        if not attempt.found and not bridged and search:
            attempt.max_rounds = _ROUNDS
            if not attempt.find(self._source, self.network) and not self._away:
                bridged = self._trail.reach(node)
        elif not attempt.found and not self._away:
            self._trail.keep(node)

        estimate, self._away = attempt.verified(MAX_SIGMA_M), False
        if estimate.pose and estimate.covariance is not None:
            self._trail.restart(
                Station(node, estimate.pose, estimate.covariance, attempt.best) if self._bridge else None
            )
        elif bridged:
            # If the reference should be in view and is not, the frames have followed something that moved.
            self._away = self._source.promise(picture, bridged.pose) < _IN_VIEW and is_firm(
                bridged.covariance, MAX_SIGMA_M
            )
            if self._away:
                return Estimate(bridged.pose, bridged.covariance, evidence=PairEvidence(links=bridged.links))
            self._trail.restart(None)
        return estimate
