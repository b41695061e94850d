"""The result of one check."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    check: str
    level: Literal["ok", "warning", "fault"]  # A fault stops the service, or makes its poses late or wrong.
    found: str
    fix: str | None = None
