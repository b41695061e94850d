"""How the pair network's head writes a rotation. Apart from the network, so that naming one does not load PyTorch."""

from enum import Enum


class RotationForm(str, Enum):
    VECTOR = "vector"
    INTRINSIC_EULER = "intrinsic-euler"
    EXTRINSIC_EULER = "extrinsic-euler"
    QUATERNION = "quaternion"
    MATRIX = "matrix"
