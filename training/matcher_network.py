"""The matcher: two small U-Nets, one for the camera's image and one for the map's view."""

from abc import abstractmethod
from pathlib import Path

from torch import Tensor, nn
from torch.nn import functional

from edgepose.kernels.lidar.channels import IMAGE_CHANNELS, MAP_CHANNELS
from edgepose.kernels.lidar.patches import COARSE, FINE, MAP_CELL_PX
from edgepose.training.weights import read_parameters

FINE_SPREAD = 0.145


def _block(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - stride + 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def _doubled(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0)


class _Head(nn.Sequential):
    """Features with a fixed mean and spread.

    A part that all cells share would match everywhere and hide their confidence. A learnt spread can run away, because
    the loss forgives outliers.
    """

    def __init__(self, inputs: int, hidden: int, outputs: int, spread: float) -> None:
        super().__init__(_block(inputs, hidden), nn.Conv2d(hidden, outputs, 1, bias=False), nn.BatchNorm2d(outputs))
        self._spread = spread
        self.fix_spread()

    def fix_spread(self) -> None:
        weight, bias = self[-1].requires_grad_(False).parameters()
        nn.init.constant_(weight, self._spread)
        nn.init.zeros_(bias)


class Tower(nn.Module):
    """Channels last, in and out. Gives fine and coarse features, whose lengths are their confidence.

    The fine ones see little context on purpose: with more, they learn where things usually lie, and not to match.
    """

    def __init__(self, channels_at_4: int) -> None:
        super().__init__()
        self.to_8 = _block(channels_at_4, 64, stride=2)
        self.at_8 = nn.Sequential(_block(64, 64), _block(64, 64))
        self.up_to_4 = _block(64, channels_at_4, 1)
        self.at_16 = nn.Sequential(_block(64, 96, stride=2), _block(96, 96), _block(96, 64, 1))
        self.coarse = _Head(64, 64, COARSE.channels, 0.24)

    def forward(self, channels: Tensor) -> tuple[Tensor, Tensor]:
        fine, at_8 = self.fine_and_deep(channels)
        return fine.permute(0, 2, 3, 1), self.coarse(at_8 + _doubled(self.at_16(at_8))).permute(0, 2, 3, 1)

    @abstractmethod
    def fine_and_deep(self, channels: Tensor) -> tuple[Tensor, Tensor]:
        """The fine features and the layer on 8 px cells, with their channels first."""

    def _with_context(self, at_4: Tensor) -> tuple[Tensor, Tensor]:
        at_8 = self.to_8(at_4)
        at_8 = at_8 + self.at_8(at_8)
        return at_4 + _doubled(self.up_to_4(at_8)), at_8


class SmallTower(Tower):
    """A 4 px cell gives the fine features of all its four. Layers on 2 px cells have too few channels to be quick."""

    def __init__(self, inputs: int, stride: int) -> None:
        super().__init__(32)
        self.at_4 = nn.Sequential(_block(inputs, 32, stride + 2, stride), _block(32, 32))
        self.fine = _Head(32, 48, 4 * FINE.channels, FINE_SPREAD)

    def fine_and_deep(self, channels: Tensor) -> tuple[Tensor, Tensor]:
        at_4, at_8 = self._with_context(self.at_4(channels.permute(0, 3, 1, 2)))
        return functional.pixel_shuffle(self.fine(at_4), 2), at_8


class LargeTower(Tower):
    """From simulation alone, it does better on real drives than the small one."""

    def __init__(self, inputs: int, stride: int) -> None:
        super().__init__(48)
        self.stem = _block(inputs, 16, stride + 2, stride)
        self.at_4 = nn.Sequential(_block(16, 48, stride=2), _block(48, 48))
        self.back_at_4, self.up_to_2 = _block(48, 32), _block(32, 16, 1)
        self.fine = _Head(16, 16, FINE.channels, FINE_SPREAD)

    def fine_and_deep(self, channels: Tensor) -> tuple[Tensor, Tensor]:
        at_2 = self.stem(channels.permute(0, 3, 1, 2))
        at_4, at_8 = self._with_context(self.at_4(at_2))
        return self.fine(at_2 + _doubled(self.up_to_2(self.back_at_4(at_4)))), at_8


class MatcherNetwork(nn.Module):
    def __init__(self, is_large: bool = False) -> None:
        super().__init__()
        tower, cell_px = (LargeTower, 2) if is_large else (SmallTower, 4)
        self.image, self.map = tower(IMAGE_CHANNELS, cell_px), tower(MAP_CHANNELS, cell_px // MAP_CELL_PX)

    @staticmethod
    def like(folder: Path) -> "MatcherNetwork":
        """With the towers of a model folder, but none of its weights."""
        return MatcherNetwork("map.stem.0.weight" in read_parameters(folder))
