"""The pair network. Both views go through the same weights, so one pass gives the pose in both directions.

Its input is (2 * pairs, ROWS, COLUMNS, CHANNELS + 4): the backbone's features and `Canvas.lens`. Neighbours are a pair.
Only the pose head is told the lens.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from edgepose.models.canvas import CHANNELS, COLUMNS, ROWS
from edgepose.models.rotation_form import RotationForm
from edgepose.training.pair.rotation_forms import SIZES, cross, nearest_rotation, to_matrix

_WIDTH, _HEADS, _LAYERS = 128, 4, 3
_STYLE_SIGMA = 0.2
_PATCHES = ROWS * COLUMNS
_SWAP = torch.arange(_WIDTH).reshape(_HEADS, 2, -1).flip(1).flatten()
_GRID = torch.cartesian_prod(torch.arange(ROWS), torch.arange(COLUMNS)).float()


class Answer(NamedTuple):
    """For each view."""

    rotation: Tensor  # (3, 3) of other_from_this
    direction: Tensor  # (3,) of its translation
    length_m: Tensor  # (1,)
    matches: Tensor  # (patches, 4): each patch's bearing in the other view, and the trust in it
    scene: Tensor  # (2, 2 * ROWS, 2 * COLUMNS), from this view alone: log patch size, and the logit of being rigid
    similarity: Tensor  # (patches, patches) logits
    shared: Tensor  # (patches,) the logit of being rigid and seen in the other view


def other(views: Tensor) -> Tensor:
    return views.reshape(-1, 2, *views.shape[1:]).roll(1, 1).reshape(views.shape)


class PairNetwork(nn.Module):
    def __init__(self, form: RotationForm = RotationForm.QUATERNION) -> None:
        super().__init__()
        self.dropout = nn.Dropout(0.1)
        self.scene, self.head = _SceneHead(), _PoseHead(form)
        self.embed = nn.Linear(CHANNELS, _WIDTH)
        self.blocks = nn.ModuleList(_Block() for _ in range(_LAYERS))
        self.norm = nn.LayerNorm(_WIDTH)
        self.describe, self.describe_directly = nn.Linear(_WIDTH, _WIDTH + 1), nn.Linear(CHANNELS, _WIDTH)

    def forward(self, views: Tensor) -> Answer:
        features, lens = self.dropout(views[..., :CHANNELS]).flatten(1, 2), views[..., CHANNELS:].flatten(1, 2)
        if self.training:  # Real images differ from simulated ones by a style, which shifts all their patches alike.
            features = features + _STYLE_SIGMA * torch.randn_like(features[:, :1])
        tokens = self.embed(features)
        for block in self.blocks:
            tokens = block(tokens)
        tokens = self.norm(tokens)
        described, shared = self.describe(tokens).split([_WIDTH, 1], -1)
        described = 0.3 * (described + self.describe_directly(features))
        similarity, scene = described @ other(described).transpose(1, 2), self.scene(features).float()

        with torch.autocast(views.device.type, enabled=False):
            bearings, log_pitch = lens.split([3, 1], -1)
            present = bearings.square().sum(-1, keepdim=True).clamp(max=1)
            similarity = similarity.float() - 30 * (1 - other(present).transpose(1, 2))
            matched, mass = _peaks(similarity.detach().softmax(-1), other(bearings))
            trust = mass * shared.detach().float().sigmoid() * present
            log_range = functional.avg_pool2d(scene[:, :1].detach(), 2).reshape(-1, _PATCHES, 1) - log_pitch
            rotation, direction, length_m = self.head(tokens.float(), bearings, matched, trust, log_range.clamp(-3, 5))
        return Answer(
            rotation, direction, length_m, torch.cat([matched, trust], -1), scene, similarity, shared[..., 0].float()
        )


def _peaks(shares: Tensor, bearings: Tensor) -> tuple[Tensor, Tensor]:
    """The mean bearing in each row's strongest mode, and that mode's share. It is smooth, unlike an argmax."""
    nearby = functional.avg_pool2d(shares.reshape(-1, _PATCHES, ROWS, COLUMNS), 3, 1, 1).flatten(2) * 9
    weights = shares * nearby.square()
    return functional.normalize(weights @ bearings, dim=-1), (shares * nearby).sum(-1, keepdim=True)


class _Attention(nn.Module):
    """With a 2D rotary encoding of each patch's row and column."""

    def __init__(self) -> None:
        super().__init__()
        self.norm, self.out = nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, _WIDTH)
        self.key, self.value = nn.Linear(_WIDTH, 2 * _WIDTH), nn.Linear(_WIDTH, _WIDTH)
        angles = (_GRID[..., None] * 300.0 ** -torch.linspace(0, 1, _WIDTH // _HEADS // 4)).flatten(1)
        self.cos = nn.Buffer(angles.cos().repeat(1, 2 * _HEADS), persistent=False)
        self.sin = nn.Buffer(torch.cat([-angles, angles], 1).sin().repeat(1, _HEADS), persistent=False)
        self.swap = nn.Buffer(_SWAP, persistent=False)

    def forward(self, tokens: Tensor, across: bool) -> Tensor:
        normed = self.norm(tokens)
        seen = other(normed) if across else normed
        weights, biases = self.key.weight.chunk(2), self.key.bias.chunk(2)
        query, key = map(self._rotated, (normed, seen), weights, biases)
        value = _heads(self.value(seen))
        if query.is_cuda:
            mixed = functional.scaled_dot_product_attention(query, key, value)
        else:  # where the fused kernel is much slower
            mixed = (query * (_WIDTH // _HEADS) ** -0.5 @ key.transpose(2, 3)).softmax(-1) @ value
        return tokens + self.out(mixed.transpose(1, 2).flatten(2))

    def _rotated(self, tokens: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        """Swapping halves in the weights, and not in the result, leaves the exported graph no copying to do."""
        plain = functional.linear(tokens, weight, bias)
        swapped = functional.linear(tokens, weight.index_select(0, self.swap), bias.index_select(0, self.swap))
        return _heads(plain * self.cos.to(plain.dtype) + swapped * self.sin.to(plain.dtype))


def _heads(tokens: Tensor) -> Tensor:
    return tokens.reshape(-1, _PATCHES, _HEADS, _WIDTH // _HEADS).transpose(1, 2)


class _Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.within, self.across = _Attention(), _Attention()
        self.mix = nn.Sequential(
            nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, 2 * _WIDTH), nn.ReLU(), nn.Linear(2 * _WIDTH, _WIDTH)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = self.across(self.within(tokens, False), True)
        return tokens + self.mix(tokens)


class _Bottleneck(nn.Module):
    """A residual convolution over the patches."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.ReLU(),
            nn.Conv2d(width, 32, 1),
            nn.ReLU(),
            nn.Conv2d(32, 32, 3, 1, 1),
            nn.ReLU(),
            nn.Conv2d(32, width, 1),
        )

    def forward(self, tokens: Tensor) -> Tensor:
        grid = tokens.reshape(-1, ROWS, COLUMNS, tokens.shape[-1]).permute(0, 3, 1, 2)
        return tokens + self.layers(grid).permute(0, 2, 3, 1).flatten(1, 2)


class _SceneHead(nn.Module):
    """A patch's size in metres can be told without the lens, which then turns it into a range."""

    def __init__(self) -> None:
        super().__init__()
        self.patch, self.whole = nn.Linear(CHANNELS, _WIDTH), nn.Linear(CHANNELS, _WIDTH)
        self.layers = nn.Sequential(_Bottleneck(_WIDTH), _Bottleneck(_WIDTH), nn.ReLU(), nn.Linear(_WIDTH, 8))

    def forward(self, features: Tensor) -> Tensor:
        cells = self.layers(self.patch(features) + self.whole(features.mean(1, keepdim=True)))
        scene = functional.pixel_shuffle(cells.reshape(-1, ROWS, COLUMNS, 8).permute(0, 3, 1, 2), 2).float()
        return torch.cat([0.3 * scene[:, :1] - 2, scene[:, 1:]], 1)


class _PoseHead(nn.Module):
    """Corrects the rotation that fits the matches best, and reads the translation from what that leaves."""

    def __init__(self, form: RotationForm) -> None:
        super().__init__()
        self.form = form
        self.tokens, self.geometry = nn.Linear(_WIDTH, 64), nn.Linear(14, 64)
        self.patches = nn.Sequential(_Bottleneck(64), nn.ReLU(), nn.Linear(64, 97))
        self.pose = nn.Sequential(
            nn.Linear(96, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, SIZES[form] + 4)
        )

    def forward(
        self, tokens: Tensor, bearings: Tensor, matched: Tensor, trust: Tensor, log_range: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        weights = trust.square() + 1e-6
        for _ in range(2):
            rough = nearest_rotation((matched * weights).transpose(1, 2) @ bearings)
            left = matched @ rough - bearings
            weights = weights / (1 + left.square().sum(-1, keepdim=True) / 0.2**2)
        usual = (weights * log_range).sum(1, keepdim=True) / weights.sum(1, keepdim=True)
        left, nearness = (8 * left).tanh(), (usual - log_range).clamp(-2, 2)
        geometry = torch.cat([2 * bearings, left, left * nearness, cross(bearings, left), nearness, trust], -1)
        patches, attention = self.patches(0.2 * self.tokens(tokens) + self.geometry(geometry)).split([96, 1], -1)
        pooled = (patches * (attention + weights.log()).softmax(1)).sum(1)
        turn, direction, length = self.pose(pooled).split([SIZES[self.form], 3, 1], -1)
        direction = (rough @ functional.normalize(direction, dim=-1)[..., None])[..., 0]
        return (
            rough @ to_matrix(0.03 * turn, self.form),
            direction,
            0.1 * functional.softplus(length) * usual[:, 0].exp(),
        )
