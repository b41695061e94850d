"""From a rough pose to a measured one, coarse to fine."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from edgepose.kernels.arrays import Bools, Floats, Ints
from edgepose.kernels.geometry.pose import Pose, Prior
from edgepose.kernels.geometry.ransac import solve_pose
from edgepose.kernels.pair.ray_fit import GLOBAL_SHUTTER, INLIER, ROLLING_SHUTTER, RayFit, ViewState, fit_rays
from edgepose.runtime.estimators.pair.matching import Matches, MatchPass, find_landmarks
from edgepose.runtime.estimators.pair.picture import Picture
from edgepose.runtime.estimators.pair.source import Source
from edgepose.runtime.estimators.pair.support import log_likelihoods, weigh
from edgepose.runtime.integrity.pair import FitSummary, Support, covariance_parts, features_of

_ANNEALING, _REFINING, _SETTLING = np.array([6.0, 4, 2.5, 1.5, 1, 1, 1]), np.array([3, 1.7, 1, 1, 1]), np.ones(4)
_NOISE_SCALES = np.array([1, 1.4, 2, 2.8])  # Sliding highlights or a poor calibration add to the matches' own errors.
_RANSAC_PX, _RANSAC_DRAWS = 2.0, 300  # the threshold is in pixels of the pass's level
_PRIOR_RAD, _PRIOR_SHARE = np.radians(35), 0.6  # of the landmarks' usual range
_LEAST_INLIERS = 7
_STIFF, _LOOSE = 0.3, 2.0  # factors on the standard deviations of guessed ranges
_STRAINED = 0.7  # the mean square of their errors, over which the guess may be worse than was told
_MOST = 0.8  # of the matches: if a fit explains so many, no other start is tried
_HINT_OF_READOUT, _PROOF_OF_READOUT = 15.0, 60.0  # chi-squares of sightings that are taken to be independent
_LEAST_READOUT_RAD = np.radians(1.5)  # A hand-held keyframe is bent about so much too, so a smaller one is no gain.


@dataclass(frozen=True)
class Alignment:
    matches: Matches
    fit: RayFit
    noise_scale: float
    start: Pose  # from which its landmarks were looked for

    @property
    def pose(self) -> Pose:
        return self.fit.world_from_camera

    @property
    def is_rolling(self) -> bool:
        """Whether the camera was found to turn during the readout."""
        return self.fit.free is ROLLING_SHUTTER

    @property
    def may_hide_readout(self) -> bool:
        """No such turn was found, but guessed ranges could pass one off as a shift."""
        return not self.is_rolling and self.matches.is_guessed

    @cached_property
    def inliers(self) -> Bools:
        return self.fit.chi_squares < INLIER

    @cached_property
    def usual_range_m(self) -> float:
        ranges_m = np.sort(self.matches.rays.ranges_m[self.inliers])
        return float(ranges_m[len(ranges_m) // 2]) if len(ranges_m) else 1.0

    def angle_to(self, pose: Pose) -> float:
        """The turn, or the shift as the landmarks see it, whichever is more."""
        return max(_turn_between(self.pose, pose), math.dist(self.pose.position, pose.position) / self.usual_range_m)

    @cached_property
    def log_likelihoods(self) -> Floats:
        return log_likelihoods(self.matches, self.fit, self.noise_scale, np.array([self.noise_scale]))[0]

    @cached_property
    def log_likelihood(self) -> float:
        return float(self.log_likelihoods.sum())

    @cached_property
    def support(self) -> Support:
        return weigh(self.matches, self.log_likelihoods, self.inliers)

    @cached_property
    def summary(self) -> FitSummary:
        fit, keyframe, released = self.fit, self.matches.source.keyframe, self.fit.released
        return FitSummary(
            support=self.support,
            level=self.matches.match_pass.level,
            noise_scale=self.noise_scale,
            covariance=fit.covariance,
            turn_information=fit.normal[3:6, 3:6],
            last_step_rad=self.angle_to(self.start),
            baseline_m=self.pose.position - keyframe.world_from_camera.position,
            turn_rad=_turn_between(keyframe.world_from_camera, self.pose),
            range_m=self.usual_range_m,
            log_scale_sigma=keyframe.log_scale_sigma,
            guessed_share=int(np.count_nonzero(self.matches.guessed & self.inliers)) / max(self.support.inliers, 1),
            readout_rad=self.fit.readout_rad,
            readout_step=(released[:6].reshape(2, 3) @ self.pose.rotation.T).ravel(),
        )

    @cached_property
    def features(self) -> dict[str, float]:
        return features_of(self.summary)

    @cached_property
    def risk(self) -> float:
        return self.matches.picture.decision.risk(self.features)

    @cached_property
    def covariance(self) -> Floats:
        return self.matches.picture.decision.covariance(self.features, covariance_parts(self.summary))

    @property
    def is_accepted(self) -> bool:
        return self.risk <= self.matches.picture.decision.max_risk

    @property
    def is_plausible(self) -> bool:
        return self.risk < 0.5

    @property
    def rank(self) -> tuple[bool, float]:
        return self.is_accepted, self.support.breadth if self.is_accepted else -self.risk

    def found_ranges_m(self, before_m: Floats) -> Floats:
        """Of all landmarks: its own for an inlier, and else `before_m`, or the guess as the fit bent it."""
        marks = self.matches.source.marks
        bent_m = marks.ranges_m * np.exp(-(marks.shapes @ self.fit.state.shape))
        ranges_m = bent_m if before_m is marks.ranges_m else before_m.copy()
        ranges_m[self.matches.numbers[self.inliers]] = self.fit.ranges_m[self.inliers]
        return ranges_m


def align(source: Source, picture: Picture, start: "Pose | Alignment", passes: Sequence[MatchPass]) -> Alignment | None:
    """The last pass's, or None if a pass finds too little. A blurred picture may be judged one pass earlier."""
    done = list[Alignment]()
    view, ranges_m = (start.fit.state if isinstance(start, Alignment) else ViewState(start)), source.marks.ranges_m
    if isinstance(start, Alignment):
        ranges_m = start.found_ranges_m(ranges_m)
    for match_pass in passes:
        if done:
            view, ranges_m = done[-1].fit.state, done[-1].found_ranges_m(ranges_m)
        matches = find_landmarks(match_pass, source, ranges_m, picture, view)
        if len(matches.numbers) < _LEAST_INLIERS:
            break
        alignment = fit_matches(matches, view, is_rough=not done)
        if np.count_nonzero(alignment.inliers) < max(_LEAST_INLIERS, match_pass.least_share * len(matches.sought)):
            break
        done.append(alignment)
    if len(done) == len(passes) and (len(done) == 1 or done[-1].is_accepted):
        return done[-1]
    return max(done[max(len(passes) - 2, 0) :], key=lambda each: each.rank, default=None)


