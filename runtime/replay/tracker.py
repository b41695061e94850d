"""The vehicle's tracker, for a program that has its own images and waits for each answer."""

import math
from collections.abc import Mapping

from edgepose.errors import EdgeposeError
from edgepose.kernels.arrays import Image
from edgepose.kernels.geometry.pose import Pose
from edgepose.maps.coordinates import Projection
from edgepose.runtime.estimators.images import check_image
from edgepose.runtime.estimators.lidar.localizer import Localizer, check_guess
from edgepose.runtime.integrity.estimate import Estimate
from edgepose.runtime.replay.loop import Loop
from edgepose.runtime.service.protocol.inputs import Aid
from edgepose.runtime.tracking.calibration.calibrator import Calibration
from edgepose.runtime.tracking.channel import Answer, Channel, Ticket
from edgepose.runtime.tracking.state import State
from edgepose.runtime.tracking.tracker import RigTracker
from edgepose.runtime.tracking.vehicle import FIRST_CAMERA, RigCamera, Vehicle

_PREDICT_S, _MAX_OFFSET_S = 2.0, 0.5


class Tracker:
    """The poses that `track` returns are each frame's own measurement. `state` is filtered."""

    def __init__(
        self,
        localizer: Localizer | Mapping[str, Localizer],
        vehicle_from_camera: Pose | Mapping[str, Pose] | None = None,
        time_offset_s: float | None = None,
    ) -> None:
        """`time_offset_s` is by how much the stamps are later than the exposures. Without it, poses are less sure along
        the road until it has been learnt.

        For a rig, the first two are by the cameras' names. One camera needs no mount: readings then take it to be level
        and to look forward. Wherever a method is given no `camera`, the first is meant."""
        if time_offset_s is not None and not abs(time_offset_s) <= _MAX_OFFSET_S:
            raise EdgeposeError(f"time_offset_s must be within {_MAX_OFFSET_S} s of zero, not {time_offset_s}")
        self._localizers = dict(localizer) if isinstance(localizer, Mapping) else {FIRST_CAMERA: localizer}
        if not self._localizers:
            raise EdgeposeError("a tracker needs a camera")
        first, self.localizer = next(iter(self._localizers.items()))
        mounts = vehicle_from_camera if isinstance(vehicle_from_camera, Mapping) else {first: vehicle_from_camera}
        cameras = {name: RigCamera(mounts.get(name), time_offset_s=time_offset_s) for name in self._localizers}
        crs = self.localizer.map.file.crs
        self._tracker = RigTracker(Vehicle(cameras, projection=Projection(crs) if crs else None), _PREDICT_S)
        self._answers, self._stamps = list[Answer](), dict.fromkeys(cameras, -math.inf)
        channels = {
            name: Channel[Image](self._tracker.policy(name), math.inf, math.inf, self._answers.append)
            for name in cameras
        }
        measures = {name: each.measure for name, each in self._localizers.items()}
        self._loop = Loop(channels, measures, 0.0)

    def aid(self, reading: Aid) -> None:
        """A `Fix`, `Odometry`, `Imu` or `PoseGuess`, with its `capture_ns` on the images' clock."""
        self._tracker.aid(reading, reading.capture_ns / 1e9)

    @property
    def faults(self) -> dict[str, str]:
        """The sensors that disagree with the rest, each with the likely cause."""
        return self._tracker.faults

    def is_following(self, stamp: float, camera: str | None = None) -> bool:
        """False if a frame at `stamp` may need a search, which takes longer."""
        return self._tracker.is_following(self._named(camera), stamp)

    def track(self, stamp: float, image: Image, guess: Pose | None = None, camera: str | None = None) -> Estimate:
        """The camera's pose. `guess` is of that too, and is used only to start, or when the track is lost."""
        return self.answer(stamp, image, guess, camera).estimate

    def answer(self, stamp: float, image: Image, guess: Pose | None = None, camera: str | None = None) -> Answer:
        """The same, with what a service would publish."""
        camera = self._named(camera)
        if stamp < self._stamps[camera]:
            raise EdgeposeError(f"frames must come in time order, but {stamp} follows {self._stamps[camera]}")
        check_image(image, self._localizers[camera].camera)
        if guess:
            check_guess(guess)
            self._tracker.guess(self._tracker.vehicle.from_camera(guess, camera), stamp)
        self._loop.admit(camera, Ticket(round(1e9 * stamp), stamp, stamp, image))
        if (answer := self._answers.pop()).estimate.pose:
            self._stamps[camera] = stamp
        return answer

    def state(self, stamp: float) -> State | None:
        """Of the vehicle, or of a camera without a mount. None before a start, and 2 s after the last measurement."""
        return self._tracker.state(stamp)

    def calibration(self, camera: str | None = None) -> Calibration:
        return self._tracker.calibration(self._named(camera))

    def _named(self, camera: str | None) -> str:
        if camera is not None and camera not in self._localizers:
            raise EdgeposeError(f"there is no camera {camera!r}, only {', '.join(self._localizers)}")
        return camera or self._tracker.vehicle.first
