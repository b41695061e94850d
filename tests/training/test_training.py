import numpy as np
import pytest
import torch
from rich.progress import Progress
from torch.nn.functional import conv2d, pad
from torch.utils.data import default_collate

from edgepose import Camera, Matcher
from edgepose.kernels.lidar.patches import COARSE, FINE, LEVELS, cut_patches
from edgepose.models.matcher import SHIPPED, SHIPPED_SIM
from edgepose.training import distillation, export, recipe, synthetic
from edgepose.training.correlation import by_products, correlate
from edgepose.training.matcher_loss import MOUNT_TERMS, match_windows, patch_loss
from edgepose.training.matcher_network import FINE_SPREAD, MatcherNetwork
from edgepose.training.samples import Sample, Samples
from edgepose.training.trainer import Trainer
from edgepose.training.true_patches import true_patches
from edgepose.training.weights import load_parameters, read_parameters


@pytest.mark.parametrize("way", [correlate, by_products])
def test_the_correlation_and_its_gradient_agree_with_pytorchs_convolution(way):
    torch.manual_seed(0)
    patches, image = torch.randn(2, 4, 8, 8, 16).requires_grad_(), torch.randn(2, 30, 40, 16).requires_grad_()
    corners = [(3, 5), (-20, -9), (35, 26), (-60, 2)]  # inside, over two corners of the image, and beyond it
    ours, padded = way(patches, image, torch.tensor([corners] * 2), (16, 19)), pad(image, [0, 0] + [60] * 4)
    windows = torch.stack([padded[:, 60 + y : 83 + y, 60 + x : 86 + x] for x, y in corners], 1).movedim(4, 2)
    expected = conv2d(windows.flatten(0, 2), patches.movedim(4, 2).flatten(0, 1), groups=8).view(ours.shape)
    weights = torch.rand(ours.shape) + 0.1
    gradients = [torch.autograd.grad((scores * weights).sum(), [patches, image]) for scores in (ours, expected)]
    torch.testing.assert_close((ours, *gradients[0]), (expected, *gradients[1]), atol=1, rtol=0.02)


@pytest.mark.parametrize("level", LEVELS)
def test_patches_have_the_points_that_the_estimator_gives_them(drive, localizer, level):
    camera = Camera(416, 144, 300.0, 300.0, 200.0, 60.0)
    view = localizer.map.render(FINE.cells(camera), drive.frames[0].map_from_camera)
    features = localizer.matcher.describe_map(view, level)
    intrinsics, no = torch.tensor([300.0, 200.0, 60.0]), torch.tensor(False)
    depths, visible = torch.from_numpy(view.inverse_depth), torch.ones(144, 416, dtype=torch.bool)
    sample = Sample(no, no, no, intrinsics, no, visible, intrinsics, depths, no, torch.eye(3, 4))
    ours = true_patches(default_collate([sample]), level, torch.from_numpy(features)[None])
    distances = torch.cdist(
        ours.points[ours.used].double(), torch.from_numpy(cut_patches(view, features, level, 1).points)
    )
    assert len(distances) > 40
    assert distances.min(1).values.max() < 1e-3


def test_the_ground_is_trained_on_however_far_aside_the_view_is_and_its_shear_is_undone():
    intrinsics, no = torch.tensor([300.0, 207.5, -0.5]), torch.tensor(False)
    depths = ((torch.arange(72.0) + 0.5) / 150 / 1.6)[:, None].expand(72, 208)
    aside = torch.eye(3, 4) + torch.tensor([[0, 0, 0, 1.2], [0] * 4, [0] * 4])
    sample = Sample(no, no, no, intrinsics, no, torch.ones(144, 416, dtype=torch.bool), intrinsics, depths, no, aside)
    columns = torch.arange(208.0).expand(1, 72, 208)
    patches = true_patches(default_collate([sample]), FINE, torch.stack([columns, 1e4 + 0 * columns], -1))
    assert patches.used.all()
    sources = patches.features[0, :, :, 0].view(-1, 8, 8)[(patches.landings[0, :, 0] - 130).abs() < 60]
    assert (sources[:, 0] - sources[:, 7]).mean() == pytest.approx(7 * 1.2 / 1.6, abs=2)


@pytest.mark.parametrize("folder", [SHIPPED, SHIPPED_SIM])
def test_the_shipped_graphs_answer_as_their_parameters_do(drive, folder):
    network, image = (
        MatcherNetwork.like(folder).eval().requires_grad_(False),
        Samples([([drive], 1)], seed=0)[0].image.float(),
    )
    load_parameters(network, folder)
    for precision, share in (("fp32", 0.01), ("int8", 0.2)):
        features = Matcher(folder, "cpu", precision).describe_channels(image.numpy(), COARSE)
        for ours, expected in zip(features.values(), network.image(image[None]), strict=True):
            assert np.linalg.norm(ours - expected[0].numpy()) < share * expected.norm()


