"""A cabin's reference: the enrolled view, and those that it has grown by."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import cv2

from edgepose.errors import blame
from edgepose.kernels.geometry.camera import Camera
from edgepose.maps.store.cabin_file import CabinFile, read_cabin_file, write_cabin_file
from edgepose.maps.store.keyframe import Keyframe, decode_keyframe, encode_keyframe


@dataclass(frozen=True)
class CabinReference:
    camera: Camera  # of the images that are located
    keyframe: Keyframe  # Its world is the vehicle.
    grown: tuple[Keyframe, ...] = ()  # They share its scale.

    def save(self, file: str | PathLike[str]) -> None:
        anchor, *grown = (encode_keyframe(each, lossless=True) for each in (self.keyframe, *self.grown))
        write_cabin_file(Path(file), CabinFile(self.camera, anchor, tuple(grown)))


def read_cabin_reference(file: str | PathLike[str]) -> CabinReference:
    content = read_cabin_file(Path(file))
    with blame(Path(file), cv2.error):
        anchor, *grown = map(decode_keyframe, (content.anchor, *content.grown))
    return CabinReference(content.camera, anchor, tuple(grown))
