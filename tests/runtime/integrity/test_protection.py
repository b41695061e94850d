import numpy as np
import pytest

from edgepose.runtime.integrity.protection import RISK, protection_m


@pytest.mark.parametrize("sigmas", [(1, 0.01, 0.01), (1, 0.5, 0.3), (1, 1, 0.1), (1, 1, 1)])
def test_heavy_tailed_errors_exceed_it_at_about_the_stated_risk(sigmas):
    rng, count = np.random.default_rng(0), 500_000
    errors = rng.normal(size=(count, 3)) / np.sqrt(rng.chisquare(10, (count, 1)))
    errors *= np.sqrt(7.815 / np.percentile(np.square(errors).sum(axis=1), 95)) * np.array(sigmas)
    beyond = np.linalg.norm(errors, axis=1) > protection_m(np.diag(np.square([*sigmas, 1, 1, 1])))
    assert RISK / 4 < beyond.mean() < 1.3 * RISK
