"""An image as the pair engine works on it. Each form of it is made when it is first needed."""

import math
from concurrent.futures import Executor, Future
from functools import cached_property, lru_cache
from pathlib import Path

import cv2
import numpy as np

from edgepose.errors import EdgeposeError
from edgepose.kernels.arrays import Floats, Image
from edgepose.kernels.geometry.camera import Camera
from edgepose.kernels.pair.contrast import contrast, contrasts, pyramid
from edgepose.kernels.pair.facets import Projector
from edgepose.kernels.pair.patch_search import Target
from edgepose.kernels.pair.sightings import LensTable
from edgepose.models.canvas import Canvas
from edgepose.models.decision import Decision
from edgepose.models.manifest import read_decision
from edgepose.models.pair import SHIPPED, PairNetwork
from edgepose.runtime.estimators.images import check_image

MAX_PIXELS = 400_000  # A larger image is shrunk, which bounds the frame time.
MIN_SIDE_PX = 120
DECISION = "pair"  # its name in a manifest


class Optics:
    """What depends on the camera alone."""

    def __init__(self, camera: Camera) -> None:
        self.camera = camera.scaled(min(math.sqrt(MAX_PIXELS / (camera.width * camera.height)), 1))
        if min(self.camera.width, self.camera.height) < MIN_SIDE_PX:
            raise EdgeposeError(f"{camera.width}x{camera.height} images are too small, or too narrow, to be matched")
        self.table, self.canvas = LensTable.of(self.camera), Canvas(self.camera)
        self.projector = Projector.of(self.camera, self.table.knots)


optics_of = lru_cache(maxsize=32)(Optics)


@lru_cache(maxsize=8)
def decision_in(folder: Path) -> Decision:
    """Weights that have none of their own get the shipped one, made stricter."""
    own = read_decision(folder, DECISION)
    if own is None and folder == SHIPPED:
        raise EdgeposeError(f"{folder}: has no fitted decision; run `edgepose fit-decision` on it")
    return own or decision_in(SHIPPED).stricter()


class Picture:
    def __init__(self, camera: Camera, image: Image, network: PairNetwork, features: Floats | None = None) -> None:
        check_image(image, camera)
        self.optics, self._network, self._features = optics_of(camera), network, features
        self.camera = self.optics.camera
        self.grey = _shrunk(image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), self.camera)
        self._targets: dict[int, Target] = {}
        self._coming: dict[int, Future[Target]] = {}
        self._pyramid: list[Floats] | None = None

    @cached_property
    def contrasts(self) -> list[Floats]:
        return contrasts(self.grey)

    @property
    def decision(self) -> Decision:
        return decision_in(self._network.folder)

    def keep(self) -> None:
        """For longer than the caller's image lasts."""
        self.grey = self.grey.copy()

    def prepare(self) -> None:
        """Do now what the passes would."""
        for level in range(3):
            self.target(level)

    def prepare_on(self, helper: Executor, *levels: int) -> None:
        self._levels()
        self._coming |= {n: helper.submit(self._target, n) for n in levels if n not in self._coming | self._targets}

    def target(self, level: int) -> Target:
        if level not in self._targets:
            coming = self._coming.pop(level, None)
            self._targets[level] = coming.result() if coming and not coming.cancel() else self._target(level)
        return self._targets[level]

    def _target(self, level: int) -> Target:
        return Target.of(contrast(self._levels(), level))

    def _levels(self) -> list[Floats]:
        self._pyramid = self._pyramid or pyramid(self.grey)
        return self._pyramid

    @property
    def features(self) -> Floats:
        return self.describe()

    def describe(self) -> Floats:
        if self._features is None:
            self._features = self._network.backbone.describe(self.optics.canvas(self.grey))
        return self._features

    @property
    def patches(self) -> Floats:
        return self.optics.canvas.patches(self.features)

    @property
    def network_input(self) -> Floats:
        return np.concatenate([self.features, self.optics.canvas.lens], -1, dtype=np.float32)


def _shrunk(grey: Image, camera: Camera) -> Image:
    while grey.shape[1] >= 2 * camera.width and not (grey.shape[0] % 2 or grey.shape[1] % 2):  # Halving is quick.
        grey = cv2.resize(grey, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    if grey.shape == (camera.height, camera.width):
        return grey
    way = cv2.INTER_LINEAR if grey.shape[1] < 2 * camera.width else cv2.INTER_AREA
    return cv2.resize(grey, (camera.width, camera.height), interpolation=way)
