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
def atomic_path(path: Path) -> Iterator[Path]:
    """A name to write to. That file takes the place of `path` only when the block ends without an error."""
    check_writable(path)
    with blame(path):
        target = path.resolve()
        partial = target.with_name(f".{target.stem}.{secrets.token_hex(4)}.partial{path.suffix}")
        try:
            yield partial
            with partial.open("rb") as file:
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    with atomic_path(path) as partial, partial.open("xb") as file:
        yield file


def write_bytes(path: Path, content: bytes) -> None:
    with atomic_write(path) as file:
        file.write(content)


def write_folder(folder: Path, files: Mapping[str, bytes]) -> None:
    """In their order, so that the last can vouch for the rest."""
    for name, content in files.items():
        write_bytes(folder / name, content)
