"""Refines a pose on the patches' likelihood surfaces, and if asked the amounts by which the patches drift.

A patch has a point P and a surface L over the cells c of its window. With the focal length f and the blur s, in cells:

    p = camera_from_view P
    x = f (p_x, p_y) / p_z - origin + sum amount drift  where the pose puts the patch in its window
    w(c) = exp(-|c - x|^2 / 2 s^2)                      for the window's 8 by 8 cells that are nearest to x
    B(x) = sum w L / sum w
    maximise the sum of log B(x)

Let m and C be the mean and covariance of c under the weights w L, and m0 and C0 those under w alone. Then

    g = (m - m0) / s^2                                  the gradient of log B
    W = (C0 - C) / s^4                                  minus its Hessian, with negative eigenvalues then set to zero

A step (t, a) moves p to about p + t + a x p. With J = dx/d(t, a, amounts), each blur gives one damped Newton step:

    H = sum J' W J                                      the information
    (H + sum J' g g' J / 2 + diag(stiffness)) step = sum J' g

The method is local: a patch pulls only towards what lies within 3 s of it, so the blurs should begin large. One that
is outside its window, or nearer than `NEAR_M`, adds nothing. L must be positive, and s between 0.5 and 1.5.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from edgepose.kernels.arrays import Floats
from edgepose.kernels.geometry.small import as_float32, column, solve_symmetric, take_step, transformed
from edgepose.kernels.jit import f32, inline, kernel
from edgepose.kernels.lidar.dot_products import of_floats
from edgepose.kernels.lidar.surfaces import Surfaces
from edgepose.kernels.lidar.zbuffer import NEAR_M

_TAPS, _PHASES = 8, 64  # The weights are listed for so many places within each cell.
_POWERS = ((0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (0, 2))  # of x and y, in each moment


def blur_weights(*blurs: float) -> Floats:
    """(blurs, places, 4, taps): along one axis, w times the powers 0 to 2 of c - m0; and then C0 and s^2."""
    variances, taps = np.square(blurs)[:, None, None], np.arange(_TAPS)
    weights = np.exp(-((taps - np.arange((_TAPS - 1) * _PHASES + 1)[:, None] / _PHASES) ** 2) / 2 / variances) + 1e-12
    weights /= weights.sum(axis=2, keepdims=True)
    offsets = taps - (weights @ taps)[..., None]
    flat = np.where(taps == 0, (weights * offsets**2).sum(axis=2, keepdims=True), variances)
    return np.stack([weights, weights * offsets, weights * offsets**2, flat], axis=2).astype(np.float32)


@kernel
def climb(surfaces: Surfaces, transform: Floats, amounts: Floats, blurs: Floats, stiffness: Floats) -> Floats:
    """Newton steps in place, one for each of `blurs`, from `blur_weights`. `amounts` may be empty.

    `stiffness` damps a step's shift, turn and amounts. Returns the last step's information.
    """
    count, size = len(surfaces.likelihood), 6 + len(amounts)
    information, damped, gradient = np.zeros((size, size)), np.zeros((size, size)), np.zeros(size)
    places, local = np.empty((2, count), np.float32), np.empty((5, count), np.float32)
    slopes, weighed = np.empty((size, 2, count), np.float32), np.empty((size, 3, count), np.float32)
    for blur in range(len(blurs)):
        _project(surfaces, transform, amounts, places, slopes)
        _slopes_and_curvatures(surfaces.likelihood, places, blurs[blur], local)
        for a in range(size):
            pull = f32(0)
            for i in range(count):
                u, v = slopes[a, 0, i], slopes[a, 1, i]
                weighed[a, 0, i], weighed[a, 1, i] = (
                    local[2, i] * u + local[3, i] * v,
                    local[3, i] * u + local[4, i] * v,
                )
                weighed[a, 2, i] = local[0, i] * u + local[1, i] * v
                pull += weighed[a, 2, i]
            gradient[a] = pull
            for b in range(a + 1):
                curved, pulled = f32(0), f32(0)
                for i in range(count):
                    curved += weighed[a, 0, i] * slopes[b, 0, i] + weighed[a, 1, i] * slopes[b, 1, i]
                    pulled += weighed[a, 2, i] * weighed[b, 2, i]
                information[a, b] = information[b, a] = curved
                # On a slope with no curvature, Newton's step has no end. The squared slope bounds it.
                damped[a, b] = curved + 0.5 * pulled + (a == b) * stiffness[a]
        step = solve_symmetric(damped, gradient)
        take_step(transform, step)
        for k in range(len(amounts)):
            amounts[k] += step[6 + k]
    return information


@inline
def _project(surfaces: Surfaces, transform: Floats, amounts: Floats, places: Floats, slopes: Floats) -> None:
    """Fills x and J."""
    matrix, focal = as_float32(transform), f32(surfaces.focal)
    for i in range(places.shape[1]):
        x, y, z = transformed(matrix, column(surfaces.points, i))
        inverse = f32(1) / max(z, f32(NEAR_M))
        u, v, gain = x * inverse, y * inverse, focal * inverse
        places[0, i] = focal * u - surfaces.origins[0, i] - f32(1e6) * f32(z < NEAR_M)
        places[1, i] = focal * v - surfaces.origins[1, i]
        along_x = (gain, f32(0), -gain * u, -focal * u * v, focal + focal * u * u, -focal * v)
        along_y = (f32(0), gain, -gain * v, -focal - focal * v * v, focal * u * v, focal * u)
        for a in range(6):
            slopes[a, 0, i], slopes[a, 1, i] = along_x[a], along_y[a]
    for k in range(len(amounts)):
        for axis in range(2):
            for i in range(places.shape[1]):
                slopes[6 + k, axis, i] = surfaces.drifts[k, axis, i]
                places[axis, i] += f32(amounts[k]) * surfaces.drifts[k, axis, i]


@inline
def _slopes_and_curvatures(likelihood: Floats, places: Floats, weights: Floats, local: Floats) -> None:
    """Fills g and W. Moments are taken against those of a flat surface, so that a window's edge pulls at nothing."""
    count, rows, columns = likelihood.shape
    sharpness = f32(1) / weights[0, 3, 1]
    for i in range(count):
        x, y = places[0, i], places[1, i]
        if not (0 <= x <= columns - 1 and 0 <= y <= rows - 1):
            for k in range(5):
                local[k, i] = 0
            continue
        left, top = min(max(int(x) - 3, 0), columns - _TAPS), min(max(int(y) - 3, 0), rows - _TAPS)
        across, down = int((x - f32(left)) * f32(_PHASES) + f32(0.5)), int((y - f32(top)) * f32(_PHASES) + f32(0.5))
        total, sum_x, sum_y, xx, xy, yy = _moments(likelihood, (i, top, left), weights, (across, down))
        share = f32(1) / total
        mean_x, mean_y = share * sum_x, share * sum_y
        local[0, i], local[1, i], local[3, i] = sharpness * mean_x, sharpness * mean_y, mean_x * mean_y - share * xy
        local[2, i] = weights[np.uint64(across), 3, 0] - share * xx + mean_x * mean_x
        local[4, i] = weights[np.uint64(down), 3, 0] - share * yy + mean_y * mean_y
    half = f32(0.5)
    for i in range(count):
        xx, xy, yy = local[2, i], local[3, i], local[4, i]
        middle, apart = half * (xx + yy), np.sqrt(half * half * (xx - yy) * (xx - yy) + xy * xy) + f32(1e-9)
        larger, smaller = max(middle + apart, f32(0)), max(middle - apart, f32(0))
        even, uneven = (larger + smaller) * half * sharpness**2, (larger - smaller) * half * sharpness**2 / apart
        local[2, i], local[3, i], local[4, i] = (
            even + uneven * (xx - middle),
            uneven * xy,
            even + uneven * (yy - middle),
        )


