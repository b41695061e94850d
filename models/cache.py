"""Where what is prepared on each machine is kept: the backbone, and TensorRT's engines."""

import os
from pathlib import Path


def cache_folder() -> Path:
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "edgepose"
    return Path(os.environ.get("EDGEPOSE_CACHE") or usual)
