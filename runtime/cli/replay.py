"""`edgepose replay`"""

import itertools
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edgepose.errors import EdgeposeError
from edgepose.runtime.cli.options import SecretKeyOption, ServerKeyOption
from edgepose.runtime.service.clock import Clock

_CONNECT_S = 10.0


def replay(
    drive: Annotated[Path, Argument(help="A folder of images named by their stamps, or one with images/ in it.")],
    service: Annotated[str | None, Option("--to", help="The service's inputs endpoint, or its config file.")] = None,
    guesses: Annotated[Path | None, Option(help="TUM poses to start from. By default, DRIVE/guesses.txt.")] = None,
    camera: Annotated[str, Option(help="Whose frames they are: lidar or cabin.")] = "lidar",
    loop: Annotated[bool, Option("--loop", help="Start again at the end, until stopped.")] = False,
    clock: Annotated[Clock, Option(help="The service's clock, if --to names no config.")] = Clock.MONOTONIC,
    secret_key: SecretKeyOption = None,
    server_key: ServerKeyOption = None,
) -> None:
    """Feed a recorded drive to a running service, at its true rate."""
    import cv2

    from edgepose.maps.image_files import list_images, read_image
    from edgepose.maps.pose_file import Trajectory, read_poses
    from edgepose.runtime.cli.client import client_keys, endpoint_of
    from edgepose.runtime.cli.output import progress_bars
    from edgepose.runtime.service.config import read_config
    from edgepose.runtime.service.inputs import PoseGuess
    from edgepose.runtime.service.pacing import paced
    from edgepose.runtime.service.sender import Sender

    cv2.setNumThreads(0)
    files = list_images(drive / "images" if (drive / "images").is_dir() else drive)
    starts = Trajectory({})
    if guesses or (drive / "guesses.txt").is_file():
        starts = read_poses(guesses or drive / "guesses.txt")
    if service and "://" not in service:
        clock = read_config(Path(service)).clock
    endpoint, sent, count = endpoint_of(service, "inputs"), 0, 0
    lap_s = (max(files) - min(files)) * len(files) / (len(files) - 1) if len(files) > 1 else 0.1
    laps = itertools.count() if loop else [0]
    frames = (
        (stamp + lap * lap_s, (read_image(path), starts.at(stamp))) for lap in laps for stamp, path in files.items()
    )

    with Sender(endpoint, client_keys(secret_key, server_key)) as sender, progress_bars() as progress:
        if not sender.wait_for_service(_CONNECT_S):
            raise EdgeposeError(f"{endpoint}: no service takes input there; start one with `edgepose run`")
        with suppress(KeyboardInterrupt):
            for image, guess in progress.track(paced(frames), None if loop else len(files), description="Replaying"):
                now_ns = clock.now_ns()
                if guess:
                    position, orientation = tuple(guess.position.tolist()), tuple(guess.quaternion.tolist())
                    sender.send(PoseGuess(capture_ns=now_ns, position=position, orientation=orientation))
                sent, count = sent + sender.send_image(camera, image, now_ns), count + 1
    print(f"Sent {sent} of {count} frames to {endpoint}")
