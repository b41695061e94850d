"""The file of a cabin's reference. It needs no OpenCV, so that the watchdog can read the camera from it."""

import struct
import zlib
from pathlib import Path

from msgspec import Struct, msgpack

from edgepose.errors import blame
from edgepose.kernels.geometry.camera import Camera
from edgepose.maps.atomic import write_bytes

MAGIC = b"EDGEPCAB"
VERSION = 2
_HEADER = struct.Struct("<8sII")  # magic, version, CRC of the rest
_MAX_BYTES = 32 << 20


class CabinFile(Struct):
    camera: Camera
    anchor: bytes
    grown: tuple[bytes, ...] = ()  # Version 1 has none.


def write_cabin_file(path: Path, content: CabinFile) -> None:
    body = msgpack.encode(content, enc_hook=float)
    write_bytes(path, _HEADER.pack(MAGIC, VERSION, zlib.crc32(body)) + body)


def read_cabin_file(path: Path) -> CabinFile:
    with blame(path), path.open("rb") as file:
        content = file.read(_MAX_BYTES)
        if not content.startswith(MAGIC) or len(content) < _HEADER.size:
            raise ValueError("not a cabin reference; make one with `edgepose cabin enroll`")
        _, version, crc = _HEADER.unpack_from(content)
        if not 1 <= version <= VERSION:
            raise ValueError(
                f"cabin reference format {version}, but this edgepose reads 1 to {VERSION}; upgrade edgepose"
            )
        if zlib.crc32(content[_HEADER.size :]) != crc:
            raise ValueError("the reference is damaged (it fails its checksum); copy it again, or enrol again")
        return msgpack.decode(content[_HEADER.size :], type=CabinFile)
