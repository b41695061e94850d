"""A calibration is usually right, and now and then far off. So each value's error has a mixture as its prior:

    (1 - p) N(0, usual^2) + p N(0, faulty^2)

Weak evidence then moves a sound calibration next to nothing, and clear evidence corrects a faulty one in full.
"""

import itertools
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from edgepose.kernels.arrays import Floats


class Prior:
    def __init__(self, usual: Sequence[float], faulty: Sequence[float], floor: Sequence[float], chance: float) -> None:
        """Standard deviations, for each value. `floor` is that of the error which all of its measurements share."""
        is_faulty = np.array(list(itertools.product([False, True], repeat=len(usual))))
        self._covariances = np.where(is_faulty, faulty, usual)[..., None] ** 2 * np.eye(len(usual))
        self._log_chances = np.log(np.where(is_faulty, chance, 1 - chance)).sum(axis=1)
        self._floor, self._unit = np.diag(np.square(floor)), np.eye(len(usual))

    def posterior(self, information: Floats, weighted: Floats) -> tuple[Floats, Floats]:
        """The errors' mean and covariance. `weighted` is the information, which may be singular, times the estimate."""
        chances, means, covariances = self._components(information, weighted)
        mean = chances @ means
        apart = means - mean
        return mean, np.einsum("k,kij->ij", chances, covariances + apart[:, :, None] * apart[:, None])

    def bound(self, information: Floats, weighted: Floats, risk: float) -> float:
        """The first value's error is further than this from the posterior's mean with no more than this chance."""
        chances, means, covariances = self._components(information, weighted)
        apart, sigmas, share = abs(means - chances @ means)[:, 0], np.sqrt(covariances[:, 0, 0]), risk / len(chances)
        return max(
            float(offset - sigma * NormalDist().inv_cdf(share / chance / 2))
            for chance, offset, sigma in zip(chances, apart, sigmas, strict=True)
            if chance > share
        )

    def _components(self, information: Floats, weighted: Floats) -> tuple[Floats, Floats, Floats]:
        """The posterior's chances, means and covariances."""
        discount = np.linalg.inv(self._unit + information @ self._floor)
        information, weighted = discount @ information, discount @ weighted
        growth = self._unit + self._covariances @ information
        covariances = np.linalg.solve(growth, self._covariances)
        means = covariances @ weighted
        logs = self._log_chances + (means @ weighted - np.log(np.linalg.det(growth))) / 2
        chances = np.exp(logs - logs.max())
        return chances / chances.sum(), means, covariances
