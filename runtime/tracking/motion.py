"""An error-state Kalman filter for a vehicle that keeps its speed and its rate of turn, and for its sensors' errors."""

import math
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

import numpy as np

from edgepose.kernels.arrays import Floats, Ints
from edgepose.kernels.geometry.pose import Pose, Sigmas, rotation_from_vector

# The state: a `Pose.moved` step, its rate, and the errors of the vehicle's sensors.
POSITION, TURN, VELOCITY, SPIN = (slice(start, start + 3) for start in range(0, 12, 3))
POSE, RATES = slice(0, 6), slice(6, 12)
SPEED_SCALE, YAW_BIAS, GYRO_BIAS = 12, 13, slice(14, 17)
TRAVEL, PIVOT = slice(17, 19), 19  # The way it rolls, as slopes to the left and up; the origin's lead on the rear axle.
SIDESLIP, SIZE = 20, 21  # a slope to the left that comes and goes, in standard deviations
# Then for each camera: the part of its fits' error that lasts, in standard deviations, and its mount's and stamps'.
LASTING, MOUNT, DELAY = slice(0, 6), slice(6, 12), 12
_CAMERA_SIZE = 13

# Standard deviations. Rates are along and about the map's axes, of which z is up, in m/s and rad/s.
_ANY_POSE = np.array([30.0] * 3 + [0.3] * 3)
_FIRST_RATE = np.array([15.0, 15.0, 1.0, 0.1, 0.1, 0.3])
_FIRST_ROLLING = np.array([15.0, 2.0, 1.0])  # along the vehicle's axes; wide enough for a mount that is 10 degrees off
_RATE_DRIFT = np.array([2.0, 2.0, 0.4, 0.08, 0.08, 0.12])  # growth over one second
_FELT_DRIFT, _ROLLED_DRIFT = 0.5, 0.8  # of the speed, while an accelerometer or the wheels tell how it changes
_FIRST_ERRORS = np.array([0.03, 0.01, 0.01, 0.01, 0.01, 0.05, 0.05, 1.0, 1.0])
_ERROR_DRIFT = np.array([1e-3, 2e-4, 2e-4, 2e-4, 2e-4, 5e-4, 5e-4, 1e-3, 0.0])
_AMONG_CAMERAS = np.array([0.0] * 6 + [0.02] * 3 + [np.radians(0.2)] * 3 + [0.005])  # of their mounts and delays
_LASTS_M, _LASTS_RAD, _LASTS_S = 8.0, 0.5, 30.0  # A fit's error is a Gauss-Markov process in each of these.
_SIDESLIP_S = 2.0
_PUSH_S = 0.2  # An acceleration that was felt is believed for this long, and the wheels are counted on.

_FLOW = np.pad(np.eye(6), ((0, SIZE - 6), (6, SIZE - 12)))


def _noise_terms(rate_drift: Floats) -> Floats:
    """The process noise, by power of the time step."""
    drift = np.diag(np.concatenate([np.zeros(6), rate_drift, _ERROR_DRIFT]) ** 2)
    return np.stack([drift, (_FLOW @ drift + drift @ _FLOW.T) / 2, _FLOW @ drift @ _FLOW.T / 3], -1)


_NOISE, _FELT_NOISE, _ROLLED_NOISE = (
    _noise_terms(_RATE_DRIFT.clip(max=most)) for most in (np.inf, _FELT_DRIFT, _ROLLED_DRIFT)
)


def of_camera(index: int) -> slice:
    """Its part of the state."""
    return slice(SIZE + _CAMERA_SIZE * index, SIZE + _CAMERA_SIZE * (index + 1))


@cache
def _lasting_and_fixed(size: int) -> tuple[Ints, Ints]:
    """Where a state of this size has the cameras' lasting errors, and where their calibration."""
    places = np.arange(SIZE, size).reshape(-1, _CAMERA_SIZE)
    return places[:, LASTING].ravel(), places[:, MOUNT.start :].ravel()


