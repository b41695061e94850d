"""All that the tracker knows. The planner reads it, and the judge changes it."""

from edgepose.kernels.geometry.pose import Pose
from edgepose.runtime.integrity.cameras import CameraCheck
from edgepose.runtime.integrity.sensors import GNSS
from edgepose.runtime.tracking.calibration.calibrator import Calibrator
from edgepose.runtime.tracking.candidate import KNOWN_SPEED_MPS, Candidate
from edgepose.runtime.tracking.initialiser import Initialiser
from edgepose.runtime.tracking.motion import Motion
from edgepose.runtime.tracking.readings import VelocityReading, informed
from edgepose.runtime.tracking.sensors import Sensors
from edgepose.runtime.tracking.sighting import Sighting
from edgepose.runtime.tracking.track import MAX_REFUSALS, Track
from edgepose.runtime.tracking.vehicle import Vehicle

_UNTESTED_SIGMA_MPS = 1.2 * KNOWN_SPEED_MPS


class Belief:
    def __init__(self, vehicle: Vehicle, last_pose: Pose | None) -> None:
        self.vehicle, self.track = vehicle, Track()
        self.candidates: dict[str, Candidate] = {}  # each camera's unfinished search
        self.sightings: dict[str, Sighting] = {}  # each camera's last verified fit
        self.sensors, self.initialiser = Sensors(vehicle), Initialiser(last_pose)
        self.cameras = {name: CameraCheck() for name in vehicle.cameras}
        self.calibrator = Calibrator(vehicle, self.sensors.check)

    @property
    def tracks(self) -> list[Track]:
        return [self.track, *(candidate.track for candidate in self.candidates.values())]

    @property
    def trusts_fixes(self) -> bool:
        return self.sensors.check.trusts(GNSS)

    def expected(self, stamp: float) -> Motion | None:
        """One pose says nothing of the rates, but the hints since then do."""
        motion = self.track.at(stamp)
        return self.hinted(motion) if motion and not self.track.confirmed else motion

    def hinted(self, motion: Motion) -> Motion:
        """With no fixes, untested wheels say where to look first. That is too vague to confirm a track, and it ends
        once two looks have found nothing."""
        rates = self.initialiser.rates(motion.stamp) if self.trusts_fixes else []
        speed_mps = self.sensors.check.untested_speed(motion.stamp)
        if not rates and speed_mps is not None and self.track.refusals.total() < MAX_REFUSALS:
            rates = [VelocityReading(motion.stamp, speed_mps * motion.pose.rotation[:2, 0], _UNTESTED_SIGMA_MPS)]
        return informed(motion, rates)
