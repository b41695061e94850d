"""Grows a cabin's reference by verified views, and triangulates its ranges.

Each view and its nearest keyframes look for each other's landmarks, and one bundle adjustment then fits all poses and
ranges. The enrolled keyframes hold their poses, so the whole cannot drift away from them. A new landmark serves only
while most keyframes that should show it do. What slides, moves or is carried with the camera fails that test.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from edgepose.kernels.arrays import Bools, Floats, Ints
from edgepose.kernels.geometry.camera import Camera
from edgepose.kernels.geometry.pose import Pose
from edgepose.kernels.pair.bundle import Adjusted, Bundle, adjust
from edgepose.kernels.pair.ray_fit import INLIER, SOFTNESS
from edgepose.kernels.pair.sightings import LensTable
from edgepose.maps.store.keyframe import Keyframe
from edgepose.models.pair import PairNetwork
from edgepose.runtime.estimators.cabin.lens import changed, lens_step
from edgepose.runtime.estimators.cabin.pose_search import PoseSearch
from edgepose.runtime.estimators.cabin.views import Views, spacing, spacings
from edgepose.runtime.estimators.pair.alignment import Alignment
from edgepose.runtime.estimators.pair.keyframing import (
    GUESSED_LOG_RANGE_SIGMA,
    GUESSED_LOG_SCALE_SIGMA,
    SHARED_LOG_SCALE_SIGMA,
    make_keyframe,
    patch_pixels,
)
from edgepose.runtime.estimators.pair.picture import Picture, optics_of
from edgepose.runtime.estimators.pair.ranging import LEAST_SIGMA, USEFUL_SIGMA, factors_near, sight
from edgepose.runtime.estimators.pair.source import Source
from edgepose.runtime.integrity.pair import FILLED_LOG_RANGE_SIGMA

MAX_KEYFRAMES = 32
SHARED_ERRORS = 2.5  # Neighbouring patches err together, so standard deviations are this much larger than a fit says.
_NEIGHBOURS, _LEAST_COVISIBILITY = 3, 0.1
_LEAST_RANGED = 20
_NOISE_SCALES = np.array([2.0, 1.4, 1, 1])
_LENS_NOISE_SCALES = np.array([2.0, 1.4, 1, 1, 1])
_LENS_FIRST, _LENS_AGAIN = 3, 1.3  # The lens is refined at this many keyframes, and whenever they grow by this factor.
_HELD, _FREE = np.full(6, 1e-6), np.ones(6)


class Node:
    """A keyframe with all its landmarks, and what is known of them."""

    def __init__(self, keyframe: Keyframe, network: PairNetwork, is_enrolled: bool) -> None:
        self.given, self.is_enrolled, self._network = keyframe, is_enrolled, network
        self.source, marks = Source(keyframe), keyframe.landmarks
        self.pose, self.covariance = keyframe.world_from_camera, keyframe.covariance
        self.pose_prior: tuple[Pose, Floats] | None = (self.pose, _HELD) if is_enrolled else None
        self.given_logs, self.is_guessed = np.log(marks.ranges_m), marks.log_range_sigmas >= USEFUL_SIGMA
        self.logs, self.sigmas = self.given_logs.copy(), marks.log_range_sigmas
        self.prior_logs, self.patch_ranges_m = self.given_logs.copy(), keyframe.patch_ranges_m
        self.is_confirmed: Bools = np.full(len(marks), is_enrolled)

    @property
    def bearings(self) -> Floats:
        return self.given.camera.bearings(self.given.landmarks.pixels)

    @property
    def picture(self) -> Picture:
        return Picture(self.given.camera, self.given.grey, self._network)

    @property
    def keyframe(self) -> Keyframe:
        marks = replace(self.given.landmarks, ranges_m=np.exp(self.logs), log_range_sigmas=self.sigmas)
        placed = replace(self.given, world_from_camera=self.pose, covariance=self.covariance)
        return replace(placed, landmarks=marks, patch_ranges_m=self.patch_ranges_m)

    def correct_guesses(self, pixels: Floats, log_factors: Floats) -> None:
        """By the factors that were measured nearby."""
        if len(pixels) >= _LEAST_RANGED:
            given, near = self.given, np.log(factors_near(self.given.landmarks.pixels, pixels, log_factors))
            self.prior_logs = self.given_logs + near * self.is_guessed
            self.patch_ranges_m = given.patch_ranges_m * factors_near(patch_pixels(given.camera), pixels, log_factors)

    def rescale(self, origin: Floats, factor: float) -> None:
        self.pose = Pose(self.pose.rotation, origin + factor * (self.pose.position - origin))
        self.logs, self.prior_logs = self.logs + np.log(factor), self.prior_logs + np.log(factor)
        self.patch_ranges_m, gains = factor * self.patch_ranges_m, np.repeat([factor, 1.0], 3)
        self.covariance = self.covariance * np.outer(gains, gains)


@dataclass(frozen=True)
class _Link:
    """What one keyframe shows of another's landmarks."""

    host: Node
    view: Node
    sought: Ints
    numbers: Ints
    pixels: Floats
    information: Floats


