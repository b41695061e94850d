"""Reads and writes a camera's calibration, as ROS camera_info YAML."""

from os import PathLike
from pathlib import Path
from typing import Any

import yaml

from edgepose.errors import blame
from edgepose.kernels.camera import Camera, Lens
from edgepose.maps.atomic import write_bytes

MAX_BYTES = 100_000
_MODEL_OF_LENS: dict[Lens, str] = {
    "radial-tangential": "plumb_bob",
    "rational": "rational_polynomial",
    "fisheye": "equidistant",
}
_LENS_OF_MODEL: dict[str, Lens] = {model: lens for lens, model in _MODEL_OF_LENS.items()} | {"fisheye": "fisheye"}


def read_camera(file: str | PathLike[str]) -> Camera:
    """The raw camera: rectification and projection matrices are not applied."""
    path = Path(file)
    with blame(path, yaml.YAMLError, RecursionError, OverflowError):
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"over {MAX_BYTES:,} bytes, which is too large for a calibration")
        try:
            fields = yaml.load(path.read_text("utf-8-sig").lower(), yaml.BaseLoader)
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise ValueError(f"line {line}: not ROS camera_info YAML: {error.problem}") from error
        if not isinstance(fields, dict):
            raise ValueError("not a ROS camera_info calibration, which has keys such as camera_matrix")

        (width,), (height,) = _numbers(fields, "image_width", 1), _numbers(fields, "image_height", 1)
        fx, skew, cx, below, fy, cy, *last_row = _numbers(fields, "camera_matrix", 9)
        if abs(skew) > 1e-3 * abs(fx) or below or last_row != [0, 0, 1]:
            raise ValueError("camera_matrix must be [fx, 0, cx, 0, fy, cy, 0, 0, 1]")
        model = fields.get("distortion_model") or "plumb_bob"
        lens = _LENS_OF_MODEL.get(model) if isinstance(model, str) else None
        if lens is None:
            raise ValueError(f"distortion_model must be one of {', '.join(_LENS_OF_MODEL)}")
        distortion = tuple(_numbers(fields, "distortion_coefficients"))
        if lens != "fisheye" and not any(distortion):
            lens, distortion = "pinhole", ()
        return Camera(int(width), int(height), fx, fy, cx, cy, lens, distortion)


def write_camera(path: Path, camera: Camera) -> None:
    matrix = [camera.fx, 0, camera.cx, 0, camera.fy, camera.cy, 0, 0, 1]
    distortion = camera.distortion or (0,) * 5
    fields = {
        "image_width": camera.width,
        "image_height": camera.height,
        "camera_matrix": {"rows": 3, "cols": 3, "data": list(map(float, matrix))},
        "distortion_model": _MODEL_OF_LENS.get(camera.lens, "plumb_bob"),
        "distortion_coefficients": {"rows": 1, "cols": len(distortion), "data": list(map(float, distortion))},
    }
    write_bytes(path, yaml.safe_dump(fields, sort_keys=False, default_flow_style=None).encode())


def _numbers(fields: dict[str, Any], key: str, count: int | None = None) -> list[float]:
    if key not in fields:
        raise ValueError(f"{key} is missing; edgepose reads ROS camera_info YAML")
    value = fields[key].get("data") if isinstance(fields[key], dict) else fields[key]
    try:
        numbers = [float(item) for item in (value if isinstance(value, list) else [value])]
    except (TypeError, ValueError):
        raise ValueError(f"{key} holds something that is not a number") from None
    if count is not None and len(numbers) != count:
        raise ValueError(f"{key} has {len(numbers)} numbers, not {count}")
    return numbers