def fit_matches(matches: Matches, start: ViewState, is_rough: bool = False) -> Alignment:
    """With a turn during the readout only if the matches prove one, since fitting it loosens the pose."""

    def fitted(view: ViewState, noise_scales: Floats, free: Ints, these: Matches | None = None) -> Alignment:
        these = these or matches
        fit = fit_rays(these.rays, these.sightings, these.times, view, noise_scales, free)
        return Alignment(these, fit, float(noise_scales[-1]), start.world_from_camera)

    def likelier(*alignments: Alignment) -> Alignment:
        return max(alignments, key=lambda each: each.log_likelihood)

    schedule = _ANNEALING if is_rough else _REFINING
    best = fitted(start, schedule, ROLLING_SHUTTER if start.readout.any() else GLOBAL_SHUTTER)
    is_poor = np.count_nonzero(best.inliers) < _MOST * len(best.inliers)
    if is_rough and is_poor and (drawn := _drawn_pose(matches, start.world_from_camera)):
        best = likelier(best, fitted(ViewState(drawn), _ANNEALING, GLOBAL_SHUTTER))
    given, is_guessed = matches, matches.is_guessed
    if is_guessed and np.mean(best.fit.range_errors**2) > _STRAINED:
        best = likelier(best, fitted(ViewState(best.pose), schedule, GLOBAL_SHUTTER, _doubted(matches, _LOOSE)))
        matches = best.matches
    if best.is_rolling or (is_rough and is_poor) or _hints_at_readout(best.fit):
        rolling = best if best.is_rolling else fitted(best.fit.state, schedule, ROLLING_SHUTTER)
        if is_guessed:  # Guessed ranges bend to hide the turn, which makes a false minimum.
            unbent = fitted(ViewState(best.pose), _ANNEALING[:4], ROLLING_SHUTTER, _doubted(given, _STIFF))
            rolling = likelier(rolling, fitted(unbent.fit.state, _REFINING, ROLLING_SHUTTER))
        best = likelier(best, rolling) if _proves_readout(rolling.fit) else best
    noise_scale = _NOISE_SCALES[log_likelihoods(matches, best.fit, 1.0, _NOISE_SCALES).sum(axis=1).argmax()]
    if noise_scale > 1:
        best = fitted(best.fit.state, noise_scale * _SETTLING, best.fit.free)
    if best.is_rolling and not _proves_readout(best.fit):
        best = fitted(replace(best.fit.state, readout=np.zeros(3)), noise_scale * _REFINING, GLOBAL_SHUTTER)
    return best


def _doubted(matches: Matches, factor: float) -> Matches:
    rays = matches.rays
    return replace(
        matches, rays=replace(rays, log_range_sigmas=factor * rays.log_range_sigmas, shapes=factor * rays.shapes)
    )


def _hints_at_readout(fit: RayFit) -> bool:
    """A robust fit's first step falls far short."""
    return fit.readout_chi_square > _HINT_OF_READOUT and math.hypot(*fit.released[6:9]) > _LEAST_READOUT_RAD / 5


def _proves_readout(fit: RayFit) -> bool:
    return fit.readout_chi_square > _PROOF_OF_READOUT and fit.readout_rad > _LEAST_READOUT_RAD


def _turn_between(first: Pose, second: Pose) -> float:
    return math.acos(min(max(float(np.vdot(first.rotation, second.rotation)) / 2 - 0.5, -1.0), 1.0))


def _drawn_pose(matches: Matches, start: Pose) -> Pose | None:
    prior = Prior(start, _PRIOR_SHARE * float(np.median(matches.rays.ranges_m)), _PRIOR_RAD)
    threshold = _RANSAC_PX * 2**matches.match_pass.level / matches.picture.camera.fx
    drawn = solve_pose(matches.sightings[:, 0], matches.rays.points, threshold, prior, 0.999, _RANSAC_DRAWS)
    return drawn.world_from_camera if drawn else None
