"""The hypotheses for one image, from one start, and the stages that improve them within a budget."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from edgepose.kernels.geometry.pose import Pose, Sigmas
from edgepose.kernels.lidar.patches import FINE
from edgepose.runtime.estimators.lidar.basins import SAME_PEAK_M
from edgepose.runtime.estimators.lidar.evidence import summarise
from edgepose.runtime.estimators.lidar.fit import Fit, best_first, distinct
from edgepose.runtime.estimators.lidar.fitter import Fitter
from edgepose.runtime.estimators.lidar.optics import information_across, optics_evidence
from edgepose.runtime.estimators.lidar.stage import ALIGN, CONFIRM, NARROW, SEARCH, STAGES, Stage
from edgepose.runtime.estimators.lidar.views import above_road, at_usual_height, to_both_sides
from edgepose.runtime.estimators.request import Hypotheses, Optics, OpticsEvidence, Origin, Partial, Searched, Start
from edgepose.runtime.integrity.estimate import Estimate, Evidence
from edgepose.runtime.integrity.lidar import Check, FitSummary, Verdict
from edgepose.runtime.integrity.status import Reason

_CHALLENGES, _CANDIDATES, _CARRIED_RIVALS = 2, 2, 3
# Shares of a right fit's usual score, so that they hold for any weights.
_HOPELESS = 0.2  # Below this, drawing the map again changes nothing.
_SETTLING_GAIN = 0.18  # what a fit may gain when the map is drawn from its own pose
_TELLING = 0.4  # A refused fit that scores this may only have the wrong optics.
_POOR_COARSE, _GOOD_COARSE = (
    0.65,
    0.95,
)  # Most wrong headings score less than the first, and nearly all right ones more.
_COARSE_COVARIANCE = np.diag(np.square([0.6] * 3 + [np.radians(0.7)] * 3))
_USUAL_RANGE_M = 20.0
_NARROW_SIGMAS, _NARROW_CELLS = 2.0, 6.0  # A narrow window holds the patches that have moved this far.
_AHEAD_M, _AHEAD_RAD = 0.15, np.radians(0.6)  # A drawing from this near serves as well as a new one.


@dataclass(frozen=True)
class Finding:
    estimate: Estimate
    hypotheses: Hypotheses | None = None
    partial: Partial | None = None
    telling: tuple[Fit, float] | None = None  # a fit that says something of the optics, and its covariance's scale

    def optics(self, given: Optics) -> OpticsEvidence | None:
        return optics_evidence(self.telling[0], given, self.telling[1]) if self.telling else None


class OutOfTimeError(Exception):
    """The next stage does not fit the budget."""


class NothingThereError(Exception):
    """Too little of the map is in view, or nothing that is worth a fine stage."""

    def __init__(self, reason: Reason) -> None:
        self.reason = reason


class Search:
    def __init__(self, fitter: Fitter, check: Check, start: Start, step_ms: float) -> None:
        self._fitter, self._check, self.start, self._step_ms = fitter, check, start, step_ms
        self.stages, self.coarse_score = 0, 0.0  # of the last search on this image
        self._hopeless = _HOPELESS * check.usual_score
        self._passed: tuple[Fit, FitSummary, Verdict] | None = None  # with narrow windows
        self._fault: NothingThereError | None = None  # of a glance
        self._fits: list[Fit] = []  # every one that a fine stage found
        self._leader: Fit | None = None
        self._candidates: list[Pose] = []  # of a coarse stage, that no fine one has seen
        self._searched = Searched.NOT_YET
        self._by_search = start.stage == "search" or start.origin is Origin.HYPOTHESES

    def glance(self) -> bool:
        """Searches the whole basin around the start. True if that looks like the right place."""
        try:
            self._place_start()
            self._candidates = self._peaks_from(at_usual_height(self._fitter.sight.map, self.start.pose))[:_CANDIDATES]
        except NothingThereError as error:
            self._fault, self.coarse_score = error, -math.inf
        return self.coarse_score >= _GOOD_COARSE * self._check.usual_coarse_score

    def coarse(self) -> Fit:
        """Aligns the best that a glance finds."""
        if not (self._candidates or self._fault):
            self.glance()
        if self._fault:
            raise self._fault
        if self.start.is_long_shot and self.coarse_score < _POOR_COARSE * self._check.usual_coarse_score:
            raise NothingThereError(Reason.NO_MATCH)
        self._searched = Searched.FROM_THE_GUESS
        self._leader = self._aligned_candidates()
        return self._fine(CONFIRM, [self._leader.pose])

    def fine(self) -> Fit:
        """From a near start, and from the rivals that it carries."""
        self._place_start()
        stage, start = STAGES[self.start.stage], self.start
        if start.rivals:
            best = self._fine(stage, [start.pose, *start.rivals])
        elif self._may_be_narrow():
            best = self._narrow_or_else(stage)
        else:
            best = self._fine(stage, [self._first_viewpoint()], start.pose)
        if _is_on_peak(best, self.start.pose):
            self._searched = self.start.searched
        elif any(_is_on_peak(best, rival) for rival in self.start.rivals):
            self._searched = min(self.start.searched, Searched.FROM_THE_GUESS)
        return best

    def settle(self, fit: Fit) -> Fit:
        """A fit is biased towards the rendering pose, so one that moved far is fitted again from where it is."""
        self._leader = fit
        self._leader = self._settled(fit)
        return self._leader

    def has_no_rival(self, fit: Fit) -> bool:
        return self.start.is_tight or (self.start.is_linked and _is_on_peak(fit, self.start.pose))

    def challenge(self, best: Fit) -> Fit:
        """A better fit elsewhere, or else `best`. Stripes and posts repeat, so a fit that is one off can score well."""
        with suppress(NothingThereError):  # A pose from which no map is seen is no rival.
            for _ in range(_CHALLENGES):
                self._look_for_rivals(best)
                rivals = self._close_rivals(best)
                if not rivals or (rival := self._settled(self._settled(rivals[0]))).score <= best.score:
                    break
                best = self._leader = rival
                self._searched, self._by_search = min(self._searched, Searched.FROM_THE_GUESS), True
        return best

    def verify(self, fit: Fit) -> Finding:
        summary, verdict = (
            self._passed[1:] if self._passed and self._passed[0] is fit else self._judged(fit, self._fits)
        )
        if not verdict.reason:
            return Finding(Estimate(fit.pose, verdict.covariance, None, verdict.evidence), telling=(fit, verdict.scale))
        is_near = (self.start.is_tight or self.start.is_linked) and not self._by_search
        partial = None
        if is_near and verdict.reason is Reason.NO_GRIP:
            partial = Partial(fit.pose, information_across(verdict.covariance, summary.loosest))
        is_telling = is_near and (partial or fit.score >= _TELLING * self._check.usual_score)
        refusal = Estimate(reason=verdict.reason, evidence=verdict.evidence)
        return Finding(refusal, None, partial, (fit, verdict.scale) if is_telling else None)

    def summary(self, fit: Fit) -> FitSummary:
        """Against the rivals found so far."""
        return summarise(fit, self._fits, self.stages)

    def unfinished(self) -> Finding:
        """Why there is no pose yet, and what is worth carrying to the next frame."""
        waiting, leader = Estimate(reason=Reason.UNCONFIRMED, evidence=Evidence(self.stages)), self._leader
        if leader is None:
            if not self._candidates:
                return Finding(waiting)
            first, *others = self._candidates
            return Finding(waiting, Hypotheses(first, _COARSE_COVARIANCE, tuple(others), self._searched, False))
        verdict = self._judged(leader, [])[1]
        evidence, covariance, reason = verdict.evidence, verdict.covariance, verdict.reason
        estimate = replace(waiting, reason=reason or Reason.UNCONFIRMED, evidence=evidence)
        may_improve = self._by_search and leader.score >= self._hopeless and (self._candidates or not leader.settled)
        if reason and not may_improve:
            return Finding(estimate)
        rivals = [*self._candidates, *(fit.pose for fit in self._close_rivals(leader))][:_CARRIED_RIVALS]
        covariance = _COARSE_COVARIANCE if reason else covariance
        hypotheses = Hypotheses(leader.pose, covariance, tuple(rivals), self._searched, is_plausible=not reason)
        return Finding(estimate, hypotheses)

    def _place_start(self) -> None:
        if self.start.height_m is not None:
            if not (pose := above_road(self._fitter.sight.map, self.start.pose, self.start.height_m)):
                raise NothingThereError(Reason.EMPTY_MAP)
            self.start = replace(self.start, pose=pose, height_m=None)

    def _first_viewpoint(self) -> Pose:
        if ahead := self.start.viewpoint:
            metres, radians = ahead.distance_to(self.start.pose)
            if metres <= _AHEAD_M and radians <= _AHEAD_RAD:
                return ahead
        return self.start.pose

    def _may_be_narrow(self) -> bool:
        if self.start.covariance is None or self._by_search or not (self.start.is_tight or self.start.is_linked):
            return False
        sigmas = Sigmas.of(self.start.covariance)
        return _NARROW_SIGMAS * self._cells(sigmas.position_m, sigmas.turn_rad) <= _NARROW_CELLS

    def _narrow_or_else(self, stage: Stage) -> Fit:
        """Narrow windows can only bear a prediction out. If they do not, the wide ones decide, on the same drawing."""
        fit = self._run(NARROW, [self._first_viewpoint()], self.start.pose)[0]
        is_inside = self._cells(*self.start.pose.distance_to(fit.pose)) <= _NARROW_CELLS
        if is_inside and fit.settled and self.has_no_rival(fit):
            summary, verdict = self._judged(fit, [])
            if not verdict.reason:
                self._passed = fit, summary, verdict
                return fit
        self._fits = self._fitter.refit(stage, self.start.pose)
        return self._fits[0]

    def _cells(self, metres: float, radians: float) -> float:
        """How far the image moves with the camera."""
        return self._fitter.sight.sensors[FINE].focal * math.hypot(metres / _USUAL_RANGE_M, radians)

    def _look_for_rivals(self, best: Fit) -> None:
        if self._searched is Searched.FROM_THE_LEADER:
            return
        if self._searched is Searched.FROM_THE_GUESS and self._check.is_convincing(self.summary(best)):
            return
        # Or on a slow computer every frame would end here, and the search never.
        overrun = not (self.coarse_score or self._affords(SEARCH, 2) or self._judged(best, [])[1].reason)
        peaks = self._peaks_from(best.pose, overrun)
        self._candidates = [pose for pose in peaks if not _is_on_peak(best, pose)][:_CANDIDATES]
        self._searched = Searched.FROM_THE_LEADER
        if self._candidates:
            self._aligned_candidates()

    def _close_rivals(self, best: Fit) -> list[Fit]:
        least = max(best.score - _SETTLING_GAIN * self._check.usual_score, self._hopeless)
        rivals = best_first(fit for fit in self._fits if fit.score >= least and not _is_on_peak(fit, best.pose))
        return distinct(rivals) if rivals else []

    def _settled(self, fit: Fit) -> Fit:
        if (
            fit.settled
            or fit.score < self._hopeless
            or (_is_on_peak(fit, fit.viewpoint) and not self._affords(CONFIRM, 1))
        ):
            return fit
        return self._fine(CONFIRM, [fit.pose])

    def _peaks_from(self, viewpoint: Pose, overrun: bool = False) -> list[Pose]:
        fits = self._run(SEARCH, to_both_sides(viewpoint), self.start.pose, overrun)
        self.coarse_score = fits[0].score
        return [fit.pose for fit in distinct(fits)]

    def _aligned_candidates(self) -> Fit:
        best = self._fine(ALIGN, self._candidates)
        self._candidates = []
        return best

    def _fine(self, stage: Stage, viewpoints: Sequence[Pose], around: Pose | None = None) -> Fit:
        fits = self._run(stage, viewpoints, around)
        self._fits += fits
        return fits[0]

    def _run(
        self, stage: Stage, viewpoints: Sequence[Pose], around: Pose | None = None, overrun: bool = False
    ) -> list[Fit]:
        if not (overrun or self._affords(stage, len(viewpoints))):
            raise OutOfTimeError
        fits = self._fitter.fit(stage, viewpoints, around)
        self.stages += 1
        if not fits:
            raise NothingThereError(Reason.EMPTY_MAP)
        return fits

    def _affords(self, stage: Stage, views: int) -> bool:
        spent = self._fitter.steps
        return not spent or (spent + stage.steps_for(views)) * self._step_ms <= self.start.budget_ms

    def _judged(self, fit: Fit, others: Sequence[Fit]) -> tuple[FitSummary, Verdict]:
        summary = summarise(fit, others, self.stages)
        return summary, self._check.judge(summary, self.start.pose.distance_to(fit.pose))


def _is_on_peak(fit: Fit, pose: Pose) -> bool:
    return fit.metres_from(pose) <= SAME_PEAK_M
