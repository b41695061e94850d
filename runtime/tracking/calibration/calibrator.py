"""Holds each camera's calibration, which outlives any track, and applies it to requests and to fits."""

import math
from dataclasses import dataclass, replace

import numpy as np

from edgepose.kernels.arrays import Floats
from edgepose.kernels.geometry.pose import Pose, covariance_at, rotation_from_vector
from edgepose.runtime.estimators.request import Optics, OpticsEvidence, Request
from edgepose.runtime.integrity.sensors import CrossCheck
from edgepose.runtime.tracking.calibration.clock import Clock
from edgepose.runtime.tracking.calibration.lens import Lens, unbiased
from edgepose.runtime.tracking.calibration.prior import Prior
from edgepose.runtime.tracking.motion import DELAY, MOUNT, RATES, SPIN, TRAVEL, TURN, VELOCITY, Motion, of_camera
from edgepose.runtime.tracking.sighting import Mounting, Sighting
from edgepose.runtime.tracking.vehicle import Vehicle

# A lone camera's yaw and pitch, from the way that the vehicle rolls. The floor is a vehicle's own crab and squat.
_AIM = Prior(usual=[1e-3] * 2, faulty=[0.05] * 2, floor=[0.007, 0.01], chance=0.05)
_KNOWN_TRAVEL = 0.014
_KNOCK = np.array([0.03] * 3 + [np.radians(5.0)] * 3 + [0.1])  # standard deviations of its mount and its delay
_FAR_RAD, _FAR_S = np.radians(1.5), 0.04  # A camera that is further from its calibration needs a workshop.
_MIN_SHIFT_S, _MIN_TURN_RAD = 5e-4, 2e-4


@dataclass(frozen=True)
class Calibration:
    """Of one camera: what was configured, with what has been learnt. Each sigma is a standard deviation."""

    focal_scale: float  # the true focal lengths over those of its calibration file
    focal_sigma: float
    mount: Pose | None
    mount_sigma_rad: float
    time_offset_s: float  # by which its stamps are late
    time_offset_sigma_s: float
    is_time_offset_known: bool  # It is given, or odometry or an IMU has shown it in a change of speed or a turn.
    readout_s: float
    readout_sigma_s: float


@dataclass(frozen=True)
class Knock:
    """From here on, nothing is known of how a camera is turned, nor in a rig of how late it is."""

    stamp: float
    index: int
    is_in_rig: bool

    def applied(self, motion: Motion) -> Motion:
        own, sigmas = of_camera(self.index), _KNOCK if self.is_in_rig else _KNOCK * (0, 0, 0, 1, 1, 1, 0)
        return motion.loosened(slice(own.start + MOUNT.start, own.stop), sigmas)


@dataclass(frozen=True)
class Revision:
    """The cameras' poses now mean a later moment, or another frame on the vehicle. The filter follows suit."""

    stamp: float
    shift_s: float
    old_from_new: Pose
    slopes: Floats

    def applied(self, motion: Motion) -> Motion:
        state = motion.state.copy()
        state[TRAVEL] -= self.slopes
        return replace(motion, pose=motion.pose.moved(self.shift_s * state[RATES]) @ self.old_from_new, state=state)


