"""The three directions at right angles along which a room's or a building's edges run, from one image.

An edge's line and the camera span a plane with normal n. A direction d runs along that edge if n · d = 0.
Two views of one building give their relative rotation with no overlap, up to the 24 turns of a cube.
"""

from dataclasses import dataclass
from itertools import permutations, product

import cv2
import numpy as np

from edgepose.kernels.arrays import Floats
from edgepose.kernels.geometry.pose import rotation_from_vector
from edgepose.runtime.estimators.pair.picture import Picture

_SIGNED_ORDERS = np.array(
    [np.multiply(order, signs) for order in permutations(np.eye(3)) for signs in product((1, -1), repeat=3)]
)
_CUBE_TURNS = _SIGNED_ORDERS[np.linalg.det(_SIGNED_ORDERS) > 0]
_LEAST_LENGTH, _MOST_EDGES = 0.025, 300  # the first as a share of the image's diagonal
_DRAWS, _REFINED, _ITERATIONS = 1000, 6, 6
_EDGE_RAD = np.radians(1.5)  # how far an edge may point past its vanishing point
_LEAST_SHARE, _LEAST_SECOND_SHARE = 0.47, 0.07  # of the edges' length: along any axis, and along the second best
_FLOOR_RAD, _MAX_SIGMA_RAD = np.radians([1.0, 3.0])


@dataclass(frozen=True)
class Axes:
    camera_from_axes: Floats
    covariance: Floats  # (3, 3) of a turn in the camera's frame


def find_axes(picture: Picture) -> Axes | None:
    """None unless most edges run along them, and fix all three."""
    normals, middles, lengths = _edges(picture)
    if len(lengths) < 12:
        return None
    a, b, c = np.random.default_rng(0).choice(len(lengths), (3, _DRAWS), p=lengths / lengths.sum())
    first = _unit(np.cross(normals[a], normals[b]))
    second = _unit(np.cross(first, normals[c]))
    drawn = np.stack([first, second, np.cross(first, second)], -1)[(a != b) & (a != c) & (b != c)]
    support = _kernel(np.abs(_misses(drawn, normals, middles)[0]).min(-1)) @ lengths
    fits = [_refined(axes, normals, middles, lengths) for axes in drawn[np.argsort(-support)[:_REFINED]]]
    axes, shares = max(fits, key=lambda fit: fit[1].sum())
    fixes_all = np.linalg.eigvalsh(axes.covariance)[-1] < _MAX_SIGMA_RAD**2
    return axes if fixes_all and shares.sum() > _LEAST_SHARE and np.median(shares) > _LEAST_SECOND_SHARE else None


def nearest_allowed(first: Axes, second: Axes, rotation: Floats) -> tuple[Floats, Floats]:
    """Of the 24 rotations `first_from_second` that these allow, the nearest to `rotation`; and its covariance."""
    allowed = first.camera_from_axes @ _CUBE_TURNS @ second.camera_from_axes.T
    nearest = allowed[np.einsum("nij,ij->n", allowed, rotation).argmax()]
    return nearest, first.covariance + nearest @ second.covariance @ nearest.T


def _edges(picture: Picture) -> tuple[Floats, Floats, Floats]:
    """Each one's plane, the bearing of its middle, and its length in pixels."""
    grey = cv2.createCLAHE(2.0, (4, 4)).apply(picture.grey)
    found = cv2.createLineSegmentDetector().detect(grey)[0]
    ends = np.zeros((0, 2, 2)) if found is None else found.reshape(-1, 2, 2).astype(float)
    lengths, bearings, size = np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1), picture.camera.bearings(ends), grey.shape
    margins = np.minimum(ends, np.array(size[::-1]) - ends).max(axis=1).min(axis=1)  # A frame's border is no edge.
    usable = (lengths > _LEAST_LENGTH * np.hypot(*size)) & (margins > 0.02 * size[1])
    kept = np.flatnonzero(usable & np.isfinite(bearings).all(axis=(1, 2)))
    kept = kept[np.argsort(-lengths[kept])[:_MOST_EDGES]]
    return _unit(np.cross(bearings[kept, 0], bearings[kept, 1])), _unit(bearings[kept].sum(axis=1)), lengths[kept]


def _misses(axes: Floats, normals: Floats, middles: Floats) -> tuple[Floats, Floats]:
    """The angle between each edge and the way to each vanishing point, and the sine of its distance from that point."""
    sines = np.sqrt(1.01 - (middles @ axes) ** 2)
    return normals @ axes / sines, sines


def _kernel(misses: Floats) -> Floats:
    return np.exp(-0.5 * (misses / _EDGE_RAD) ** 2)


def _refined(axes: Floats, normals: Floats, middles: Floats, lengths: Floats) -> tuple[Axes, Floats]:
    """By Gauss-Newton. Also gives the share of the edges' length that runs along each axis."""
    rows = np.arange(len(lengths))
    for _ in range(_ITERATIONS):
        misses, sines = _misses(axes, normals, middles)
        axis = np.abs(misses).argmin(axis=1)
        miss, slopes = misses[rows, axis], np.cross(axes.T[axis], normals) / sines[rows, axis, None]
        weights = _kernel(miss) * lengths
        information = (slopes.T * weights) @ slopes + 1e-6 * np.eye(3)
        axes = rotation_from_vector(-np.linalg.solve(information, slopes.T @ (weights * miss))) @ axes
    covariance = np.linalg.inv(information) * lengths.mean() * (2 * _EDGE_RAD) ** 2 + _FLOOR_RAD**2 * np.eye(3)
    return Axes(axes, covariance), np.bincount(axis, weights, 3) / lengths.sum()


def _unit(vectors: Floats) -> Floats:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12)
