"""Runs a command in the tests' own process, which spares it seconds of importing and of loading kernels."""

import io
import json
import os
import sys
from contextlib import redirect_stderr, redirect_stdout
from subprocess import CompletedProcess

import pytest

from edgepose.runtime.tools.cli import main


def run(*arguments, cwd=None):
    """As `subprocess.run` would return it."""
    command, out, errors = ["edgepose", *map(str, arguments)], io.StringIO(), io.StringIO()
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(out), redirect_stderr(errors):
        patch.chdir(cwd or os.curdir)
        patch.setattr(sys, "argv", command)
        for name in ("take_over", "settle"):  # They are for a process that runs nothing else.
            patch.setattr(f"edgepose.runtime.estimators.start_up.{name}", lambda: None)
        with pytest.raises(SystemExit) as ended:
            main()
        if isinstance(status := ended.value.code or 0, str):
            print(status, file=errors)
    return CompletedProcess(command, 1 if isinstance(status, str) else status, out.getvalue(), errors.getvalue())


def result_of(*arguments, cwd=None):
    done = run(*arguments, "--json", cwd=cwd)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout, parse_constant=pytest.fail)


def error_of(*arguments, cwd=None):
    done = run(*arguments, cwd=cwd)
    assert done.returncode == 1, done.stdout + done.stderr
    return done.stderr
