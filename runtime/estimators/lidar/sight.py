"""One camera's way to the matcher: its images and its views of the map, each described only as far as is needed."""

from concurrent.futures import Executor, Future
from copy import copy
from threading import Lock

from edgepose.kernels.arrays import Floats, Image, Ints
from edgepose.kernels.geometry.camera import Camera
from edgepose.kernels.geometry.pose import Pose
from edgepose.kernels.geometry.warp import Warp
from edgepose.kernels.lidar.channels import image_channels
from edgepose.kernels.lidar.correlation import image_words
from edgepose.kernels.lidar.patches import COARSE, FINE, LEVELS, Level
from edgepose.kernels.lidar.surfaces import ImageFeatures
from edgepose.kernels.lidar.windows import Sensor
from edgepose.maps.store.lidar_map import LidarMap
from edgepose.models.matcher import Matcher
from edgepose.models.provider import Provider
from edgepose.runtime.estimators.lidar.stage import Drawing
from edgepose.runtime.estimators.lidar.views import choose_view, trimmed, widened
from edgepose.runtime.estimators.request import Optics


class Sight:
    def __init__(self, lidar_map: LidarMap, camera: Camera, matcher: Matcher) -> None:
        self.map, self.matcher, self.view = lidar_map, matcher, choose_view(camera)
        self.warp = Warp(camera, self.view)
        self.sensors = {level: Sensor.of(self.warp, level) for level in LEVELS}
        self.map_cameras = {FINE: FINE.cells(self.view), COARSE: FINE.cells(widened(self.view))}

    def draw(self, level: Level, viewpoint: Pose) -> Drawing:
        """A CPU's time goes by a view's area, and a GPU's by how often its size changes."""
        view = self.map.render(self.map_cameras[level], viewpoint)
        return Drawing.of(trimmed(view) if self.matcher.provider is Provider.CPU else view, self.matcher, level)


class Described:
    """An image's features. Those that are `wanted` are made on the `helper`, and the coarse ones else on demand."""

    def __init__(self, sight: Sight, image: Image, optics: Optics, wanted: Level, helper: Executor) -> None:
        self._sight, self.optics, self._lock = sight, optics, Lock()
        self._features: dict[Level, tuple[Ints, float]] = {}
        self._channels: Future[Floats] = helper.submit(self._begin, image, wanted)

    def at(self, level: Level) -> ImageFeatures:
        channels = self._channels.result()
        with self._lock:
            if level not in self._features:
                self._describe(channels, level)
        optics, sensor = self.optics, self._sight.sensors[level]
        amounts = float(optics.focal_scale - 1), float(optics.readout_s)
        return ImageFeatures(level, sensor, *self._features[level], amounts, optics.velocity)

    def under(self, optics: Optics) -> "Described":
        """The same features, taken to have come through other optics."""
        other = copy(self)
        other.optics = optics
        return other

    def wait(self) -> None:
        """After this, the image may be overwritten."""
        self._channels.result()

    def _begin(self, image: Image, wanted: Level) -> Floats:
        warp = self._sight.warp
        channels = image_channels(warp(image), warp.visible)
        self._describe(channels, wanted)
        return channels

    def _describe(self, channels: Floats, deepest: Level) -> None:
        for level, features in self._sight.matcher.describe_channels(channels, deepest).items():
            if level not in self._features:
                self._features[level] = image_words(features)
