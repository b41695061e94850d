import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import sqrtm

from edgepose.models.decision import Additive, Curve, Decision
from edgepose.runtime.integrity.pair import (
    FitSummary,
    Support,
    are_rivals,
    covariance_parts,
    features_of,
    reason_to_refuse,
)
from edgepose.runtime.integrity.status import Reason

FIT = FitSummary(
    support=Support(400, 300, 280, 80, 60.0, 100, 5, 0.9, 0.8),
    level=0,
    noise_scale=1.0,
    covariance=1e-8 * np.eye(6),
    turn_information=1e8 * np.eye(3),
    last_step_rad=0.0,
    baseline_m=np.array([0.2, 0, 0]),
    turn_rad=0.1,
    range_m=1.0,
    log_scale_sigma=0.01,
    guessed_share=0.0,
    readout_rad=0.0,
    readout_step=np.zeros(6),
)
CURVES = {"breadth": Curve((10, 50), (10, 0)), "stillness": Curve((-0.2, 0), (10, 0))}
DECISION = Decision(Additive(-6, CURVES), 0.05, Additive(0, {}), (1,) * (len(covariance_parts(FIT)) - 1))


def covariance_of(fit):
    return DECISION.covariance(features_of(fit), covariance_parts(fit))


@pytest.mark.parametrize(
    ("changes", "rival_breadths", "reason"),
    [
        ({}, [40], None),
        ({}, [41], Reason.AMBIGUOUS),
        ({"support": replace(FIT.support, breadth=19)}, [41], Reason.NO_MATCH),
        ({"readout_rad": 0.15}, [], Reason.NO_GRIP),
        ({"log_scale_sigma": 0.25, "baseline_m": np.array([0.45, 0, 0])}, [], Reason.NO_GRIP),
        ({"covariance": np.diag([1e-8] * 5 + [2e-3])}, [], Reason.NO_GRIP),
    ],
)
def test_each_refusal_has_its_reason(changes, rival_breadths, reason):
    fit = replace(FIT, **changes)
    assert reason_to_refuse(DECISION, features_of(fit), covariance_of(fit), rival_breadths, 0.11) is reason


@pytest.mark.parametrize(
    "changes",
    [
        {"level": 1},
        {"noise_scale": 2},
        {"last_step_rad": 0.1},
        {"guessed_share": 1},
        {"readout_rad": 0.1},
    ],
)
def test_a_worse_fit_lowers_a_feature_and_raises_none(changes):
    change = np.subtract(*(list(features_of(fit).values()) for fit in (replace(FIT, **changes), FIT)))
    assert change.max() == 0 > change.min()


@pytest.mark.parametrize(("degrees", "sigmas", "rivals"), [(2, 20, False), (5, 3, False), (5, 6, True), (10, 1, True)])
def test_poses_are_rivals_if_their_doubt_does_not_explain_what_is_between_them(degrees, sigmas, rivals):
    assert are_rivals(np.radians(degrees), lambda: sigmas**2) is rivals


def test_an_unsure_scale_widens_the_position_along_the_baseline():
    added = covariance_of(replace(FIT, log_scale_sigma=0.25)) - covariance_of(replace(FIT, log_scale_sigma=0))
    assert added == pytest.approx(np.diag([0.05**2, 0, 0, 0, 0, 0]))


def test_the_evened_covariance_is_the_matrix_root_whatever_the_scenes_size():
    root = np.random.default_rng(0).normal(0, 1e-3, (6, 6))
    units = np.outer(*[np.repeat([7.0, 1.0], 3)] * 2)
    evened = covariance_parts(replace(FIT, covariance=root @ root.T * units, range_m=7.0))[0]
    assert evened / units == pytest.approx(1e-3 * sqrtm(root @ root.T), abs=1e-12)


def test_the_decision_loads_no_estimator_and_neither_numba_nor_opencv():
    code = "import sys, edgepose.runtime.integrity.pair; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numba", "cv2", "edgepose.runtime.estimators"} & set(loaded)
