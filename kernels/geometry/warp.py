"""Resamples a camera's images into a pinhole view, so that one network serves every lens and image size."""

from typing import Any

import cv2
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from edgepose.errors import EdgeposeError
from edgepose.kernels.arrays import Floats, Image, Ints
from edgepose.kernels.geometry.camera import Camera
from edgepose.kernels.jit import inline, kernel

_KNOT_PX = 4  # The lens model is evaluated this far apart, and interpolated.
_MAX_SHRINK = 1.5  # Bilinear sampling aliases beyond this, so the image is halved first.
_WHOLE = 256  # a pixel, in the units of a sample's place
_BLUE_AND_RED = 0xFF00FF


class Warp:
    def __init__(self, camera: Camera, view: Camera, camera_from_view: Floats | None = None) -> None:
        self.camera, self.view = camera, view
        knots = np.meshgrid(*(np.arange(-1, size // _KNOT_PX + 2) for size in (view.width, view.height)))
        rays = _rays(view, *((knot + 0.5) * _KNOT_PX - 0.5 for knot in knots))
        pixels = camera.project(rays if camera_from_view is None else rays @ camera_from_view.T).astype(np.float32)
        pixels = cv2.resize(pixels, None, fx=_KNOT_PX, fy=_KNOT_PX)[_KNOT_PX:, _KNOT_PX:][: view.height, : view.width]
        x, y = pixels[..., 0], pixels[..., 1]
        self.visible = (x > -0.5) & (x < camera.width - 0.5) & (y > -0.5) & (y < camera.height - 0.5)
        self._halvings = max(int(np.ceil(np.log2(min(camera.fx, camera.fy) / view.fx / _MAX_SHRINK))), 0)
        width, shrink = camera.width >> self._halvings, 1 << self._halvings
        (left, across), (top, down) = self._taps(x, camera.width), self._taps(y, camera.height)
        self._part = np.s_[top.min() * shrink : (top.max() + 2) * shrink, : width * shrink]  # that is sampled
        self._offsets = (3 * ((top - top.min()) * width + left)).astype(np.uint32)
        self._shares = (across | down << 16).astype(np.uint32)

    def __call__(self, image: Image) -> Image:
        """BGR, from BGR or grey. Pixels that are not `visible` repeat the image's border."""
        if image.dtype != np.uint8 or image.shape not in (
            (size := (self.camera.height, self.camera.width)),
            (*size, 3),
        ):
            raise EdgeposeError(f"an image of {image.dtype} and shape {image.shape} is not from this camera")
        image = image[self._part]
        for _ in range(self._halvings):
            image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2), interpolation=cv2.INTER_AREA)
        colours = np.ascontiguousarray(image if image.ndim == 3 else cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)).reshape(
            -1
        )
        colours.flags.writeable = False  # Either kind would do, and Numba compiles for each.
        return _sampled(colours, 3 * image.shape[1], self._offsets, self._shares)

    def stretch_and_row_share(self, cells: Camera) -> tuple[Floats, Floats]:
        """For each pixel of the view, scaled to `cells`: how far it moves outward as the camera's focal length grows,
        as a multiple of a pinhole's, and how far it lies below the sensor's middle row, as a share of the height."""
        rays, camera = _rays(cells, *np.moveaxis(cells.pixel_grid() + 1e-3, -1, 0)), self.camera
        here, further = (camera.project(rays * (gain, gain, 1)) - (camera.cx, camera.cy) for gain in (1, 1.01))
        stretch = 0.01 * np.linalg.norm(here, axis=-1) / np.linalg.norm(further - here, axis=-1)
        row_share = (here[..., 1] + camera.cy + 0.5) / camera.height - 0.5
        return np.nan_to_num(stretch, nan=1).clip(0, 3), np.nan_to_num(row_share).clip(-0.5, 0.5)

    def _taps(self, places: Floats, size: int) -> tuple[Ints, Ints]:
        """Along one axis of the halved image: the pixel before each sample, and the share of the one after."""
        last = (size >> self._halvings) - 1
        if last < 1:
            raise EdgeposeError(f"an image of {self.camera.width}x{self.camera.height} is too small for its lens")
        halved = ((np.nan_to_num(places) + 0.5) / 2**self._halvings - 0.5).clip(0, last)
        before = np.minimum(halved.astype(np.int32), last - 1)
        return before, np.rint(_WHOLE * (halved - before)).astype(np.int32)


def _rays(view: Camera, u: Floats, v: Floats) -> Floats:
    return np.stack([(u - view.cx) / view.fx, (v - view.cy) / view.fy, np.ones_like(u)], -1)


@kernel
def _sampled(colours: Ints, stride: int, offsets: Ints, shares: Ints) -> Image:
    """Bilinear. A pixel's three bytes are fetched as one word, and blended apart from that, where it vectorises."""
    height, width = offsets.shape
    image, corners = np.empty((height, width, 3), np.uint8), np.empty((4, width), np.uint32)
    lines = image.reshape(height, -1)
    for y in range(height):
        for x in range(width):
            above, below = np.int64(offsets[y, x]), offsets[y, x] + stride
            corners[0, x], corners[1, x] = _word(colours, above), _word(colours, above + 2)
            corners[2, x], corners[3, x] = _word(colours, below), _word(colours, below + 2)
        line = lines[y]
        for x in range(width):
            across, down = np.uint32(shares[y, x] & 0xFFFF), np.uint32(shares[y, x] >> 16)
            upper = _blended(corners[0, x], np.uint32(corners[1, x] >> 8), across)
            colour = _blended(upper, _blended(corners[2, x], np.uint32(corners[3, x] >> 8), across), down)
            line[3 * x], line[3 * x + 1], line[3 * x + 2] = colour, colour >> 8, colour >> 16
    return image


@inline
def _blended(first: Any, second: Any, share: Any) -> Any:
    rest = np.uint32(_WHOLE - share)
    outer = np.uint32((first & _BLUE_AND_RED) * rest + (second & _BLUE_AND_RED) * share + 0x800080)
    green = np.uint32((first & 0xFF00) * rest + (second & 0xFF00) * share + 0x8000)
    return np.uint32(outer >> 8 & _BLUE_AND_RED | green >> 8 & 0xFF00)


@intrinsic  # type: ignore[untyped-decorator]
def _word(_: Any, array: Any, index: Any) -> Any:
    """The four bytes from `index` on."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        first = builder.gep(context.make_array(array)(context, builder, arguments[0]).data, [arguments[1]])
        return builder.load(builder.bitcast(first, ir.IntType(32).as_pointer()), align=1)

    return types.uint32(array, index), generate
