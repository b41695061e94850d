"""Sums points by voxel in bounded memory: sorted runs go to a file, and are merged a stretch of tiles at a time."""

import os
from collections.abc import Iterator
from itertools import pairwise
from typing import BinaryIO

import numpy as np

from edgepose.kernels.arrays import Floats, Ints
from edgepose.kernels.tiles import VOXEL_KEY_BITS
from edgepose.kernels.voxels import sum_by_key, voxel_keys

RUN_POINTS = 2_000_000
_RECORD = np.dtype([("key", "<i8"), ("sums", "<f8", 5)])  # x, y, z, intensity, count
_SAMPLE_STEP, _MOST_SAMPLES = 7, 2_000_000


class VoxelRuns:
    def __init__(self, file: BinaryIO) -> None:
        self.intensities: Floats = np.empty(0)  # of an even sample of the voxels
        self._file, self._sample_step = file, 1
        self._waiting: list[Floats] = []
        self._runs: list[tuple[Ints, Ints]] = []  # each one's tiles, and the records at which they start and it ends
        self._records = 0

    def add(self, rows: Floats) -> None:
        """Of x, y, z, intensity and 1."""
        self._waiting.append(rows)
        if sum(map(len, self._waiting)) >= RUN_POINTS:
            self.flush()

    def flush(self) -> None:
        if not self._waiting:
            return
        rows, self._waiting = np.concatenate(self._waiting) if len(self._waiting) > 1 else self._waiting[0], []
        keys, sums = sum_by_key(voxel_keys(rows), rows)
        records = np.empty(len(keys), _RECORD)
        records["key"], records["sums"] = keys, sums
        self._file.write(records.data)
        starts = np.flatnonzero(np.diff(keys >> VOXEL_KEY_BITS, prepend=-1, append=-1))
        self._runs.append((keys[starts[:-1]] >> VOXEL_KEY_BITS, self._records + starts))
        self._records += len(keys)
        self.intensities = np.append(self.intensities, sums[:: self._sample_step, 3] / sums[:: self._sample_step, 4])
        if len(self.intensities) > _MOST_SAMPLES:
            self.intensities, self._sample_step = (
                self.intensities[::_SAMPLE_STEP].copy(),
                self._sample_step * _SAMPLE_STEP,
            )

    def merged(self) -> Iterator[tuple[Ints, Floats]]:
        """Whole tiles, in the order of their keys: the voxels' keys, and their means."""
        self._file.flush()
        tiles, owners = np.unique(np.concatenate([tiles for tiles, _ in self._runs]), return_inverse=True)
        sizes = np.bincount(owners, np.concatenate([np.diff(starts) for _, starts in self._runs]))
        firsts = tiles[np.flatnonzero(np.diff(sizes.cumsum() // RUN_POINTS, prepend=-1))]
        for stretch in pairwise([*firsts, tiles[-1] + 1]):
            parts: list[tuple[Ints, Floats]] = []
            for run_tiles, starts in self._runs:
                start, end = starts[np.searchsorted(run_tiles, stretch)].tolist()
                if end > start:
                    content = os.pread(self._file.fileno(), (end - start) * _RECORD.itemsize, start * _RECORD.itemsize)
                    records = np.frombuffer(content, _RECORD)
                    parts.append((records["key"], records["sums"]))
                    if sum(len(keys) for keys, _ in parts[1:]) > 2 * RUN_POINTS:  # A vehicle stood here for long.
                        parts = [_summed(parts)]
            keys, sums = _summed(parts) if len(parts) > 1 else parts[0]
            yield keys, sums[:, :4] / sums[:, 4:]


def _summed(parts: list[tuple[Ints, Floats]]) -> tuple[Ints, Floats]:
    return sum_by_key(np.concatenate([keys for keys, _ in parts]), np.concatenate([sums for _, sums in parts]))
