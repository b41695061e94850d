"""A posed view that other images are measured against: a cabin's reference, or one of a database."""

from dataclasses import dataclass, field

import cv2
import numpy as np
from msgspec import Struct, msgpack

from edgepose.kernels.arrays import Floats, Image, Ints
from edgepose.kernels.geometry.camera import Camera
from edgepose.kernels.geometry.pose import Pose
from edgepose.kernels.pair.landmarks import Landmarks

FEATURE_STEP = 1 / 16  # Features are stored as signed bytes.
_FEATURES = (12, 16, 384)


@dataclass(frozen=True)
class Keyframe:
    camera: Camera  # of `grey`, which may be smaller than the camera's own images
    grey: Image
    world_from_camera: Pose
    features: Floats  # the backbone's
    landmarks: Landmarks
    patch_ranges_m: Floats  # for each of the backbone's patches
    log_scale_sigma: float  # the standard deviation of the logarithm of a factor that all ranges share
    covariance: Floats = field(default_factory=lambda: np.zeros((6, 6)))  # of its pose, if that was measured


class _Record(Struct, omit_defaults=True):
    """Its names are the stored format's."""

    camera: Camera
    image: bytes
    position: tuple[float, float, float]
    orientation: tuple[float, float, float, float]
    features: bytes
    landmarks: bytes
    patch_ranges_m: bytes
    scale_spread: float
    covariance: bytes = b""


def quantised(features: Floats) -> Ints:
    return np.rint(features / FEATURE_STEP).clip(-127, 127).astype(np.int8)


def encode_keyframe(keyframe: Keyframe, lossless: bool) -> bytes:
    """docs/formats.md gives the layout."""
    marks, pose = keyframe.landmarks, keyframe.world_from_camera
    suffix, options = (".png", []) if lossless else (".jpg", [cv2.IMWRITE_JPEG_QUALITY, 95])
    record = _Record(
        keyframe.camera,
        cv2.imencode(suffix, keyframe.grey, options)[1].tobytes(),
        tuple(pose.position.tolist()),
        tuple(pose.quaternion.tolist()),
        quantised(keyframe.features).tobytes(),
        np.column_stack([marks.pixels, marks.ranges_m, marks.log_range_sigmas, marks.slopes]).astype("<f4").tobytes(),
        keyframe.patch_ranges_m.astype("<f4").tobytes(),
        keyframe.log_scale_sigma,
        keyframe.covariance.astype("<f8").tobytes() if keyframe.covariance.any() else b"",
    )
    return msgpack.encode(record, enc_hook=float)


def decode_keyframe(content: bytes) -> Keyframe:
    record = msgpack.decode(content, type=_Record)
    marks = np.frombuffer(record.landmarks, "<f4").reshape(-1, 6).astype(np.float64)
    grey = cv2.imdecode(np.frombuffer(record.image, np.uint8), cv2.IMREAD_GRAYSCALE)
    if grey is None or grey.shape != (record.camera.height, record.camera.width):
        raise ValueError("a keyframe has no image of its camera's size")
    return Keyframe(
        record.camera,
        grey,
        Pose.from_quaternion(record.position, record.orientation),
        _features(record),
        Landmarks(marks[:, :2], marks[:, 2], marks[:, 3], marks[:, 4:]),
        np.frombuffer(record.patch_ranges_m, "<f4").astype(np.float64).reshape(_FEATURES[0] * _FEATURES[1]),
        record.scale_spread,
        np.frombuffer(record.covariance, "<f8").reshape(6, 6) if record.covariance else np.zeros((6, 6)),
    )


def decode_features(content: bytes) -> Ints:
    """(patches, channels), still quantised, for far less than the whole keyframe costs."""
    return (
        np.frombuffer(msgpack.decode(content, type=_Record).features, np.int8)
        .reshape(_FEATURES)
        .reshape(-1, _FEATURES[-1])
    )


def _features(record: _Record) -> Floats:
    return np.frombuffer(record.features, np.int8).reshape(_FEATURES) * np.float32(FEATURE_STEP)
