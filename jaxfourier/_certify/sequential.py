"""Confidence intervals for many means, each of which stops sampling once its own is narrow.

They are looked at only after counts of samples that are fixed in advance, and δ is split over
those looks. docs/proofs.md has the argument. Amounts are in units of bound².
"""

import dataclasses
import math

import numpy as np

from jaxfourier._certify import bounds
from jaxfourier._certify.verdicts import CERTIFIED, CHOSEN_SAMPLES
from jaxfourier._core import checks
from jaxfourier._core.outcome import Verdict

_LEAST_EPSILON = 4  # times the allowance for rounding and bias, which would use up a smaller ε
# Of the count, from look to look. A mean then takes a fifth more than it needs, on average.
_GROWTH = math.sqrt(2)
_PILOT = 2**12  # samples that tell what the rest will cost


@dataclasses.dataclass(frozen=True)
class Schedule:
    """When to look at means of samples in [low, 1], and the intervals that then hold.

    The arguments of its methods are arrays of one shape.
    """

    looks: tuple[int, ...]
    least: int  # the samples after which a mean at an end of its range stops
    epsilon: float
    low: float
    allowance: float  # for rounding, and for any bias of the samples
    delta: float  # for one rule, one side, one look and one mean
    verdict: Verdict

    def is_narrow(self, mean: np.ndarray, square: np.ndarray, count: int) -> np.ndarray:
        """Whether `interval` is within ε of the mean on both sides."""
        rate, reach = self._rate(mean), (self.epsilon - self.allowance) / (1 - self.low)
        above, below = (
            (side + reach >= 1)
            | (count * bounds.divergence(side, np.minimum(side + reach, 1)) > -math.log(self.delta))
            for side in (rate, 1 - rate)
        )
        by_variance = self._by_variance(mean, square, count) <= self.epsilon - self.allowance
        return above & below | by_variance

    def interval(
        self, mean: np.ndarray, square: np.ndarray, count: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The narrower of Chernoff's bound and the empirical Bernstein bound, on each side."""
        rates = np.array([1 - self._rate(mean), self._rate(mean)])
        by_range = (1 - self.low) * (bounds.rate_upper_bound(rates, count, self.delta) - rates)
        below, above = np.minimum(by_range, self._by_variance(mean, square, count)) + self.allowance
        return mean - below, mean + above

    def forecast(self, mean: np.ndarray, square: np.ndarray) -> np.ndarray:
        """About how many samples each mean will take."""
        needed = -2 * math.log(self.delta) * np.maximum(square - mean**2, 0) / self.epsilon**2
        return np.minimum(self.least + needed, self.looks[-1])

    def _rate(self, mean: np.ndarray) -> np.ndarray:
        return np.clip((mean - self.low) / (1 - self.low), 0, 1)

    def _by_variance(
        self, mean: np.ndarray, square: np.ndarray, count: np.ndarray | int
    ) -> np.ndarray:
        pairs = np.maximum(count, 2)  # of one sample, the bound then says nothing
        spread = np.maximum(square - mean**2, 0) + bounds.MOMENT_ROUNDING * square
        half = (1 - self.low) / 2  # the bound is stated for [-1, 1]
        variance = spread * pairs / (pairs - 1) / half**2
        return half * bounds.bernstein_error(variance, pairs, self.delta, 1)


def schedule(
    epsilon: float | None,
    samples: int | None,
    delta: float,
    bound: float,
    *,
    means: int,
    low: float,
    bias: float,
) -> Schedule:
    """The looks that put every mean within ε, or the single look after `samples`."""
    if (epsilon is None) == (samples is None):
        raise ValueError("give exactly one of epsilon (the accuracy) and samples (the cost)")
    share, allowance, span = delta / (4 * max(1, means)), bounds.MOMENT_ROUNDING + bias, 1 - low
    if epsilon is None:
        count = checks.integer("samples", samples, 1)
        error = span / 2 * bounds.hoeffding_error(count, share, 1) + allowance
        return Schedule((count,), count, error, low, allowance, share, CHOSEN_SAMPLES)
    ratio = min(checks.positive("epsilon", epsilon) / bound**2, span)
    if ratio < _LEAST_EPSILON * allowance:
        raise ValueError(
            f"epsilon={epsilon:g} is lost in float32's rounding beside bound={bound:g}; use at "
            f"least {1.05 * _LEAST_EPSILON * allowance * bound**2:.2g}, or lower bound"
        )
    reach = (ratio - allowance) / span
    steps = math.ceil(math.log(max(1, 0.5 / reach), _GROWTH))
    share /= steps + 2
    # By Pinsker's inequality, Chernoff's bound is never wider than Hoeffding's.
    last = bounds.hoeffding_samples(2 * reach, share, 1)
    least = min(math.ceil(-math.log(share) / reach), last)
    looks = {min(_PILOT, least), *(math.ceil(least * _GROWTH**k) for k in range(steps)), last}
    counts = tuple(sorted(count for count in looks if count <= last))
    return Schedule(counts, least, ratio, low, allowance, share, CERTIFIED)
