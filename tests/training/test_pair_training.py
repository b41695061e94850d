import numpy as np
import pytest
import torch
from rich.progress import Progress
from scipy.spatial.transform import Rotation

from edgepose import PairNetwork
from edgepose.models.rotation_form import RotationForm
from edgepose.training.pair import recipe
from edgepose.training.pair.rotation_forms import SIZES, to_matrix
from edgepose.training.pair.samples import Group, Pool
from edgepose.training.pair.store import Store


def by_svd(values):
    left, _, right = np.linalg.svd(values.reshape(3, 3) + np.eye(3))
    return Rotation.from_matrix(left @ np.diag([1, 1, np.linalg.det(left @ right)]) @ right)


ORACLES = {
    RotationForm.VECTOR: Rotation.from_rotvec,
    RotationForm.INTRINSIC_EULER: lambda values: Rotation.from_euler("XYZ", values),
    RotationForm.EXTRINSIC_EULER: lambda values: Rotation.from_euler("xyz", values),
    RotationForm.QUATERNION: lambda values: Rotation.from_quat(values + np.eye(4)[3]),
    RotationForm.MATRIX: by_svd,
}


@pytest.mark.parametrize("form", RotationForm)
def test_each_form_is_the_rotation_that_scipy_gives(form):
    values = np.random.default_rng(0).normal(0, 0.5, (20, SIZES[form]))
    expected = [ORACLES[form](row).as_matrix() for row in values]
    assert np.allclose(to_matrix(torch.tensor(values).float(), form), expected, atol=1e-3)


def test_a_short_run_resumes_and_exports_a_symmetric_model_that_loads(pair_network, tmp_path):
    for steps in (1, 2):
        recipe.train_pair(
            recipe.PairRecipe(steps, 1, True, RotationForm.MATRIX), tmp_path, tmp_path / "out", Progress()
        )
    assert torch.load(tmp_path / "pair" / "checkpoint-matrix.pt")["step"] == 2

    assert "Apache" in (tmp_path / "out" / "manifest.json").read_text()

    pool, kept = Pool(), Group(1, [Store(tmp_path / "pair").ask("cabins", 0, list)])
    pool.take(kept)
    batch = pool.draw([kept], 9, [0])
    pairs = batch.inputs.cpu().numpy().reshape(9, 2, *batch.inputs.shape[1:])
    first, second = pairs[0]
    network = PairNetwork(tmp_path / "out", "cpu", "fp32")
    there, back = network.propose(first, second), network.propose(second, first)
    assert there.first_from_second.distance_to(back.first_from_second.inverse())[1] < 1e-3
    truths = Rotation.from_matrix(batch.other_from_this[1::2, :3, :3].cpu().numpy())
    shipped = Rotation.from_matrix([pair_network.propose(*pair).first_from_second.rotation for pair in pairs])
    assert np.median((truths.inv() * shipped).magnitude()) < 0.2
