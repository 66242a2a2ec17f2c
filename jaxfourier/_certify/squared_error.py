"""Samples whose mean is a hypothesis's squared error, and that have a ceiling."""

from typing import NamedTuple

import numpy as np

from jaxfourier._certify import betting
from jaxfourier._certify.betting import ROUNDING, Bets, Moments

ALPHA = 1.25  # nearer 1, a residual's samples vary less but have a higher ceiling


class Ceiling(NamedTuple):
    """D = (f - h)² - α(h² - E[h²]) has mean E[(f - h)²], and never exceeds `most`."""

    alpha: float
    weight: float  # E[h²]
    most: float

    @classmethod
    def by_weight(cls, values: np.ndarray, bound: float, alpha: float = ALPHA) -> "Ceiling":
        """For |f| ≤ bound, however large h gets."""
        weight = float(np.square(values).sum())
        return cls(alpha, weight, alpha / (alpha - 1) * bound**2 + alpha * weight)

    @classmethod
    def by_l1_norm(cls, values: np.ndarray, bound: float) -> "Ceiling":
        """It is higher for a hypothesis of many terms, but then D is zero where h is right."""
        return cls(0.0, 0.0, (bound + float(np.abs(values).sum())) ** 2)

    def samples(self, f: np.ndarray, h: np.ndarray) -> np.ndarray:
        return np.square(f - h) - self.alpha * (np.square(h) - self.weight)

    def expected_variance(self, residual: float) -> float:
        """A guess at that of D. If |h| ≤ 1, the variance of h² is at most Σh²(1 - Σh²)."""
        return 4 * residual * self.weight + self.alpha**2 * max(self.weight * (1 - self.weight), 0)

    def upper_bound(self, sample: Moments, delta: float) -> float:
        """On the mean of D."""
        upper = float(betting.upper_bound(sample, self.most, Bets.usual(delta)))
        return max(upper, 0.0) + ROUNDING * self.most * bool(self.alpha)