def test_samples_mirrored_or_not_suit_the_shipped_matcher(drive):
    network, samples = MatcherNetwork().eval().requires_grad_(False), Samples([([drive], 1)], seed=0)
    load_parameters(network, SHIPPED)
    drawn = [samples[number] for number in range(10)]
    for mirrored in (False, True):
        batch = default_collate([sample for sample in drawn if sample.mirrored == mirrored])
        for level, *features in zip(
            LEVELS, network.map(batch.map.float()), network.image(batch.image.float()), strict=True
        ):
            assert patch_loss(match_windows(batch, level, *features, torch.zeros(1, MOUNT_TERMS))) < -1


def test_training_lowers_the_loss_and_a_resumed_run_equals_an_unbroken_one(drive, tmp_path):
    samples = Samples([([drive], 1)], seed=0)
    unbroken, batch = Trainer(samples, [drive.name], tmp_path / "checkpoint"), default_collate([samples[0]])
    losses = [unbroken._step(batch, 100)[:2].sum() for _ in range(6)]
    assert losses[-1] < losses[0] - 0.2
    unbroken.save()
    resumed = Trainer(samples, [drive.name], tmp_path / "checkpoint")
    assert len(list(unbroken.run(8))) == len(list(resumed.run(8))) == 2
    torch.testing.assert_close(resumed.network.state_dict(), unbroken.network.state_dict())


def test_a_teacher_is_imitated_and_its_deep_layers_are_kept(drive, monkeypatch):
    for name in ("_MOST_LESSONS", "_WARM_UP_STEPS", "_BATCH"):
        monkeypatch.setattr(distillation, name, 1)
    torch.manual_seed(0)
    teacher, student, samples = MatcherNetwork(is_large=True), MatcherNetwork(), Samples([([drive], 1)], seed=0)
    losses = list(distillation.distil(student, teacher, samples, 6))
    assert losses[-1] < 0.9 * losses[0]
    assert student.map.fine[-1].weight.tolist() == pytest.approx([FINE_SPREAD] * 64)
    torch.testing.assert_close(student.map.at_16.state_dict(), teacher.map.at_16.state_dict())


@pytest.fixture
def train(drive, tmp_path, monkeypatch):
    """The recipe, cut short, in which the test's drive stands for the real ones. Gives the parameters and manifest."""
    monkeypatch.setattr(distillation, "_MOST_LESSONS", 1)
    monkeypatch.setattr(export, "_CALIBRATION_SAMPLES", 2)
    monkeypatch.setattr(synthetic, "_FRAMES", 2)
    monkeypatch.setattr(recipe, "real_drives", lambda _work, name, *_: [drive] * (name == "real"))

    def run(plan):
        recipe.train_matcher(plan, tmp_path, tmp_path / "model", [], Progress(disable=True))
        features = Matcher(tmp_path / "model", "cpu").describe_channels(np.zeros((64, 96, 4), np.float32), COARSE)
        assert [values.shape for values in features.values()] == [(32, 48, 16), (8, 12, 32)]
        return read_parameters(tmp_path / "model"), (tmp_path / "model/manifest.json").read_text()

    return run


def test_training_further_from_sim_stays_near_its_weights_and_keeps_their_licence(train):
    parameters, manifest = train(recipe.Recipe(1, 1, real_data=False, further=True))
    assert "Apache-2.0" in manifest
    assert "KITTI" not in manifest
    name = "map.stem.0.weight"
    torch.testing.assert_close(parameters[name], read_parameters(SHIPPED_SIM)[name], atol=2e-3, rtol=0)


def test_a_run_from_nothing_keeps_real_data_out_of_the_stage_that_sim_shares(train, drive, tmp_path, monkeypatch):
    stages, run = [], Trainer.run

    def noted(trainer, steps):
        stages.append((drive.name in [each.name for each in trainer.samples.drives], steps))
        return run(trainer, steps)

    monkeypatch.setattr(Trainer, "run", noted)
    parameters, manifest = train(recipe.Recipe(2, 1, real_data=True))
    assert stages == [(False, 2), (True, 1), (True, 1)]
    assert "KITTI" in manifest
    assert "Apache-2.0" not in manifest
    assert "map.stem.0.weight" not in parameters
    simulated = torch.load(tmp_path / "checkpoint-sim.pt")["network"]
    torch.testing.assert_close(
        read_parameters(tmp_path / "simulated-2"), dict(simulated), atol=1e-3, rtol=0, check_dtype=False
    )
