"""Fits a `Decision` to poses whose errors are known.

A curve is a sum of ramps, one between each two knots, so it falls if their weights are not negative. The risk is a
logistic regression on the ramps. The covariance maximises the likelihood of the errors under Student's t, and is then
scaled until the groups' mean share inside the 95 % ellipsoid is `COVERED_SHARE`. Both use projected Newton steps.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgepose.errors import EdgeposeError
from edgepose.kernels.arrays import Bools, Floats
from edgepose.maps.atomic import write_bytes
from edgepose.models.decision import Additive, Curve, Decision, Features
from edgepose.models.manifest import FILE_NAME, with_decisions
from edgepose.runtime.tools.evaluation import CHI_SQUARED_95

COVERED_SHARE = 0.95

_QUANTILES = np.array([0.005, 0.1, 0.25, 0.4, 0.55, 0.7, 0.85, 0.97])
_RISK_PENALTY, _SCALE_PENALTY = 1.0, 3.0  # on the ramps' squared weights, which spreads them over the features
_DEGREES = 8.0  # of Student's t, so that a few large errors do not set the scale
_LEAST_CASES = 20  # of right fits, and of wrong ones
_STEPS, _HALVINGS = 60, 20

Objective = Callable[[Floats], tuple[float, Floats, Floats]]  # its value, gradient and Hessian


@dataclass(frozen=True)
class Case:
    features: Features
    parts: Sequence[Floats]  # of the covariance, the fit's own first
    error: Floats  # the step from the pose to the truth
    is_wrong: bool
    group: str | None  # Each has the same weight in the covariance, and a case with none has no part in it.


def fit_decision(
    cases: Sequence[Case],
    max_risk: float = 0.05,
    covered_share: float = COVERED_SHARE,
    floor_shares: Mapping[str, float] | None = None,
) -> Decision:
    """`floor_shares` are the shares of right fits that may fall below the floors of those features."""
    wrong = sum(case.is_wrong for case in cases)
    if min(wrong, len(cases) - wrong) < _LEAST_CASES:
        raise EdgeposeError(f"of {len(cases)} fits, {wrong} are wrong; a decision needs {_LEAST_CASES} of each kind")
    log_odds = _fit_log_odds(cases)
    most = np.log(max_risk / (1 - max_risk))
    accepted = [case for case in cases if case.group and not case.is_wrong and log_odds(case.features) <= most]
    if len(accepted) < _LEAST_CASES:
        raise EdgeposeError("the right fits cannot be told from the wrong ones; has the network been trained?")
    usual, floors = (
        {name: round(float(np.quantile([c.features[name] for c in accepted], q)), 4) for name, q in shares.items()}
        for shares in (dict.fromkeys(log_odds.curves, 0.5), floor_shares or {})
    )
    return Decision(log_odds, max_risk, *_fit_covariance(accepted, covered_share), usual, floors)


def write_decisions(folder: Path, decisions: Mapping[str, Decision]) -> None:
    """Into a model's manifest, which keeps its others."""
    write_bytes(folder / FILE_NAME, with_decisions(folder, decisions))


class _Ramps:
    """`design` has a column of ones, and one for each ramp, which falls from 1 to 0."""

    def __init__(self, cases: Sequence[Case], weights: Floats | None = None) -> None:
        """The knots lie at quantiles of the cases, which may have `weights`."""
        table = {name: np.array([case.features[name] for case in cases], float) for name in cases[0].features}
        self._knots = {name: _knots(x, np.ones(len(x)) if weights is None else weights) for name, x in table.items()}
        ramps = [((k[1:] - table[name][:, None]) / np.diff(k)).clip(0, 1) for name, k in self._knots.items()]
        self.design = np.column_stack([np.ones(len(cases)), *ramps])
        self.is_ramp = np.arange(self.design.shape[1]) > 0

    def additive(self, weights: Floats) -> Additive:
        curves, left = {}, weights[1:]
        for name, knots in self._knots.items():
            own, left = left[: len(knots) - 1], left[len(knots) - 1 :]
            values = np.append(np.cumsum(own[::-1])[::-1], 0.0).round(4)
            curves[name] = Curve(tuple(knots.tolist()), tuple(values.tolist()))
        return Additive(round(float(weights[0]), 4), curves)


def _knots(values: Floats, weights: Floats) -> Floats:
    order = np.argsort(values)
    return np.unique(values[order][np.searchsorted(np.cumsum(weights[order]), _QUANTILES * weights.sum())].round(4))


def _fit_log_odds(cases: Sequence[Case]) -> Additive:
    """Twice: the second time, most knots lie where the first fit was in doubt."""
    first = _regression(cases, _Ramps(cases))
    doubts = 1 - np.tanh(np.array([first(case.features) for case in cases]) / 4) ** 2
    return _regression(cases, _Ramps(cases, doubts + 0.1 * doubts.mean()))


