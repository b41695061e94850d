"""Runs stages on one image: draws the map, describes it, and fits poses. It counts the work that this takes."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass

from edgepose.kernels.geometry.pose import Pose
from edgepose.kernels.lidar.patches import FINE
from edgepose.runtime.estimators.lidar.fit import Fit, best_first
from edgepose.runtime.estimators.lidar.sight import Described, Sight
from edgepose.runtime.estimators.lidar.stage import Drawing, Stage, run_stage
from edgepose.runtime.estimators.stopwatch import Stopwatch

_MATCHING_STEPS = 0.3  # of a fine stage, without its drawing


@dataclass
class Fitter:
    sight: Sight
    image: Described
    helper: Executor
    watch: Stopwatch
    drawn: Drawing | None = None  # the last fine one, or one that was made before the image came
    steps: float = 0.0

    def fit(self, stage: Stage, viewpoints: Sequence[Pose], around: Pose | None = None) -> list[Fit]:
        """Draws the map from each viewpoint, side by side, and searches near it or `around` another pose."""

        def attempt(viewpoint: Pose) -> list[Fit]:
            if stage.level is not FINE or len(viewpoints) > 1:
                drawing = self.sight.draw(stage.level, viewpoint)
            elif self.drawn and self.drawn.viewpoint.equals(viewpoint):
                drawing = self.drawn
            else:
                drawing = self.drawn = self.sight.draw(FINE, viewpoint)
            return (
                run_stage(stage, drawing, self.image.at(stage.level), around or viewpoint) if drawing.features else []
            )

        with self.watch.stage(stage.name):
            others = [self.helper.submit(attempt, viewpoint) for viewpoint in viewpoints[1:]]
            fits = attempt(viewpoints[0]) + [fit for other in others for fit in other.result()]
        self.steps += stage.steps_for(len(viewpoints)) if fits else 0  # An empty view costs next to nothing.
        return best_first(fits)

    def refit(self, stage: Stage, around: Pose) -> list[Fit]:
        """On the last fine drawing."""
        assert self.drawn is not None
        self.steps += _MATCHING_STEPS
        with self.watch.stage(stage.name):
            return run_stage(stage, self.drawn, self.image.at(FINE), around)
