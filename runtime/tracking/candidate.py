"""A search that spans one camera's frames. Its leader has a track of its own, which carries it and its rivals along.

That track takes no speed from the leaders. They are not verified, so one may be a stripe off, and a speed of one stripe
a frame would then confirm itself.
"""

from dataclasses import dataclass

from edgepose.kernels.geometry.pose import Sigmas
from edgepose.runtime.estimators.lidar.basins import ALIGN_BASIN
from edgepose.runtime.estimators.request import Hypotheses, Origin, Searched, Start
from edgepose.runtime.tracking.sighting import Mounting
from edgepose.runtime.tracking.track import Track

KNOWN_SPEED_MPS = 2.7  # A velocity with a larger standard deviation cannot tell one peak from the next.
MAX_FRAMES = 7  # A search that has not ended by then never will.
_CARRIED_FRAMES = 4  # After these, the speed is probably wrong.


@dataclass(frozen=True)
class SearchTime:
    """A search's budget."""

    carried_ms: float  # if the next frame can go on from it
    whole_ms: float  # if it has to end on this image

    def given(self, speed_sigma_mps: float) -> float:
        return self.carried_ms if speed_sigma_mps <= KNOWN_SPEED_MPS else self.whole_ms


@dataclass(frozen=True)
class Candidate:
    track: Track
    hypotheses: Hypotheses
    frames: int
    was_refused: bool  # on its last frame, though it may yet improve
    is_relocalised: bool = False

    def start(self, stamp: float, mounting: Mounting, time: SearchTime) -> Start | None:
        """None once its motion is forgotten."""
        motion, old = self.track.at(stamp), self.hypotheses
        if motion is None:
            return None
        is_carried = motion.speed_sigma_mps <= KNOWN_SPEED_MPS and self.frames < _CARRIED_FRAMES
        budget_ms, searched = (time.carried_ms, old.searched) if is_carried else (time.whole_ms, Searched.NOT_YET)
        pose, covariance = mounting.expected(motion)
        if not is_worth_aligning(Sigmas.of(covariance)):  # A second coarse fit then tells the rate of turn.
            return Start(Origin.HYPOTHESES, pose, "search", budget_ms)
        rivals = tuple(pose.moved(old.leader.step_to(rival)) for rival in old.rivals)
        return Start(Origin.HYPOTHESES, pose, "align", budget_ms, rivals=rivals, searched=searched)


def is_worth_aligning(sigmas: Sigmas) -> bool:
    """A miss costs only time, so two standard deviations will do."""
    return ALIGN_BASIN.covers(sigmas, times=2.0)
