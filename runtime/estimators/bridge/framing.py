"""Works out how a clip shows the two views: in which order, and at what size and crop."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from edgepose.kernels.arrays import Floats, Image
from edgepose.kernels.geometry.camera import Camera
from edgepose.kernels.pair.retrieval import likeness
from edgepose.models.pair import PairNetwork
from edgepose.runtime.estimators.pair.picture import MIN_SIDE_PX, Picture

_FEATURES, _LEAST_MATCHES, _THRESHOLD_PX = 1500, 20, 2.0
_MAX_SHEAR, _MAX_DISAGREEMENT = 0.03, 0.02  # the second as a share of the clip's width
_THUMBNAIL_PX, _SAME_PICTURE = 128, 0.8  # the second is a correlation of fine detail
_CLIP_PIXELS = 130_000  # A clip's frames are shrunk to this.


class Framer:
    """For the clips between two views. A generator crops all its clips alike, so a crop that was found is kept."""

    def __init__(self, first: Picture, last: Picture, network: PairNetwork) -> None:
        self._first, self._last, self._network = first, last, network
        self._view = np.array([first.camera.width, first.camera.height])
        self._found: list[tuple[Floats, Floats]] = []

    def frame(self, frames: Sequence[Image]) -> list[Picture]:
        """From the first view to the last, each with the calibration that the crop leaves, and without bars."""
        size = np.array(frames[0].shape[::-1])
        scales = [np.full(2, (size / self._view).max()), np.full(2, (size / self._view).min()), size / self._view]
        crops = self._found + [(scale, _centred(size, self._view, scale)) for scale in scales]
        tries = [(row, crop) for row in (frames, frames[::-1]) for crop in crops]
        likenesses = [
            min(_likeness(self._first.grey, row[0], *crop), _likeness(self._last.grey, row[-1], *crop))
            for row, crop in tries
        ]
        if max(likenesses) > _SAME_PICTURE:
            frames, (scale, offset) = tries[int(np.argmax(likenesses))]
        else:
            frames = self._in_order(frames, _seen_through(self._first.camera, size, *crops[-3]))
            scale, offset = self._fitted(frames, size) or crops[-3]
        edges = (offset, offset + scale * self._view)
        (left, top), (right, bottom) = (np.rint(edge).clip(0, size).astype(int) for edge in edges)
        camera = _seen_through(self._first.camera, np.array([right - left, bottom - top]), scale, offset - (left, top))
        shrink = max(np.sqrt(_CLIP_PIXELS / (camera.width * camera.height)), MIN_SIDE_PX / min(size) * 1.5)
        camera = camera.scaled(min(shrink, 1))
        shrunk = (
            cv2.resize(frame[top:bottom, left:right], (camera.width, camera.height), interpolation=cv2.INTER_AREA)
            for frame in frames
        )
        return [Picture(camera, frame, self._network) for frame in shrunk]

    def _in_order(self, frames: Sequence[Image], camera: Camera) -> Sequence[Image]:
        ends = (Picture(camera, frames[i], self._network) for i in (0, -1))
        a, b, *tips = (picture.patches for picture in (self._first, self._last, *ends))
        forwards, backwards = (likeness(a, start) + likeness(b, end) for start, end in (tips, tips[::-1]))
        return frames if forwards >= backwards else frames[::-1]

    def _fitted(self, frames: Sequence[Image], size: Floats) -> tuple[Floats, Floats] | None:
        fits = (_fit_crop(self._first.grey, frames[0]), _fit_crop(self._last.grey, frames[-1]))
        found = [fit for fit in fits if fit is not None]
        if not found:
            return None
        scale, offset = np.mean(found, axis=0)
        # An end that is only near its view fits with a shift that is the camera's own turn.
        if len(found) < 2 or np.abs(found[0][1] - found[1][1]).max() > _MAX_DISAGREEMENT * size[0]:
            offset = _centred(size, self._view, scale)
        self._found.append((scale, offset))
        return scale, offset


def _likeness(view: Image, frame: Image, scale: Floats, offset: Floats) -> float:
    """Of the part that both would show with this crop."""
    size = np.array(frame.shape[::-1])
    low, high = offset.clip(0, size), (offset + scale * view.shape[::-1]).clip(0, size)
    if (high - low).min() < _THUMBNAIL_PX / 4:
        return 0.0
    details = []
    for grey, corners in ((frame, [low, high]), (view, ([low, high] - offset) / scale)):
        (left, top), (right, bottom) = np.rint(corners).astype(int)
        small = cv2.resize(grey[top:bottom, left:right], (2 * _THUMBNAIL_PX,) * 2, interpolation=cv2.INTER_LINEAR)
        small = cv2.pyrDown(small).astype(np.float32)
        details.append((small - cv2.blur(small, (7, 7)))[6:-6, 6:-6].ravel())
    return float(details[0] @ details[1] / (np.linalg.norm(details, axis=1).prod() + 1e-6))


def _centred(size: Floats, view: Floats, scale: Floats) -> Floats:
    return (size - 1 - scale * (view - 1)) / 2


def _seen_through(camera: Camera, size: Floats, scale: Floats, offset: Floats) -> Camera:
    (fx, fy), (cx, cy) = (scale * (camera.fx, camera.fy)).tolist(), (scale * (camera.cx, camera.cy) + offset).tolist()
    return replace(camera, width=int(size[0]), height=int(size[1]), fx=fx, fy=fy, cx=cx, cy=cy)


def _fit_crop(view: Image, frame: Image) -> Floats | None:
    """The scales and offsets that take the view's pixels to the frame's, if the frame is a crop of it."""
    sift = cv2.SIFT_create(_FEATURES)
    (ours, our_codes), (theirs, their_codes) = (
        sift.detectAndCompute(cv2.equalizeHist(grey), None) for grey in (view, frame)
    )
    if min(len(ours), len(theirs)) < _LEAST_MATCHES:
        return None
    pairs = [
        best
        for best, next_best in cv2.BFMatcher().knnMatch(our_codes, their_codes, 2)
        if best.distance < 0.8 * next_best.distance
    ]
    if len(pairs) < _LEAST_MATCHES:
        return None
    source, target = (
        np.array([(ours[pair.queryIdx].pt, theirs[pair.trainIdx].pt) for pair in pairs]).swapaxes(0, 1).copy()
    )
    affine, inliers = cv2.estimateAffine2D(source, target, ransacReprojThreshold=_THRESHOLD_PX)
    if (
        affine is None
        or inliers.mean() < 0.5
        or np.abs([affine[0, 1], affine[1, 0]]).max() >= _MAX_SHEAR * affine.diagonal().min()
    ):
        return None
    return np.array([affine.diagonal(), affine[:, 2]])
