"""`edgepose demo --publish`: a whole service, fed by a simulated vehicle."""

import itertools
import signal
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from msgspec import structs

from edgepose.errors import EdgeposeError
from edgepose.kernels.arrays import Image
from edgepose.maps.build.from_clouds import build_map
from edgepose.maps.readers.camera_file import write_camera
from edgepose.runtime.service.channels import placement_of
from edgepose.runtime.service.client.launch import running
from edgepose.runtime.service.client.pacing import paced
from edgepose.runtime.service.client.sender import Sender
from edgepose.runtime.service.config import LIDAR, Config, Lidar, Networks, RoadCamera, Sockets, State, check_config
from edgepose.runtime.service.protocol.inputs import Fix, Odometry
from edgepose.runtime.tools.cli.output import explain, progress_bars
from edgepose.sim import drives
from edgepose.sim.camera import photograph, random_light
from edgepose.sim.rig import RIG, Mounted
from edgepose.sim.shuttle import GNSS_SIGMA_M, VEHICLE_FROM_CAMERA, Moment, Shuttle

_ALONE = {LIDAR: Mounted(drives.CAMERA, VEHICLE_FROM_CAMERA)}
_SIX = {LIDAR if name == "front" else name: mounted for name, mounted in RIG.items()}
_TURNS = 2  # A rig's cameras fire in two groups, each at half the rate.
_DEADLINE_MS = 200.0  # so that a slow computer measures poses too; a fast one answers no later for it


def publish_demo(endpoint: str, shuttle: Shuttle, is_rig: bool, model: Path | None, networks: Networks) -> None:
    for stop in (signal.SIGINT, signal.SIGTERM):  # A script starts its background jobs with the first ignored.
        signal.signal(stop, signal.default_int_handler)
    with suppress(KeyboardInterrupt), TemporaryDirectory() as scratch:
        config = _config(endpoint, _SIX if is_rig else _ALONE, Path(scratch), model, networks)
        check_config(config)
        explain("Simulating a street. The first run also compiles the kernels, which takes a while.")
        survey = drives.survey_all_round if is_rig else drives.survey
        build_map(survey(shuttle.street, shuttle.seed), Path(scratch, "map"))

        with running(config) as service, Sender(config.sockets.local_inputs) as sender:
            with progress_bars() as progress:
                places = progress.track(range(shuttle.places), description="Filming")
                pictures = [_rig_pictures(shuttle, n) if is_rig else {LIDAR: shuttle.picture(n)} for n in places]
            explain(f"Driving up and down until stopped. Hear it with: edgepose listen {endpoint}")
            moments = ((n * drives.FRAME_PERIOD_S, (shuttle.place(n), shuttle.moment(n))) for n in itertools.count())
            for place, moment in paced(moments):
                if service.exit_status is not None:
                    raise EdgeposeError("the service has stopped")
                send_moment(sender, moment, pictures[place])


def send_moment(sender: Sender, moment: Moment, images: Mapping[str, Image]) -> None:
    now_ns = time.monotonic_ns()
    position, heading, speed = moment.fix.tolist(), moment.heading_rad, moment.speed_mps
    sender.send(Fix(capture_ns=now_ns, position=position, heading_rad=heading, speed_mps=speed, sigma_m=GNSS_SIGMA_M))
    sender.send(Odometry(capture_ns=now_ns, speed_mps=speed, yaw_rate_rps=moment.yaw_rate_rps))
    for camera, image in images.items():
        sender.send_image(camera, image, now_ns)


def _config(
    endpoint: str, cameras: Mapping[str, Mounted], folder: Path, model: Path | None, networks: Networks
) -> Config:
    """The calibrations are written to `folder`."""
    is_rig, tables = len(cameras) > 1, {}
    rate_hz = 1 / drives.FRAME_PERIOD_S / (_TURNS if is_rig else 1)
    for name, mounted in cameras.items():
        write_camera(file := folder / f"{name}.yaml", mounted.camera)
        mount = placement_of(mounted.vehicle_from_camera)
        tables[name] = RoadCamera(
            camera=file, mount=mount, rate_hz=rate_hz, deadline_ms=_DEADLINE_MS, time_offset_ms=0.0
        )
    first, sockets = tables.pop(LIDAR), Sockets(endpoint, f"ipc://{folder}/inputs")
    lidar = Lidar(map=folder / "map", model=model, **structs.asdict(first))
    return Config(sockets=sockets, networks=networks, lidar=lidar, further=tables, state=State() if is_rig else None)


def _rig_pictures(shuttle: Shuttle, place: int) -> dict[str, Image]:
    """Of the cameras that fire there."""
    return {name: picture_from(shuttle, place, each) for name, each in list(_SIX.items())[place % _TURNS :: _TURNS]}


def picture_from(shuttle: Shuttle, place: int, mounted: Mounted) -> Image:
    scene, vehicle = shuttle.street.as_driven(shuttle.street.fixtures[:0]), shuttle.moment(place).map_from_vehicle
    light, rng = random_light(np.random.default_rng([shuttle.seed, 4])), np.random.default_rng([shuttle.seed, place])
    bearings = mounted.camera.bearings(mounted.camera.pixel_grid())
    return photograph(scene, bearings, vehicle @ mounted.vehicle_from_camera, light, rng)
