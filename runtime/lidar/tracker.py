"""Follows a drive: each frame starts from where the motion so far leads."""

from edgepose.errors import EdgeposeError
from edgepose.kernels.arrays import Image
from edgepose.kernels.pose import Pose
from edgepose.runtime.estimate import Estimate, Reason
from edgepose.runtime.lidar.localizer import ROUGH, Localizer
from edgepose.runtime.lidar.stage import ALIGN
from edgepose.runtime.motion import Motion

MAX_COAST_S = 3.0  # Without a measurement for this long, the motion is forgotten.
_MAX_REFUSALS = 2  # in a row, before the track is lost
_MAX_SURPRISE = 100.0


class Tracker:
    """The poses that it returns are each frame's own measurement, not filtered."""

    def __init__(self, localizer: Localizer) -> None:
        self.localizer = localizer
        self._motion: Motion | None = None
        self._refusals = 0

    def is_following(self, stamp: float) -> bool:
        """False if a frame at `stamp` has to start with a search, which takes longer."""
        return self._can_follow(self._predict(stamp))

    def track(self, stamp: float, image: Image, guess: Pose | None = None) -> Estimate:
        """`guess` is used only to start, or when the track is lost."""
        motion = self._predict(stamp)
        following = self._can_follow(motion)
        estimate = Estimate(reason=Reason.NO_GUESS)
        if motion is not None:
            estimate = self.localizer.localize(image, motion.pose, motion.covariance if following else ROUGH)
        if estimate.pose is None and not following and guess is not None:
            estimate = self.localizer.localize(image, guess)

        if estimate.pose is None or estimate.covariance is None:
            self._refusals += 1
        elif motion is None or motion.surprise(estimate.pose, estimate.covariance) > _MAX_SURPRISE:
            self._motion, self._refusals = Motion.starting(stamp, estimate.pose, estimate.covariance), 0
        else:
            self._motion, self._refusals = motion.corrected(estimate.pose, estimate.covariance), 0
        return estimate

    def _can_follow(self, motion: Motion | None) -> bool:
        return motion is not None and self._refusals < _MAX_REFUSALS and ALIGN.reaches(motion.covariance)

    def _predict(self, stamp: float) -> Motion | None:
        if self._motion is None or stamp - self._motion.stamp > MAX_COAST_S:
            return None
        if stamp < self._motion.stamp:
            raise EdgeposeError(f"frames must come in time order, but {stamp} follows {self._motion.stamp}")
        return self._motion.predicted(stamp)
