"""What passes between the watchdog and a worker: pixels in shared memory, and these messages beside them."""

import ctypes
import mmap
import os
import pickle
import socket
from dataclasses import dataclass

from edgepose.runtime.estimators.request import Request, Result
from edgepose.runtime.service.protocol.inputs import Frame

BEAT_S = 0.1
_MAX_BYTES = 32_768
_CLOSE_ON_EXEC = 1  # MFD_CLOEXEC


@dataclass(frozen=True)
class Task:
    frame: Frame
    size: int
    request: Request


@dataclass(frozen=True)
class Ready:
    runs_on: str
    numerics: str
    step_ms: float
    weights: tuple[str, ...]  # for the log


class Beat:
    """Sent by the thread that does the tasks, while it is idle or between the parts of a long one."""


@dataclass(frozen=True)
class Failed:
    cause: str


Note = Task | Ready | Beat | Failed | Result


class Line:
    """One end of one camera's connection. It has no name, so only our own two processes can write what is unpickled."""

    def __init__(self, socket_fd: int, pixels: mmap.mmap) -> None:
        """Cameras whose frames are worked on in turn have the same `pixels`."""
        self.socket, self.pixels = socket.socket(fileno=socket_fd), pixels

    @staticmethod
    def open(pixels: mmap.mmap) -> tuple["Line", int]:
        """The watchdog's end, and the descriptor for the worker's."""
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        line = Line(ours.detach(), pixels)
        line.socket.setblocking(False)
        return line, theirs.detach()

    def send(self, note: Note) -> None:
        self.socket.send(pickle.dumps(note))

    def receive(self) -> Note:
        """Raises `OSError` if the other end has gone."""
        data = self.socket.recv(_MAX_BYTES)
        if not data:
            raise ConnectionResetError
        return pickle.loads(data)

    def close(self) -> None:
        self.socket.close()
        self.pixels.close()


def share_memory(size: int) -> tuple[mmap.mmap, int]:
    """With its descriptor, for the worker. A Python that was built against an old libc has no `os.memfd_create`."""
    descriptor = ctypes.CDLL(None, use_errno=True).memfd_create(b"edgepose-frame", _CLOSE_ON_EXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    os.ftruncate(descriptor, size)
    return mmap.mmap(descriptor, 0), descriptor
