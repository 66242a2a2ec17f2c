"""Intervals from standard errors, for an f with no bound. They are approximate, and prove nothing.

In a skewed sample the variance moves with the mean, as V + (μ₃/V)(m - mean). Each interval takes
the variance at its own end, as Wilson's does for a coin, and so holds after only a few rare events.
"""

import math
import statistics
from typing import NamedTuple

import numpy as np

from jaxfourier._certify.betting import ROUNDING, Moments
from jaxfourier._certify.claims import HIDDEN_SLIVER

LEAST_SAMPLES = 1024  # before a standard error may end a run

_COCHRAN = 25  # his rule for a normal interval: so many samples, times their squared skewness


class Normal(NamedTuple):
    """As `Proved`, from sums of the first three powers."""

    tail: float  # δ for one side of one mean
    delta: float
    event: np.ndarray  # the size that an unseen event is taken to have, for each output

    def radii(self, count: np.ndarray, sums: np.ndarray) -> np.ndarray:
        variance, slope = _spread(count, sums)
        each = self._squared_quantile(count) / count
        radius = each * slope / 2 + np.sqrt((each * slope / 2) ** 2 + each * variance)
        return np.array([radius + self.event * self.missed(count, sums)] * 2)

    def needed(self, count: np.ndarray, sums: np.ndarray, margin: np.ndarray) -> np.ndarray:
        variance, slope = _spread(count, sums)
        has_varied = _has_varied(count, sums)
        margin = np.where(has_varied, margin, margin / 2)  # half is for the event that it may hide
        varied = self._squared_quantile(count) * (variance / margin + slope) / margin
        unvaried = math.log(1 / self.delta) / np.minimum(HIDDEN_SLIVER, margin / self.event)
        # A sample that varies in only a few places is little better.
        by_skew = _COCHRAN * slope**2 / np.where(has_varied, variance, 1)
        by_skew = np.clip(by_skew, LEAST_SAMPLES, math.log(1 / self.delta) / HIDDEN_SLIVER)
        least = np.where(has_varied, by_skew, unvaried)
        return np.asarray(np.maximum(varied, least))

    def missed(self, count: np.ndarray, sums: np.ndarray) -> np.ndarray:
        """For a sample that has not varied, the chance of an event that escapes it once in 1/δ."""
        return ~_has_varied(count, sums) * np.minimum(math.log(1 / self.delta) / count, 1)

    def _squared_quantile(self, count: np.ndarray) -> np.ndarray:
        """Student's, by Wallace's bound. Importing SciPy's takes longer than most runs do."""
        freedom, z = np.maximum(count - 1, 1), statistics.NormalDist().inv_cdf(self.tail)
        return np.asarray(freedom * np.expm1(np.minimum(z**2 / (freedom - 0.5), 100)))


def standard_errors(count: np.ndarray, sums: np.ndarray) -> np.ndarray:
    mean, square = sums[:2] / count
    variance = np.where(_has_varied(count, sums), square - mean**2, 0)
    return np.asarray(np.sqrt(np.abs(variance) / np.maximum(count - 1, 1)))


def _has_varied(count: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """By more than the rounding of the sums."""
    return np.asarray((1 - ROUNDING) * sums[1] * count > sums[0] ** 2)


def _spread(count: np.ndarray, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The variance, unbiased but for an allowance for rounding, and |μ₃/V|."""
    mean, square, cube = sums / count
    variance = Moments.from_sums(count, *sums[:2]).variance * count / np.maximum(count - 1, 1)
    third = np.abs(cube - 3 * mean * square + 2 * mean**3) - ROUNDING * square**1.5
    return variance, np.maximum(third, 0) / np.where(variance > 0, variance, 1)
