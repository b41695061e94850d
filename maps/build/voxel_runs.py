"""Averages points by voxel in bounded memory: sorted runs go to a file, and are merged a stretch of tiles at a time."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import BinaryIO

import numpy as np

from edgepose.kernels.arrays import Floats, Ints
from edgepose.kernels.clouds.tiles import IN_TILE, MAX_REACH_M, VOXEL_KEY_BITS
from edgepose.kernels.clouds.voxels import COLUMNS, INTENSITY, merge_by_key, place_points

RUN_POINTS = 4_000_000
_SAMPLED, _SAMPLE_STEP = 60_000, 7
_ROW_BYTES = 4 * COLUMNS

Voxels = tuple[Ints, Floats]  # ascending keys, and their rows


@dataclass(frozen=True)
class _Run:
    """In the file: its keys, then its rows."""

    tiles: Ints
    starts: Ints  # of each tile's voxels, and their end
    offset: int


class VoxelRuns:
    def __init__(self, file: BinaryIO) -> None:
        self.intensities: Floats = np.empty(0, np.float32)  # of an even sample of the voxels
        self._file, self._sample_step, self._runs = file, 1, list[_Run]()
        self._keys, self._rows = np.empty(RUN_POINTS, np.int64), np.empty((RUN_POINTS, COLUMNS), np.float32)
        self._filled = 0

    def add(self, points: Floats, intensity: Floats, origin: Floats) -> None:
        while len(points):
            if self._filled == RUN_POINTS:
                self._write(self._take())
            room, keys, rows = RUN_POINTS - self._filled, self._keys[self._filled :], self._rows[self._filled :]
            placed = place_points(points[:room], intensity[:room], origin, keys, rows)
            if placed < 0:
                raise ValueError(f"points lie over {MAX_REACH_M / 1000:.0f} km apart, which one map cannot hold")
            self._filled, points, intensity = self._filled + placed, points[room:], intensity[room:]

    def finish(self) -> Iterable[Voxels]:
        """Whole tiles, in the order of their keys. A cloud that fits one run never goes to the file."""
        last = self._take()
        del self._keys, self._rows
        if not self._runs:
            return [last]
        self._write(last)
        self._file.flush()
        return self._merged()

    def _take(self) -> Voxels:
        keys, means = merge_by_key(self._keys[: self._filled], self._rows[: self._filled])
        self._filled, self.intensities = 0, np.append(self.intensities, means[:: self._sample_step, INTENSITY])
        while len(self.intensities) > _SAMPLE_STEP * _SAMPLED:
            self.intensities, self._sample_step = self.intensities[::_SAMPLE_STEP], self._sample_step * _SAMPLE_STEP
        return keys, means

    def _write(self, voxels: Voxels) -> None:
        keys, starts = voxels[0], tile_starts(voxels[0])
        self._runs.append(_Run(keys[starts[:-1]] >> VOXEL_KEY_BITS, starts, self._file.tell()))
        self._file.writelines(part.data for part in voxels if len(part))

    def _merged(self) -> Iterator[Voxels]:
        tiles, owners = np.unique(np.concatenate([run.tiles for run in self._runs]), return_inverse=True)
        sizes = np.bincount(owners, np.concatenate([np.diff(run.starts) for run in self._runs]))
        firsts = tiles[np.flatnonzero(np.diff(2 * sizes.cumsum() // RUN_POINTS, prepend=-1))]
        for stretch in pairwise([*firsts, tiles[-1] + 1]):
            parts: list[Voxels] = []
            for run in self._runs:
                start, end = run.starts[np.searchsorted(run.tiles, stretch)].tolist()
                if end > start:
                    parts.append(self._read(run, start, end - start))
                    if sum(len(keys) for keys, _ in parts[1:]) > RUN_POINTS:  # A vehicle stood here for long.
                        parts = [_joined(parts)]
            yield _joined(parts)

    def _read(self, run: _Run, start: int, count: int) -> Voxels:
        keys, rows = np.empty(count, np.int64), np.empty((count, COLUMNS), np.float32)
        os.preadv(self._file.fileno(), [keys.data], run.offset + 8 * start)
        os.preadv(self._file.fileno(), [rows.data], run.offset + 8 * int(run.starts[-1]) + _ROW_BYTES * start)
        return keys, rows


def tile_starts(keys: Ints) -> Ints:
    """Where each tile begins among ascending keys, and where the last one ends."""
    starts = [0]
    while starts[-1] < len(keys):
        starts.append(int(keys.searchsorted(keys[starts[-1]] | IN_TILE, "right")))
    return np.array(starts)


def _joined(parts: list[Voxels]) -> Voxels:
    keys, rows = zip(*parts, strict=True)
    return merge_by_key(np.concatenate(keys), np.concatenate(rows)) if len(parts) > 1 else parts[0]
