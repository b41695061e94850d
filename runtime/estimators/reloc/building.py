"""Turns posed images into a keyframe database."""

from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from edgepose.errors import EdgeposeError, blame
from edgepose.kernels.arrays import Floats, Ints
from edgepose.kernels.geometry.camera import Camera
from edgepose.kernels.pair.retrieval import learn_words, signature
from edgepose.maps.readers.colmap import CalibratedImage
from edgepose.maps.readers.image_files import read_image
from edgepose.maps.store.keyframe import Keyframe
from edgepose.maps.store.keyframe_file import MAX_KEYFRAMES, write_keyframes
from edgepose.maps.store.lidar_map import LidarMap
from edgepose.models.pair import PairNetwork
from edgepose.runtime.estimators.pair.keyframing import GUESSED_LOG_SCALE_SIGMA, is_usable, make_keyframe
from edgepose.runtime.estimators.pair.picture import Picture
from edgepose.runtime.estimators.pair.ranging import with_measured_ranges

RangeSource = Callable[[CalibratedImage], Floats | None]

_SAMPLED_FOR_WORDS = 30
_PARTNERS = 4
_UNKNOWN_LOG_SCALE_SIGMA = 1.0  # A keyframe can show anything, and outside rooms and cabins the network can be far off.
_LAST_MEASURED, _LEAST_MEASURED = 10, 4  # keyframes
_BEST_PARALLAX, _WIDEST_PARALLAX = 0.08, 0.6  # as shares of the range
_MAP_VIEW_PX, _WIDEST_TANGENT = 320, 1.5


def build_keyframes(
    images: Sequence[CalibratedImage], out: Path, network: PairNetwork, ranges: RangeSource, advance: Callable[[], None]
) -> Counter[str]:
    """How many got their ranges by `sensor`, by `triangulation` and from the `network`, and how many were `blank`."""
    if len(images) > MAX_KEYFRAMES:
        raise EdgeposeError(f"{out}: over {MAX_KEYFRAMES:,} keyframes; keep fewer, or split the area")
    counts = Counter[str]()
    centres = np.array([image.world_from_camera.position for image in images])
    axes = np.array([image.world_from_camera.rotation[:, 2] for image in images])

    @lru_cache(maxsize=2 * _SAMPLED_FOR_WORDS)
    def picture_of(number: int) -> Picture:
        image = images[number]
        pixels = read_image(image.path, (image.camera.width, image.camera.height))
        with blame(image.path, EdgeposeError):
            return Picture(image.camera, pixels, network)

    def keyframes() -> Iterator[tuple[Keyframe, Ints]]:
        log_factors = deque[float](maxlen=_LAST_MEASURED)
        for number, image in enumerate(images):
            picture, range_m = picture_of(number), ranges(image)
            keyframe = make_keyframe(picture, image.world_from_camera, network, range_m)
            advance()
            if not is_usable(picture, keyframe):
                counts["blank"] += 1
                continue
            measured = None
            if range_m is None and (partners := _partners(keyframe, centres, axes)):
                measured = with_measured_ranges(
                    keyframe, [(picture_of(n), images[n].world_from_camera) for n in partners]
                )
            counts["sensor" if range_m is not None else "triangulation" if measured else "network"] += 1
            if measured:
                log_factors.append(np.log(np.median(measured.patch_ranges_m / keyframe.patch_ranges_m)))
            if range_m is None:
                keyframe = measured or _scaled_by(keyframe, log_factors)
            yield keyframe, signature(picture.patches, words)
        if counts["blank"] == len(images):
            raise EdgeposeError(f"{out}: no image shows enough to be a keyframe")

    sampled = np.unique(np.linspace(0, len(images) - 1, _SAMPLED_FOR_WORDS).astype(int)).tolist()
    words = learn_words(np.concatenate([picture_of(number).patches for number in sampled]))
    write_keyframes(out, words, keyframes())
    return counts


def ranges_in_map(lidar_map: LidarMap, image: CalibratedImage) -> Floats | None:
    """None if the map holds next to nothing of the view."""
    small = image.camera.scaled(_MAP_VIEW_PX / image.camera.width)
    focal = max(small.fx, _MAP_VIEW_PX / 2 / _WIDEST_TANGENT)
    view = Camera(small.width, small.height, focal, focal, small.cx, small.cy)
    bearings = small.bearings(small.pixel_grid())
    pixels = np.nan_to_num(view.project(bearings), nan=-1).clip(-1, 2**14).astype(np.float32)
    nearness = cv2.remap(lidar_map.render(view, image.world_from_camera).inverse_depth, pixels, None, cv2.INTER_NEAREST)
    range_m = 1 / np.where(nearness > 0, nearness * bearings[..., 2], np.nan).astype(np.float32)
    return range_m if np.isfinite(range_m).mean() > 0.05 else None


def _scaled_by(guessed: Keyframe, log_factors: Sequence[float]) -> Keyframe:
    """The network is about as far off as it was in the last keyframes whose ranges were triangulated."""
    if len(log_factors) < _LEAST_MEASURED:
        return replace(guessed, log_scale_sigma=_UNKNOWN_LOG_SCALE_SIGMA)
    factor, sigma = np.exp(np.median(log_factors)), float(np.hypot(np.std(log_factors), GUESSED_LOG_SCALE_SIGMA))
    landmarks = replace(guessed.landmarks, ranges_m=factor * guessed.landmarks.ranges_m)
    return replace(guessed, landmarks=landmarks, patch_ranges_m=factor * guessed.patch_ranges_m, log_scale_sigma=sigma)


def _partners(keyframe: Keyframe, centres: Floats, axes: Floats) -> list[int]:
    """Views that look at the same things from a little aside, each from another side."""
    distances = np.linalg.norm(centres - keyframe.world_from_camera.position, axis=1)
    # Outdoors, the network's ranges can be far too short.
    worth = np.max([_worth(keyframe, factor, distances, centres, axes) / factor for factor in (1, 3, 9)], axis=0)
    chosen: list[int] = []
    while len(chosen) < _PARTNERS and worth.max() > 1e-3:
        chosen.append(best := int(worth.argmax()))
        worth[np.linalg.norm(centres - centres[best], axis=1) < 0.6 * distances[best]] *= 0.2
        worth[best] = 0
    return chosen


def _worth(keyframe: Keyframe, range_factor: float, distances: Floats, centres: Floats, axes: Floats) -> Floats:
    pose, range_m = keyframe.world_from_camera, range_factor * float(np.median(keyframe.landmarks.ranges_m))
    parallax, towards = distances / range_m, pose.position + range_m * pose.rotation[:, 2] - centres
    off_axis = np.arccos(((towards * axes).sum(axis=1) / (np.linalg.norm(towards, axis=1) + 1e-9)).clip(-1, 1))
    aim = (axes @ pose.rotation[:, 2] > 0.4) / (1 + (3 * off_axis * keyframe.camera.fx / keyframe.camera.width) ** 2)
    return aim * (parallax / _BEST_PARALLAX).clip(max=1) / (1 + (parallax / _WIDEST_PARALLAX) ** 4)
