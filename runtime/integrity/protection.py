"""The protection level: a bound on a position's error, which is exceeded with a chance of at most `RISK`.

Errors have heavier tails than a Gaussian. They are taken to follow Student's t with ten degrees of freedom, scaled so
that the covariance's 95 % ellipsoid holds 95 % of them. With variances l1 >= l2 >= l3 along its axes,

    bound^2 = 17.5 l1 + 10 (l1 + l2 + l3).

That is the quantile for an error along one line (5.2 sigma) and for one with no preferred direction (6.9 sigma), and a
little above it in between. A Gaussian would give 3.9 and 4.6.
"""

import math

import numpy as np

from edgepose.kernels.arrays import Floats

RISK = 1e-4
_OF_LARGEST, _OF_SUM = 17.5, 10.0


def protection_m(covariance: Floats) -> float:
    """Of a pose's 6x6 covariance."""
    variances = np.linalg.eigvalsh(covariance[:3, :3]).tolist()
    return math.sqrt(max(_OF_LARGEST * variances[-1] + _OF_SUM * sum(variances), 0.0))


def variance_bounded_by(bound: float) -> float:
    """Of an error along one line, so that its protection level is this."""
    return bound**2 / (_OF_LARGEST + _OF_SUM)
