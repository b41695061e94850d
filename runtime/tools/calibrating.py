"""Calibrates the cameras of a recording, and says what came of it as config keys, as comments and as JSON."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from edgepose.kernels.geometry.camera import Camera
from edgepose.maps.readers.pose_file import Trajectory
from edgepose.maps.readers.recordings.recording import Recording, Shot
from edgepose.runtime.estimators.lidar.calibration import Calibrated, Calibration, calibrate_camera
from edgepose.runtime.estimators.lidar.localizer import Localizer
from edgepose.runtime.tools.toml_text import placement

MOST_FRAMES = 200


@dataclass(frozen=True)
class Refined:
    given_camera: Camera
    given: Calibration
    found: Calibrated

    @property
    def camera(self) -> Camera:
        camera, scale = self.given_camera, self.found.calibration.focal_scale
        return replace(camera, fx=scale * camera.fx, fy=scale * camera.fy)

    def keys(self) -> dict[str, Any]:
        """Of the camera's table in a config. A value that the drive does not show is None."""
        found, calibration = self.found, self.found.calibration
        return {
            "mount": placement(calibration.vehicle_from_camera),
            "time_offset_ms": found.time_offset_sigma_s and _ms(calibration.time_offset_s),
            "readout_ms": found.readout_sigma_s and _ms(calibration.readout_s),
        }

    def facts(self) -> dict[str, Any]:
        found, keys = self.found, self.keys()
        metres, radians = self.given.vehicle_from_camera.distance_to(found.calibration.vehicle_from_camera)
        return {
            **keys.pop("mount"),
            "sigma_m": found.mount_sigmas[:3].round(3).tolist(),
            "sigma_deg": np.degrees(found.mount_sigmas[3:]).round(2).tolist(),
            "frames": found.frames,
            "moved_m": metres,
            "turned_deg": np.degrees(radians),
            **keys,
            "time_offset_sigma_ms": found.time_offset_sigma_s and _ms(found.time_offset_sigma_s),
            "readout_sigma_ms": found.readout_sigma_s and _ms(found.readout_sigma_s),
            "focal_scale": found.focal_sigma and round(found.calibration.focal_scale, 4),
            "focal_sigma": found.focal_sigma and round(found.focal_sigma, 4),
        }

    def remarks(self) -> Iterator[str]:
        found, facts = self.found, self.facts()
        yield "From {frames} images: moved by {moved_m:.3f} m, and turned by {turned_deg:.2f} degrees.".format(**facts)
        yield "Standard deviations: {sigma_m} m, {sigma_deg} degrees".format(**facts)
        if found.focal_sigma:
            scale = "{focal_scale:.3f} +- {focal_sigma:.3f}".format(**facts)
            yield f"The focal length is {scale} times the calibration's: fx = {self.camera.fx:.1f}."
        else:
            yield "The focal length is still unknown. It needs a drive past things both near and far."
        if found.time_offset_sigma_s:
            yield "The stamps are {time_offset_ms} +- {time_offset_sigma_ms} ms late.".format(**facts)
        else:
            yield "The time offset is still unknown. It needs a drive that brakes or turns, with poses at 5 Hz or more."
            if found.speed_mps:
                yield f"Until then, each 10 ms of it is in the mount, as {found.speed_mps / 100:.2f} m along the road."
        if found.readout_sigma_s:
            yield "The readout takes {readout_ms} +- {readout_sigma_ms} ms.".format(**facts)
        else:
            yield "The readout time is still unknown. It needs a faster drive, past things that are near."


def refine(
    localizer: Localizer,
    recording: Recording,
    map_from_vehicle: Trajectory,
    given: Calibration,
    watch: Callable[[Iterable[Shot], int, str], Iterable[Shot]],
) -> Refined:
    """Raises `ValueError` if the poses and the images give no calibration."""
    posed = [stamp for stamp, _ in recording.frames() if map_from_vehicle.between(stamp - given.time_offset_s)]
    chosen, camera = set(posed[:: len(posed) // MOST_FRAMES + 1]), localizer.camera
    if not chosen:
        raise ValueError("has no pose with the stamp of an image")

    def shots() -> Iterable[Shot]:
        frames = (shot for shot in recording.frames((camera.width, camera.height)) if shot[0] in chosen)
        return watch(frames, len(chosen), f"Localising {recording.stream or ''}")

    return Refined(camera, given, calibrate_camera(localizer, shots, map_from_vehicle, given))


def _ms(seconds: float) -> float:
    return round(1e3 * seconds, 1)
