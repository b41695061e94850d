"""A short recording in memory, with the vehicle's poses, on its way to becoming drives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from edgepose.kernels.clouds.cloud import Sweep
from edgepose.kernels.geometry.pose import Pose
from edgepose.maps.build.sweep_merging import static_clouds
from edgepose.maps.drive import View, write_rig
from edgepose.maps.readers.pose_file import Trajectory

STRETCH_M, MARGIN_M = 24.0, 5.0


@dataclass(frozen=True)
class Capture:
    map_from_vehicle: Trajectory
    vehicle_from_lidar: Pose
    sweeps: Sequence[Sweep]
    views: Mapping[str, View]

    def write(self, stem: Path) -> None:
        lidar = {stamp: pose @ self.vehicle_from_lidar for stamp, pose in self.map_from_vehicle.poses.items()}
        write_rig(stem, static_clouds(self.sweeps, Trajectory(lidar)), self.views, self.map_from_vehicle)

    def apart(self) -> "Capture":
        """The images of the middle `STRETCH_M`, and only the sweeps from over `MARGIN_M` before or after it."""
        path = self.map_from_vehicle
        way_m = np.cumsum([0, *np.linalg.norm(np.diff(path.positions, axis=0), axis=1)])
        stamps = [stamp for view in self.views.values() for stamp, _ in view.shots]
        middle_m = np.interp([min(stamps), max(stamps)], path.stamps, way_m).mean()

        def outside_m(stamp: float) -> float:
            return float(abs(np.interp(stamp, path.stamps, way_m) - middle_m)) - STRETCH_M / 2

        views = {
            name: replace(view, shots=[shot for shot in view.shots if outside_m(shot[0]) <= 0])
            for name, view in self.views.items()
        }
        return replace(self, sweeps=[sweep for sweep in self.sweeps if outside_m(sweep.stamp) > MARGIN_M], views=views)
