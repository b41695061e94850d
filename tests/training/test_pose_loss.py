import cv2
import numpy as np
import pytest
import torch

from edgepose.training.matcher_loss import Windows, image_motion
from edgepose.training.pose_loss import pose_loss

FOCAL = 200.0
POINTS = np.random.default_rng(0).uniform([-6, -2, 6], [6, 2, 30], (200, 3))
TARGETS = torch.from_numpy(np.random.default_rng(2).uniform([8.5, 7.5], [9.5, 8.5], (len(POINTS), 2))).float()


def flow(step):
    after, before = (
        cv2.projectPoints(POINTS, s[3:], s[:3], np.diag([FOCAL, FOCAL, 1]), None)[0] for s in (step, 0 * step)
    )
    return (after - before)[:, 0]


def peaks_at(offsets):
    x, y = (TARGETS + torch.from_numpy(offsets).float())[:, :, None, None].unbind(1)
    return (-0.5 * ((torch.arange(19) - x) ** 2 + (torch.arange(16)[:, None] - y) ** 2)).exp()


def loss_of(surfaces, used=True):
    likelihood = (surfaces / surfaces.mean((1, 2), keepdim=True))[None]
    inside, points = torch.ones_like(likelihood, dtype=torch.bool), torch.from_numpy(POINTS).float()[None]
    windows = Windows(
        likelihood, inside, TARGETS[None], points, torch.tensor([FOCAL]), torch.full((1, len(POINTS)), used)
    )
    return np.mean([pose_loss(windows, torch.Generator().manual_seed(seed)) for seed in range(4)])


def test_points_move_as_opencv_projects_them():
    step = np.array([0.002, -0.001, 0.006, 0.0001, -0.0002, 0.00015])
    assert FOCAL * image_motion(torch.from_numpy(POINTS)).numpy() @ step == pytest.approx(flow(step), abs=1e-3)


def test_shifts_that_agree_on_a_wrong_pose_cost_more_than_as_large_ones_that_do_not():
    shared = flow(np.array([0, 0, 0.25, 0, 0, 0]))
    scattered = shared * np.random.default_rng(1).choice([-1, 1], (len(shared), 1))
    assert loss_of(peaks_at(shared)) > loss_of(peaks_at(scattered)) + 0.5
    assert loss_of(peaks_at(0 * shared)) < -1


def test_sharp_noise_gains_nothing():
    noises = torch.randn(8, len(POINTS), 16, 19, generator=torch.Generator().manual_seed(0))
    assert np.mean([loss_of((2 * noise).exp()) for noise in noises]) > -0.1


def test_no_patch_is_no_loss():
    assert loss_of(peaks_at(np.zeros((len(POINTS), 2))), used=False) == pytest.approx(0, abs=1e-6)
