"""`edgepose replay`"""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from edgepose.errors import EdgeposeError
from edgepose.runtime.service.protocol.clock import Clock
from edgepose.runtime.tools.cli.options import DetailsOption, JsonOption, SecretKeyOption, ServerKeyOption, StreamOption

if TYPE_CHECKING:
    from edgepose.runtime.service.protocol.endpoints import ClientKeys
    from edgepose.runtime.tools.cli.footage import Footage

_CONNECT_S = 10.0


def replay(
    drive: Annotated[Path, Argument(help="A recorded run, a recording, or a folder of images named by their stamps.")],
    service: Annotated[str | None, Option("--to", help="The service's inputs endpoint, or its config file.")] = None,
    guesses: Annotated[Path | None, Option(help="Poses to start from. By default, DRIVE/guesses.txt.")] = None,
    camera: Annotated[
        str | None, Option(help="Whose frames they are: lidar, cabin or a NAME. By default, each road camera's.")
    ] = None,
    stream: StreamOption = None,
    loop: Annotated[bool, Option("--loop", help="Start again at the end, until stopped.")] = False,
    clock: Annotated[Clock, Option(help="The service's clock, if --to names no config.")] = Clock.MONOTONIC,
    secret_key: SecretKeyOption = None,
    server_key: ServerKeyOption = None,
    offline: Annotated[Path | None, Option(help="Make this config's decisions here, with no service.")] = None,
    out: Annotated[Path | None, Option(help="With --offline: TUM poses to write, of each measured message.")] = None,
    latency_ms: Annotated[
        float | None,
        Option(min=0, max=10_000, help="With --offline: the time of a tracked frame, in place of the recorded times."),
    ] = None,
    details: DetailsOption = None,
    json: JsonOption = False,
) -> None:
    """Feed a recorded drive to a running service at its true rate, or to its tracker, offline."""
    import cv2

    from edgepose.runtime.service.config import CABIN, LIDAR, name_fault, read_config
    from edgepose.runtime.tools.cli.client import client_keys
    from edgepose.runtime.tools.cli.footage import Footage
    from edgepose.runtime.tools.cli.options import check_outputs

    cv2.setNumThreads(0)
    if camera not in (None, LIDAR, CABIN) and (fault := name_fault(str(camera))):
        raise EdgeposeError(f"--camera must be lidar, cabin or the name in [cameras.NAME], and not {camera}: {fault}")
    if offline is None:
        if out or details or json or latency_ms is not None:
            raise EdgeposeError("--out, --details, --json and --latency-ms need --offline CONFIG")
        config = read_config(Path(service)) if service and "://" not in service else None
        footage = Footage.open(drive, stream, guesses, camera, config)
        _send(footage, service, client_keys(secret_key, server_key), config.clock if config else clock, loop)
        return
    if out is None or service or loop:
        raise EdgeposeError("--offline needs --out, and takes neither --to nor --loop")

    from edgepose.runtime.tools.cli.offline import replay_offline

    config = read_config(offline)
    footage = Footage.open(drive, stream, guesses, camera, config)
    stored = [config.lidar.map, config.lidar.keyframes, config.lidar.last_pose] if config.lidar else []
    stored += [table.camera for table in config.road.values()] + ([config.cabin.reference] if config.cabin else [])
    check_outputs([out, details], [offline, *stored, *footage.files])
    replay_offline(footage, config, offline, latency_ms, out, details, json)


def _send(footage: "Footage", service: str | None, keys: "ClientKeys | None", clock: Clock, loop: bool) -> None:
    from edgepose.runtime.service.client.playback import play
    from edgepose.runtime.service.client.sender import Sender
    from edgepose.runtime.tools.cli.client import endpoint_of
    from edgepose.runtime.tools.cli.output import progress_bars

    for recording in footage.recordings.values():
        recording.image_size()
    endpoint, sent, count = endpoint_of(service, "inputs"), 0, 0
    with Sender(endpoint, keys) as sender, progress_bars() as progress:
        if not sender.wait_for_service(_CONNECT_S):
            raise EdgeposeError(f"{endpoint}: no service takes input there; start one with `edgepose run`")
        frames, total = play(footage.events, sender, clock, loop), None if loop else footage.frame_count
        with suppress(KeyboardInterrupt):
            for played in progress.track(frames, total, description="Replaying"):
                sent, count = sent + played.was_sent, count + 1
    print(f"Sent {sent} of {count} frames to {endpoint}")
