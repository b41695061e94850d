"""Thins point clouds to one point a voxel, and sorts them into tiles."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from edgepose.kernels.arrays import Floats, Ints
from edgepose.kernels.clouds.tiles import IN_TILE, MAX_REACH_M, TILE_AXIS_BITS, TILE_VOXEL_BITS, VOXEL_KEY_BITS, VOXEL_M
from edgepose.kernels.jit import inline, kernel
from edgepose.kernels.select import select

INTENSITY, COUNT, COLUMNS = 3, 4, 5  # of a row, which starts with x, y and z as shares of its voxel
_INDEX_BITS, _BLOCK = 23, 512
_SHARED = 50_000  # So many points are worth a second thread.


@inline
def _spread(byte: int) -> int:
    """Put two zeros after each bit."""
    byte = (byte | byte << 8) & 0x00F00F
    byte = (byte | byte << 4) & 0x0C30C3
    return (byte | byte << 2) & 0x249249


@inline
def _squeeze(bits: int) -> int:
    """Undoes `_spread`."""
    bits &= 0x249249
    bits = (bits | bits >> 2) & 0x0C30C3
    bits = (bits | bits >> 4) & 0x00F00F
    return (bits | bits >> 8) & 0xFF


@inline
def _key_part(index: int) -> int:
    """One axis's share of a key, as if it were z: the tile, then the voxel's place on a Z curve.

    A key's last three bits thus tell apart a 2x2x2 block of voxels.
    """
    tile = (index >> TILE_VOXEL_BITS) + 2 ** (TILE_AXIS_BITS - 1)
    return tile << VOXEL_KEY_BITS | _spread(index & 2**TILE_VOXEL_BITS - 1)


@kernel
def place_points(points: Floats, intensity: Floats, origin: Floats, keys: Ints, rows: Floats) -> int:
    """Fills `keys` and `rows` from the finite points. Returns how many those are, or -1 if one is out of reach."""
    count, origins = 0, origin.repeat(_BLOCK).reshape(3, _BLOCK).T.copy().reshape(-1)
    shares, parts = np.empty(3 * _BLOCK, np.float32), np.empty(3 * _BLOCK, np.int64)
    for start in range(0, len(points), _BLOCK):
        values, shades = points[start : start + _BLOCK].reshape(-1), intensity[start : start + _BLOCK]
        for k in range(len(values)):  # All axes alike, which vectorises.
            place = (values[k] - origins[k]) / VOXEL_M
            is_near = abs(place) < MAX_REACH_M / VOXEL_M
            whole = select(is_near, np.floor(place), 0.0)
            shares[k], parts[k] = place - whole, select(is_near, _key_part(int(np.int32(whole))), -1)
        for i in range(len(shades)):
            x, y, z, row = parts[3 * i], parts[3 * i + 1], parts[3 * i + 2], np.uint64(count)
            if x | y | z >= 0:
                tiles = (x & ~IN_TILE) << 2 * TILE_AXIS_BITS | (y & ~IN_TILE) << TILE_AXIS_BITS
                keys[row] = tiles | (x << 2 | y << 1) & IN_TILE | z
                for axis in range(3):
                    rows[row, axis] = shares[3 * i + axis]
                rows[row, INTENSITY], rows[row, COUNT] = shades[i] if abs(shades[i]) < np.inf else 0, 1
                count += 1
            elif abs(values[3 * i]) < np.inf and abs(values[3 * i + 1]) < np.inf and abs(values[3 * i + 2]) < np.inf:
                return -1
    return count


def merge_by_key(keys: Ints, rows: Floats) -> tuple[Ints, Floats]:
    """The distinct keys, ascending, and the mean of each one's rows."""
    # NumPy asks for huge pages, which spares most of the page faults that a kernel's own arrays would take.
    words, distinct, means = np.empty(len(keys), np.uint64), np.empty_like(keys), np.empty_like(rows)
    index_mask = 2**_INDEX_BITS - 1
    if not _pack(keys, words):
        count = _merge(keys, rows, np.argsort(keys).view(np.uint64), 2**63 - 1, distinct, means)
    elif len(keys) < _SHARED:
        words.sort()  # several times faster than `argsort`
        count = _merge(keys, rows, words, index_mask, distinct, means)
    else:
        words.partition(half := len(words) // 2)
        with ThreadPoolExecutor(1) as helper:
            upper = helper.submit(words[half:].sort)
            words[:half].sort()
            count = _count_keys(words[:half])
            upper.result()
            cut = words.searchsorted(words[half - 1] | np.uint64(index_mask), "right")  # after a whole voxel
            rest = helper.submit(_merge, keys, rows, words[cut:], index_mask, distinct[count:], means[count:])
            count = _merge(keys, rows, words[:cut], index_mask, distinct, means) + rest.result()
    return distinct[:count], means[:count]


@kernel
def _count_keys(words: Ints) -> int:
    count = 1
    for i in range(len(words) - 1):
        count += words[i] ^ words[i + 1] >= np.uint64(2**_INDEX_BITS)
    return count


@kernel
def _pack(keys: Ints, words: Ints) -> bool:
    """Each key above its index, in one word that sorts as the key does. False if the tiles lie too far apart."""
    field = 2**TILE_AXIS_BITS - 1
    x0 = y0 = z0 = field
    x1 = y1 = z1 = 0
    for i in range(len(keys)):
        tile = keys[i] >> VOXEL_KEY_BITS
        x, y, z = tile >> 2 * TILE_AXIS_BITS, tile >> TILE_AXIS_BITS & field, tile & field
        x0, y0, z0, x1, y1, z1 = min(x0, x), min(y0, y), min(z0, z), max(x1, x), max(y1, y), max(z1, z)
    rows, layers = y1 - y0 + 1, z1 - z0 + 1
    if len(keys) > 2**_INDEX_BITS or (x1 - x0 + 1) * rows * layers > 2 ** (64 - VOXEL_KEY_BITS - _INDEX_BITS):
        return False
    for i in range(len(keys)):
        tile = keys[i] >> VOXEL_KEY_BITS
        x, y, z = tile >> 2 * TILE_AXIS_BITS, tile >> TILE_AXIS_BITS & field, tile & field
        near = ((x - x0) * rows + y - y0) * layers + z - z0
        words[i] = (near << VOXEL_KEY_BITS | keys[i] & IN_TILE) << _INDEX_BITS | i
    return True


@kernel
def _merge(keys: Ints, rows: Floats, order: Ints, index_mask: int, distinct: Ints, means: Floats) -> int:
    last, run = -1, -1
    x = y = z = shade = count = 0.0
    near_keys, near = np.empty(_BLOCK, np.int64), np.empty((_BLOCK, COLUMNS), np.float32)
    for start in range(0, len(order), _BLOCK):
        words = order[start : start + _BLOCK]
        for j in range(len(words)):  # apart, so that many of these scattered reads are under way at once
            i = words[j] & np.uint64(index_mask)
            near_keys[j] = keys[i]
            for column in range(COLUMNS):
                near[j, column] = rows[i, column]
        for j in range(len(words)):  # without a branch, because whether a voxel goes on cannot be foreseen
            goes_on, weight = near_keys[j] == last, np.float64(near[j, COUNT])
            last, run, kept = near_keys[j], run + 1 - goes_on, np.float64(goes_on)
            x, y, z = kept * x + weight * near[j, 0], kept * y + weight * near[j, 1], kept * z + weight * near[j, 2]
            shade, count = kept * shade + weight * near[j, INTENSITY], kept * count + weight
            k, share = np.uint64(run), 1 / count
            distinct[k], means[k, 0], means[k, 1], means[k, 2] = last, x * share, y * share, z * share
            means[k, INTENSITY], means[k, COUNT] = shade * share, count
    return run + 1


@kernel
def to_steps(keys: Ints, means: Floats, edges: Floats) -> tuple[Ints, Ints, int]:
    """Of one tile: (3, n) positions in steps, ranks of intensity among the 255 `edges`, and how many are coarse.

    Those come first. One point of each 2x2x2 block is coarse, and drawing it at random keeps surfaces where they are.
    """
    starts, blocks = np.zeros(len(keys) + 1, np.uint32), 0
    for i in range(1, len(keys) + 1):
        blocks += i == len(keys) or keys[i] >> 3 != keys[i - 1] >> 3
        starts[blocks + (i < len(keys) and keys[i] >> 3 == keys[i - 1] >> 3)] = i
    is_coarse = np.zeros(len(keys), np.bool_)
    for block in range(blocks):
        luck = (keys[starts[block]] * 0x1E3779B97F4A7C15) >> 40 & 0xFFFF
        is_coarse[starts[block] + (luck * (np.int64(starts[block + 1]) - starts[block]) >> 16)] = True

    xyz, ranks, coarse, detail = np.empty((3, len(keys)), np.uint16), np.empty(len(keys), np.uint8), 0, blocks
    steps, shades = np.empty((4, _BLOCK), np.int32), np.empty(_BLOCK, np.float32)
    for start in range(0, len(keys), _BLOCK):
        near_keys, near = keys[start : start + _BLOCK], means[start : start + _BLOCK].reshape(-1)
        for j in range(len(near_keys)):
            for axis in range(3):
                share = int(np.int32(near[COLUMNS * j + axis] * 256 + 0.5))
                steps[axis, j] = min((_squeeze(near_keys[j] >> 2 - axis) << 8) + share, 2**16 - 1)
            shades[j] = near[COLUMNS * j + INTENSITY]
        _rank(shades[: len(near_keys)], edges, steps[3])
        for j in range(len(near_keys)):
            is_first = is_coarse[np.uint64(start + j)]
            place = np.uint64(select(is_first, coarse, detail))
            coarse, detail = coarse + is_first, detail + 1 - is_first
            xyz[0, place], xyz[1, place], xyz[2, place] = steps[0, j], steps[1, j], steps[2, j]
            ranks[place] = steps[3, j]
    return xyz, ranks, blocks


@inline
def _rank(values: Floats, edges: Floats, ranks: Ints) -> None:
    """From 0 to 255, so that no sensor's unit or gain curve matters. Equal values share their middle rank.

    The binary searches go step by step together, as each alone would wait for its own loads.
    """
    ranks[:] = 0
    for bit in range(7, -1, -1):
        for j in range(len(values)):
            ranks[j] += (edges[np.uint64(ranks[j] + (1 << bit) - 1)] < values[j]) << bit
    for j in range(len(values)):
        if ranks[j] < len(edges) and edges[np.uint64(ranks[j])] == values[j]:
            not_above = 0
            for bit in range(7, -1, -1):
                not_above += (edges[np.uint64(not_above + (1 << bit) - 1)] <= values[j]) << bit
            ranks[j] = (ranks[j] + not_above) // 2
