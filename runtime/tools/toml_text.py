"""Writes a config's tables as TOML."""

import json
from collections.abc import Mapping
from typing import Any

from edgepose.kernels.geometry.pose import Pose


def toml_text(tables: Mapping[str, Mapping[str, Any]]) -> str:
    """By their full names, such as `cameras.rear`. A table with no name holds the top's keys, and must come first."""
    return "\n".join(f"[{name}]\n" * bool(name) + toml_lines(table) for name, table in tables.items() if name or table)


def toml_lines(table: Mapping[str, Any]) -> str:
    """A key whose value is None is left out."""
    return "".join(f"{key} = {_value(value)}\n" for key, value in table.items() if value is not None)


def placement(pose: Pose) -> dict[str, list[float]]:
    return {
        "position": (pose.position.round(4) + 0.0).tolist(),
        "orientation": (pose.quaternion.round(7) + 0.0).tolist(),
    }


def _value(value: Any) -> str:
    """TOML writes text, numbers and lists as JSON does."""
    if isinstance(value, dict):
        return "{ " + ", ".join(toml_lines(value).splitlines()) + " }"
    return json.dumps(value, ensure_ascii=False)
