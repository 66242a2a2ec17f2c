"""Bounds on a hypothesis's squared error: as a share of f's variance, or against E[f].

docs/proofs.md derives them. Each is what `count` points would prove if they were like `sample`,
so it serves both to plan a test and to judge one. A share spends δ in thirds.
"""

import math
from typing import NamedTuple

import numpy as np

from jaxfourier._certify import bounds
from jaxfourier._certify.sample import Sample

ALPHA = 1.25  # nearer 1, a residual's samples vary less but have a higher ceiling
ROUNDING = 1e-6  # an allowance for float32, relative to that ceiling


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

    def mean_upper_bound(
        self, mean: float, mean_square: float, count: int, delta: float, centre: float = 0.0
    ) -> float:
        """The moments are those of D less `centre`, which is under the ceiling."""
        upper = centre + bounds.mean_upper_bound(
            mean, mean_square, self.most - centre, count, delta
        )
        return max(upper, 0.0) + ROUNDING * self.most * bool(self.alpha)


def uncapped(sample: Sample, count: int, delta: float, spread: float, ceiling: Ceiling) -> float:
    """The share of the variance left unexplained, for an f whose bound gives this ceiling."""
    d = ceiling.samples(sample.f, sample.h)
    above = ceiling.mean_upper_bound(float(d.mean()), float(np.square(d).mean()), count, delta / 3)
    return _over_variance(above, sample, count, delta / 3, spread)


def of_mean(sample: Sample, count: int, delta: float, ceiling: Ceiling, is_plan: bool) -> float:
    """E[(E[f] - h)²] for a random target. A plan allows for a screen that noise has flattered."""
    assert sample.noise is not None
    d = ceiling.samples(sample.f, sample.h) - sample.noise
    mean = max(d.mean(), sample.standard_error(False)) if is_plan else d.mean()
    return ceiling.mean_upper_bound(float(mean), float(np.square(d).mean()), count, delta)


def capped(sample: Sample, count: int, delta: float, spread: float, headroom: float) -> float:
    """The share once the errors on the worst `capped_share` of the points are capped."""
    squares = sample.squares
    if not squares.any():
        return 0.0
    # With this second moment the bound rises with its ceiling, so the worst seen may serve.
    mean, ceiling = squares.mean(), headroom * squares.max()
    above = bounds.mean_upper_bound(mean, mean * ceiling, ceiling, count, delta / 3)
    return _over_variance(above, sample, count, delta / 3, spread)


def capped_share(count: int, delta: float) -> float:
    """A set of this share of the cube escapes `count` points with probability at most δ/3."""
    return math.log(3 / delta) / count


def _over_variance(above: float, sample: Sample, count: int, delta: float, spread: float) -> float:
    """Divide by a lower bound on Var f. `spread` is any positive number, fixed in advance."""
    half = len(sample.f) // 2
    first, second = sample.f[:half], sample.f[half : 2 * half]
    gaps = np.square(first - second) / 2  # their mean is Var f
    moments = -gaps.mean(), np.square(gaps).mean()
    below = -bounds.mean_upper_bound(*moments, spread, count // 2, delta)
    return above / below if below > 0 else math.inf
