"""The cabin estimator."""

import math
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from edgepose.kernels.arrays import Image
from edgepose.kernels.geometry.pose import Pose
from edgepose.kernels.pair.ray_fit import USUAL_READOUT_RAD
from edgepose.maps.store.cabin_reference import CabinReference
from edgepose.models.pair import FOR_A_CABIN, PairNetwork
from edgepose.runtime.estimators.bridge.chain import PoseNode, View
from edgepose.runtime.estimators.bridge.trail import Trail
from edgepose.runtime.estimators.cabin.growth import Growth
from edgepose.runtime.estimators.cabin.pose_search import PoseSearch
from edgepose.runtime.estimators.cabin.views import Views
from edgepose.runtime.estimators.images import is_blank
from edgepose.runtime.estimators.pair.alignment import Alignment
from edgepose.runtime.estimators.pair.engine import FOLLOWING, NARROW_SEARCH, WIDE_SEARCH, Attempt
from edgepose.runtime.estimators.pair.matching import MatchPass
from edgepose.runtime.estimators.pair.picture import Picture, optics_of
from edgepose.runtime.estimators.stopwatch import Stopwatch
from edgepose.runtime.integrity.estimate import Estimate, PairEvidence
from edgepose.runtime.integrity.pair import CABIN_MAX_SIGMA_M, is_firm
from edgepose.runtime.integrity.status import Reason

_FOLLOWING_ROUNDS, _WIDE_ROUNDS = 3, 2
_GLIMPSE, _IN_VIEW = 0.05, 0.35  # shares of the reference
_STEADY_RAD = np.radians(12)  # A longer step between two frames is a jump, and says nothing of the next.


