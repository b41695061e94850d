from dataclasses import replace

import numpy as np
import pytest

from edgepose.models.decision import Additive, Curve, Decision
from edgepose.runtime.integrity.estimate import Evidence
from edgepose.runtime.integrity.lidar import Check, FitSummary
from edgepose.runtime.integrity.status import Reason

CURVES = {"score": Curve((0.5, 1.5), (8, 0)), "grip": Curve((0, 0.3), (7, 0)), "lead": Curve((0, 0.5), (3, 0))}
USUAL = {"score": 2.0, "grip": 0.5, "landmarks": 0.3, "firmness": 3.0, "concord": 0.0}
DECISION = Decision(Additive(-8, CURVES), 0.1, Additive(0, {}), (0, 0, 1, 1), USUAL)
GOOD = Evidence(patches=400, score=1.8, kept_promise=1.5, grip=0.6, landmarks=0.3)


def reason_for(sigma_m=0.1, jump_m=0.0, **changes):
    own = np.diag([sigma_m**2] * 3 + [1e-5] * 3)
    fit = FitSummary(replace(GOOD, **changes), 0.0, own, np.zeros(6), np.eye(3)[0], is_narrow=False)
    return Check(DECISION, DECISION).judge(fit, (jump_m, 0.0)).reason


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({}, None),
        ({"lead": 0.15}, None),
        ({"lead": 0.15, "score": 1.0}, Reason.AMBIGUOUS),
        ({"grip": 0.0}, Reason.NO_GRIP),
        ({"grip": 0.0, "score": 0.3}, Reason.NO_MATCH),
        ({"score": float("nan")}, Reason.NO_MATCH),
    ],
)
def test_a_refusal_names_what_the_fit_lacks(changes, reason):
    assert reason_for(**changes) is reason


def test_the_gates_hold_however_good_the_evidence_is():
    assert reason_for(sigma_m=0.4) is Reason.NO_GRIP
    assert reason_for(jump_m=4.1) is Reason.JUMP
    assert reason_for(lead=0.05) is Reason.AMBIGUOUS
