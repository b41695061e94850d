"""`edgepose replay --offline`"""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from edgepose.errors import EdgeposeError, blame
from edgepose.kernels.geometry.camera import Camera
from edgepose.runtime.estimators import request as work
from edgepose.runtime.estimators.start_up import take_over
from edgepose.runtime.integrity.status import Reason
from edgepose.runtime.replay.loop import Loop
from edgepose.runtime.replay.records import Worker
from edgepose.runtime.replay.rerun import Measure, Picture, as_recorded, inputs_of_feed, inputs_of_run, simulated
from edgepose.runtime.replay.run_file import Entry, RunFile
from edgepose.runtime.replay.run_footage import RunFootage
from edgepose.runtime.service.cameras import read_cameras
from edgepose.runtime.service.channels import Framing, make_channel
from edgepose.runtime.service.config import Config, KeyedError
from edgepose.runtime.service.protocol.messages import PoseMessage
from edgepose.runtime.service.worker.adapters import Loader, measure_frame, numerics
from edgepose.runtime.tools.batch import Result
from edgepose.runtime.tools.cli.footage import Footage
from edgepose.runtime.tools.cli.output import explain
from edgepose.runtime.tools.cli.run_report import finish_run
from edgepose.runtime.tracking.channel import Answer, Channel

_SAME_M = 0.001


def replay_offline(
    footage: Footage, config: Config, path: Path, latency_ms: float | None, out: Path, details: Path | None, json: bool
) -> None:
    """`path` is the config's."""
    recording = footage.recording
    with blame(path, KeyedError):
        if footage.camera not in config.cameras:
            raise KeyedError(f"has no [{footage.camera}] table")
        replay = _Replay(config, footage.camera, read_cameras(config)[footage.camera])
        size = replay.calibration.width, replay.calibration.height
        if isinstance(recording, RunFootage):
            if (recording.camera().width, recording.camera().height) != size:
                raise KeyedError(f"its camera has another size than that of {recording.path}")
            if footage.guesses_file:
                raise EdgeposeError(f"{recording.path}: holds its own guesses, so it takes no --guesses")
        take_over()
        if not isinstance(recording, RunFootage):
            steps = simulated(inputs_of_feed(footage.events(size)), replay.loop(latency_ms or 0.0))
        elif latency_ms is not None:
            steps = simulated(inputs_of_run(recording.file.entries(footage.camera)), replay.loop(latency_ms))
        else:
            steps = replay.as_recorded(recording.file)
        results = replay.results(steps)
        finish_run(results, None, out, details, lambda: replay.runs_on, json, facts=replay.facts)
    if isinstance(recording, RunFootage) and not recording.file.is_whole:
        explain(f"{recording.path} was cut short, or is damaged. It was replayed as far as it is whole.")


class _Replay:
    def __init__(self, config: Config, name: str, calibration: Camera) -> None:
        self._config, self._name, self.calibration = config, name, calibration
        self._answers: list[Answer] = []
        self._channel: Channel[Picture] = make_channel(config, name, self._answers.append)
        self._framing = Framing.of(config, name)
        self.runs_on = "the recorded results"
        self.facts: dict[str, int] = {}

    def loop(self, step_ms: float) -> Loop[Picture]:
        measure, self.runs_on = self._load()
        return Loop({self._name: self._channel}, {self._name: measure}, step_ms)

    def as_recorded(self, file: RunFile) -> Iterator[None]:
        live, recomputed = dict[int, PoseMessage](), list[bool]()

        def noting_answers(entries: Iterable[Entry]) -> Iterator[Entry]:
            for entry in entries:
                if isinstance(entry.record, PoseMessage):
                    live[entry.record.capture_ns] = entry.record
                yield entry

        with blame(file.path):
            for was_computed in as_recorded(
                noting_answers(file.entries(self._name)), {self._name: self._channel}, self._like
            ):
                recomputed.append(was_computed)
                yield
        pairs = [(self._framing.message(a), live[a.capture_ns]) for a in self._answers if a.capture_ns in live]
        self.facts |= {"recomputed": sum(recomputed), "differing": sum(not _is_same(*pair) for pair in pairs)}
        if not all(recomputed):
            explain(
                f"{recomputed.count(False)} of {len(recomputed)} results are the recorded ones, as their pixels "
                "were not kept, or this computer or release rounds differently. --latency-ms computes every one."
            )
        if self.facts["differing"]:
            explain(f"{self.facts['differing']} answers differ from the live ones: is this the run's config and map?")

    def results(self, steps: Iterable[None]) -> Iterator[Result]:
        """One for each frame, with its message's pose."""
        given = 0
        for _ in itertools.chain(steps, [None]):
            fresh, given = self._answers[given:], len(self._answers)
            yield from (self._result_of(answer) for answer in fresh if answer.estimate.reason is not Reason.NO_FRAME)

    def _result_of(self, answer: Answer) -> Result:
        placed, estimate = answer.placed, answer.estimate
        if placed and estimate.pose:
            estimate, placed = replace(estimate, pose=placed[0], covariance=placed[1]), None
        return Result(answer.capture_ns / 1e9, estimate, 1e3 * (answer.given_at - answer.stamp), prediction=placed)

    def _like(self, camera: str, worker: Worker) -> Measure | None:
        if worker.numerics != numerics():
            return None
        measure, runs_on = self._load()
        if runs_on != worker.runs_on:
            return None
        self.runs_on = runs_on
        return measure

    def _load(self) -> tuple[Measure, str]:
        estimator = Loader(self._config).load(self._name, self.calibration)

        def measure(picture: Picture, request: work.Request) -> work.Result:
            assert picture.pixels is not None
            result = measure_frame(estimator, picture.frame, picture.pixels, request)
            for note in result.notes:
                explain(note)
            return result

        return measure, estimator.runs_on


def _is_same(one: PoseMessage, other: PoseMessage) -> bool:
    is_near = not (one.position and other.position) or math.dist(one.position, other.position) <= _SAME_M
    return is_near and (one.status, one.reason) == (other.status, other.reason)
