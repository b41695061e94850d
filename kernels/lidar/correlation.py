"""Slides patches of the map's features over the image's features: in float32, or as words of four 8-bit channels."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from edgepose.kernels.arrays import Floats, Ints
from edgepose.kernels.jit import f32, kernel
from edgepose.kernels.lidar.dot_products import IMAGE_MOST, IMAGE_ZERO, LANES, MAP_MOST, of_floats, of_words

BLOCK_ROWS, BLOCK_COLUMNS = 8, 16  # A window is made of whole blocks.
_PATCH_ROWS = 4  # A patch's side is a multiple of this.
_MAX_PATCH = 16
_PAD_Y, _PAD_X = BLOCK_ROWS + _MAX_PATCH, BLOCK_COLUMNS + _MAX_PATCH
_BLANK_WORD = np.full(4, IMAGE_ZERO, np.uint8).view(np.int32)[0]


def to_planes(features: Floats) -> Floats:
    """An image's (height, width, channels) features as `correlate` reads them: row, channel, column, with a border."""
    return _laid_out(features, np.float32(0))


def image_words(features: Floats) -> tuple[Ints, float]:
    """Likewise in 8 bits, and the value of one step."""
    words, step = _quantised(features, IMAGE_MOST, IMAGE_ZERO)
    return _laid_out(words.view(np.int32), _BLANK_WORD), step


def map_words(features: Floats) -> tuple[Ints, float]:
    words, step = _quantised(features, MAP_MOST, 0)
    return words.view(np.int32), step


@kernel
def _quantised(features: Floats, most: int, zero: int) -> tuple[Ints, float]:
    """A network in FP16 can overflow. All its features then count as zero, which matches nowhere."""
    values, quantised = features.reshape(-1), np.empty(features.shape, np.uint8)
    bits, out, largest = values.view(np.int32), quantised.reshape(-1), np.int32(0)
    for i in range(len(bits)):  # Floats order as their bits do, with NaN above infinity.
        largest = max(largest, np.int32(bits[i] & 0x7FFFFFFF))
    step = np.int32(largest).view(np.float32) / f32(most)
    if not 1e-20 < step < np.inf:
        out[:] = zero
        return quantised, 0.0
    gain, offset = f32(1) / step, f32(256.5 + zero)
    for i in range(len(values)):
        out[i] = np.int32(values[i] * gain + offset)
    return quantised, float(step)


@kernel
def _laid_out(features: Any, blank: Any) -> Any:
    height, width, channels = features.shape
    planes = np.full((height + 2 * _PAD_Y, channels, width + 2 * _PAD_X), blank, features.dtype)
    for y in range(height):
        for channel in range(channels):
            line = planes[y + _PAD_Y, channel, _PAD_X:]
            for x in range(width):
                line[x] = features[y, x, channel]
    return planes


@kernel
def correlate(features: Any, planes: Any, corners: Ints, starts: Ints, size: int, rows: int, columns: int) -> Any:
    """`scores[i, y, x]`: the dot product of the map's patch i with the image's patch at `starts[i] + (x, y)`.

    The map's `features` are (height, width, channels). The image counts as zero beyond its edges. Of words, the scores
    of a patch that overlaps the image are right but for a constant.
    """
    if rows % BLOCK_ROWS or columns % BLOCK_COLUMNS or size % _PATCH_ROWS or size > _MAX_PATCH:
        raise ValueError("windows and patches must be whole blocks")
    height, width = planes.shape[0] - 2 * _PAD_Y, planes.shape[2] - 2 * _PAD_X
    scores = np.zeros((len(corners), rows, columns), features.dtype)
    for i in range(len(corners)):
        for y in range(0, rows, BLOCK_ROWS):
            for x in range(0, columns, LANES):
                left, top = starts[i, 0] + x, starts[i, 1] + y
                if -_PAD_X <= left < width and -_PAD_Y <= top < height:
                    on_map, on_image = (corners[i, 1], corners[i, 0]), (top + _PAD_Y, left + _PAD_X)
                    _fill_block(scores, (i, y, x), features, on_map, planes, on_image, size)
    return scores


def correlate_patches(patches: Floats, planes: Floats, starts: Ints, rows: int, columns: int) -> Floats:
    """`correlate`, for (n, size, size, channels) patches that have been cut out. They serve as one tall map."""
    count, size, _, channels = patches.shape
    corners = np.zeros((count, 2), np.int64)
    corners[:, 1] = size * np.arange(count)
    return correlate(patches.reshape(-1, size, channels), planes, corners, starts, size, rows, columns)


@intrinsic  # type: ignore[untyped-decorator]
def _fill_block(_: Any, scores: Any, at: Any, patch: Any, on_map: Any, planes: Any, on_image: Any, size: Any) -> Any:
    """`scores[y, x] = patch[row, column, channel] * planes[y + row, channel, x + column]`, summed, from those corners.

    It covers `BLOCK_ROWS` by `LANES` scores. It is written as LLVM vectors because the auto-vectoriser does not keep
    the block in registers, which makes plain loops five times slower.
    """
    multiply_add = of_floats if scores.dtype == types.float32 else of_words

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        kinds, side = signature.args[:6:2], arguments[6]
        arrays = [
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(kinds, arguments[:6:2], strict=True)
        ]
        (i, first_y, first_x), (map_y, map_x), (top, left) = (
            cgutils.unpack_tuple(builder, each) for each in arguments[1::2]
        )
        vector, index, plus = ir.VectorType(context.get_value_type(scores.dtype), LANES), side.type, builder.add

        def address(which: int, *indices: Any) -> Any:
            return cgutils.get_item_pointer(context, builder, kinds[which], arrays[which], indices)

        def vector_at(which: int, *indices: Any) -> Any:
            return builder.bitcast(address(which, *indices), vector.as_pointer())

        def spread(value: Any) -> Any:
            first = builder.insert_element(vector(None), value, ir.IntType(32)(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

        sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in range(BLOCK_ROWS)]
        counts = [builder.udiv(side, index(_PATCH_ROWS)), cgutils.unpack_tuple(builder, arrays[1].shape)[2], side]
        with cgutils.loop_nest(builder, counts, index) as (band, channel, column):
            down = [plus(builder.mul(band, index(_PATCH_ROWS)), index(y)) for y in range(BLOCK_ROWS + _PATCH_ROWS - 1)]
            weights = [
                spread(builder.load(address(1, plus(map_y, row), plus(map_x, column), channel)))
                for row in down[:_PATCH_ROWS]
            ]
            for y, row in enumerate(down):
                line = builder.load(vector_at(2, plus(top, row), channel, plus(left, column)), align=4)
                for k in range(max(y + 1 - BLOCK_ROWS, 0), min(y + 1, _PATCH_ROWS)):
                    builder.store(multiply_add(builder, builder.load(sums[y - k]), line, weights[k]), sums[y - k])
        for y, total in enumerate(sums):
            builder.store(builder.load(total), vector_at(0, i, plus(first_y, index(y)), first_x), align=4)

    return types.void(scores, at, patch, on_map, planes, on_image, size), generate
