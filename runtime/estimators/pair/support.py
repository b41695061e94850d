"""How much of a picture speaks for a fit. docs/pair-engine.md defines each quantity."""

import numpy as np

from edgepose.kernels.arrays import Bools, Floats, Ints
from edgepose.kernels.pair.ray_fit import RayFit
from edgepose.runtime.estimators.pair.matching import Matches
from edgepose.runtime.integrity.pair import Support

_VOTE, _CHANCE_SCORE = (-0.3, 2.0), 0.3
_REGIONS, _MOST_FOR_A_REGION = 133, 3.0
_SHARP_SCORE = 0.85
_STRONGEST = 60  # landmarks


def log_likelihoods(matches: Matches, fit: RayFit, fitted_at: float, noise_scales: Floats) -> Floats:
    """For each noise scale, of each match, over chance, which puts a peak anywhere in its window.

    A blurred peak, an edge or a loose range fits many places, and so proves little.
    """
    (xx, xy, yy), match_pass, per_noise = matches.information.T, matches.match_pass, 1 / noise_scales[:, None]
    window = match_pass.window[0] * match_pass.window[1] * 4**match_pass.level / (2 * np.pi)
    determinant, own = xx * yy - xy * xy, fit.range_errors**2
    as_a_point = window * np.sqrt(determinant) * fit.log_range_sigmas / matches.rays.log_range_sigmas * np.exp(-own / 2)
    on_a_line = np.sqrt(window * determinant / (xx + yy))
    misses = np.exp((own - fit.chi_squares) * (fitted_at**2 / 2 * per_noise**2))
    return np.log(0.5 + 0.5 * misses * per_noise * np.maximum(as_a_point * per_noise, on_a_line))


def weigh(matches: Matches, log_likelihoods: Floats, inliers: Bools) -> Support:
    """No landmark and no region counts for much, however well it fits: another cabin can have the same wheel."""
    camera, scores = matches.picture.camera, matches.scores
    per_px = (_REGIONS / (camera.width * camera.height)) ** 0.5
    sought, found = _regions(matches.expected * per_px), _regions(matches.pixels * per_px)
    votes = log_likelihoods.clip(*_VOTE) * (scores - _CHANCE_SCORE) / (1 - _CHANCE_SCORE)
    numbers = np.bincount(sought, minlength=found.max(initial=0) + 1)
    regions = np.bincount(found, votes, len(numbers))
    strongest = min(_STRONGEST, len(sought))
    is_strong = inliers & (matches.numbers <= matches.sought[strongest - 1])
    return Support(
        sought=len(sought),
        found=len(scores),
        inliers=int(np.count_nonzero(inliers)),
        regions=int(np.count_nonzero(numbers)),
        breadth=float(regions.clip(max=_MOST_FOR_A_REGION).sum()),
        sharp=int(np.count_nonzero((log_likelihoods > 0.5) & (scores > _SHARP_SCORE))),
        dissent=int(np.count_nonzero((numbers > 2) & (regions < 0.5))),
        score=float(scores @ inliers / max(int(np.count_nonzero(inliers)), 1)),
        strong_score=float((scores @ is_strong) / strongest),
    )


def _regions(cells: Floats) -> Ints:
    column, row = cells.astype(int).T
    return column + _REGIONS * row
