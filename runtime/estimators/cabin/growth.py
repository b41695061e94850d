"""Grows a cabin's reference by verified views, and triangulates its ranges.

Each view and its nearest keyframes look for each other's landmarks, and one bundle adjustment then fits all poses and
ranges. The enrolled keyframes hold their poses, so the whole cannot drift away from them. A new landmark serves only
while most keyframes that should show it do. What slides, moves or is carried with the camera fails that test.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from edgepose.kernels.arrays import Bools, Floats, Ints
from edgepose.kernels.geometry.pose import Pose
from edgepose.kernels.pair.bundle import Bundle, adjust
from edgepose.kernels.pair.ray_fit import INLIER
from edgepose.maps.store.keyframe import Keyframe
from edgepose.models.pair import PairNetwork
from edgepose.runtime.estimators.cabin.views import spacing, spacings
from edgepose.runtime.estimators.pair.alignment import Alignment
from edgepose.runtime.estimators.pair.keyframing import GUESSED_LOG_RANGE_SIGMA, make_keyframe, patch_pixels
from edgepose.runtime.estimators.pair.picture import Picture
from edgepose.runtime.estimators.pair.ranging import LEAST_SIGMA, USEFUL_SIGMA, factors_near, sight
from edgepose.runtime.estimators.pair.source import Source
from edgepose.runtime.integrity.pair import FILLED_LOG_RANGE_SIGMA

MAX_KEYFRAMES = 32
SHARED_ERRORS = 2.5  # Neighbouring patches err together, so standard deviations are this much larger than a fit says.
_NEIGHBOURS, _LEAST_COVISIBILITY = 3, 0.1
_LEAST_RANGED = 20
_NOISE_SCALES = np.array([2.0, 1.4, 1, 1])
_HELD, _FREE = np.full(6, 1e-6), np.ones(6)


class Node:
    """A keyframe with all its landmarks, and what is known of them."""

    def __init__(self, keyframe: Keyframe, network: PairNetwork, is_enrolled: bool) -> None:
        self.given, self.is_enrolled, self._network = keyframe, is_enrolled, network
        self.source, marks = Source(keyframe), keyframe.landmarks
        self.pose, self.covariance = keyframe.world_from_camera, keyframe.covariance
        self.pose_prior: tuple[Pose, Floats] | None = (self.pose, _HELD) if is_enrolled else None
        self.bearings = keyframe.camera.bearings(marks.pixels)
        self.given_logs, self.is_guessed = np.log(marks.ranges_m), marks.log_range_sigmas >= USEFUL_SIGMA
        self.logs, self.sigmas = self.given_logs.copy(), marks.log_range_sigmas
        self.prior_logs, self.patch_ranges_m = self.given_logs.copy(), keyframe.patch_ranges_m
        self.is_confirmed: Bools = np.full(len(marks), is_enrolled)

    @property
    def picture(self) -> Picture:
        return Picture(self.given.camera, self.given.grey, self._network)

    @property
    def keyframe(self) -> Keyframe:
        marks = replace(self.given.landmarks, ranges_m=np.exp(self.logs), log_range_sigmas=self.sigmas)
        known = {"world_from_camera": self.pose, "patch_ranges_m": self.patch_ranges_m, "covariance": self.covariance}
        return replace(self.given, landmarks=marks, **known)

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
    sightings: Floats


class Growth:
    def __init__(self, enrolled: Sequence[Keyframe], network: PairNetwork) -> None:
        self._network, self._links = network, list[_Link]()
        self.nodes = [Node(keyframe, network, True) for keyframe in enrolled]
        self.has_guessed_scale = len(enrolled) == 1 and not self.nodes[0].source.is_measured

    def sources(self) -> list[Source]:
        """Of the landmarks that may be relied on. The enrolled view's is first."""
        sources = []
        for node in self.nodes:
            keyframe = node.keyframe
            sources.append(Source(replace(keyframe, landmarks=keyframe.landmarks[node.is_confirmed]), node.source))
        return sources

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
        return node

    def adjust(self, changed: set[Node]) -> None:
        """The guessed ranges of the `changed` nodes are then corrected by their measured ones."""
        nodes, links = self.nodes, self._links
        ends = np.cumsum([len(node.logs) for node in nodes])
        first = {node: end - len(node.logs) for node, end in zip(nodes, ends, strict=True)}
        landmarks = np.concatenate([first[link.host] + link.numbers for link in links])
        order = np.argsort(landmarks, kind="stable")
        prior_sigmas = np.concatenate([node.given.landmarks.log_range_sigmas for node in nodes])
        bundle = Bundle(
            np.repeat(np.arange(len(nodes)), np.diff(ends, prepend=0)),
            np.concatenate([node.bearings for node in nodes]),
            np.concatenate([node.prior_logs for node in nodes]),
            prior_sigmas,
            landmarks[order],
            np.repeat([nodes.index(link.view) for link in links], [len(link.numbers) for link in links])[order],
            np.concatenate([link.sightings for link in links])[order],
        )
        priors = [node.pose_prior or (node.pose, _FREE) for node in nodes]
        logs = np.concatenate([node.logs for node in nodes])
        fit = adjust(bundle, [node.pose for node in nodes], logs, priors, _NOISE_SCALES)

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
            if node in changed:
                ranged = node.is_guessed & (node.sigmas < USEFUL_SIGMA)
                node.correct_guesses(node.given.landmarks.pixels[ranged], (node.logs - node.given_logs)[ranged])
        if self.has_guessed_scale:
            self._take_the_guessed_scale()

    def rescale(self, factor: float) -> None:
        """About the enrolled camera."""
        for node in self.nodes:
            node.rescale(self.nodes[0].pose.position, factor)

    def _take_the_guessed_scale(self) -> None:
        """The network has guessed it in every keyframe."""
        errors = [(node.logs - node.given_logs)[node.sigmas < USEFUL_SIGMA] for node in self.nodes]
        if medians := [np.median(each) for each in errors if len(each) >= _LEAST_RANGED]:
            self.rescale(float(np.exp(-np.mean(medians))))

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
    kept = seen.fit.chi_squares < 2 * INLIER
    sightings = seen.matches.sightings[kept] / np.array([1, seen.noise_scale, seen.noise_scale])[:, None]
    return _Link(host, view, seen.matches.sought, seen.matches.numbers[kept], sightings)
