"""How unlikely the true pose is among poses near it, under the score that the solver climbs.

A patch's own loss hardly notices a shift of a fraction of a cell. But shifts that many patches share do not average
out, and they are most of a pose's error. The rivals lie on lines through the true pose, at a random place along each,
so that nothing but matching tells it from them. A loss on the curvature at the true pose would reward mere noise.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from edgepose.kernels.lidar.patches import FINE
from edgepose.kernels.lidar.surfaces import OUTLIER_SHARE
from edgepose.training.descent import DEVICE
from edgepose.training.matcher_loss import Windows, image_motion

_LINES, _POSES, _STEP_SIGMAS = 12, 15, 0.8
_INFLATION = 6.0  # of the covariance, as neighbouring patches share their errors
_WRONG_TRUTH_SHARE = 0.05
_PRIOR = torch.tensor([0.15] * 3 + [np.radians(0.5)] * 3, dtype=torch.float64, device=DEVICE) ** 2


def pose_loss(windows: Windows, generator: torch.Generator) -> Tensor:
    """The mean of minus the log of the true pose's probability over chance. 0 if the patches say nothing."""
    surfaces = _blurred(
        torch.where(windows.inside, (1 - OUTLIER_SHARE) * windows.likelihood + OUTLIER_SHARE, FINE.unseen)
    )
    jacobian = windows.focal[:, None, None, None] * image_motion(windows.points)
    targets, (count, _, rows, columns) = windows.targets.detach(), surfaces.shape
    directions = functional.normalize(torch.randn(count, 6, _LINES, generator=generator, device=DEVICE), dim=1)
    true_places = torch.randint(_POSES, (count, _LINES, 1), generator=generator, device=DEVICE)

    lines = _error_shape(surfaces.detach() * windows.used[..., None, None], jacobian, targets) @ directions
    flows = (jacobian.flatten(1, 2) @ lines).unflatten(1, (-1, 2)).mT  # (samples, patches, lines, 2)
    steps = _STEP_SIGMAS * (torch.arange(_POSES, device=DEVICE) - true_places)
    x, y = (targets[:, :, None, None] + flows[:, :, :, None] * steps[:, None, :, :, None]).unbind(-1)
    places = torch.stack([2 * x / (columns - 1) - 1, 2 * y / (rows - 1) - 1], -1).flatten(0, 1)
    met = functional.grid_sample(surfaces.view(-1, 1, rows, columns), places, "bilinear", "border", align_corners=True)
    scores = (met.view(x.shape).log() * windows.used[..., None, None]).sum(1) / _INFLATION
    over_chance = _POSES * scores.softmax(2).gather(2, true_places)
    return -((1 - _WRONG_TRUTH_SHARE) * over_chance + _WRONG_TRUTH_SHARE).log().mean()


def _blurred(surfaces: Tensor) -> Tensor:
    """As the solver's last steps see them."""
    wide = functional.pad(surfaces, (1, 1, 1, 1), "replicate")
    along_rows = wide[..., :-2] + 2 * wide[..., 1:-1] + wide[..., 2:]
    return (along_rows[:, :, :-2] + 2 * along_rows[:, :, 1:-1] + along_rows[:, :, 2:]) / 16


def _error_shape(surfaces: Tensor, jacobian: Tensor, targets: Tensor) -> Tensor:
    """A square root of the pose's covariance, from each surface's Fisher information near its target."""
    rows, columns = (torch.arange(1, size - 1, device=DEVICE) for size in surfaces.shape[2:])
    is_near = ((columns - targets[..., :1]).abs() < 3)[:, :, None] & ((rows - targets[..., 1:]).abs() < 3)[..., None]
    middle = surfaces[:, :, 1:-1, 1:-1].clamp(min=1e-6)
    along_x, along_y = (
        surfaces[:, :, 1:-1, 2:] - surfaces[:, :, 1:-1, :-2],
        surfaces[:, :, 2:, 1:-1] - surfaces[:, :, :-2, 1:-1],
    )
    slopes = (torch.stack([along_x, along_y], 2) * (is_near / (2 * middle.sqrt()))[:, :, None]).flatten(3)
    each = (slopes[:, :, :, None] * slopes[:, :, None]).sum(-1) / (rows.numel() * columns.numel())
    bent = (each[..., None] * jacobian[:, :, None]).sum(3)
    information = jacobian.flatten(1, 2).mT.double() @ bent.flatten(1, 2).double() / _INFLATION + (1 / _PRIOR).diag()
    return torch.linalg.inv_ex(torch.linalg.cholesky_ex(information)[0])[0].mT.float()
