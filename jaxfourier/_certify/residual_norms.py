"""Upper bounds on E[(f - h)²] and on E|f - h|, from the values of f and h at random points.

Lemma 1 needs samples with a known maximum M, but a polynomial h can be as large as Σ|h(S)|.
Subtracting a multiple of h² - H, where H = E[h²], leaves the mean as it is and caps the sample.
"""

from typing import NamedTuple

import numpy as np

from jaxfourier._certify import betting
from jaxfourier._certify.betting import ROUNDING, Bets, Moments

_ALPHA = 1.25  # an α nearer 1 gives D less variance, but a larger maximum
_BETA = 1 / 2  # gives D the least maximum if H = 1


class L2Statistic(NamedTuple):
    """D = (f - h)² - α(h² - H). Its mean is E[(f - h)²]."""

    alpha: float
    weight: float  # H = E[h²] = Σ h(S)²
    maximum: float  # M, which D never exceeds

    @classmethod
    def by_weight(cls, values: np.ndarray, bound: float) -> "L2Statistic":
        """For α > 1 and |f| ≤ `bound`, M = bound² α/(α - 1) + αH however large h gets."""
        weight = float(np.square(values).sum())
        return cls(_ALPHA, weight, _ALPHA / (_ALPHA - 1) * bound**2 + _ALPHA * weight)

    @classmethod
    def by_l1_norm(cls, values: np.ndarray, bound: float) -> "L2Statistic":
        """For α = 0, M = (bound + Σ|h(S)|)². That can be large, but D is 0 wherever h is right."""
        return cls(0.0, 0.0, (bound + float(np.abs(values).sum())) ** 2)

    def samples(self, f: np.ndarray, h: np.ndarray) -> np.ndarray:
        """D at each point, from the values of f and h there."""
        return np.square(f - h) - self.alpha * (np.square(h) - self.weight)

    def expected_variance(self, residual: float) -> float:
        """A guess at Var D, if E[(f - h)²] is `residual`. For |h| ≤ 1, Var h² ≤ H(1 - H)."""
        return 4 * residual * self.weight + self.alpha**2 * max(self.weight * (1 - self.weight), 0)

    def upper_bound(self, sample: Moments, delta: float) -> float:
        """An upper bound on E[(f - h)²], from the moments of D."""
        upper = float(betting.upper_bound(sample, self.maximum, Bets.for_test(delta)))
        return max(upper, 0.0) + ROUNDING * self.maximum * bool(self.alpha)


class L1Statistic(NamedTuple):
    """D = |f - h| - β(h² - H), for |f| ≤ 1. Its mean is E|f - h|."""

    beta: float
    weight: float  # H = E[h²] = Σ h(S)²
    maximum: float  # M, which D never exceeds

    @classmethod
    def by_weight(cls, values: np.ndarray) -> "L1Statistic":
        """For β > 0, M = 1 + 1/(4β) + βH however large h gets."""
        weight = float(np.square(values).sum())
        return cls(_BETA, weight, 1 + 1 / (4 * _BETA) + _BETA * weight)

    @classmethod
    def by_l1_norm(cls, values: np.ndarray) -> "L1Statistic":
        """For β = 0, M = 1 + Σ|h(S)|."""
        return cls(0.0, float(np.square(values).sum()), 1 + float(np.abs(values).sum()))

    def bound(self, f: np.ndarray, h: np.ndarray, delta: float) -> float:
        """An upper bound on E|f - h|, from the values of f and h at fresh uniform points."""
        d = np.abs(f - h) - self.beta * (np.square(h) - self.weight)
        upper = betting.upper_bound(Moments.of(d), self.maximum, Bets.for_test(delta))
        return float(upper) + ROUNDING * self.maximum
