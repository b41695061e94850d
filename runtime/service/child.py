"""A process that the watchdog starts again when it fails, and that dies with the watchdog."""

import ctypes
import logging
import os
import signal
import subprocess
import sys
from collections.abc import Sequence

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.05, 10.0
_STEADY_S = 10.0  # A child that ran this long starts again at once.
_SET_PARENT_DEATH_SIGNAL = 1

log = logging.getLogger("edgepose")


class Child:
    def __init__(self, module: str, title: str) -> None:
        """It runs the module's `main(*arguments)`."""
        self.restarts = 0
        self._module, self._title = module, title
        self._process: subprocess.Popen[bytes] | None = None
        self._dying: list[subprocess.Popen[bytes]] = []
        self.started_at, self._due_at, self._pause_s = 0.0, 0.0, 0.0

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    @property
    def exit_status(self) -> int | None:
        return self._process.poll() if self._process else None

    def is_due(self, now: float) -> bool:
        self._dying = [process for process in self._dying if process.poll() is None]
        return self._process is None and now >= self._due_at

    def start(self, arguments: Sequence[str], descriptors: Sequence[int], now: float) -> None:
        code = (
            f"import sys; sys.path[:] = {sys.path!r}; from {__name__} import die_with; die_with({os.getpid()}); "
            f"from {self._module} import main; main(*sys.argv[1:])"
        )
        environment = {key: value for key, value in os.environ.items() if key != "NOTIFY_SOCKET"}
        self.started_at = now
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-c", code, *arguments],
                stdin=subprocess.DEVNULL,
                env=environment | {"OPENBLAS_NUM_THREADS": "1"},
                pass_fds=descriptors,
                start_new_session=True,  # so that Ctrl-C reaches the watchdog alone
            )
        except OSError as error:
            self.fail(f"could not be started ({error.strerror})", now)

    def fail(self, cause: str, now: float) -> None:
        """Kill it, without waiting, and set when to try again."""
        steady = now - self.started_at > _STEADY_S
        self._pause_s = _FIRST_PAUSE_S if steady else min(max(2 * self._pause_s, _FIRST_PAUSE_S), _LONGEST_PAUSE_S)
        self._due_at, self.restarts = now + self._pause_s, self.restarts + 1
        log.warning("the %s %s; starting it again in %g s", self._title, cause, self._pause_s)
        self._kill()

    def close(self) -> None:
        self._kill()
        for process in self._dying:
            process.wait()

    def _kill(self) -> None:
        if self._process:
            self._process.kill()
            self._dying.append(self._process)
        self._process = None


def die_with(parent_pid: int) -> None:
    """The kernel does it, so it also works on a process that hangs or is stopped."""
    ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, int(signal.SIGKILL))
    if os.getppid() != parent_pid:
        sys.exit(1)
