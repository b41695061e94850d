"""How well the patches' likelihood surfaces support a pose."""

import numpy as np

from edgepose.kernels.arrays import Floats
from edgepose.kernels.geometry.small import column, transformed
from edgepose.kernels.jit import f32, inline, kernel
from edgepose.kernels.lidar.surfaces import Surfaces
from edgepose.kernels.lidar.zbuffer import NEAR_M
from edgepose.kernels.select import select

_UNSEARCHED = 0.5  # the likelihood of a place beyond a patch's window
_SLIDE_STEPS, _SLIDE_STEP_M = 6, 0.5  # each way; a step moves a patch by one cell at most
# Headings to each side, the degrees between them, and the strides through the patches and the slide's steps.
_FANS = ((4, 20.0, 3, 2), (4, 3.0, 2, 2), (1, 1.0, 1, 1))


@inline
def _sample(likelihood: Floats, i: int, x: float, y: float) -> float:
    u, v = np.uint32(x), np.uint32(y)
    right, down = x - f32(u), y - f32(v)
    n, next_u, next_v = np.uint64(i), np.uint32(u + 1), np.uint32(v + 1)
    upper = likelihood[n, v, u] + right * (likelihood[n, v, next_u] - likelihood[n, v, u])
    lower = likelihood[n, next_v, u] + right * (likelihood[n, next_v, next_u] - likelihood[n, next_v, u])
    return upper + down * (lower - upper)


@kernel
def score_poses(surfaces: Surfaces, transforms: Floats, every: int) -> Floats:
    """The log-likelihood over chance of each `camera_from_view` (m, 3, 4), summed over `every` so many patches."""
    count, rows, columns = surfaces.likelihood.shape
    poses, focal, likelihood = len(transforms), f32(surfaces.focal), surfaces.likelihood
    m = np.empty((12, poses), np.float32)
    for n in range(poses):
        for k in range(12):
            m[k, n] = transforms[n, k // 4, k % 4]
    scores, products = np.zeros(poses), np.ones(poses)
    xs, ys = np.empty(poses, np.float32), np.empty(poses, np.float32)
    for i in range(0, count, every):  # Each surface serves all the poses while it is in the cache.
        (x, y, z), left, top = column(surfaces.points, i), surfaces.origins[0, i], surfaces.origins[1, i]
        for n in range(poses):
            depth = m[8, n] * x + m[9, n] * y + m[10, n] * z + m[11, n]
            u = (m[0, n] * x + m[1, n] * y + m[2, n] * z + m[3, n]) * (focal / depth) - left
            v = (m[4, n] * x + m[5, n] * y + m[6, n] * z + m[7, n]) * (focal / depth) - top
            is_inside = (depth > f32(NEAR_M)) & (u >= 0) & (u < f32(columns - 1)) & (v >= 0) & (v < f32(rows - 1))
            xs[n], ys[n] = select(is_inside, u, f32(-1)), select(is_inside, v, f32(0))
        for n in range(poses):
            here = _sample(likelihood, i, max(xs[n], f32(0)), ys[n])
            products[n] *= select(xs[n] >= 0, here, f32(_UNSEARCHED))
        if i // every % 64 == 63 or i + every >= count:  # One logarithm serves many patches.
            for n in range(poses):
                scores[n], products[n] = scores[n] + np.log(products[n]), 1.0
    return scores


@kernel
def least_localisability(surfaces: Surfaces, transform: Floats, rotation: Floats) -> tuple[float, Floats]:
    """The heading along which the camera is held least, and for each patch the log of how much likelier it is here
    than slid that way. `rotation` is the camera's in the map.

    Whatever runs along a heading, such as a kerb, a lane line or a tunnel's wall, gives about zero, however well it
    matches. That valley is only a few degrees wide, so ever finer fans look for it.
    """
    count, rows, columns = surfaces.likelihood.shape
    likelihood, right, bottom = surfaces.likelihood, f32(columns - 1.001), f32(rows - 1.001)
    placed = np.zeros((count, 6), np.float32)
    for i in range(count):
        point = transformed(transform, column(surfaces.points, i))
        u, v = point[0] / point[2], point[1] / point[2]
        x, y = f32(surfaces.focal * u - surfaces.origins[0, i]), f32(surfaces.focal * v - surfaces.origins[1, i])
        if point[2] > NEAR_M and 0 <= x <= right and 0 <= y <= bottom:
            placed[i, 0], placed[i, 1], placed[i, 2], placed[i, 3] = x, y, u, v
            placed[i, 4], placed[i, 5] = _SLIDE_STEP_M * surfaces.focal / point[2], _sample(likelihood, i, x, y)
    heading, loosest = np.arctan2(rotation[1, 2], rotation[0, 2]), 0
    directions, grips, totals = np.empty((9, 3), np.float32), np.zeros((9, count)), np.empty(9)
    for reach, degrees, every, stride in _FANS:
        for n in range(2 * reach + 1):
            angle, totals[n] = heading + np.radians(degrees * (n - reach)), 0.0
            for axis in range(3):
                directions[n, axis] = np.cos(angle) * rotation[0, axis] + np.sin(angle) * rotation[1, axis]
        for i in range(0, count, every):
            x, y, u, v, gain, here = placed[i, 0], placed[i, 1], placed[i, 2], placed[i, 3], placed[i, 4], placed[i, 5]
            for n in range(2 * reach + 1 if here > 0 else 0):
                dx, dy = (
                    gain * (directions[n, 0] - u * directions[n, 2]),
                    gain * (directions[n, 1] - v * directions[n, 2]),
                )
                shrink, total, samples = f32(1) / max(np.sqrt(dx * dx + dy * dy), f32(1)), f32(0), f32(0)
                for step in range(-_SLIDE_STEPS, _SLIDE_STEPS + 1, stride):
                    slid_x, slid_y = x + f32(step) * shrink * dx, y + f32(step) * shrink * dy
                    if (slid_x >= 0) & (slid_x <= right) & (slid_y >= 0) & (slid_y <= bottom):
                        total, samples = total + _sample(likelihood, i, slid_x, slid_y), samples + f32(1)
                grips[n, i] = np.log(here * samples / total)
                totals[n] += grips[n, i]
        loosest = int(totals[: 2 * reach + 1].argmin())
        heading += np.radians(degrees * (loosest - reach))
    return heading, grips[loosest]