class Calibrator:
    def __init__(self, vehicle: Vehicle, check: CrossCheck) -> None:
        self._vehicle, self.clock = vehicle, Clock(check, vehicle.is_timed)
        self.learnt = Motion.unknown(len(vehicle.cameras))  # the last confirmed one, for its mounts and delays
        self.lenses = {name: Lens(np.array([1.0, each.readout_s])) for name, each in vehicle.cameras.items()}
        self.mountings = {
            name: Mounting(index, each.vehicle_from_camera, each.time_offset_s or 0.0, each.mount is not None)
            for index, (name, each) in enumerate(vehicle.cameras.items())
        }
        self._offset_s, self._slopes, self._aim_variances = 0.0, np.zeros(2), np.zeros(2)

    def optics(self, camera: str, motion: Motion | None) -> Optics:
        rates = np.zeros(6)
        if motion:
            mount, spin = self.mountings[camera].vehicle_from_camera, motion.state[SPIN]
            velocity = motion.state[VELOCITY] + np.cross(spin, motion.pose.rotation @ mount.position)
            rates = (np.array([velocity, spin]) @ motion.pose.rotation @ mount.rotation).ravel()
        focal_scale, readout_s = self.lenses[camera].values.tolist()
        return Optics(focal_scale, readout_s, tuple(rates.tolist()))

    def sighting(
        self, camera: str, request: Request, pose: Pose, covariance: Floats, evidence: OpticsEvidence | None
    ) -> tuple[Sighting, Lens]:
        """The fit as it would be with the lens that it teaches, and wider by what is still not known of that."""
        lens = self.lenses[camera]
        if evidence and request.optics:
            evidence = unbiased(evidence, request.optics)
            lens, sensitivity = lens.taught(evidence, pose.position), evidence.sensitivity
            pose = pose.moved(sensitivity @ (lens.values - (request.optics.focal_scale, request.optics.readout_s)))
            covariance = covariance + sensitivity @ lens.covariance @ sensitivity.T
        return Sighting(request.stamp, self.mountings[camera], pose, covariance), lens

    def doubt(self, motion: Motion) -> Floats:
        """The covariance that a pose of the vehicle gets from what no camera can see: errors that they all share."""
        doubt = self.clock.variance * np.outer(motion.state[RATES], motion.state[RATES])
        if self._aim_variances.any():
            axes, aim = motion.pose.rotation[:, [2, 1]], np.zeros((6, 6))
            aim[TURN, TURN] = axes * self._aim_variances @ axes.T
            doubt += covariance_at(-motion.pose.rotation @ self._pivot, aim)
        return doubt

    def revised(self, motion: Motion) -> Revision | None:
        """Takes up what the clock and the filter have learnt."""
        slopes = self._aim(self.learnt) - self._slopes if self.learnt is motion else np.zeros(2)
        shift_s = self.clock.offset_s - self._offset_s
        if abs(shift_s) < _MIN_SHIFT_S and abs(slopes).max() < _MIN_TURN_RAD:
            return None
        self._offset_s, self._slopes = self.clock.offset_s, self._slopes + slopes
        turn = rotation_from_vector([0, -slopes[1], slopes[0]])
        old_from_new = Pose(turn, self._pivot - turn @ self._pivot)
        self.mountings = {
            name: replace(
                old, vehicle_from_camera=old_from_new.inverse() @ old.vehicle_from_camera, delay_s=old.delay_s + shift_s
            )
            for name, old in self.mountings.items()
        }
        return Revision(motion.stamp, shift_s, old_from_new, slopes)

    def misalignment(self, camera: str) -> str:
        """Of a camera against the rest of its rig, or since it was knocked, if that is large."""
        own = self.learnt.state[of_camera(self.mountings[camera].index)]
        if (turn_rad := math.hypot(*own[MOUNT][TURN])) > _FAR_RAD:
            return f"it has turned by {math.degrees(turn_rad):.1f} degrees on its mount"
        return f"its stamps are {1e3 * own[DELAY]:+.0f} ms off the other cameras'" if abs(own[DELAY]) > _FAR_S else ""

    def of(self, camera: str) -> Calibration:
        mounting, lens = self.mountings[camera], self.lenses[camera]
        variances = self.learnt.state_covariance.diagonal()[of_camera(mounting.index)]
        (focal_scale, readout_s), sigmas = lens.values.tolist(), np.sqrt(lens.covariance.diagonal()).tolist()
        return Calibration(
            focal_scale,
            sigmas[0],
            self._vehicle.cameras[camera].mount and mounting.mount_in(self.learnt),
            math.sqrt(variances[MOUNT][TURN].max() + self._aim_variances.max()),
            mounting.delay_in(self.learnt),
            math.sqrt(variances[DELAY] + self.clock.variance),
            self.clock.is_known,
            readout_s,
            sigmas[1],
        )

    @property
    def _pivot(self) -> Floats:
        return self.mountings[self._vehicle.first].vehicle_from_camera.position

    def _aim(self, motion: Motion) -> Floats:
        """A rig's cameras test each other's mounts. A lone one has only the wheels to go by."""
        variances = motion.state_covariance.diagonal()[TRAVEL]
        is_alone = not self._vehicle.is_rig and self._vehicle.cameras[self._vehicle.first].mount
        if not is_alone or variances.max() > _KNOWN_TRAVEL**2:
            return self._slopes
        slopes, covariance = _AIM.posterior(np.diag(1 / variances), (self._slopes + motion.state[TRAVEL]) / variances)
        self._aim_variances[:] = covariance.diagonal()
        return slopes
