"""The map file: a header, blocks of points, and a sorted index. docs/maps.md gives the layout."""

import mmap
import os
import struct
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from edgepose.errors import EdgeposeError, blame
from edgepose.kernels.arrays import Floats, Ints
from edgepose.kernels.clouds.tiles import TILE_M, tile_corner
from edgepose.maps.atomic import atomic_write
from edgepose.maps.store.provenance import UNDATED, GnssFit

MAGIC = b"EDGEPMAP"
VERSION = 2
STEP_M = TILE_M / 2**16
COARSE, DETAIL = 0, 1  # A tile's coarse block stands alone; its detail block holds the rest of its points.

_HEADER = struct.Struct("<8sII3dQQQI")  # magic, version, flags, origin, points, blocks, index offset, index CRC
_CRC = struct.Struct("<I")
_HAS_INTENSITY = 1
_ENTRY = np.dtype([("offset", "<u8"), ("count", "<u4"), ("crc", "<u4")])


@dataclass(frozen=True)
class Block:
    xyz: Ints  # (3, n) uint16, in steps from the tile's corner
    intensity: Ints  # (n,) uint8
    surveyed_s: int = UNDATED  # of the newest source in its tile, since 1970

    @property
    def nbytes(self) -> int:
        return self.xyz.nbytes + self.intensity.nbytes


@dataclass(frozen=True)
class _Trailer:
    crs: str | None = None
    gnss: GnssFit | None = None


def block_keys(tile_keys: Ints, level: int) -> Ints:
    return tile_keys << 1 | level


def write_tile_file(
    path: Path,
    origin: Floats,
    has_intensity: bool,
    blocks: Iterable[tuple[int, Block]],
    crs: str | None = None,
    gnss: GnssFit | None = None,
) -> int:
    """`blocks` come with their keys, in ascending order. Returns the number of points."""
    keys, entries, dates = [], [], []
    with atomic_write(path) as file:
        file.seek(_HEADER.size + _CRC.size)
        for key, block in blocks:
            shades = block.intensity.tobytes() if has_intensity else b""
            payload = block.xyz.astype("<u2", copy=False).tobytes() + shades
            keys.append(key)
            entries.append((file.tell(), len(block.intensity), zlib.crc32(payload)))
            dates.append(block.surveyed_s)
            file.write(payload)
        index_offset = file.seek(-file.tell() % 8, os.SEEK_CUR)
        index = np.array(keys, "<i8").tobytes() + np.array(entries, _ENTRY).tobytes() + np.array(dates, "<i8").tobytes()
        index += msgspec.json.encode(_Trailer(crs or None, gnss))
        file.write(index)
        points = sum(count for _, count, _ in entries)
        flags = _HAS_INTENSITY if has_intensity else 0
        header = _HEADER.pack(MAGIC, VERSION, flags, *origin, points, len(keys), index_offset, zlib.crc32(index))
        file.seek(0)
        file.write(header + _CRC.pack(zlib.crc32(header)))
    return points


class TileFile:
    """An open map. The index is mapped and searched in place, so only what is near the vehicle comes into memory."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with blame(path), path.open("rb") as file:
            start = file.read(_HEADER.size + _CRC.size)
            if not start.startswith(MAGIC) or len(start) < _HEADER.size + _CRC.size:
                raise ValueError("not an edgepose map; make one with `edgepose map build`")
            _, version, flags, *origin, points, blocks, index_offset, index_crc = _HEADER.unpack_from(start)
            if not 1 <= version <= VERSION:
                raise ValueError(f"map format {version}, but this edgepose reads up to {VERSION}; upgrade edgepose")
            if _CRC.unpack_from(start, _HEADER.size)[0] != zlib.crc32(start[: _HEADER.size]):
                raise self._damaged("its header")
            file.seek(index_offset)
            crc = 0
            while chunk := file.read(1 << 20):
                crc = zlib.crc32(chunk, crc)
            if crc != index_crc:
                raise self._damaged("its index")
            self._mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            self._file = os.fdopen(os.dup(file.fileno()), "rb", buffering=0)
        self.version: int = version
        self.origin = np.array(origin)
        self.point_count: int = points
        self.has_intensity = bool(flags & _HAS_INTENSITY)
        self._keys = np.frombuffer(self._mapped, "<i8", blocks, index_offset)
        self._entries = np.frombuffer(self._mapped, _ENTRY, blocks, index_offset + self._keys.nbytes)
        rest = index_offset + self._keys.nbytes + self._entries.nbytes
        with blame(path, msgspec.DecodeError):
            if version == 1:
                self._dates = np.broadcast_to(np.int64(UNDATED), blocks)
                trailer = _Trailer(self._mapped[rest:].decode() or None)
            else:
                self._dates = np.frombuffer(self._mapped, "<i8", blocks, rest)
                trailer = msgspec.json.decode(self._mapped[rest + self._dates.nbytes :], type=_Trailer)
        self.crs, self.gnss = trailer.crs, trailer.gnss

    def __len__(self) -> int:
        """The number of blocks."""
        return len(self._keys)

    def keys(self) -> Ints:
        """Of each block."""
        return self._keys.copy()

    def counts(self) -> Ints:
        """The points in each block."""
        return self._entries["count"].astype(np.int64)

    def dates(self) -> Ints:
        """Each block's `surveyed_s`."""
        return self._dates.copy()

    def bounds(self) -> Floats:
        """The least and the greatest corner of its tiles."""
        corners = tile_corner(self._keys >> 1)
        return self.origin + np.array([corners.min(axis=0), corners.max(axis=0) + TILE_M])

    def points_in(self, numbers: list[int]) -> int:
        return int(self._entries["count"][numbers].sum())

    def find(self, keys: Ints) -> Ints:
        """The number of the block with each key, or -1."""
        numbers = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
        return np.where(self._keys[numbers] == keys, numbers, -1)

    def between(self, first_key: int, end_key: int) -> range:
        """The numbers of the blocks with keys from the first, and below the end."""
        return range(*np.searchsorted(self._keys, [first_key, end_key]).tolist())

    def corner(self, number: int) -> Floats:
        """Where a block's tile begins, in the map's frame."""
        return self.origin + tile_corner(self._keys[number] >> 1)

    def level(self, number: int) -> int:
        return int(self._keys[number] & 1)

    def read(self, number: int) -> Block:
        """Safe to call from several threads."""
        offset, count, crc = self._entries[number].item()
        with blame(self.path):
            payload = os.pread(self._file.fileno(), count * (6 + self.has_intensity), offset)
        if zlib.crc32(payload) != crc:
            raise self._damaged(f"block {number}")
        shades = payload[6 * count :] if self.has_intensity else bytes(count)
        xyz = np.frombuffer(payload[: 6 * count], "<u2").reshape(3, count)
        return Block(xyz, np.frombuffer(shades, np.uint8), int(self._dates[number]))

    def close(self) -> None:
        del self._keys, self._entries, self._dates
        self._mapped.close()
        self._file.close()

    def _damaged(self, part: str) -> EdgeposeError:
        return EdgeposeError(f"{self.path}: the map is damaged ({part} fails its checksum); copy or build it again")
