"""A LiDAR map that streams from disk, and what a camera sees of it."""

from concurrent.futures import Future
from functools import lru_cache, partial
from os import PathLike
from pathlib import Path

import numpy as np

from edgepose.kernels.arrays import Bools, Floats, Ints
from edgepose.kernels.clouds.tiles import MAX_REACH_M, TILE_M, VOXEL_M, tile_keys
from edgepose.kernels.geometry.camera import Camera
from edgepose.kernels.geometry.pose import Pose
from edgepose.kernels.lidar.occlusion import close_surfaces
from edgepose.kernels.lidar.zbuffer import MapView, draw_points, new_buffer, projection_matrix
from edgepose.maps.store.tile_cache import TileCache
from edgepose.maps.store.tile_file import COARSE, DETAIL, STEP_M, TileFile, block_keys

RANGE_M = 90.0  # Tiles that come this near are drawn.
CACHE_BYTES = 64 << 20
LOOK_AHEAD_M = 15.0
_FLOOR_M, _FLOOR_THICKNESS_M = 2.5, 0.3  # A floor is a layer this thin with many points this near.

_AROUND = np.array([[-1, -1, 0], [-1, 1, 0], [1, -1, 0], [1, 1, 0]])
_COLUMN = np.arange(-200, 201)[:, None] * [0, 0, 1]  # of tiles: 5 km down and up
_SPAN = int(np.ceil((RANGE_M + LOOK_AHEAD_M) / TILE_M))
_NEIGHBOURS = np.mgrid[-_SPAN : _SPAN + 1, -_SPAN : _SPAN + 1, -2:3].reshape(3, -1).T


