"""`edgepose replay --offline`"""

import itertools
import math
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path

from edgepose.errors import EdgeposeError, blame
from edgepose.kernels.geometry.camera import Camera
from edgepose.kernels.geometry.pose import Pose
from edgepose.runtime.estimators import request as work
from edgepose.runtime.estimators.start_up import take_over
from edgepose.runtime.integrity.status import Reason
from edgepose.runtime.replay.loop import Loop
from edgepose.runtime.replay.records import Worker
from edgepose.runtime.replay.rerun import Measure, Picture, as_recorded, inputs_of_feed, inputs_of_run, simulated
from edgepose.runtime.replay.run_file import Entry, RunFile
from edgepose.runtime.replay.run_footage import RunFootage
from edgepose.runtime.service.cameras import read_cameras
from edgepose.runtime.service.channels import Framing, make_channel, make_tracker
from edgepose.runtime.service.config import CABIN, Config, KeyedError, table_of
from edgepose.runtime.service.protocol.messages import PoseMessage
from edgepose.runtime.service.worker.adapters import Loader, measure_frame, numerics
from edgepose.runtime.tools.batch import Result
from edgepose.runtime.tools.cli.footage import Footage
from edgepose.runtime.tools.cli.output import explain
from edgepose.runtime.tools.cli.run_report import finish_run, of_vehicle
from edgepose.runtime.tracking.channel import Answer, Channel

_SAME_M = 0.001


def replay_offline(
    footage: Footage, config: Config, path: Path, latency_ms: float | None, out: Path, details: Path | None, json: bool
) -> None:
    """`path` is the config's."""
    recording, names = footage.first, list(footage.recordings)
    with blame(path, KeyedError):
        if lacking := [name for name in names if name not in config.cameras]:
            raise KeyedError(f"has no [{table_of(lacking[0])}] table")
        cameras = read_cameras(config)
        if isinstance(recording, RunFootage):
            run = recording.file.run
            names = names if CABIN in names else [name for name in config.road if name in run.cameras]
            if other := [name for name in names if _size(run.cameras[name]) != _size(cameras[name])]:
                raise KeyedError(f"{table_of(other[0])}: its camera has another size than that of {recording.path}")
            if footage.guesses_file:
                raise EdgeposeError(f"{recording.path}: holds its own guesses, so it takes no --guesses")
        last_pose = recording.file.run.last_pose if isinstance(recording, RunFootage) else None
        replay = _Replay(config, {name: cameras[name] for name in names}, last_pose.pose if last_pose else None)
        take_over()
        if not isinstance(recording, RunFootage):
            events = footage.events({name: _size(cameras[name]) for name in names})
            steps = simulated(inputs_of_feed(events), replay.loop(latency_ms or 0.0))
        elif latency_ms is not None:
            steps = simulated(inputs_of_run(recording.file.entries(names)), replay.loop(latency_ms))
        else:
            steps = replay.as_recorded(recording.file)
        results = (of_vehicle(result) for result in replay.results(steps) if result.camera in footage.recordings)
        finish_run(results, None, out, details, lambda: replay.runs_on, json, facts=replay.facts)
    for sensor, cause in replay.tracker.faults.items() if replay.tracker else ():
        explain(f"Its {sensor} was left out: {cause}.")
    if isinstance(recording, RunFootage) and not recording.file.is_whole:
        explain(f"{recording.path} was cut short, or is damaged. It was replayed as far as it is whole.")


class _Replay:
    def __init__(self, config: Config, cameras: Mapping[str, Camera], last_pose: Pose | None) -> None:
        """Of road cameras, or of the cabin's."""
        self._config, self._cameras, self._loader = config, cameras, Loader(config)
        self._answers = deque[tuple[str, Answer]]()
        self._replayed: dict[tuple[str, int], PoseMessage] = {}  # that the live answers have not yet been compared with
        self.tracker = None if CABIN in cameras else make_tracker(config, last_pose)
        self._channels: dict[str, Channel[Picture]] = {
            name: make_channel(config, name, self.tracker, partial(self._note, name)) for name in cameras
        }
        self.runs_on = "the recorded results"
        self.facts: dict[str, int] = {}

    def loop(self, step_ms: float) -> Loop[Picture]:
        measures = {}
        for name in self._cameras:
            measures[name], self.runs_on = self._load(name)
        return Loop(self._channels, measures, step_ms)

    def as_recorded(self, file: RunFile) -> Iterator[None]:
        recomputed, self.facts["differing"] = list[bool](), 0

        def comparing_answers(entries: Iterable[Entry]) -> Iterator[Entry]:
            """Either of the two may come first."""
            live = dict[tuple[str, int], PoseMessage]()
            for entry in entries:
                if isinstance(entry.record, PoseMessage):
                    live[entry.record.camera, entry.record.capture_ns] = entry.record
                yield entry
                for key in live.keys() & self._replayed.keys():
                    self.facts["differing"] += not _is_same(live.pop(key), self._replayed.pop(key))

        with blame(file.path):
            for was_computed in as_recorded(comparing_answers(file.entries(self._cameras)), self._channels, self._like):
                recomputed.append(was_computed)
                yield
        self.facts["recomputed"] = sum(recomputed)
        if not all(recomputed):
            explain(
                f"{recomputed.count(False)} of {len(recomputed)} results are the recorded ones, as their pixels "
                "were not kept, or this computer or release rounds differently. --latency-ms computes every one."
            )
        if self.facts["differing"]:
            explain(f"{self.facts['differing']} answers differ from the live ones: is this the run's config and map?")

    def results(self, steps: Iterable[None]) -> Iterator[Result]:
        """One for each frame, with its message's pose."""
        for _ in itertools.chain(steps, [None]):
            while self._answers:
                yield _result_of(*self._answers.popleft())

    def _note(self, camera: str, answer: Answer) -> None:
        if "differing" in self.facts:
            self._replayed[camera, answer.capture_ns] = Framing.of(self._config, camera).message(answer)
        if answer.estimate.reason is not Reason.NO_FRAME:
            self._answers.append((camera, answer))

    def _like(self, camera: str, worker: Worker) -> Measure | None:
        if worker.numerics != numerics():
            return None
        measure, runs_on = self._load(camera)
        if runs_on != worker.runs_on:
            return None
        self.runs_on = runs_on
        return measure

    def _load(self, camera: str) -> tuple[Measure, str]:
        estimator = self._loader.load(camera, self._cameras[camera])

        def measure(picture: Picture, request: work.Request) -> work.Result:
            assert picture.pixels is not None
            result = measure_frame(estimator, picture.frame, picture.pixels, request)
            for note in result.notes:
                explain(note)
            return result

        return measure, estimator.runs_on


def _size(camera: Camera) -> tuple[int, int]:
    return camera.width, camera.height


def _result_of(camera: str, answer: Answer) -> Result:
    latency_ms = 1e3 * (answer.given_at - answer.stamp)
    return Result(
        answer.capture_ns / 1e9, answer.estimate, latency_ms, False, answer.prediction, camera, answer.vehicle
    )


def _is_same(one: PoseMessage, other: PoseMessage) -> bool:
    is_near = not (one.position and other.position) or math.dist(one.position, other.position) <= _SAME_M
    return is_near and (one.status, one.reason) == (other.status, other.reason)
