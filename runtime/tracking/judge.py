"""Decides what a result means for the track, and whether it may be published."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from edgepose.kernels.arrays import Floats
from edgepose.kernels.geometry.pose import Sigmas
from edgepose.runtime.estimators.lidar.basins import CONFIRM_BASIN
from edgepose.runtime.estimators.request import Origin, Request, Result, Start
from edgepose.runtime.integrity.estimate import Evidence
from edgepose.runtime.integrity.lidar import MAX_JUMP_M
from edgepose.runtime.integrity.sensors import IMU
from edgepose.runtime.integrity.status import Reason
from edgepose.runtime.tracking.belief import Belief
from edgepose.runtime.tracking.calibration.calibrator import Knock
from edgepose.runtime.tracking.calibration.lens import unbiased
from edgepose.runtime.tracking.doubts import of_unproven_aids
from edgepose.runtime.tracking.motion import TURN, Motion
from edgepose.runtime.tracking.searches import carry, propose, track_through
from edgepose.runtime.tracking.sighting import MAX_NIS, UNUSUAL_NIS, Sighting
from edgepose.runtime.tracking.track import MAX_REFUSALS, WITNESS_S

_FAR_M = 0.7  # An unusual fit that is further from the prediction may be on another peak.
_KNOCK_RAD = np.radians(1.0)
_HEARING_S = 0.5  # for a rig's other cameras to object to a new track
_ANOTHER_VIEW_M = 3.0
_LOOSE = np.diag(np.array([5.0] * 3 + [0.2] * 3) ** -2)  # information, for what a partial fit leaves open


class Judge:
    def __init__(self, belief: Belief) -> None:
        self._belief = belief
        self._refusals: dict[str, Reason | None] = {}  # each camera's last, while no pose has been found since

    def update(self, camera: str, request: Request, result: Result) -> Sighting | Reason:
        """What may be published, or why nothing may."""
        belief, estimate, stamp = self._belief, result.estimate, request.stamp
        if belief.track.history.begins_after(stamp):  # Another camera's later frame has started the track.
            return estimate.reason or Reason.UNCONFIRMED
        expected = belief.expected(stamp)
        if result.thumbnail and self._is_frozen(camera, stamp, result.thumbnail, expected):
            belief.candidates.pop(camera, None)
            belief.cameras[camera].refused(stamp, Reason.FROZEN_IMAGE, others_see=False)
            return Reason.FROZEN_IMAGE
        if result.best_focal_scale and request.optics:
            lenses = belief.calibrator.lenses
            lenses[camera] = lenses[camera].tested(request.optics.focal_scale, result.best_focal_scale)
        if estimate.pose is None or estimate.covariance is None:
            return self._refuse(camera, request, result, expected)
        if request.from_scratch:  # Keyframes may look alike or be in another frame, so the map has to confirm it.
            propose(belief, camera, stamp, estimate.pose, estimate.covariance)
            return Reason.UNCONFIRMED
        sighting, lens = belief.calibrator.sighting(camera, request, estimate.pose, estimate.covariance, result.optics)
        step, nis = sighting.innovation(expected) if expected else (np.zeros(6), math.inf)
        has_jolted = expected and belief.sensors.check.trusts(IMU) and self._is_turned(step, expected)
        is_near = nis <= (UNUSUAL_NIS if has_jolted or math.hypot(*step[:3]) > _FAR_M else MAX_NIS)
        reason = self._accept(
            camera, request, request.starts[result.tried - 1], sighting, expected, nis if is_near else None
        )
        if reason is not Reason.OUTLIER:
            belief.calibrator.lenses[camera] = lens
        belief.sightings[camera] = sighting
        belief.candidates.pop(camera, None)
        self._refusals[camera] = reason if reason is Reason.OUTLIER else None
        if reason or expected is None or nis <= UNUSUAL_NIS or belief.track.fits == 1:
            return reason or sighting
        return replace(sighting, covariance=sighting.covariance + np.outer(step, step))  # Either may be off by that.

    def _accept(
        self,
        camera: str,
        request: Request,
        start: Start,
        sighting: Sighting,
        expected: Motion | None,
        nis: float | None,
    ) -> Reason | None:
        """There is no `nis` if the fit does not agree with the track."""
        belief, track, own = self._belief, self._belief.track, self._belief.cameras[camera]
        if expected and nis is not None:
            own.agreed()
            if own.is_relearning:
                track.history.add(sighting)
                return Reason.OUTLIER
            track.add(camera, sighting)
            track.confirmed = track.confirmed or self._is_confirmed(camera, sighting, expected, nis)
            if track.confirmed:
                belief.candidates.clear()
            return None if track.confirmed else Reason.UNCONFIRMED
        is_held = expected and (track.is_followed(camera, expected) or self._may_be_knock(camera, sighting, expected))
        if expected and is_held and self._outlasts(camera, sighting, expected):
            return Reason.OUTLIER
        own.agreed()
        candidate = belief.candidates.get(camera) if start.origin is Origin.HYPOTHESES else None
        given = (each.pose for each in request.starts if each.origin is Origin.GUESS)
        is_guessed = any(guess.distance_to(sighting.map_from_camera)[0] <= MAX_JUMP_M for guess in given)
        belief.track = track = track_through(belief, camera, start, sighting)
        track.count(camera, sighting.stamp)
        track.is_vouched_for = not belief.vehicle.is_rig and (
            is_guessed or bool(candidate and candidate.is_relocalised)
        )
        return None if track.is_vouched_for else Reason.UNCONFIRMED

    def _is_confirmed(self, camera: str, sighting: Sighting, expected: Motion, nis: float) -> bool:
        """Of many guesses one may match by chance, so a new track has to pass a test that it could fail: a narrow
        prediction. Without a speed, only the third fit has one."""
        belief, track, stamp = self._belief, self._belief.track, sighting.stamp
        if track.is_vouched_for:
            return True
        sigma_m = Sigmas.of(sighting.mounting.expected(expected)[1]).position_m
        is_narrow = track.fits > 2 or 3 * sigma_m <= CONFIRM_BASIN.radius_m
        if not (is_narrow and nis <= UNUSUAL_NIS and track.first):
            return False
        if len(track.agreed_at) > 1:
            return True
        others = [name for name, check in belief.cameras.items() if name != camera and not check.fault]
        if others and stamp < track.first.stamp + _HEARING_S:
            return False
        if any(name in others and last.stamp >= stamp - WITNESS_S for name, last in belief.sightings.items()):
            return False  # One camera's word against another's.
        has_moved = math.dist(expected.pose.position, track.first.pose.position) >= _ANOTHER_VIEW_M
        return has_moved or not belief.sensors.check.contradicts(stamp, expected.pose, expected.speed_mps)

    def _outlasts(self, camera: str, sighting: Sighting, expected: Motion) -> bool:
        """Whether the track stands against a verified fit elsewhere. The camera is to blame if two others are against
        it, or if one is and this one has jumped."""
        track, stamp = self._belief.track, sighting.stamp
        witnesses = track.witnesses(camera, stamp)
        track.refusals[camera] += 1
        if len(witnesses) > 1 or (witnesses and camera in track.agreed_at):
            if self._belief.cameras[camera].outvoted():
                self._knock(camera, stamp)
            return True
        track.disputes.append(sighting.innovation(expected)[0])
        if self._may_be_knock(camera, sighting, expected) and self._is_knock():
            self._knock(camera, stamp)
            track.history.add(sighting)
            track.disputes, track.refusals[camera] = [], 0
            return True
        return not witnesses or track.refusals[camera] < MAX_REFUSALS

    def _may_be_knock(self, camera: str, sighting: Sighting, expected: Motion) -> bool:
        """A lone camera has turned on the spot. A large turn is first refused, and then found by a search, so this
        holds whether or not the track is still followed."""
        vehicle, track = self._belief.vehicle, self._belief.track
        if vehicle.is_rig or not (vehicle.cameras[camera].mount and track.confirmed):
            return False
        step, is_recent = sighting.innovation(expected)[0], sighting.stamp <= track.measured_at + WITNESS_S
        is_turned = math.hypot(*step[:3]) < _FAR_M and self._is_turned(step, expected)
        return is_turned and is_recent and len(track.disputes) <= MAX_REFUSALS

    def _is_turned(self, step: Floats, expected: Motion) -> bool:
        """From the prediction, by more than a gyro that may have the wrong axes could have misled that."""
        if (turn_rad := math.hypot(*step[TURN])) <= _KNOCK_RAD:
            return False
        doubt = of_unproven_aids(self._belief.sensors.check, self._belief.calibrator.learnt, expected)
        return turn_rad > _KNOCK_RAD + 2 * math.sqrt(doubt[TURN, TURN].max())

    def _is_knock(self) -> bool:
        """It turned at once, and stays so. A vehicle cannot, and a gyro's error would grow."""
        disputes = self._belief.track.disputes
        if len(disputes) < MAX_REFUSALS:
            return False
        first, second = disputes[-MAX_REFUSALS:]
        return bool(np.linalg.norm(first[3:]) > 3 * np.linalg.norm(second[3:] - first[3:]))

    def _knock(self, camera: str, stamp: float) -> None:
        belief = self._belief
        belief.cameras[camera].relearn()
        belief.track.history.add(Knock(stamp, belief.calibrator.mountings[camera].index, belief.vehicle.is_rig))

    def _refuse(self, camera: str, request: Request, result: Result, expected: Motion | None) -> Reason:
        belief, reason, stamp = self._belief, result.estimate.reason or Reason.NO_MATCH, request.stamp
        tried, track = request.starts[: result.tried], belief.track
        others_see = track.confirmed and bool(track.witnesses(camera, stamp, MAX_REFUSALS))
        track.refusals[camera] += 1
        if expected and belief.vehicle.is_rig and self._holds(camera, request, result, expected):
            belief.cameras[camera].agreed()
        else:
            evidence = result.estimate.evidence
            ratio = evidence.kept_promise if isinstance(evidence, Evidence) else 0.0
            belief.cameras[camera].refused(stamp, reason, others_see, ratio)
        if expected and result.optics and request.optics:  # A wrong focal length may be why it was refused.
            belief.calibrator.lenses[camera] = belief.calibrator.lenses[camera].taught(
                unbiased(result.optics, request.optics), expected.pose.position
            )
        if result.hypotheses and not others_see:
            reason = carry(belief, camera, stamp, tried[-1], result.hypotheses, reason)
        elif any(start.origin is Origin.HYPOTHESES for start in tried):
            belief.candidates.pop(camera, None)
        if reason is not Reason.UNCONFIRMED:
            self._refusals[camera] = reason
        # A coarse stage always finds something, which is no news.
        return reason if result.hypotheses and result.hypotheses.is_plausible else self._refusals.get(camera) or reason

    def _holds(self, camera: str, request: Request, result: Result, expected: Motion) -> bool:
        """A view of a kerb or a wall still says how far away that is. It steadies a track, but keeps none alive."""
        belief, partial_fit = self._belief, result.partial
        if partial_fit is None or not belief.track.confirmed or belief.cameras[camera].is_relearning:
            return False
        covariance = np.linalg.inv(partial_fit.information + _LOOSE)
        sighting = belief.calibrator.sighting(camera, request, partial_fit.pose, covariance, result.optics)[0]
        if not sighting.nis(expected) <= UNUSUAL_NIS:
            return False
        belief.track.history.add(sighting)
        return True

    def _is_frozen(self, camera: str, stamp: float, thumbnail: bytes, expected: Motion | None) -> bool:
        belief, track = self._belief, self._belief.track
        tracked_mps = expected.speed_mps if expected and track.confirmed else 0.0
        has_moved_on = any(not belief.cameras[name].stillness.is_still for name in track.witnesses(camera, stamp))
        is_seen = has_moved_on and tracked_mps > 3 * (expected.speed_sigma_mps if expected else 0)
        witnessed_mps = tracked_mps if is_seen else belief.sensors.check.wheel_speed(stamp)
        gnss_mps = partial(belief.initialiser.least_speed, stamp) if belief.trusts_fixes else lambda: 0.0
        return belief.cameras[camera].stillness.is_frozen(stamp, thumbnail, tracked_mps, witnessed_mps, gnss_mps)
