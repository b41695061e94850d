"""The five forms in which the head may give a rotation. In each, all zeros is no rotation."""

from functools import cache

import torch
from torch import Tensor

from edgepose.models.rotation_form import RotationForm

SIZES = {
    RotationForm.VECTOR: 3,
    RotationForm.INTRINSIC_EULER: 3,
    RotationForm.EXTRINSIC_EULER: 3,
    RotationForm.QUATERNION: 4,
    RotationForm.MATRIX: 9,
}
_LEVI_CIVITA = torch.linalg.cross(torch.eye(3)[:, None], torch.eye(3)[None]).reshape(9, 3)
_COFACTORS = torch.einsum("ika,jlb->ijklab", *[_LEVI_CIVITA.reshape(3, 3, 3)] * 2).reshape(81, 9) / 2
_IDENTITY = torch.eye(3)


@cache
def _on(device: torch.device, constant: Tensor) -> Tensor:
    return constant if constant.device == device else constant.to(device)


def to_matrix(values: Tensor, form: RotationForm) -> Tensor:
    """From (n, size) to (n, 3, 3)."""
    if form is RotationForm.MATRIX:
        return nearest_rotation(values.reshape(-1, 3, 3) + _on(values.device, _IDENTITY))
    if form is RotationForm.QUATERNION:
        return _from_quaternion(values[:, :3], 1 + values[:, 3:])
    if form is RotationForm.VECTOR:
        return _from_vector(values)
    x, y, z = (_from_vector(values * axis) for axis in _on(values.device, _IDENTITY))
    return x @ y @ z if form is RotationForm.INTRINSIC_EULER else z @ y @ x


def nearest_rotation(matrix: Tensor) -> Tensor:
    """What the SVD gives with a determinant of +1, in operators that ONNX has.

    Adding its cofactors to a matrix keeps its singular vectors, and draws its singular values together.
    """
    values = matrix.reshape(-1, 9)
    for _ in range(10):
        values = values * (3 / (values.square().sum(1, keepdim=True) + 1e-12)).sqrt()
        values = (values + (values[:, :, None] * values[:, None]).reshape(-1, 81) @ _on(matrix.device, _COFACTORS)) / 2
    return values.reshape(-1, 3, 3)


def cross(a: Tensor, b: Tensor) -> Tensor:
    return (a[..., :, None] * b[..., None, :]).flatten(-2) @ _on(a.device, _LEVI_CIVITA)


def _from_vector(vector: Tensor) -> Tensor:
    angle = (vector.square().sum(1, keepdim=True) + 1e-12).sqrt()
    return _from_quaternion(vector * (angle / 2).sin() / angle, (angle / 2).cos())


def _from_quaternion(xyz: Tensor, w: Tensor) -> Tensor:
    identity = _on(xyz.device, _IDENTITY)
    skew = cross(identity[None], xyz[:, None])
    gain = 2 / (xyz.square().sum(1, keepdim=True) + w.square())
    return identity + gain[..., None] * (w[..., None] * skew + skew @ skew)
