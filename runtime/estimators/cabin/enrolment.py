"""Makes a cabin's reference from one image, and whatever else the user has."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from edgepose.errors import EdgeposeError
from edgepose.kernels.arrays import Floats, Image
from edgepose.kernels.geometry.camera import Camera
from edgepose.kernels.geometry.pose import Pose
from edgepose.kernels.pair.landmarks import Landmarks
from edgepose.maps.store.cabin_reference import CabinReference
from edgepose.maps.store.keyframe import Keyframe
from edgepose.models.pair import FOR_A_CABIN, PairNetwork
from edgepose.runtime.estimators.cabin.growth import SHARED_ERRORS, Growth, Node
from edgepose.runtime.estimators.cabin.pose_search import PoseSearch
from edgepose.runtime.estimators.cabin.views import spacing
from edgepose.runtime.estimators.pair.alignment import Alignment
from edgepose.runtime.estimators.pair.engine import Attempt
from edgepose.runtime.estimators.pair.keyframing import MEASURED_LOG_SCALE_SIGMA, is_usable, make_keyframe
from edgepose.runtime.estimators.pair.picture import Picture

_ROUNDS, _LENS_STEPS = 3, 4
_LEAST_SHIFT_M, _MAX_LOG_SCALE_SIGMA = 0.03, 0.1
_AGREED_RAD, _AGREED_SHARE = np.radians(5), 0.35  # between a given pose and the measured one; the share is of its shift
_SUREST = np.repeat([0.001, np.radians(0.05)], 3)  # that given poses are taken to be
_MAX_FACTOR = 8.0  # on the network's scale; beyond it, the unit is wrong
_POINTING_PX = 1.0
_POSED_SPACING = 0.6  # of that between the keyframes that a video gives


@dataclass(frozen=True)
class Length:
    """A known distance between two corners of the reference image."""

    first: tuple[float, float]  # x and y, in pixels
    second: tuple[float, float]
    metres: float


def enroll_cabin(
    camera: Camera,
    image: Image,
    vehicle_from_camera: Pose | None = None,
    range_m: Floats | None = None,
    views: Sequence[tuple[Image, Pose]] = (),
    network: PairNetwork | None = None,
    video: Iterable[Image] | None = None,
    length: Length | None = None,
) -> CabinReference:
    """The scale comes from `range_m`, an image of ranges with NaN in its holes; or else from more `views`, each with
    its `vehicle_from_camera`; or else from a `length`, which needs a `video`; or else from the network.

    The reference grows by the views, and by the frames of the video, which need no poses."""
    network = network or PairNetwork(FOR_A_CABIN)
    picture = Picture(camera, image, network)
    keyframe = make_keyframe(picture, vehicle_from_camera or Pose.identity(), network, range_m)
    if not is_usable(picture, keyframe):
        raise EdgeposeError("the image shows too little to be a reference")
    if length and (video is None or views or range_m is not None):
        raise EdgeposeError("a length gives the scale of a video: it needs one, and neither depth nor posed views")
    if video is None and not views:
        return CabinReference(camera, keyframe)

    survey = _Survey(camera, _with_ends_of(length, camera, keyframe) if length else keyframe, network)
    if video is not None:
        survey.follow(video)
    if views:
        survey.take_posed(views, has_scale=range_m is not None)
    if length:
        survey.take_scale_of(length)
    return survey.reference()


class _Survey:
    def __init__(self, camera: Camera, keyframe: Keyframe, network: PairNetwork) -> None:
        self._network, self._home = network, keyframe.world_from_camera
        self._growth, self._search = Growth(camera, [keyframe], network), PoseSearch(keyframe.camera)
        self._views = self._growth.views(self._search)

    def reference(self) -> CabinReference:
        return self._growth.views(self._search).reference()

    def follow(self, video: Iterable[Image]) -> None:
        last = self._home
        for image in video:
            if placed := self._place(image, last):
                last = placed.pose
                self._grow_by(placed)
        if len(self._growth.nodes) == 1:
            raise EdgeposeError("the video adds nothing: it must show this cabin, and move slowly by 20 cm or more")

    def take_posed(self, views: Sequence[tuple[Image, Pose]], has_scale: bool) -> None:
        """The nearest first. Given poses have errors of their own, so the images measure each of them again."""
        home, nodes, placed_at = self._home, dict[int, Node | None](), dict[int, Pose]()
        order = sorted(range(len(views)), key=lambda number: sum(home.distance_to(views[number][1])))
        for number in order * 2:  # A view that is out of reach at first may be within it later.
            if number not in nodes:
                image, given = views[number]
                scale = _scale_between(home, [(views[n][1], pose) for n, pose in placed_at.items()])[0]
                if placed := self._place(image, _scaled(home, given, 1 / scale)):
                    nodes[number], placed_at[number] = self._grow_by(placed, True), placed.pose
        for number, node in nodes.items():  # The ranges have changed since each was placed.
            placed = None if node in self._growth.nodes else self._place(views[number][0], placed_at[number])
            placed_at[number] = placed.pose if placed else node.pose if node else placed_at[number]
        if not has_scale:
            scale, log_sigma = _scale_between(home, [(views[number][1], pose) for number, pose in placed_at.items()])
            if len(self._growth.nodes) == 1 or not log_sigma < _MAX_LOG_SCALE_SIGMA:
                raise EdgeposeError(
                    "the other views give it no scale: they must overlap it, be 5 cm or more away, "
                    "and have poses that are vehicle from camera, with z forward"
                )
            self._rescale(scale, log_sigma)
        given_poses = {node: views[n][1] for n, node in nodes.items() if node and node in self._growth.nodes}
        for _ in range(_LENS_STEPS):  # Known turns tell the focal length far better than the images alone do.
            if not (self._lean_on(given_poses) and self._growth.refine_lens()):
                break

    def take_scale_of(self, length: Length) -> None:
        """Its ends are the first two landmarks."""
        anchor = self._growth.nodes[0]
        ends = anchor.bearings[:2] * np.exp(anchor.logs[:2, None])
        between = ends[0] - ends[1]
        along_rays = ends @ between / (between @ between) * anchor.sigmas[:2]
        across = _POINTING_PX / self._growth.camera.fx * np.linalg.norm(ends) / np.linalg.norm(between)
        log_sigma = float(np.hypot(np.linalg.norm(along_rays), across))
        if not log_sigma < _MAX_LOG_SCALE_SIGMA:
            raise EdgeposeError(
                "the video does not tell where the length's ends are: choose two sharp corners that are far apart, "
                "and keep them in view while the camera moves sideways"
            )
        self._rescale(length.metres / float(np.linalg.norm(between)), log_sigma)

    def _place(self, image: Image, start: Pose) -> Alignment | None:
        views = self._views
        attempt = Attempt(Picture(views.camera, image, self._network))
        if not (attempt.converge(views.near(attempt.picture, start), start, _ROUNDS) or views.find_by_search(attempt)):
            views.find_by_network(attempt, self._network)
        return attempt.best if attempt.found else None

    def _grow_by(self, placed: Alignment, is_posed: bool = False) -> Node | None:
        """A posed view was chosen by the user, so it is taken unless a keyframe is from nearly the same place."""
        poses = [node.pose for node in self._growth.nodes]
        is_aside = placed.pose.distance_to(self._home)[0] > _LEAST_SHIFT_M
        is_apart = is_aside if len(poses) == 1 else spacing(poses, placed) > _POSED_SPACING
        if not (self._views.would_gain_by(placed) or (is_posed and is_apart)):
            return None
        placed.matches.picture.keep()
        node = self._growth.add(placed)
        self._views = self._growth.views(self._search)
        return node

    def _rescale(self, factor: float, log_sigma: float) -> None:
        if not 1 / _MAX_FACTOR < factor < _MAX_FACTOR:
            raise EdgeposeError(f"that makes the cabin {factor:.3g} times as large as it looks; give lengths in metres")
        self._growth.rescale(factor, max(log_sigma, MEASURED_LOG_SCALE_SIGMA))
        self._growth.has_guessed_scale = False

    def _lean_on(self, given: dict[Node, Pose]) -> bool:
        """As far as those poses agree with the measured ones. False if none does."""
        agreed = {node: pose for node, pose in given.items() if _agree(self._home, pose, node.pose)}
        if agreed:
            misses = np.reshape([node.pose.step_to(pose) for node, pose in agreed.items()], (-1, 2, 3))
            sigmas = np.maximum(np.repeat(np.sqrt((misses**2).mean(axis=(0, 2))), 3), _SUREST)
            for node, pose in agreed.items():
                node.pose_prior = pose, sigmas / SHARED_ERRORS
            self._growth.adjust(set(self._growth.nodes))
        return bool(agreed)


def _scaled(home: Pose, pose: Pose, factor: float) -> Pose:
    return Pose(pose.rotation, home.position + factor * (pose.position - home.position))


def _agree(home: Pose, given: Pose, measured: Pose) -> bool:
    metres, radians = given.distance_to(measured)
    return radians < _AGREED_RAD and metres < _AGREED_SHARE * home.distance_to(given)[0]


def _scale_between(home: Pose, pairs: Sequence[tuple[Pose, Pose]]) -> tuple[float, float]:
    """The factor from measured shifts to given ones, and the standard deviation of its logarithm. Most must agree."""
    shifts_m = [
        (home.distance_to(given)[0], home.distance_to(measured)[0], (given, measured)) for given, measured in pairs
    ]
    far = [
        (given_m / measured_m, pair)
        for given_m, measured_m, pair in shifts_m
        if min(given_m, measured_m) > _LEAST_SHIFT_M
    ]
    rough = float(np.median([factor for factor, _ in far])) if far else 1.0
    agreed = [(given, measured) for _, (given, measured) in far if _agree(home, given, _scaled(home, measured, rough))]
    if 2 * len(agreed) <= len(far):
        return 1.0, np.inf
    given, measured = (np.ravel([pair[side].position - home.position for pair in agreed]) for side in range(2))
    scale = float(given @ measured / (measured @ measured))
    return scale, float(np.linalg.norm(given - scale * measured) / np.linalg.norm(given) / len(agreed) ** 0.5)


def _with_ends_of(length: Length, camera: Camera, keyframe: Keyframe) -> Keyframe:
    """As its first two landmarks, at the ranges of the nearest."""
    ends, marks = np.array([length.first, length.second], float), keyframe.landmarks
    if not ((ends >= 0) & (ends <= (camera.width - 1, camera.height - 1))).all() or length.first == length.second:
        raise EdgeposeError(f"a length's ends must be two different pixels of the {camera.width}x{camera.height} image")
    if not 0 < length.metres < np.inf:
        raise EdgeposeError(f"a length must be over 0 m, not {length.metres}")
    ends = (ends + 0.5) * keyframe.camera.width / camera.width - 0.5
    both = marks[np.append(np.linalg.norm(ends[:, None] - marks.pixels, axis=-1).argmin(axis=1), np.arange(len(marks)))]
    landmarks = Landmarks(np.concatenate([ends, marks.pixels]), both.ranges_m, both.log_range_sigmas, both.slopes)
    return replace(keyframe, landmarks=landmarks)
