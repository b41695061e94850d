import cv2
import numpy as np
import pytest
import torch

from edgepose.training.matcher_loss import Windows
from edgepose.training.pose_loss import newton_step, pose_loss

FOCAL = 200.0
POINTS = np.random.default_rng(0).uniform([-6, -2, 6], [6, 2, 30], (200, 3))


def projected(step):
    return cv2.projectPoints(POINTS, step[3:], step[:3], np.diag([FOCAL, FOCAL, 1]), None)[0][:, 0]


def peaks_at(offsets):
    targets = torch.tensor([9.3, 7.6]).repeat(len(POINTS), 1)
    x, y = (targets + torch.from_numpy(offsets).float())[:, :, None, None].unbind(1)
    peaks = (-0.5 * ((torch.arange(19) - x) ** 2 + (torch.arange(16)[:, None] - y) ** 2)).exp()
    likelihood = peaks / peaks.mean((1, 2), keepdim=True)
    return Windows(likelihood, torch.ones_like(likelihood, dtype=torch.bool), targets, POINTS, FOCAL)


def test_the_step_finds_the_motion_that_opencv_projected():
    step = np.array([0.02, -0.01, 0.06, 0.001, -0.002, 0.0015])
    found = newton_step(peaks_at(projected(step) - projected(0 * step)))[0].numpy()
    assert found == pytest.approx(step, rel=0.15)


def test_shifts_that_agree_on_a_wrong_pose_cost_more_than_as_large_ones_that_do_not():
    shared = projected(np.array([0, 0, 0.4, 0, 0, 0])) - projected(np.zeros(6))
    scattered = shared * np.random.default_rng(1).choice([-1, 1], (len(shared), 1))
    assert pose_loss(peaks_at(shared)) > pose_loss(peaks_at(scattered)) + 1


def test_no_patch_is_no_loss():
    empty = Windows(torch.ones(0, 16, 19), torch.ones(0, 16, 19, dtype=torch.bool), torch.ones(0, 2), POINTS[:0], FOCAL)
    assert float(pose_loss(empty)) == pytest.approx(0, abs=1e-6)