@dataclass(frozen=True)
class Motion:
    stamp: float
    pose: Pose  # map_from_vehicle
    state: Floats  # Its first six are zero, because `pose` holds them.
    state_covariance: Floats
    acceleration: Floats = field(default_factory=lambda: np.zeros(3))
    felt_at: float = -np.inf
    rolled_at: float = -np.inf  # of the last wheel speed

    @staticmethod
    def unknown(cameras: int) -> "Motion":
        """Cameras show only how they differ from each other, so their corrections have a mean of zero. What they have
        in common is estimated apart."""
        covariance = np.diag(
            np.concatenate([_ANY_POSE, _FIRST_RATE, _FIRST_ERRORS, np.zeros(_CAMERA_SIZE * cameras)]) ** 2
        )
        covariance[SIZE:, SIZE:] = np.kron(np.eye(cameras) - 1 / cameras, np.diag(_AMONG_CAMERAS**2))
        lasting = _lasting_and_fixed(len(covariance))[0]
        covariance[lasting, lasting] = 1
        return Motion(-math.inf, Pose.identity(), np.zeros(len(covariance)), covariance)

    def restarted(self, stamp: float, near: Pose) -> "Motion":
        """It keeps only what it has learnt of the cameras' mounts and stamps."""
        new, fixed = Motion.unknown((len(self.state) - SIZE) // _CAMERA_SIZE), _lasting_and_fixed(len(self.state))[1]
        new.state[fixed] = self.state[fixed]
        new.state_covariance[np.ix_(fixed, fixed)] = self.state_covariance[np.ix_(fixed, fixed)]
        return replace(new, stamp=stamp, pose=near)

    def loosened(self, part: slice, sigmas: Floats) -> "Motion":
        """With nothing known of a part of the state but these standard deviations."""
        covariance = self.state_covariance.copy()
        covariance[part], covariance[:, part] = 0, 0
        covariance[part, part] = np.diag(sigmas**2)
        return replace(self, state_covariance=covariance)

    def rolling(self) -> "Motion":
        """At a start, of a vehicle whose axes are known. It goes where it points, so fits that are a stripe further
        aside in each frame cannot pass for a speed."""
        covariance, axes = self.state_covariance.copy(), self.pose.rotation
        covariance[VELOCITY, VELOCITY] = axes * _FIRST_ROLLING**2 @ axes.T
        return replace(self, state_covariance=covariance)

    def unplaced(self) -> "Motion":
        """The next fit then sets its position, and teaches it no velocity."""
        return self.loosened(POSITION, _ANY_POSE[POSITION])

    @property
    def covariance(self) -> Floats:
        return self.state_covariance[POSE, POSE]

    @cached_property
    def sigmas(self) -> Sigmas:
        return Sigmas.of(self.covariance)

    @property
    def speed_mps(self) -> float:
        return math.hypot(*self.state[VELOCITY].tolist())

    @property
    def speed_sigma_mps(self) -> float:
        """Along the less certain of the map's x and y."""
        return math.sqrt(self.state_covariance.diagonal()[VELOCITY][:2].max())

    def predicted(self, stamp: float) -> "Motion":
        if stamp == self.stamp:
            return self
        dt, state = stamp - self.stamp, self.state.copy()
        pushed_s = min(dt, self.felt_at + _PUSH_S - self.stamp)
        if pushed_s > 0:
            state[VELOCITY] += pushed_s * self.acceleration
            velocity = state[VELOCITY] - pushed_s**2 / (2 * dt) * self.acceleration
        else:
            half_turn = rotation_from_vector([0, 0, state[SPIN][2] * dt / 2])  # A vehicle goes where it points.
            velocity = half_turn @ state[VELOCITY]
            state[VELOCITY] = half_turn @ velocity
        lasting, kept = _lasting_and_fixed(len(state))[0], np.ones(len(state))
        share = math.exp(-dt * (self.speed_mps / _LASTS_M + abs(state[SPIN][2]) / _LASTS_RAD + 1 / _LASTS_S))
        kept[lasting], kept[SIDESLIP] = share, math.exp(-dt / _SIDESLIP_S)
        covariance = self.state_covariance * kept
        covariance *= kept[:, None]
        covariance.flat[:: len(state) + 1] += 1 - kept**2
        covariance[POSE] += dt * covariance[RATES]
        covariance[:, POSE] += dt * covariance[:, RATES]
        noise = _FELT_NOISE if pushed_s == dt else _ROLLED_NOISE if stamp <= self.rolled_at + _PUSH_S else _NOISE
        covariance[:SIZE, :SIZE] += noise @ (dt, dt**2, dt**3)
        pose = self.pose.moved(dt * np.concatenate([velocity, state[SPIN]]))
        return Motion(stamp, pose, kept * state, covariance, self.acceleration, self.felt_at, self.rolled_at)

    def updated(self, residual: Floats, jacobian: Floats, noise: Floats, max_nis: float = np.inf) -> "Motion":
        """By a measurement that is `residual` more than expected. An outlier changes nothing.

        The Jacobian may end early, where the rest of it is zero. NIS is the normalised innovation squared.
        """
        used = jacobian.shape[1]
        shared = jacobian @ self.state_covariance[:used]
        weight = np.linalg.inv(shared[:, :used] @ jacobian.T + noise)
        if not residual @ weight @ residual <= max_nis:
            return self
        gain = shared.T @ weight
        state, covariance = self.state + gain @ residual, self.state_covariance - gain @ shared
        moved = self.pose.moved(state[POSE])
        state[POSE] = 0
        # Without this, rounding errors in the rotation would add up for ever.
        pose = Pose(1.5 * moved.rotation - 0.5 * moved.rotation @ moved.rotation.T @ moved.rotation, moved.position)
        return Motion(
            self.stamp, pose, state, (covariance + covariance.T) / 2, self.acceleration, self.felt_at, self.rolled_at
        )
