"""A report's figures, as PNG."""

from collections.abc import Sequence
from io import BytesIO

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from edgepose.kernels.arrays import Floats
from edgepose.maps.store.lidar_map import LidarMap
from edgepose.runtime.tools.evaluation import WRONG_M
from edgepose.runtime.tools.report.frames import Judged
from edgepose.runtime.tools.report.recorded import MapFit

_MAP_POINTS, _MARGIN_M = 300_000, 20.0
_OURS, _REFUSED, _BOUND = "#0b5cad", "#d1342f", "#c9def2"
_WIDTH_IN = 10
_LEAST_M = 0.01  # on a logarithmic axis


def trajectory(frames: Sequence[Judged], lidar_map: LidarMap | None) -> bytes:
    true = np.reshape([frame.truth.position for frame in frames if frame.truth], (-1, 3))
    found = np.reshape([frame.pose.position for frame in frames if frame.pose], (-1, 3))
    figure, axes, origin = _from_above(true if len(true) else found, lidar_map)
    if len(true):
        axes.plot(*(true - origin)[:, :2].T, color="#f0a202", linewidth=2.5, label="truth")
        refused = np.array([frame.pose is None for frame in frames])
        axes.plot(*(true[refused] - origin)[:, :2].T, "x", color=_REFUSED, label="refused")
    axes.plot(*(found - origin)[:, :2].T, ".", color=_OURS, markersize=5, label="measured")
    axes.legend()
    return _png(figure)


def map_fit(fits: Sequence[MapFit], lidar_map: LidarMap | None) -> bytes:
    positions, misfits = np.array([fit.position for fit in fits]), np.array([fit.is_misfit for fit in fits])
    figure, axes, origin = _from_above(positions[~misfits], lidar_map)
    x, y, _ = (positions - origin).T
    scores = np.array([fit.score for fit in fits])
    dots = axes.scatter(x[~misfits], y[~misfits], 16, scores[~misfits])
    axes.plot(x[misfits], y[misfits], "x", color=_REFUSED, label="does not fit")
    figure.colorbar(dots, label="Score of a measured frame")
    axes.legend()
    return _png(figure)


def _from_above(path: Floats, lidar_map: LidarMap | None) -> tuple[Figure, Axes, Floats]:
    """Axes in metres from the path's first position, with the map around it."""
    figure = Figure((_WIDTH_IN, 5.5), layout="constrained")
    axes, origin = figure.subplots(), path[0]
    if lidar_map:
        points = lidar_map.points_around(path, _MAP_POINTS) - origin
        least, most = (path - origin).min(axis=0) - _MARGIN_M, (path - origin).max(axis=0) + _MARGIN_M
        near = points[((points > least) & (points < most)).all(axis=1)]
        axes.plot(*near[:, :2].T, ",", color="#333", alpha=0.25, zorder=0)
    axes.set(xlabel=f"x - {origin[0]:.1f} (m)", ylabel=f"y - {origin[1]:.1f} (m)")
    axes.set_aspect("equal", "datalim")
    return figure, axes, origin


def errors(frames: Sequence[Judged]) -> bytes:
    figure, times = Figure((_WIDTH_IN, 4.5), layout="constrained"), _times(frames)
    values, bounds = np.array([frame.errors for frame in frames]), np.array([frame.bounds for frame in frames])
    for column, axes in enumerate(figure.subplots(2, sharex=True)):
        if np.isfinite(bounds).any():
            axes.fill_between(times, bounds[:, column], color=_BOUND, label="three reported standard deviations")
        axes.plot(times, values[:, column], ".", color=_OURS, label="error")
        refused = times[[frame.pose is None for frame in frames]]
        axes.plot(refused, 0 * refused, "x", color=_REFUSED, clip_on=False, in_layout=False, label="refused")
        axes.set(ylabel=("Position (m)", "Rotation (deg)")[column], ylim=(0, None))
    axes.set_xlabel("Time (s)")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    return _png(figure)


def stanford(frames: Sequence[Judged]) -> bytes:
    """Error against protection level, with `WRONG_M` as the alert limit. Below the diagonal, the bound failed."""
    points = np.array([(*frame.protected, frame.pose is not None) for frame in frames if frame.protected])
    points[:, :2] = np.maximum(points[:, :2], _LEAST_M)
    error, level, is_measured = points.T
    low, limit, high = _LEAST_M, WRONG_M, max(10 * WRONG_M, 1.5 * points[:, :2].max())
    is_bounded, is_usable, is_wrong = error <= level, level <= limit, error > limit
    regions = (
        ("nominal", "#dff0d8", is_bounded & is_usable, [low, limit, low], [low, limit, limit]),
        ("unavailable", "#eceff3", is_bounded & ~is_usable, [low, limit, high, low], [limit, limit, high, high]),
        ("misleading", "#fde9c4", ~is_bounded & is_usable & ~is_wrong, [low, limit, limit], [low, limit, low]),
        ("unavailable and misleading", "#f8d3a8", ~is_bounded & ~is_usable, [limit, high, high], [limit, high, limit]),
        ("hazardous", "#f5b7b5", is_usable & is_wrong, [limit, limit, high, high], [low, limit, limit, low]),
    )
    figure = Figure((_WIDTH_IN, 5.5), layout="constrained")
    axes = figure.subplots()
    for name, colour, inside, *corners in regions:
        axes.fill(*corners, color=colour, label=f"{name}: {inside.sum()}")
    axes.plot(*points[is_measured == 1, :2].T, ".", color=_OURS, clip_on=False, label="measured")
    axes.plot(*points[is_measured == 0, :2].T, "+", color="#333", clip_on=False, label="predicted")
    axes.set(xscale="log", yscale="log", xlim=(low, high), ylim=(low, high), aspect="equal")
    axes.set(xlabel="Position error (m)", ylabel="protection_m")
    axes.legend(loc="upper left", bbox_to_anchor=(1.02, 1), frameon=False, title=f"Alert limit: {limit:g} m")
    return _png(figure)


def latencies(frames: Sequence[Judged]) -> bytes:
    figure = Figure((_WIDTH_IN, 2.6), layout="constrained")
    axes = figure.subplots()
    axes.plot(_times(frames), [frame.time_ms for frame in frames], ".", color=_OURS)
    axes.set(xlabel="Time (s)", ylabel="Frame time (ms)", ylim=(0, None))
    return _png(figure)


def _times(frames: Sequence[Judged]) -> np.typing.NDArray[np.float64]:
    return np.array([frame.stamp - frames[0].stamp for frame in frames])


def _png(figure: Figure) -> bytes:
    figure.savefig(file := BytesIO(), format="png", dpi=130, metadata={"Software": None})
    return file.getvalue()