class LidarMap:
    """Memory and drawing time depend on what is within `RANGE_M`, and not on the size of the map."""

    def __init__(self, path: str | PathLike[str], cache_bytes: int = CACHE_BYTES, use_intensity: bool = True) -> None:
        self.file = TileFile(Path(path))
        self.has_intensity = use_intensity and self.file.has_intensity
        self.cache = TileCache(self.file, cache_bytes)
        self._tiles_around = lru_cache(maxsize=8)(partial(_tiles_around, self.file))

    def __enter__(self) -> "LidarMap":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.cache.close()
        self.file.close()

    def render(self, camera: Camera, map_from_camera: Pose) -> MapView:
        """The surfaces that a pinhole `camera` sees."""
        return close_surfaces(self.project(camera, map_from_camera))

    def project(self, camera: Camera, map_from_camera: Pose) -> MapView:
        """The points themselves."""
        numbers, corners = self._blocks_near(map_from_camera.position, _detail_range_m(camera), 0.0)
        projection = projection_matrix(camera, map_from_camera.rotation.T)
        u, v, depth = projection
        inward = np.array([u, camera.width * depth - u, v, camera.height * depth - v, depth])
        in_view = (corners @ inward.T + TILE_M * inward.clip(min=0).sum(axis=1) > 0).all(axis=1)

        buffer = new_buffer(camera)
        from_steps = np.empty((np.count_nonzero(in_view), 3, 4), np.float32)
        from_steps[:, :, :3], from_steps[:, :, 3] = projection * STEP_M, corners[in_view] @ projection.T
        for number, matrix in zip(numbers[in_view].tolist(), from_steps, strict=True):
            block = self.cache.get(number)
            draw_points(buffer, matrix, block.xyz, block.intensity)
        return MapView(buffer, camera, map_from_camera, self.has_intensity)

    def prefetch(self, camera: Camera, position: Floats) -> Future[None]:
        """Start to read what `camera` could see from anywhere near `position`."""
        return self.cache.prefetch(
            lambda: self._blocks_near(position, _detail_range_m(camera), LOOK_AHEAD_M)[0].tolist()
        )

    def points_around(self, positions: Floats, most: int) -> Floats:
        """About `most` of the coarse points that can be seen from these positions."""
        blocks: dict[int, Floats] = {}
        for position in np.unique(np.rint(positions / TILE_M), axis=0) * TILE_M:
            numbers, corners = self._blocks_near(position, -1.0, 0.0)
            blocks |= dict(zip(numbers.tolist(), corners + position, strict=True))
        step = self.file.points_in(list(blocks)) // most + 1
        return np.concatenate(
            [np.empty((0, 3)), *(c + STEP_M * self.file.read(n).xyz.T[::step] for n, c in blocks.items())]
        )

    def road_height(self, position: Floats) -> float | None:
        """Of the lowest floor at x and y, or of one near z, which may be NaN. None off the map."""
        offset = np.append(position[:2] - self.file.origin[:2], 0)
        if np.abs(offset).max() > MAX_REACH_M - TILE_M:
            return None
        heights = [np.empty(0)]
        for column in np.unique(np.floor((offset + _FLOOR_M * _AROUND) / TILE_M).astype(np.int64), axis=0):
            tiles = column + _COLUMN
            numbers = self.file.find(block_keys(tile_keys(tiles), COARSE))
            for tile, number in zip(tiles[numbers >= 0], numbers[numbers >= 0].tolist(), strict=True):
                points = STEP_M * self.cache.get(number).xyz.T + TILE_M * tile - offset
                heights.append(points[np.abs(points[:, :2]).max(axis=1) < _FLOOR_M, 2])
        z = np.sort(np.concatenate(heights)) + self.file.origin[2]
        if len(z) == 0:
            return None
        layer = np.searchsorted(z, z + _FLOOR_THICKNESS_M) - np.arange(len(z))
        floors = z[layer >= 0.3 * layer.max()] + _FLOOR_THICKNESS_M / 2
        near = np.abs(floors - position[2]) < _FLOOR_M
        return float(floors[near.argmax()])

    def _blocks_near(self, position: Floats, detail_range_m: float, margin_m: float) -> tuple[Ints, Floats]:
        """Block numbers, nearest first, and their tiles' corners relative to `position`."""
        offset = position - self.file.origin
        if not sum(map(abs, offset.tolist())) < 4 * MAX_REACH_M:
            return np.empty(0, np.int64), np.empty((0, 3))
        numbers, corners, is_detail = self._tiles_around(tuple(int(each // TILE_M) for each in offset.tolist()))
        corners = corners - offset
        gaps = np.maximum(np.maximum(corners, -TILE_M - corners), 0)
        distances = np.sqrt((gaps * gaps).sum(axis=1)) - margin_m
        near = ((distances < RANGE_M) & ~(is_detail & (distances > detail_range_m))).nonzero()[0]
        near = near[distances[near].argsort(kind="stable")]
        return numbers[near], corners[near]


def _tiles_around(file: TileFile, home: tuple[int, ...]) -> tuple[Ints, Floats, Bools]:
    """The blocks that may be near a place in that tile: their numbers and corners, and whether they hold detail."""
    tiles = _NEIGHBOURS + home
    tiles = tiles[np.abs(tiles).max(axis=1) * TILE_M <= MAX_REACH_M]
    keys = tile_keys(tiles)
    numbers = file.find(np.stack([block_keys(keys, COARSE), block_keys(keys, DETAIL)], axis=1))
    which, levels = np.nonzero(numbers >= 0)
    return numbers[which, levels], TILE_M * tiles[which], levels == DETAIL


def warm_view(camera: Camera, pose: Pose, has_intensity: bool) -> MapView:
    """Noise, made by the kernels that draw a map. It reads no tile, so a damaged one cannot stop a start."""
    buffer = new_buffer(camera)
    xyz, intensity = np.frombuffer(bytes(6), "<u2").reshape(3, 1), np.frombuffer(bytes(1), np.uint8)
    draw_points(buffer, np.eye(3, 4, dtype=np.float32), xyz, intensity)
    view = close_surfaces(MapView(buffer, camera, pose, has_intensity))
    view.buffer[:] = np.random.default_rng(0).uniform(0.05, 0.1, buffer.shape).astype("f4").view("i4")
    return view


def _detail_range_m(camera: Camera) -> float:
    """Beyond this, neighbouring coarse points are less than a pixel apart."""
    return 2 * VOXEL_M * camera.fx
