"""Reads point clouds: LAS, LAZ, PCD, PLY and KITTI scans."""

from collections.abc import Callable, Iterable, Iterator
from io import BytesIO
from pathlib import Path
from textwrap import shorten
from typing import Any

import numpy as np

from edgepose.errors import EdgeposeError, blame
from edgepose.kernels.voxels import Cloud

_CHUNK_POINTS = 2_000_000
_HEADER_BYTES = 4096


def read_cloud(path: Path) -> Iterator[Cloud]:
    """The file's points in metres, in one piece or several."""
    reader = _READERS.get(path.suffix.lower())
    if reader is None:
        raise EdgeposeError(f"{path}: not a point cloud that edgepose reads ({', '.join(_READERS)})")
    with blame(path):
        try:
            yield from reader(path)
        except ImportError as error:
            raise ValueError(f"reading it needs {error.name}: install edgepose with its [tools] extra") from error
        except OSError:
            raise
        except Exception as error:  # The libraries answer a broken file with almost any type of exception.
            cause = shorten(str(error).partition("[type=")[0], 200)
            raise ValueError(f"cannot be read as {path.suffix[1:].upper()}: {cause}") from error


def _read_las(path: Path) -> Iterator[Cloud]:
    import laspy

    with laspy.open(path) as file:
        crs = file.header.parse_crs()
        if crs is not None and crs.is_geographic:
            raise ValueError(f"its coordinates are degrees ({crs.name}); project them to a metric system such as UTM")
        units_m = [axis.unit_conversion_factor for axis in crs.axis_info] if crs else [1.0]
        count = 0
        for chunk in file.chunk_iterator(_CHUNK_POINTS):
            count += len(chunk)
            points = np.column_stack([chunk.x, chunk.y, chunk.z]) * [units_m[0], units_m[0], units_m[-1]]
            yield Cloud(points, np.asarray(chunk.intensity, np.float32))
        if count != file.header.point_count:
            raise ValueError(f"cut short: it holds {count:,} of its {file.header.point_count:,} points")


def _read_pcd(path: Path) -> Iterator[Cloud]:
    from pypcd4 import PointCloud

    content = path.read_bytes()
    # Many writers end rows with a space, which pypcd4 counts as a field.
    if b"\nDATA ascii" in content[:_HEADER_BYTES]:
        content = b"\n".join(b" ".join(line.split()) for line in content.splitlines())
    cloud = PointCloud.from_fileobj(BytesIO(content))
    yield _from_columns(cloud.pc_data.dtype.names, cloud.pc_data, cloud.metadata.points)


def _read_ply(path: Path) -> Iterator[Cloud]:
    from trimesh.exchange.ply import load_ply

    with path.open("rb") as file:
        vertices = load_ply(file, skip_materials=True)["metadata"]["_ply_raw"]["vertex"]
    yield _from_columns(vertices["properties"], vertices["data"], vertices["length"])


def _read_kitti(path: Path) -> Iterator[Cloud]:
    if path.stat().st_size % 16:
        raise ValueError("a KITTI scan has four float32 values a point, and this file's size does not fit that")
    rows = np.fromfile(path, "<f4").reshape(-1, 4)
    yield Cloud(rows[:, :3], rows[:, 3])


def _from_columns(names: Iterable[str], table: Any, count: int) -> Cloud:
    columns = {name.lower(): np.ravel(table[name]) for name in names if name.lower() in ("x", "y", "z", "intensity")}
    if not {"x", "y", "z"} <= columns.keys():
        raise ValueError("its points have no x, y and z")
    if any(len(column) != count or column.dtype == object for column in columns.values()):
        raise ValueError(f"cut short: it does not hold the {count:,} points that its header names")
    return Cloud(np.column_stack([columns[axis] for axis in "xyz"]).astype(np.float64), columns.get("intensity"))


_READERS: dict[str, Callable[[Path], Iterator[Cloud]]] = {
    ".las": _read_las,
    ".laz": _read_las,
    ".pcd": _read_pcd,
    ".ply": _read_ply,
    ".bin": _read_kitti,
}
