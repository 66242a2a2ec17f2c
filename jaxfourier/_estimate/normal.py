"""Intervals from standard errors, for an f with no bound. They are approximate, and prove nothing.

In a skewed sample, with third central moment μ₃, the variance at a mean m is about V + (μ₃/V)(m -
mean). Each interval uses the variance at its own end, as Wilson's interval does for a coin. So it
holds even if the samples met only a few rare events.
"""

import math
import statistics
from typing import NamedTuple

import numpy as np

from jaxfourier._certify.betting import ROUNDING, Moments
from jaxfourier._certify.claims import RAREST_EVENT

LEAST_SAMPLES = 1024  # before a standard error may end a run

_COCHRAN = 25  # Cochran's rule: a normal interval needs this times the squared skewness in samples


class NormalIntervals(NamedTuple):
    """Has the methods of `BettingIntervals`, but `sums` holds the first three powers."""

    tail: float  # δ for one side of one mean
    delta: float
    event_size: np.ndarray  # [outputs, 1]: the assumed size of an event that no sample met

    def radii(self, count: np.ndarray, sums: np.ndarray) -> np.ndarray:
        variance, slope = _variance_and_slope(count, sums)
        each = self._squared_quantile(count) / count
        # The root u of u² = t²(V + u|μ₃|/V)/N, for Student's quantile t.
        radius = each * slope / 2 + np.sqrt((each * slope / 2) ** 2 + each * variance)
        return np.array([radius + self.event_size * self.missed(count, sums)] * 2)

    def needed(self, count: np.ndarray, sums: np.ndarray, margin: np.ndarray) -> np.ndarray:
        variance, slope = _variance_and_slope(count, sums)
        has_varied = _has_varied(count, sums)
        # If the samples have not varied, half of the margin is for an event that they missed.
        margin = np.where(has_varied, margin, margin / 2)
        by_variance = self._squared_quantile(count) * (variance / margin + slope) / margin
        if_constant = math.log(1 / self.delta) / np.minimum(RAREST_EVENT, margin / self.event_size)
        # Samples that vary only at a few points are very skewed, and need nearly as many.
        by_skew = _COCHRAN * slope**2 / np.where(has_varied, variance, 1)
        by_skew = np.clip(by_skew, LEAST_SAMPLES, math.log(1 / self.delta) / RAREST_EVENT)
        least = np.where(has_varied, by_skew, if_constant)
        return np.asarray(np.maximum(by_variance, least))

    def missed(self, count: np.ndarray, sums: np.ndarray) -> np.ndarray:
        """Where the samples have not varied, the largest chance of an event that they could miss.

        They miss an event of that chance with probability δ. Where they have varied, this is 0.
        """
        return ~_has_varied(count, sums) * np.minimum(math.log(1 / self.delta) / count, 1)

    def _squared_quantile(self, count: np.ndarray) -> np.ndarray:
        """Student's t², by Wallace's bound. Importing SciPy's takes longer than most runs do."""
        freedom, z = np.maximum(count - 1, 1), statistics.NormalDist().inv_cdf(self.tail)
        return np.asarray(freedom * np.expm1(np.minimum(z**2 / (freedom - 0.5), 100)))


def standard_errors(count: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """[outputs, means], from the sums of the samples and of their squares."""
    mean, square = sums[:2] / count
    variance = np.where(_has_varied(count, sums), square - mean**2, 0)
    return np.asarray(np.sqrt(np.abs(variance) / np.maximum(count - 1, 1)))


def _has_varied(count: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """Whether the samples differ by more than the rounding of their sums."""
    return np.asarray((1 - ROUNDING) * sums[1] * count > sums[0] ** 2)


def _variance_and_slope(count: np.ndarray, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The unbiased variance V, with an allowance for rounding, and the slope |μ₃|/V."""
    mean, square, cube = sums / count
    variance = Moments.from_sums(count, *sums[:2]).variance * count / np.maximum(count - 1, 1)
    third = np.abs(cube - 3 * mean * square + 2 * mean**3) - ROUNDING * square**1.5
    return variance, np.maximum(third, 0) / np.where(variance > 0, variance, 1)
