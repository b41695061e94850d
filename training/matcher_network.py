"""The matcher: two small U-Nets, one for the camera's image and one for the map's view."""

from torch import Tensor, nn
from torch.nn import functional

from edgepose.kernels.lidar.channels import IMAGE_CHANNELS, MAP_CHANNELS
from edgepose.kernels.lidar.patches import COARSE, FINE, MAP_CELL_PX

FINE_SPREAD = 0.145


def block(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - stride + 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def doubled(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0)


class Head(nn.Sequential):
    """Features with a fixed mean and spread.

    A part that all cells share would match everywhere and hide their confidence. A learnt spread can run away, because
    the loss forgives outliers.
    """

    def __init__(self, inputs: int, hidden: int, outputs: int, spread: float) -> None:
        super().__init__(block(inputs, hidden), nn.Conv2d(hidden, outputs, 1, bias=False), nn.BatchNorm2d(outputs))
        self._spread = spread
        self.fix_spread()

    def fix_spread(self) -> None:
        weight, bias = self[-1].requires_grad_(False).parameters()
        nn.init.constant_(weight, self._spread)
        nn.init.zeros_(bias)


class Trunk(nn.Module):
    """A tower's layers on 8 and 16 px cells."""

    def __init__(self, channels_at_4: int) -> None:
        super().__init__()
        self.to_8 = block(channels_at_4, 64, stride=2)
        self.at_8 = nn.Sequential(block(64, 64), block(64, 64))
        self.up_to_4 = block(64, channels_at_4, 1)
        self.at_16 = nn.Sequential(block(64, 96, stride=2), block(96, 96), block(96, 64, 1))
        self.coarse = Head(64, 64, COARSE.channels, 0.24)

    def with_context(self, at_4: Tensor) -> tuple[Tensor, Tensor]:
        """The 4 px cells, and the 8 px ones that give them their context."""
        at_8 = self.to_8(at_4)
        at_8 = at_8 + self.at_8(at_8)
        return at_4 + doubled(self.up_to_4(at_8)), at_8


class Tower(Trunk):
    """Channels last, in and out. Gives fine and coarse features, whose lengths are their confidence.

    The fine ones see little context on purpose: with more, they learn where things usually lie, and not to match. A
    4 px cell gives those of all its four, as layers on 2 px cells have too few channels to be quick.
    """

    def __init__(self, inputs: int, stride: int) -> None:
        super().__init__(32)
        self.at_4 = nn.Sequential(block(inputs, 32, stride + 2, stride), block(32, 32))
        self.fine = Head(32, 48, 4 * FINE.channels, FINE_SPREAD)

    def forward(self, channels: Tensor) -> tuple[Tensor, Tensor]:
        at_4, at_8 = self.with_context(self.at_4(channels.permute(0, 3, 1, 2)))
        fine, coarse = functional.pixel_shuffle(self.fine(at_4), 2), self.coarse(at_8 + doubled(self.at_16(at_8)))
        return fine.permute(0, 2, 3, 1), coarse.permute(0, 2, 3, 1)


class MatcherNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.image, self.map = Tower(IMAGE_CHANNELS, 4), Tower(MAP_CHANNELS, 4 // MAP_CELL_PX)
