"""Times a real service from outside: from a frame's capture, through both sockets, to a checked message."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count, cycle, takewhile
from operator import attrgetter

import numpy as np

from edgepose.kernels.arrays import Image
from edgepose.kernels.geometry.pose import Pose
from edgepose.maps.drive import Drive
from edgepose.maps.readers.posed_images import Frame
from edgepose.runtime.integrity.estimate import Estimate
from edgepose.runtime.integrity.status import Status
from edgepose.runtime.service.client.pacing import paced
from edgepose.runtime.service.client.sender import Sender
from edgepose.runtime.service.client.subscriber import Subscriber
from edgepose.runtime.service.config import Cabin, Config, Lidar, Networks, Sockets
from edgepose.runtime.service.protocol.inputs import PoseGuess
from edgepose.runtime.service.protocol.messages import PoseMessage
from edgepose.runtime.tools.bench.live import live_service
from edgepose.runtime.tools.bench.results import Row
from edgepose.runtime.tools.bench.scenes import CABIN_HZ, Scenes
from edgepose.runtime.tools.bench.workloads import WRONG_IN_CABIN_M, WRONG_IN_STREET_M, grey_of
from edgepose.runtime.tools.trials import Outcome, rough_guess

_SETTLING_FRAMES = 3  # A track starts with a search.
_LAST_WORD_S, _LONGEST_PERIOD_S = 0.3, 1.0
_OUT_OF_STEP = 1.01  # so that the two cameras' frames meet at every offset


@dataclass(frozen=True)
class _Shot:
    camera: str
    due_s: float
    number: int
    frame: Frame
    image: Image


def time_service(scenes: Scenes, networks: Networks) -> list[Row]:
    """With every estimator that has a scene, and both cameras at once."""
    assert scenes.street is not None
    street, cabin, shots = scenes.street, scenes.cabin, list(_street_shots(scenes.street))
    rate_hz = float(np.clip((len(shots) - 1) / shots[-1].due_s, 1, 120))
    keyframes = scenes.places.file if scenes.places else None
    lidar = Lidar(
        map=street.map, camera=street.frames[0].image.parents[1] / "camera.yaml", rate_hz=rate_hz, keyframes=keyframes
    )
    shots += _cabin_shots(cabin.swing, shots[-1].due_s) if cabin else []

    table = Cabin(reference=cabin.reference) if cabin else None
    with live_service(Config(networks=networks, lidar=lidar, cabin=table)) as service:
        began_ms = service.processor_ms()
        heard = _play(sorted(shots, key=attrgetter("due_s")), service.config.sockets, service.subscriber)
        health, used, frame_ms = service.ready, service.footprint(), (service.processor_ms() - began_ms) / len(shots)
    wrong_m = {"lidar": WRONG_IN_STREET_M, "cabin": WRONG_IN_CABIN_M}
    return [
        Row.of(f"{name}-socket", health.cameras[name].provider or "", heard[name], wrong_m[name], used, frame_ms)
        for name in sorted(heard, reverse=True)
    ]


def _street_shots(street: Drive) -> Iterator[_Shot]:
    gaps_s = np.diff([frame.stamp for frame in street.frames], prepend=street.frames[0].stamp)
    for number, (due_s, frame) in enumerate(
        zip(gaps_s.clip(max=_LONGEST_PERIOD_S).cumsum(), street.frames, strict=True)
    ):
        yield _Shot("lidar", due_s, number, frame, street.image(frame))


def _cabin_shots(swing: Drive, length_s: float) -> Iterator[_Shot]:
    pictures = cycle([(frame, grey_of(swing, frame)) for frame in swing.frames])
    shots = (_Shot("cabin", number * _OUT_OF_STEP / CABIN_HZ, number, *next(pictures)) for number in count())
    return takewhile(lambda shot: shot.due_s <= length_s, shots)


def _play(shots: list[_Shot], sockets: Sockets, subscriber: Subscriber) -> dict[str, list[Outcome]]:
    sent, answers = dict[int, _Shot](), dict[int, Estimate]()
    with ThreadPoolExecutor(1) as cameras:
        sending, end = cameras.submit(_send, shots, sockets, sent), np.inf
        while time.monotonic() < end:
            if isinstance(message := subscriber.receive(_LAST_WORD_S), PoseMessage):
                answers[message.capture_ns] = _estimate_of(message, (time.monotonic_ns() - message.capture_ns) / 1e6)
            if sending.done():
                end = min(end, time.monotonic() + _LAST_WORD_S)
        sending.result()
    outcomes = {shot.camera: list[Outcome]() for shot in shots}
    for capture_ns, shot in sent.items():
        if shot.number >= _SETTLING_FRAMES:
            unanswered = Estimate(timings_ms={"total": 1e3 * _LAST_WORD_S})
            outcomes[shot.camera].append(Outcome(shot.frame, answers.get(capture_ns, unanswered)))
    return {camera: each for camera, each in outcomes.items() if each}


def _send(shots: list[_Shot], sockets: Sockets, sent: dict[int, _Shot]) -> None:
    rng = np.random.default_rng(0)
    with Sender(sockets.local_inputs) as sender:
        sender.wait_for_service(_LONGEST_PERIOD_S)
        for shot in paced((shot.due_s, shot) for shot in shots):
            if shot.camera == "lidar":
                guess = rough_guess(shot.frame.map_from_camera, rng)
                position, orientation = tuple(guess.position.tolist()), tuple(guess.quaternion.tolist())
                sender.send(PoseGuess(capture_ns=time.monotonic_ns(), position=position, orientation=orientation))
            sent[capture_ns := time.monotonic_ns()] = shot
            sender.send_image(shot.camera, shot.image, capture_ns)


def _estimate_of(message: PoseMessage, total_ms: float) -> Estimate:
    if not (message.status is Status.MEASURED and message.position and message.orientation and message.estimator_ms):
        return Estimate(timings_ms={"total": total_ms})
    timings_ms = {"estimator": message.estimator_ms, "transport": total_ms - message.estimator_ms, "total": total_ms}
    return Estimate(Pose.from_quaternion(message.position, message.orientation), timings_ms=timings_ms)
