"""The short way to a certificate: if E|f - h| is under θ/4, no coefficient of h is off by more.

Where h is all but exact, this usually takes of the order of 1/θ queries, not 1/θ². Here |f| ≤ 1.
"""

import math
from typing import NamedTuple

import numpy as np

from jaxfourier._certify import betting
from jaxfourier._certify.betting import ROUNDING, Bets, Moments

_BETAS = 1 / 2, 1 / 16  # the first has the lowest ceiling, and the second suits an h² that varies
_HEADROOM = 2  # over the distance that the search expects
_SPARE = 1.1  # times the samples that should just do


class Distance(NamedTuple):
    """D = |f - h| - β(h² - E[h²]) has mean E|f - h|, and never exceeds `most`."""

    beta: float
    weight: float  # E[h²]
    most: float

    def bound(self, f: np.ndarray, h: np.ndarray, delta: float) -> float:
        d = np.abs(f - h) - self.beta * (np.square(h) - self.weight)
        upper = betting.upper_bound(Moments.of(d), self.most, Bets.usual(delta))
        return float(upper) + ROUNDING * self.most

    def samples(self, residual: float, epsilon: float, delta: float) -> float:
        """About how many will show a distance under ε, if E[(f - h)²] is `residual`."""
        # If |h| ≤ 1, the variance of h² is at most Σh²(1 - Σh²).
        spread = self.beta**2 * abs(self.weight * (1 - self.weight))
        expected = Moments(None, _HEADROOM * math.sqrt(residual), residual + spread)
        level = epsilon - ROUNDING * self.most
        return _SPARE * float(betting.samples_needed(expected, self.most, level, Bets.usual(delta)))


def plan(
    values: np.ndarray, residual: float, epsilon: float, delta: float, most: float
) -> tuple[Distance, int] | None:
    """The test of h that should show a distance under ε from the fewest samples, up to `most`."""
    if _HEADROOM * math.sqrt(residual) >= epsilon:
        return None
    weight = float(np.square(values).sum())
    tests = [Distance(beta, weight, 1 + 1 / (4 * beta) + beta * weight) for beta in _BETAS]
    tests.append(Distance(0.0, weight, 1 + float(np.abs(values).sum())))
    samples, test = min((test.samples(residual, epsilon, delta), test) for test in tests)
    return (test, math.ceil(samples)) if 0 < samples <= most else None
