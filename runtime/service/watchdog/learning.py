"""Shows what the tracker has learnt of each road camera's calibration, in `health` and in the log."""

import logging
import math
from collections.abc import Iterator
from itertools import cycle

from edgepose.runtime.service.channels import pose_of
from edgepose.runtime.service.config import Config, RoadCamera
from edgepose.runtime.service.protocol.messages import Calibration
from edgepose.runtime.tracking.tracker import RigTracker

_TELLING_SIGMAS = 3.0

log = logging.getLogger("edgepose")


class Learning:
    def __init__(self, config: Config, tracker: RigTracker) -> None:
        self._tables, self._tracker, self._turns = config.road, tracker, cycle(config.road)
        self._told = {name: set[str]() for name in config.road}
        self.cameras = {name: self._of(name) for name in config.road}

    def say_what_is_unknown(self) -> None:
        if names := ", ".join(name for name, table in self._tables.items() if table.time_offset_ms is None):
            log.info("%s: no time_offset_ms is given, so poses are less sure along the road until it is learnt", names)

    def review(self) -> None:
        """One camera at a time. A quantity is logged once it is surely not the config's."""
        name = next(self._turns)
        learnt = self.cameras[name] = self._of(name)
        if news := set(_departures(learnt, self._tables[name])) - self._told[name]:
            self._told[name] |= news
            advice = "That is now corrected; `edgepose calibrate` makes it last"
            log.warning("%s: the config's %s is off: %s. %s", name, " and ".join(sorted(news)), _text(learnt), advice)

    def sum_up(self, name: str) -> None:
        log.info("%s: learnt so far: %s", name, _text(self._of(name)))

    def _of(self, name: str) -> Calibration:
        learnt, given = self._tracker.calibration(name), pose_of(self._tables[name].mount)
        mount = learnt.mount if given else None
        return Calibration(
            focal_scale=round(learnt.focal_scale, 4),
            focal_sigma=round(learnt.focal_sigma, 4),
            mount_position=tuple(mount.position.round(4).tolist()) if mount else None,
            mount_orientation=tuple(mount.quaternion.round(6).tolist()) if mount else None,
            mount_turned_deg=round(math.degrees(given.distance_to(mount)[1]), 3) if given and mount else None,
            mount_sigma_deg=round(math.degrees(learnt.mount_sigma_rad), 3),
            time_offset_ms=round(1e3 * learnt.time_offset_s, 1) if learnt.is_time_offset_known else None,
            time_offset_sigma_ms=round(1e3 * learnt.time_offset_sigma_s, 1),
            readout_ms=round(1e3 * learnt.readout_s, 1),
            readout_sigma_ms=round(1e3 * learnt.readout_sigma_s, 1),
        )


def _departures(learnt: Calibration, table: RoadCamera) -> Iterator[str]:
    shift_ms = 0.0 if learnt.time_offset_ms is None else learnt.time_offset_ms - (table.time_offset_ms or 0.0)
    for quantity, change, sigma in (
        ("focal length", learnt.focal_scale - 1, learnt.focal_sigma),
        ("mount", learnt.mount_turned_deg or 0.0, learnt.mount_sigma_deg),
        ("time offset", shift_ms, learnt.time_offset_sigma_ms),
        ("readout time", learnt.readout_ms - table.readout_ms, learnt.readout_sigma_ms),
    ):
        if abs(change) > _TELLING_SIGMAS * sigma:
            yield quantity


def _text(learnt: Calibration) -> str:
    parts = [f"the focal length is {learnt.focal_scale:.3f} +- {learnt.focal_sigma:.3f} times the calibration's"]
    if learnt.mount_turned_deg is not None:
        parts.append(f"the mount is turned by {learnt.mount_turned_deg:.2f} +- {learnt.mount_sigma_deg:.2f} degrees")
    parts.append(f"readout_ms is {learnt.readout_ms:.0f} +- {learnt.readout_sigma_ms:.0f}")
    if learnt.time_offset_ms is None:
        return ", ".join([*parts, "time_offset_ms is still unknown"])
    return ", ".join([*parts, f"time_offset_ms is {learnt.time_offset_ms:.0f} +- {learnt.time_offset_sigma_ms:.0f}"])