class Growth:
    def __init__(self, camera: Camera, enrolled: Sequence[Keyframe], network: PairNetwork) -> None:
        """`camera` takes the pictures that are added. Its lens is refined, unless several keyframes hold it already."""
        self.camera, self._network, self._links = camera, network, list[_Link]()
        self._lens_change, self._lens_due = np.zeros(2), _LENS_FIRST if len(enrolled) == 1 else np.inf
        self.nodes = [Node(keyframe, network, True) for keyframe in enrolled]
        self.has_guessed_scale = len(enrolled) == 1 and not self.nodes[0].source.is_measured

    def sources(self) -> list[Source]:
        """Of the landmarks that may be relied on. The enrolled view's is first."""
        sources = []
        for node in self.nodes:
            keyframe = node.keyframe
            sources.append(Source(replace(keyframe, landmarks=keyframe.landmarks[node.is_confirmed]), node.source))
        return sources

    def views(self, search: PoseSearch) -> Views:
        return Views(self.camera, self.sources(), search)

    def add(self, placed: Alignment) -> Node | None:
        """The picture of a verified alignment. None if there is no room, or no other keyframe bears it out."""
        spare = self._most_redundant(placed) if len(self.nodes) >= MAX_KEYFRAMES else None
        if len(self.nodes) >= MAX_KEYFRAMES and spare is None:
            return None
        node, picture = self._node_of(placed), placed.matches.picture
        others = [other for other in self.nodes if other is not spare]
        links = []
        for other in _neighbours(others, picture, node.pose):
            links += [_link(other, node, picture), _link(node, other, other.picture)]
        if not any(links):
            return None
        self.nodes = [*others, node]
        self._links = [link for link in (*self._links, *links) if link and spare not in (link.host, link.view)]
        self.adjust({link.host for link in links if link})
        if len(self.nodes) >= self._lens_due:
            self._lens_due = _LENS_AGAIN * len(self.nodes)
            self.refine_lens()
        return node

    def refine_lens(self) -> bool:
        """True if the views prove a better one."""
        step = lens_step(self._cost_after, self._lens_change)
        if step is None:
            return False
        self.camera, self._lens_change = changed(self.camera, step), self._lens_change + step
        for node in self.nodes:
            node.given = replace(node.given, camera=changed(node.given.camera, step))
        for _ in range(2):
            self.adjust(set(self.nodes))
        return True

    def adjust(self, touched: set[Node]) -> None:
        """The guessed ranges of the `touched` nodes are then corrected by their measured ones."""
        nodes, links = self.nodes, self._links
        ends = np.cumsum([len(node.logs) for node in nodes])
        first = {node: end - len(node.logs) for node, end in zip(nodes, ends, strict=True)}
        bundle = _bundle(nodes, links, lambda camera: optics_of(camera).table)
        fit, prior_sigmas = self._fitted(bundle, _NOISE_SCALES), bundle.prior_sigmas
        tried = np.bincount(np.concatenate([first[link.host] + link.sought for link in links]), minlength=ends[-1])
        shown = np.bincount(bundle.landmarks[fit.chi_squares < INLIER], minlength=ends[-1])
        sigmas = np.where(shown > 0, np.maximum(SHARED_ERRORS * fit.sigmas, LEAST_SIGMA), np.inf)
        sigmas = np.minimum(np.where(sigmas < USEFUL_SIGMA, sigmas, FILLED_LOG_RANGE_SIGMA), prior_sigmas)
        covariance = SHARED_ERRORS**2 * np.linalg.inv(fit.information)
        for number, node in enumerate(nodes):
            own, block = slice(first[node], ends[number]), slice(6 * number, 6 * number + 6)
            node.logs, node.sigmas = np.where(shown[own] > 0, fit.logs[own], node.prior_logs), sigmas[own]
            if not node.is_enrolled:
                node.pose, node.covariance = fit.poses[number], covariance[block, block] + node.given.covariance
                node.is_confirmed = (shown[own] > 0) & (2 * shown[own] >= tried[own])
            if node in touched:
                ranged = node.is_guessed & (node.sigmas < USEFUL_SIGMA)
                node.correct_guesses(node.given.landmarks.pixels[ranged], (node.logs - node.given_logs)[ranged])
        if self.has_guessed_scale:
            self._take_the_guessed_scale()

    def rescale(self, factor: float, log_sigma: float) -> None:
        """About the enrolled camera."""
        for node in self.nodes:
            node.given = replace(node.given, log_scale_sigma=log_sigma)
            node.rescale(self.nodes[0].pose.position, factor)

    def _fitted(self, bundle: Bundle, noise_scales: Floats) -> Adjusted:
        priors = [node.pose_prior or (node.pose, _FREE) for node in self.nodes]
        logs = np.concatenate([node.logs for node in self.nodes])
        return adjust(bundle, [node.pose for node in self.nodes], logs, priors, noise_scales)

    def _cost_after(self, step: Floats) -> float:
        """Of a step of the lens. The shape of guessed ranges has little say in it."""
        bundle = _bundle(self.nodes, self._links, cache(lambda camera: LensTable.of(changed(camera, step))))
        sigmas = bundle.prior_sigmas * np.where(bundle.prior_sigmas < USEFUL_SIGMA, 1, SHARED_ERRORS)
        fit = self._fitted(replace(bundle, prior_sigmas=sigmas), _LENS_NOISE_SCALES)
        cost = np.sum(SOFTNESS - SOFTNESS / (1 + fit.chi_squares / SOFTNESS))
        cost += np.sum(((fit.logs - bundle.prior_logs) / sigmas) ** 2)
        for node, pose in zip(self.nodes, fit.poses, strict=True):
            cost += np.sum((pose.step_to(node.pose_prior[0]) / node.pose_prior[1]) ** 2) if node.pose_prior else 0
        return float(cost) / SHARED_ERRORS**2

    def _take_the_guessed_scale(self) -> None:
        """The network has guessed it in every keyframe, and the mean is surer than one guess."""
        errors = [(node.logs - node.given_logs)[node.sigmas < USEFUL_SIGMA] for node in self.nodes]
        if medians := [np.median(each) for each in errors if len(each) >= _LEAST_RANGED]:
            shared = SHARED_LOG_SCALE_SIGMA**2
            variance = shared + (GUESSED_LOG_SCALE_SIGMA**2 - shared) / len(medians)
            self.rescale(float(np.exp(-np.mean(medians))), variance**0.5)

    def _node_of(self, placed: Alignment) -> Node:
        """Its guessed ranges are brought to those of the landmarks that placed it."""
        matches, enrolled = placed.matches, [node for node in self.nodes if node.is_enrolled]
        nearest = min(enrolled, key=lambda node: placed.angle_to(node.pose))
        keyframe = make_keyframe(matches.picture, placed.pose, self._network)
        keyframe = replace(keyframe, log_scale_sigma=nearest.given.log_scale_sigma, covariance=nearest.covariance)
        node = Node(keyframe, self._network, False)
        if len(keyframe.landmarks) >= _LEAST_RANGED:
            points = matches.rays.origins + matches.rays.directions * placed.fit.ranges_m[:, None]
            ranges_m = np.linalg.norm(points[placed.inliers] - placed.pose.position, axis=1)
            pixels = matches.pixels[placed.inliers]
            guessed_m = factors_near(pixels, keyframe.landmarks.pixels, node.given_logs)
            node.correct_guesses(pixels, np.log(ranges_m / guessed_m))
            node.logs = node.prior_logs.copy()
        return node

    def _most_redundant(self, placed: Alignment) -> Node | None:
        """The grown keyframe that lies nearest to another, if the new one would lie further from all."""
        poses, camera = [node.pose for node in self.nodes], placed.matches.picture.camera
        apart = {
            node: np.partition(spacings(poses, node.pose, camera, placed.usual_range_m), 1)[1]
            for node in self.nodes
            if not node.is_enrolled
        }
        spare = min(apart, key=apart.__getitem__, default=None)
        return spare if spare and apart[spare] < spacing(poses, placed) else None


