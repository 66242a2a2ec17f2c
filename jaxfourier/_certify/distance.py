"""The short way to a certificate: if E|f - h| is under θ/4, no coefficient of h is off by more.

Where h is all but exact, this usually takes of the order of 1/θ queries, not 1/θ². Here |f| ≤ 1.
"""

import math
from typing import NamedTuple

import numpy as np

from jaxfourier._certify import bounds
from jaxfourier._certify.squared_error import ROUNDING

_BETAS = 1 / 2, 1 / 16  # the first has the lowest ceiling, and the second suits an h² that varies
_HEADROOM = 2  # over the distance that the search expects
_STEP = 2**0.25  # between the sample sizes that are tried


class Distance(NamedTuple):
    """D = |f - h| - β(h² - E[h²]) has mean E|f - h|, and never exceeds `most`."""

    beta: float
    weight: float  # E[h²]
    most: float

    def bound(self, f: np.ndarray, h: np.ndarray, delta: float) -> float:
        d = np.abs(f - h) - self.beta * (np.square(h) - self.weight)
        return self._above(float(d.mean()), float(np.square(d).mean()), len(d), delta)

    def expected(self, residual: float, samples: int, delta: float) -> float:
        # If |h| ≤ 1, the variance of h² is at most Σh²(1 - Σh²).
        spread = self.beta**2 * abs(self.weight * (1 - self.weight))
        return self._above(_HEADROOM * math.sqrt(residual), residual + spread, samples, delta)

    def _above(self, mean: float, mean_square: float, samples: int, delta: float) -> float:
        upper = bounds.mean_upper_bound(mean, mean_square, self.most, samples, delta)
        return upper + ROUNDING * self.most


def plan(
    values: np.ndarray, residual: float, epsilon: float, delta: float, most: float
) -> tuple[Distance, int] | None:
    """The test of h that should show a distance under ε from the fewest samples, up to `most`."""
    if _HEADROOM * math.sqrt(residual) >= epsilon:
        return None
    weight = float(np.square(values).sum())
    tests = [Distance(beta, weight, 1 + 1 / (4 * beta) + beta * weight) for beta in _BETAS]
    tests.append(Distance(0.0, weight, 1 + float(np.abs(values).sum())))
    samples = math.ceil(1 / epsilon)
    while (samples := math.ceil(_STEP * samples)) <= most:
        for test in tests:
            if test.expected(residual, samples, delta) < epsilon:
                return test, samples
    return None
