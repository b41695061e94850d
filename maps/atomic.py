"""Writes a file whole or not at all."""

import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from edgepose.errors import blame


def check_writable(path: Path) -> None:
    """For use before long work, too. Makes the folder if it is missing."""
    with blame(path):
        if path.exists() and not path.is_file():
            raise ValueError("is a folder or a device; name a file to write")
        path.resolve().parent.mkdir(parents=True, exist_ok=True)
        if not os.access(path.resolve().parent, os.W_OK):
            raise ValueError("its folder is not writable")


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """The file takes the place of `path` only when the block ends without an error."""
    check_writable(path)
    with blame(path):
        target = path.resolve()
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


def write_folder(folder: Path, files: Mapping[str, bytes]) -> None:
    """In their order, so that the last can vouch for the rest."""
    for name, content in files.items():
        write_bytes(folder / name, content)