def _bundle(nodes: list[Node], links: Sequence[_Link], table_of: Callable[[Camera], LensTable]) -> Bundle:
    counts = [len(node.logs) for node in nodes]
    first = dict(zip(nodes, np.cumsum([0, *counts]), strict=False))
    landmarks = np.concatenate([first[link.host] + link.numbers for link in links])
    order = np.argsort(landmarks, kind="stable")
    sightings = [table_of(link.view.given.camera).sightings(link.pixels, link.information) for link in links]
    return Bundle(
        np.repeat(np.arange(len(nodes)), counts),
        np.concatenate([table_of(node.given.camera).bearings(node.given.landmarks.pixels) for node in nodes]),
        np.concatenate([node.prior_logs for node in nodes]),
        np.concatenate([node.given.landmarks.log_range_sigmas for node in nodes]),
        landmarks[order],
        np.repeat([nodes.index(link.view) for link in links], [len(link.numbers) for link in links])[order],
        np.concatenate(sightings)[order],
    )


def _neighbours(nodes: Sequence[Node], picture: Picture, pose: Pose) -> list[Node]:
    """Those that see most of it, and the enrolled view if that sees some."""
    shares = {node: Source(node.keyframe, node.source).covisibility(picture, pose) for node in nodes}
    best = sorted(nodes[1:], key=lambda node: -shares[node])[:_NEIGHBOURS]
    return [node for node in (nodes[0], *best) if shares[node] > _LEAST_COVISIBILITY]


def _link(host: Node, view: Node, picture: Picture) -> _Link | None:
    keyframe = host.keyframe
    doubted = np.where(host.is_guessed, np.minimum(2 * host.sigmas, GUESSED_LOG_RANGE_SIGMA), host.sigmas)
    source = Source(replace(keyframe, landmarks=replace(keyframe.landmarks, log_range_sigmas=doubted)), host.source)
    seen = sight(source, (picture, view.pose)) if len(doubted) else None
    if seen is None:
        return None
    kept, matches = seen.fit.chi_squares < 2 * INLIER, seen.matches
    information = matches.information[kept] / seen.noise_scale**2
    return _Link(host, view, matches.sought, matches.numbers[kept], matches.pixels[kept], information)
