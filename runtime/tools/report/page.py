"""Puts a report together."""

import base64
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from html import escape

import cv2
import numpy as np

from edgepose.kernels.geometry.camera import Camera
from edgepose.maps.readers.recordings.recording import Recording
from edgepose.maps.store.lidar_map import LidarMap
from edgepose.runtime.tools.evaluation import Latency
from edgepose.runtime.tools.report import plots
from edgepose.runtime.tools.report.frames import Judged
from edgepose.runtime.tools.report.overlay import overlay
from edgepose.runtime.tools.report.recorded import CameraLog

_WORST, _REFUSED = 4, 2
_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2430; max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.5rem; overflow-wrap: anywhere } h2 { font-size: 1.15rem; margin-top: 2rem }
th, td { text-align: left; padding: .25rem 2rem .25rem 0; border-bottom: 1px solid #dde3ea; font-weight: normal }
table { border-collapse: collapse } td { font-variant-numeric: tabular-nums; font-weight: 600 }
img { display: block; max-width: 100%; margin-bottom: .75rem }
</style>"""


def page(
    title: str,
    rows: Mapping[str, str],
    frames: Sequence[Judged],
    lidar_map: LidarMap | None,
    footage: tuple[Recording, Camera] | None,
    log: CameraLog | None = None,
) -> bytes:
    times_ms = [frame.time_ms for frame in frames if np.isfinite(frame.time_ms)]
    refusals = Counter(frame.detail.reason for frame in frames if frame.detail and frame.detail.reason)
    rows = {**rows, **{f"Refused as {reason}": str(count) for reason, count in refusals.most_common()}}
    rows |= {"Frame time, p50 / p99 (ms)": str(Latency.of(times_ms))} if times_ms else {}
    parts = [_HEAD, f"<title>{escape(title)}</title><h1>{escape(title)}</h1><table>"]
    parts += [f"<tr><th>{escape(name)}<td>{escape(value)}" for name, value in rows.items()]
    parts.append("</table>")
    if any(frame.truth or frame.pose for frame in frames):
        parts += ["<h2>Trajectory</h2>", _image(plots.trajectory(frames, lidar_map), "png", "The path, from above")]
    if log and log.fits:
        parts += _map_fit(log, lidar_map)
    heading = "Errors" if frames[0].truth else "Uncertainty"
    parts += [f"<h2>{heading}</h2>", _image(plots.errors(frames), "png", "Each frame's error and covariance")]
    if any(frame.protected for frame in frames):
        parts += [
            "<h2>Integrity</h2>",
            _image(plots.stanford(frames), "png", "Each error against its protection level"),
        ]
    if times_ms:
        parts += ["<h2>Latency</h2>", _image(plots.latencies(frames), "png", "Each frame's time")]
    else:
        parts.append("<p>Give <code>--details</code> for the covariances and the latencies.")
    if lidar_map and footage:
        parts += ["<h2>The worst frames</h2>", *_overlays(frames, lidar_map, *footage)]
    else:
        parts.append("<p>Give <code>--map</code> and <code>--images</code> for the map over the worst frames.")
    return "\n".join(parts).encode(errors="replace")


def _map_fit(log: CameraLog, lidar_map: LidarMap | None) -> Iterator[str]:
    yield "<h2>Where the map no longer fits</h2>"
    yield _image(plots.map_fit(log.fits, lidar_map), "png", "Each image's score against the map, from above")
    if not (stretches := log.misfits()):
        yield "<p>The images fitted the map all along."
        return
    yield "<p>Here the images did not fit the map. A blocked lens looks the same, so see the frames first."
    yield "<table><tr><th>From x, y (m)<th>To x, y (m)<th>Frames"
    for run in stretches:
        yield "<tr><td>{:.0f}, {:.0f}<td>{:.0f}, {:.0f}<td>{}".format(
            *run[0].position[:2], *run[-1].position[:2], len(run)
        )
    yield "</table>"


def _overlays(frames: Sequence[Judged], lidar_map: LidarMap, recording: Recording, camera: Camera) -> Iterator[str]:
    worst = sorted((frame for frame in frames if frame.pose and frame.truth), key=lambda frame: -frame.errors[0])
    refused = [frame for frame in frames if frame.pose is None]
    count = min(_REFUSED if worst else _REFUSED + _WORST, len(refused))
    shown = worst[:_WORST] + [refused[(2 * n + 1) * len(refused) // (2 * count)] for n in range(count)]
    stamps = {frame.stamp for frame in shown}
    images = {stamp: load() for stamp, load in recording.frames((camera.width, camera.height)) if stamp in stamps}
    for frame in (frame for frame in shown if frame.stamp in images):
        refusal = "refused; drawn from the truth" if frame.truth else f"refused, {frame.detail and frame.detail.reason}"
        caption = "{:.2f} m and {:.2f} deg off".format(*frame.errors) if frame.pose else refusal
        caption, pose = f"{frame.stamp:.3f} s: {caption}", frame.pose or frame.truth
        pose = pose @ frame.mount if pose and frame.mount else pose
        picture = overlay(lidar_map, camera, images[frame.stamp], pose, caption)
        yield _image(cv2.imencode(".jpg", picture)[1].tobytes(), "jpeg", caption)


def _image(content: bytes, kind: str, description: str) -> str:
    return f'<img alt="{escape(description)}" src="data:image/{kind};base64,{base64.b64encode(content).decode()}">'
