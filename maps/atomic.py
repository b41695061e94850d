"""Writes a file whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from edgepose.errors import EdgeposeError, blame


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """The file takes the place of `path` only when the block ends without an error."""
    with blame(path):
        if path.exists() and not path.is_file():
            raise EdgeposeError(f"{path}: is a folder or a device; name a file to write")
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{target.name}.{secrets.token_hex(4)}.partial")
        try:
            with partial.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with atomic_write(path) as file:
        file.write(content)