@intrinsic  # type: ignore[untyped-decorator]
def _moments(_: Any, likelihood: Any, corner: Any, weights: Any, places: Any) -> Any:
    """The sums, for each of `_POWERS`, over the 8 by 8 cells from a `corner`. A row of them is one vector."""
    result = types.UniTuple(types.float32, len(_POWERS))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (i, top, left), (across, down) = (cgutils.unpack_tuple(builder, each) for each in arguments[1::2])
        vector, lanes, index = ir.VectorType(ir.FloatType(), _TAPS), ir.VectorType(ir.IntType(32), _TAPS), i.type

        def load(which: int, *indices: Any) -> Any:
            array = context.make_array(signature.args[which])(context, builder, arguments[which])
            address = cgutils.get_item_pointer(context, builder, signature.args[which], array, indices)
            return builder.load(builder.bitcast(address, vector.as_pointer()), align=4)

        along_x, along_y = ([load(2, at, index(power), index(0)) for power in range(3)] for at in (across, down))
        columns = [vector(None)] * 3
        for row in range(_TAPS):
            line = load(0, i, builder.add(top, index(row)), left)
            for power, each in enumerate(along_y):
                weight = builder.shuffle_vector(each, each, lanes([row] * _TAPS))
                columns[power] = of_floats(builder, columns[power], line, weight)
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), vector])
        total = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{_TAPS}f32")
        products = [builder.fmul(along_x[x], columns[y]) for x, y in _POWERS]
        sums = [builder.call(total, [ir.FloatType()(-0.0), each], fastmath=["reassoc"]) for each in products]
        return context.make_tuple(builder, result, sums)

    return result(likelihood, corner, weights, places), generate
