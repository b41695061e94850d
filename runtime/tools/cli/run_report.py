"""Finishes a run over a folder of images: writes its poses, and tells how it went."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from edgepose.kernels.geometry.pose import Pose
from edgepose.maps.atomic import write_bytes
from edgepose.maps.readers.pose_file import write_poses
from edgepose.runtime.integrity.protection import protection_m
from edgepose.runtime.integrity.status import Reason, Status
from edgepose.runtime.tools.batch import Result
from edgepose.runtime.tools.cli.output import explain, progress_bars, to_json
from edgepose.runtime.tools.evaluation import Latency

_APART_S = 1e-6


def finish_run(
    running: Iterable[Result],
    count: int | None,
    out: Path,
    details: Path | None,
    runs_on: str | Callable[[], str],
    json: bool,
    track: bool = False,
    facts: Mapping[str, int] | None = None,
) -> bool:
    """Whether any frame was measured. `facts` are further keys for the JSON, and are read when the run has ended."""
    with progress_bars() as progress:
        results = sorted(progress.track(running, count, description="Localising"), key=lambda result: result.stamp)
    write_poses(out, _measured(results))
    if details:
        write_bytes(details, _detail_lines(results))
    _report(results, runs_on if isinstance(runs_on, str) else runs_on(), track, json, facts or {})
    return any(result.estimate.pose for result in results)


def of_vehicle(result: Result) -> Result:
    """With the pose that a service publishes."""
    if result.vehicle is None:
        return result
    return replace(result, estimate=replace(result.estimate, pose=result.vehicle[0], covariance=result.vehicle[1]))


def _measured(results: Sequence[Result]) -> dict[float, Pose]:
    """A trajectory has one pose for a stamp, but cameras may fire together."""
    poses: dict[float, Pose] = {}
    for result in results:
        if pose := result.estimate.pose:
            stamps = (result.stamp + number * _APART_S for number in itertools.count())
            poses[next(stamp for stamp in stamps if stamp not in poses)] = pose
    return poses


def _report(results: Sequence[Result], runs_on: str, track: bool, json: bool, facts: Mapping[str, int]) -> None:
    refusals = Counter(result.estimate.reason for result in results if result.estimate.reason)
    for reason, count in refusals.most_common():
        explain(f"{count} of {len(results)} frames refused ({reason.value}): {reason.explanation}")
    valid = len(results) - refusals.total()
    worked = [result for result in results if result.estimate.reason is not Reason.NO_GUESS]
    latency = Latency.of([result.latency_ms for result in worked if not result.starting])
    starts = [result.latency_ms for result in worked if result.starting]
    if json:
        summary = {"frames": len(results), "valid": valid, "refused": refusals, "latency_ms": latency}
        if track:
            summary |= {"starts": len(starts), "start_latency_ms": Latency.of(starts)}
        print(to_json(summary | {"provider": runs_on, **facts}))
        return
    print(f"{valid} of {len(results)} frames valid, on {runs_on}")
    print(f"Frame time, p50 / p99 (ms): {latency}")
    if track:
        print(f"The {len(starts)} frames that started a track: {Latency.of(starts)}")


def _detail_lines(results: Sequence[Result]) -> bytes:
    lines = []
    for result in results:
        estimate = result.estimate
        pose, covariance = result.prediction or (estimate.pose, estimate.covariance)
        fields = {
            "stamp": result.stamp,
            "camera": result.camera,
            "status": Status.PREDICTED if result.prediction else estimate.status,
            "reason": estimate.reason,
            "position": pose and pose.position,
            "orientation": pose and pose.quaternion,
            "covariance": covariance,
            "protection_m": None if covariance is None else protection_m(covariance),
            "moved_m": estimate.pose and estimate.moved_m,
            "moved_deg": estimate.pose and estimate.moved_deg,
            "evidence": estimate.evidence,
            "timings_ms": estimate.timings_ms,
        }
        lines.append(to_json(fields) + "\n")
    return "".join(lines).encode()
