"""The fitted decision on a pose: the chance that it is wrong, and its covariance.

Each feature x_j is oriented so that more is safer, and each curve is piecewise linear, falling, and flat at both ends:

    risk = 1 / (1 + exp(-a - sum_j r_j(x_j)))
    covariance = exp(b + sum_j s_j(x_j)) C_0 + sum_k g_k C_k

C_0 is the fit's own covariance. The other parts are errors that a fit cannot see, such as the map's.

A sum lets one good feature make up for a bad one, even in a mix that was never seen. So below a floor, the risk is 1.
"""

import math
from bisect import bisect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from edgepose.kernels.arrays import Floats

Features = Mapping[str, float]

_STRICTER = 3.0


@dataclass(frozen=True)
class Curve:
    knots: tuple[float, ...]
    values: tuple[float, ...]  # The last is zero.

    def __post_init__(self) -> None:
        is_falling = all(a < b for a, b in pairwise(self.knots)) and all(a >= b for a, b in pairwise(self.values))
        if not (is_falling and len(self.knots) == len(self.values) > 0):
            raise ValueError("a curve needs rising knots, each with a value, and the values must not rise")

    def __call__(self, x: float) -> float:
        after = bisect(self.knots, x)
        if after in (0, len(self.knots)):
            return self.values[after and -1]
        share = (x - self.knots[after - 1]) / (self.knots[after] - self.knots[after - 1])
        return self.values[after - 1] + share * (self.values[after] - self.values[after - 1])


@dataclass(frozen=True)
class Additive:
    bias: float
    curves: dict[str, Curve]

    def terms(self, features: Features) -> dict[str, float]:
        return {name: curve(features[name]) for name, curve in self.curves.items()}

    def __call__(self, features: Features) -> float:
        return self.bias + sum(self.terms(features).values())


@dataclass(frozen=True)
class Decision:
    log_odds: Additive  # of being wrong
    max_risk: float
    log_scale: Additive  # of the fit's own covariance
    gains: tuple[float, ...]  # of the covariance's other parts
    usual: dict[str, float] = field(default_factory=dict)  # each feature's median, among the fits that it accepts
    floors: dict[str, float] = field(default_factory=dict)  # Hardly a right fit that it accepts has less of these.

    def __post_init__(self) -> None:
        if not (0 < self.max_risk < 1 and all(gain >= 0 for gain in self.gains)):
            raise ValueError("`max_risk` must be between 0 and 1, and no gain negative")

    def risk(self, features: Features) -> float:
        """The chance of being wrong, among fits like those that the decision was fitted on."""
        if any(not value >= self.floors.get(name, -math.inf) for name, value in features.items()):
            return 1.0
        return 1 / (1 + math.exp(min(-self.log_odds(features), 700.0)))

    def accepts(self, features: Features) -> bool:
        return self.risk(features) <= self.max_risk

    def covariance(self, features: Features, parts: Sequence[Floats]) -> Floats:
        total = math.exp(self.log_scale(features)) * parts[0]
        for gain, part in zip(self.gains, parts[1:], strict=True):
            total += gain * part
        return total

    def stricter(self) -> "Decision":
        """For weights other than those that it was fitted for."""
        return replace(self, max_risk=self.max_risk / _STRICTER)
