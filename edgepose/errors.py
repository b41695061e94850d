"""The errors that a user can act on."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class EdgeposeError(Exception):
    """Bad input or a broken set-up. The message names the cause, and the file if there is one."""


@contextmanager
def blame(path: Path, *also: type[Exception]) -> Iterator[None]:
    """Turn what goes wrong while `path` is read or written into an error that names it."""
    expected: tuple[type[Exception], ...] = (ValueError, *also)
    try:
        yield
    except OSError as error:
        raise EdgeposeError(f"{path}: {error.strerror or error}") from error
    except UnicodeDecodeError as error:
        raise EdgeposeError(f"{path}: not UTF-8 text") from error
    except expected as error:
        raise EdgeposeError(f"{path}: {error}") from error


@contextmanager
def needing_extra(extra: str, what: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise EdgeposeError(f"{what} needs {error.name}: install edgepose with its [{extra}] extra") from error