class CabinLocator:
    """Finds `vehicle_from_camera`. While the reference is in view, each pose is measured against it, so none
    drifts: earlier frames only say where to start. Verified views grow the reference, on a thread of its own."""

    def __init__(
        self,
        reference: CabinReference,
        network: PairNetwork | None = None,
        bridge: bool = False,
        grow: bool = True,
    ) -> None:
        """With `bridge`, for consecutive frames, a pose is carried through them while the reference is out of view.

        No frame waits for the reference to grow. For a run that can be repeated, call `finish_growing` between frames.
        """
        self.camera, self.network = reference.camera, network or PairNetwork(FOR_A_CABIN)
        self.runs_on, self._watch = self.network.runs_on, Stopwatch()
        self._growth = Growth(self.camera, (reference.keyframe, *reference.grown), self.network)
        self._search = PoseSearch(optics_of(self.camera).camera)
        self._views = self._growth.views(self._search)
        self._bridge, self._trail, self._grows = bridge, Trail(), grow
        self._helper, self._grower = ThreadPoolExecutor(1, "edgepose-cabin"), ThreadPoolExecutor(1, "edgepose-growth")
        self._growing: Future[Views] | None = None
        self.reset()

    @property
    def reference(self) -> CabinReference:
        """As it has grown."""
        self.finish_growing()
        return self._views.reference()

    def reset(self) -> None:
        """The next frame starts from scratch."""
        self._last: Pose | None = None
        self._step, self._away, self._is_calm, self._is_bent = np.zeros(6), False, False, False
        self._trail.restart(None)

    def locate(self, image: Image, search: bool = True) -> Estimate:
        """From the last pose, or if that fails and it may `search`, from scratch."""
        self._watch = Stopwatch()
        if self._growing and self._growing.done():
            self.finish_growing()
        picture = Picture(self._views.camera, image, self.network)
        attempt = Attempt(picture)
        estimate = Estimate(reason=Reason.BLANK_IMAGE) if is_blank(picture.grey) else self._measure(attempt, search)
        # A pose that is refused only because its scale is in doubt still says where to start.
        pose = estimate.pose or attempt.found
        step = self._last.step_to(pose) if self._last and pose else np.zeros(6)
        self._step, self._last = step * (math.hypot(*step[3:]) < _STEADY_RAD), pose or self._last
        if estimate.pose:
            metres, radians = self._views.anchor.keyframe.world_from_camera.distance_to(estimate.pose)
            estimate = replace(estimate, moved_m=metres, moved_deg=math.degrees(radians))
        return self._watch.stop(estimate)

    def finish_growing(self) -> None:
        """Waits for the keyframe that is being added."""
        growing, self._growing = self._growing, None
        if growing:
            self._views = growing.result()

    def warm_up(self) -> None:
        """Compile or load every kernel, so that the first frame is as fast as the rest."""
        keyframe = self._views.anchor.keyframe
        attempt = Attempt(Picture(keyframe.camera, keyframe.grey, self.network))
        self._helper.submit(attempt.picture.prepare).result()
        self._views.find_by_network(attempt, self.network)
        if self._grows and attempt.best:
            self._grower.submit(Growth(keyframe.camera, [keyframe], self.network).add, attempt.best).result()

    def _measure(self, attempt: Attempt, search: bool) -> Estimate:
        picture, view, views = attempt.picture, View(attempt.picture, self.network), self._views
        was_away, self._away = self._away, False
        bridged = self._trail.extend_to(view) if was_away else None
        if bridged is None:
            self._against_the_reference(attempt, search)
        elif views.covisibility(picture, bridged.pose) > _GLIMPSE:
            attempt.converge(views.near(picture, bridged.pose), bridged.pose, _FOLLOWING_ROUNDS, NARROW_SEARCH)

        estimate = attempt.verified(CABIN_MAX_SIGMA_M)
        assert isinstance(estimate.evidence, PairEvidence)
        estimate = replace(estimate, evidence=replace(estimate.evidence, keyframes=len(views.sources)))
        # One frame can hide a turn during its readout, but hardly two in a row.
        best = attempt.best
        was_bent, self._is_bent = self._is_bent, bool(best and best.is_plausible and best.is_rolling)
        if was_bent and estimate.pose and best and best.may_hide_readout:
            estimate = Estimate(reason=Reason.NO_GRIP, evidence=estimate.evidence)
        # A bent keyframe would mislead for good. But wrong ranges pass for a slight bend, and only growth mends those.
        is_calm = bool(best and attempt.found and best.fit.readout_rad < USUAL_READOUT_RAD)
        was_calm, self._is_calm = self._is_calm, is_calm
        if attempt.found and best:
            if self._grows and was_calm and self._is_calm and not self._growing and views.would_gain_by(best):
                picture.keep()
                self._growing = self._grower.submit(self._grown_by, best)
            if self._bridge and estimate.pose and estimate.covariance is not None:
                self._trail.restart(PoseNode(view, estimate.pose, estimate.covariance, best))
            return estimate
        if search and not was_away:
            bridged = self._trail.extend_to(view)
        elif not was_away:
            self._trail.keep(view)
        return (bridged and self._accept(bridged)) or estimate

    def _against_the_reference(self, attempt: Attempt, search: bool) -> None:
        """The cheapest way first. After a knock, trying every turn is quicker than feeling out from the last pose."""
        picture, views = attempt.picture, self._views
        picture.prepare_on(self._helper, 0)
        start = self._last and self._last.moved(self._step)
        if start and self._follow(attempt, start, _FOLLOWING_ROUNDS, FOLLOWING):
            return
        picture.prepare_on(self._helper, 2, 1)
        if search:
            with self._watch.stage("turn"):
                if views.find_by_search(attempt):
                    return
        if start and self._follow(attempt, start, _WIDE_ROUNDS, WIDE_SEARCH):
            return
        if search:
            with self._watch.stage("backbone"):
                picture.describe()
            with self._watch.stage("search"):
                views.find_by_network(attempt, self.network)

    def _follow(self, attempt: Attempt, start: Pose, rounds: int, passes: Sequence[MatchPass]) -> bool:
        with self._watch.stage("follow"):
            return attempt.converge(self._views.near(attempt.picture, start), start, rounds, passes)

    def _grown_by(self, placed: Alignment) -> Views:
        if self._growth.add(placed) is None:
            return self._views.without_growth_at(placed.pose)
        return self._growth.views(self._search)

    def _accept(self, bridged: PoseNode) -> Estimate | None:
        """If the reference should be in view and is not, the frames have followed something that moved."""
        out_of_view = self._views.covisibility(bridged.view.picture, bridged.pose) < _IN_VIEW
        self._away = out_of_view and is_firm(bridged.covariance, CABIN_MAX_SIGMA_M)
        if not self._away:
            self._trail.restart(None)
            return None
        return Estimate(bridged.pose, bridged.covariance, evidence=PairEvidence(links=bridged.links))
