"""The file that keeps the vehicle's pose over a power cut. docs/service.md is the reference."""

import glob
import logging
import os
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np
from msgspec import Struct, json

from edgepose.errors import EdgeposeError, blame
from edgepose.kernels.geometry.pose import Pose
from edgepose.maps.atomic import write_bytes
from edgepose.runtime.service.protocol.inputs import Position, Quaternion, check_unit

VERSION = 1
_MAX_BYTES = 4096
_PERIOD_S, _CLOSING_S = 0.5, 1.0
_MOVED = 0.1, 0.02  # metres and radians. A parked vehicle does not wear out its flash.

log = logging.getLogger("edgepose")


class _Versioned(Struct):
    version: int


class LastPose(_Versioned):
    """`map_from_vehicle`"""

    position: Position
    orientation: Quaternion

    def __post_init__(self) -> None:
        check_unit(self.orientation)

    @property
    def pose(self) -> Pose:
        return Pose.from_quaternion(self.position, self.orientation)


def read_last_pose(path: Path) -> LastPose | None:
    """None if there is no such file yet."""
    with blame(path, RecursionError):
        if not path.exists():
            return None
        if not path.is_file() or path.stat().st_size > _MAX_BYTES:
            raise ValueError("is not a kept pose")
        text = path.read_text("utf-8-sig")
        if (version := json.decode(text, type=_Versioned).version) != VERSION:
            raise ValueError(f"is a kept pose of version {version}, and this release reads version {VERSION}")
        return json.decode(text, type=LastPose)


def write_last_pose(path: Path, pose: Pose) -> None:
    kept = LastPose(VERSION, tuple(pose.position.tolist()), tuple(pose.quaternion.tolist()))
    write_bytes(path, json.encode(kept) + b"\n")
    with blame(path):  # Only then does the new name outlive a power cut.
        folder = os.open(path.resolve().parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


class PoseKeeper:
    """Writes `pose` in a thread of its own, so that no disk delays a deadline. No fault of the file stops a service."""

    def __init__(self, path: Path) -> None:
        self.pose: Pose | None = None
        self.found: LastPose | None = None  # at the start
        self._path, self._closed = path, threading.Event()
        try:
            self.found = read_last_pose(path)
        except EdgeposeError as error:
            log.warning("starting without the last pose: %s", error)
        self._thread = threading.Thread(target=self._keep, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        self._thread.join(_CLOSING_S)

    def _keep(self) -> None:
        self._remove_partial_files()
        written: Pose | None = None
        is_closed = has_failed = False
        while not is_closed:
            is_closed, pose = self._closed.wait(_PERIOD_S), self.pose
            if pose is None or (written and np.less(written.distance_to(pose), _MOVED).all()):
                continue
            try:
                write_last_pose(self._path, pose)
                written, has_failed = pose, False
            except EdgeposeError as error:
                if not has_failed:
                    log.warning("the last pose is not being kept: %s", error)
                has_failed = True

    def _remove_partial_files(self) -> None:
        """A power cut in the middle of a write leaves one."""
        with suppress(OSError):
            target = self._path.resolve()
            for partial in target.parent.glob(f".{glob.escape(target.stem)}.????????.partial*"):
                partial.unlink()
