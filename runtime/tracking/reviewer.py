"""Once a frame has its answer, tests the sensors against its fit, and learns the calibration from it."""

from collections import deque

from edgepose.kernels.geometry.pose import Pose
from edgepose.runtime.tracking.belief import Belief
from edgepose.runtime.tracking.sighting import MAX_NIS, Sighting
from edgepose.runtime.tracking.track import Track

_REDONE_S = 0.7  # of fits, from which a track is made again when a sensor has misled it


class Reviewer:
    def __init__(self, belief: Belief) -> None:
        self._belief = belief
        self._verified: deque[tuple[str, Sighting]] = deque(maxlen=32)

    def review(self, camera: str, stamp: float) -> None:
        """Tests the sensors against a verified fit, even an outlier: a sensor that has misled the filter makes those.
        A picture that stands still may have frozen, so it blames none unless the wheels stand too."""
        belief, sighting = self._belief, self._belief.sightings.get(camera)
        check, own, calibrator = belief.sensors.check, belief.cameras[camera], belief.calibrator
        if sighting is None or sighting.stamp != stamp or own.is_relearning:
            return
        pose = sighting.map_from_camera @ sighting.mounting.mount_in(calibrator.learnt).inverse()
        self._verified.append((camera, sighting))
        if not own.stillness.is_still or check.is_at_rest(stamp):
            known = check.left_out
            check.add_pose(camera, stamp, pose)
            for reading in belief.sensors.borne_out():
                belief.track.history.add(reading)
            if belief.track.confirmed:
                check.test_fix(stamp, pose)
            if check.left_out - known:
                self._redo(stamp, pose)
        if belief.track.confirmed:
            self._calibrate(camera, sighting, pose)

    def _calibrate(self, camera: str, sighting: Sighting, vehicle: Pose) -> None:
        """A lone camera's outliers go to the clock too, as a jump in its stamps makes those."""
        belief, own, calibrator = self._belief, self._belief.cameras[camera], self._belief.calibrator
        track, stamp = belief.track, sighting.stamp
        has_agreed, motion = track.agreed_at.get(camera) == stamp, track.history.at(stamp)
        if motion is None or (belief.vehicle.is_rig and not has_agreed):
            return
        if has_agreed:
            calibrator.learnt = motion
            belief.initialiser.found(stamp, motion.pose)
            own.misalignment = calibrator.misalignment(camera)
        if not (belief.vehicle.is_rig and own.fault):
            exposed_at = stamp - (belief.vehicle.cameras[camera].time_offset_s or 0.0)
            calibrator.clock.add(camera, exposed_at, vehicle, sighting.covariance)
        if revision := calibrator.revised(motion):
            track.history.add(revision)

    def _redo(self, stamp: float, pose: Pose) -> None:
        """The filter has believed a faulty sensor until now, so it is made again from the last fits alone."""
        belief, recent = self._belief, sorted(self._verified, key=lambda each: each[1].stamp)
        (camera, first), *rest = (each for each in recent if each[1].stamp >= stamp - _REDONE_S)
        track = Track().branched(first.started(belief.calibrator.learnt))
        track.count(camera, first.stamp)
        for camera, sighting in rest:
            if (motion := track.history.at(sighting.stamp)) and sighting.nis(motion) <= MAX_NIS:
                track.add(camera, sighting)
        is_disputed = belief.vehicle.is_rig or belief.sensors.check.contradicts(stamp, pose, 0.0)
        track.confirmed = track.fits > 2 and (belief.track.confirmed or not is_disputed)
        belief.track = track