def _regression(cases: Sequence[Case], ramps: _Ramps) -> Additive:
    wrong = np.array([case.is_wrong for case in cases], float)
    design, penalty = ramps.design, _RISK_PENALTY * ramps.is_ramp

    def objective(weights: Floats) -> tuple[float, Floats, Floats]:
        odds = design @ weights
        risk = 0.5 + 0.5 * np.tanh(odds / 2)
        value = np.sum(np.logaddexp(0, odds) - wrong * odds) + penalty @ weights**2 / 2
        hessian = (design.T * (risk * (1 - risk))) @ design + np.diag(penalty)
        return value, design.T @ (risk - wrong) + penalty * weights, hessian

    return ramps.additive(_minimise(objective, ramps.is_ramp))


def _fit_covariance(cases: Sequence[Case], covered_share: float) -> tuple[Additive, tuple[float, ...]]:
    ramps, sizes = _Ramps(cases), Counter(case.group for case in cases)
    parts, errors = np.array([case.parts for case in cases]), np.array([case.error for case in cases])
    shares = np.array([len(cases) / len(sizes) / sizes[case.group] for case in cases])
    count, others = len(ramps.is_ramp), parts.shape[1] - 1
    design = np.zeros((len(cases), 1 + others, count + others))  # from the unknowns to each part's log gain
    design[:, 0, :count], design[:, 1:, count:] = ramps.design, np.eye(others)
    is_ramp = np.append(ramps.is_ramp, np.zeros(others, bool))
    penalty = np.where(is_ramp, _SCALE_PENALTY, 0.01)

    def whitened(unknowns: Floats) -> tuple[Floats, Floats, Floats]:
        """The scaled parts and the errors where the covariance is the identity, and half its log determinant."""
        scaled = np.exp((design @ unknowns).clip(-30, 30))[:, :, None, None] * parts
        values, vectors = np.linalg.eigh(scaled.sum(axis=1))
        values = values.clip(min=1e-15)
        root = vectors / np.sqrt(values)[:, None]
        unit = root.transpose(0, 2, 1)[:, None] @ scaled @ root[:, None]
        return unit, np.einsum("ni,nij->nj", errors, root), np.log(values).sum(axis=1) / 2

    def objective(unknowns: Floats) -> tuple[float, Floats, Floats]:
        unit, misses, half_log_determinant = whitened(unknowns)
        squared = (misses**2).sum(axis=1)
        value = shares @ (half_log_determinant + (_DEGREES + 6) / 2 * np.log1p(squared / _DEGREES))
        pull = np.einsum("ni,nkij,nj->nk", misses, unit, misses) * ((_DEGREES + 6) / (_DEGREES + squared))[:, None]
        slopes = shares[:, None] * (np.einsum("nkii->nk", unit) - pull) / 2
        fisher = shares[:, None, None] * np.einsum("nkij,nlij->nkl", unit, unit) / 2
        flat = design.reshape(-1, len(unknowns))
        hessian = flat.T @ (fisher @ design).reshape(flat.shape) + np.diag(penalty)
        return value + penalty @ unknowns**2 / 2, slopes.ravel() @ flat + penalty * unknowns, hessian

    unknowns = _minimise(objective, is_ramp)
    squared = (whitened(unknowns)[1] ** 2).sum(axis=1)
    order = np.argsort(squared)
    unknowns[~is_ramp] += np.log(
        np.interp(covered_share, np.cumsum(shares[order]) / len(cases), squared[order]) / CHI_SQUARED_95
    )
    return ramps.additive(unknowns[:count]), tuple(float(f"{gain:.4g}") for gain in np.exp(unknowns[count:]))


def _minimise(objective: Objective, is_bounded: Bools) -> Floats:
    """From zero, with the bounded unknowns kept from falling below it."""
    unknowns = np.zeros(len(is_bounded))
    value, gradient, hessian = objective(unknowns)
    for _ in range(_STEPS):
        free, step = ~(is_bounded & (unknowns <= 1e-6) & (gradient > 0)), np.zeros_like(unknowns)
        step[free] = np.linalg.solve(hessian[np.ix_(free, free)] + 1e-9 * np.eye(free.sum()), -gradient[free])
        step /= max(np.abs(step).max() / 2, 1.0)
        for halving in range(_HALVINGS):
            tried = unknowns + step / 2**halving
            tried[is_bounded] = tried[is_bounded].clip(min=0)
            if (found := objective(tried))[0] < value:
                break
        if not found[0] < value - 1e-3:
            break
        unknowns, (value, gradient, hessian) = tried, found
    return unknowns
