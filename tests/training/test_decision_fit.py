import json
import shutil

import numpy as np
import pytest

from edgepose import EdgeposeError
from edgepose.models.manifest import read_decision
from edgepose.models.matcher import SHIPPED
from edgepose.training.decision_fit import CHI_SQUARED_95, Case, fit_decision, write_decisions

OWN, FLOOR = np.diag([1.0, 4, 9, 1, 1, 1]), np.diag([1.0, 1, 1, 0, 0, 0])


def true_risk(score):
    return 1 / (1 + np.exp(12 * (score - 0.4)))


def cases(seed, count=2500):
    """The score sets the risk and the grip the scale. The noise says nothing."""
    rng = np.random.default_rng(seed)
    for score, grip, noise in rng.random((count, 3)):
        error = rng.normal(0, np.sqrt(np.diag(np.exp(2 - 3 * grip) * OWN + 5 * FLOOR)))
        features = {"score": score, "grip": grip, "noise": noise}
        yield Case(features, (OWN, FLOOR), error, rng.random() < true_risk(score), "ab"[int(noise > 0.8)])


@pytest.fixture(scope="module")
def decision():
    return fit_decision(list(cases(0)))


def test_it_recovers_the_risk_and_the_covariance_that_made_the_cases(decision):
    fresh = list(cases(1))
    assert np.mean([abs(decision.risk(c.features) - true_risk(c.features["score"])) for c in fresh]) < 0.03
    accepted = [c for c in fresh if decision.accepts(c.features)]
    squared = [c.error @ np.linalg.solve(decision.covariance(c.features, c.parts), c.error) for c in accepted]
    assert 0.92 < np.mean(np.array(squared) < CHI_SQUARED_95) < 0.975
    assert decision.gains[0] == pytest.approx(5, rel=0.3)
    low, high = (decision.log_scale({"score": 0.9, "grip": grip, "noise": 0.5}) for grip in (0.1, 0.9))
    assert low - high == pytest.approx(2.4, abs=0.4)


def test_it_refuses_what_is_not_a_number(decision):
    assert not decision.accepts({"score": np.nan, "grip": 1.0, "noise": 1.0})


def test_a_manifest_keeps_its_other_decisions_and_refuses_a_curve_that_rises(decision, tmp_path):
    shutil.copy(SHIPPED / "manifest.json", tmp_path)
    assert read_decision(tmp_path, "one") is None
    write_decisions(tmp_path, {"one": decision})
    write_decisions(tmp_path, {"two": decision.stricter()})
    assert read_decision(tmp_path, "one") == decision
    fields = json.loads((tmp_path / "manifest.json").read_text())
    fields["decisions"]["one"]["log_odds"]["curves"]["score"]["values"].reverse()
    (tmp_path / "manifest.json").write_text(json.dumps(fields))
    with pytest.raises(EdgeposeError, match=r"manifest\.json: .*must not rise"):
        read_decision(tmp_path, "one")


def test_without_wrong_fits_there_is_no_decision():
    with pytest.raises(EdgeposeError, match="0 are wrong"):
        fit_decision([case for case in cases(0, 100) if not case.is_wrong])


def test_no_good_feature_makes_up_for_one_below_what_right_fits_have():
    rng = np.random.default_rng(0)
    wrong = rng.random(600) < 0.4
    features = [{"score": rng.normal(2 - 2 * each, 0.3), "ratio": rng.normal(1.5, 0.1)} for each in wrong]
    cases = [
        Case(each, [np.eye(6)], rng.normal(size=6), bool(w), "all") for each, w in zip(features, wrong, strict=True)
    ]
    unseen = {"score": 3.0, "ratio": 0.9}
    assert fit_decision(cases).accepts(unseen)
    decision = fit_decision(cases, floor_shares={"ratio": 0.005})
    assert not decision.accepts(unseen)
    assert decision.accepts({"score": 2.0, "ratio": 1.4})
