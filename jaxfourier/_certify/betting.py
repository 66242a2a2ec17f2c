"""An upper confidence bound on a mean, by betting: Lemma 1 of docs/proofs.md.

The samples D never exceed a known `maximum` M. To refute that their mean is m or more, start with a
wealth of 1, and bet a fraction λ of it on each sample being under m. If the mean really is m or
more, the wealth ever reaches 1/δ with probability at most δ, so the sampling may stop at any time
(Waudby-Smith and Ramdas 2024). The count, mean and variance of the samples bound the wealth from
below, so nothing else need be kept. For a lower bound, negate the samples.
"""

import math
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

Numbers = Any  # floats, or arrays that broadcast against each other

ROUNDING = 1e-6  # an allowance for float32, relative to what is summed

# The ratio of -ln(1 - λ) between neighbouring bets. The log wealth of the nearest bet then grows
# 96% as fast as that of the best one.
_GRID_RATIO = 1.5
_MAX_FRACTION = 63 / 64  # at λ = 1, a single sample at the maximum would lose all the wealth
_TINY = 1e-30  # guards divisions


class Moments(NamedTuple):
    """N, D̄ and V of Lemma 1. The variance is the biased one, which divides by the count."""

    count: Numbers
    mean: Numbers
    variance: Numbers

    @classmethod
    def of(cls, samples: np.ndarray, count: int | None = None) -> "Moments":
        """The moments of `samples`. Another `count` gives a forecast for a sample of that size."""
        return cls(
            len(samples) if count is None else count, float(samples.mean()), float(samples.var())
        )

    @classmethod
    def from_sums(cls, count: Numbers, total: Numbers, squares: Numbers) -> "Moments":
        """From sums in float32. The variance gets an allowance, so rounding cannot lower it."""
        mean = total / count
        return cls(count, mean, abs((1 + ROUNDING) * squares / count - mean * mean))

    def negated(self) -> "Moments":
        return self._replace(mean=-self.mean)


class Bets(NamedTuple):
    """Several bets along a last axis, all fixed before the samples are drawn. They split δ."""

    fractions: Numbers  # λ of each bet
    log_thresholds: Numbers  # ln(1/δ) for each bet's share of δ: the log wealth at which it wins

    @classmethod
    def of(cls, fractions: np.ndarray, delta: float) -> "Bets":
        """Bets with equal shares of δ."""
        return cls(fractions, np.full_like(fractions, math.log(len(fractions) / delta)))

    @classmethod
    def for_test(cls, delta: float) -> "Bets":
        """Six bets, for the certificate's and the learners' tests of a hypothesis."""
        return cls.of(np.array([1 / 256, 1 / 64, 1 / 16, 1 / 4, 1 / 2, 7 / 8]), delta)

    @classmethod
    def for_any_variance(cls, margin: float, delta: float) -> "Bets":
        """A grid with a near-best bet for every variance.

        `margin` is the smallest m - D̄ of interest, as a share of the samples' range.
        """
        largest = -math.log1p(-_MAX_FRACTION)
        count = 1 + round(math.log(largest / min(margin, 1), _GRID_RATIO))
        return cls.of(-np.expm1(-largest / _GRID_RATIO ** np.arange(count)), delta)

    def favouring(self, fraction: np.ndarray, share: float) -> "Bets":
        """Add a bet, which may differ from mean to mean, and give it this share of δ."""
        log_inverse_delta = -np.log(np.exp(-self.log_thresholds).sum())
        others = np.broadcast_to(self.fractions, (*fraction.shape, len(self.fractions)))
        log_thresholds = np.r_[
            self.log_thresholds - math.log1p(-share), log_inverse_delta - math.log(share)
        ]
        return Bets(np.concatenate([others, fraction[..., None]], axis=-1), log_thresholds)


def best_bet(sample: Moments, maximum: Numbers, margin: Numbers) -> np.ndarray:
    """The λ that soonest refutes a mean of D̄ + `margin`, from samples with these moments."""
    edge = margin * np.maximum(maximum - sample.mean, _TINY)
    return np.asarray(np.minimum(edge / (edge + sample.variance), _MAX_FRACTION))


def upper_bound(sample: Moments, maximum: Numbers, bets: Bets) -> np.ndarray:
    """A bound on E[D] that holds with probability 1 - δ: the least m that any bet refutes."""
    distance, odds = _worst_case(sample, maximum, np)
    count = np.asarray(sample.count)[..., None]
    # Solve Lemma 1 for m. `payoff` is (1 + r)(M - D̄)/(M - m) - 1 at the solution.
    needed = (1 + odds) * bets.log_thresholds / count - odds * np.log1p(-bets.fractions)
    payoff = np.expm1(np.minimum(needed, 100)) / bets.fractions
    return np.asarray(sample.mean + (distance * (payoff - odds) / (1 + payoff)).min(axis=-1))


def samples_needed(
    sample: Moments, maximum: Numbers, refuted_mean: Numbers, bets: Bets, xp: ModuleType = np
) -> Numbers:
    """The least N at which samples with this mean and variance refute `refuted_mean`.

    It is infinite if no N does. `xp` may be jax.numpy.
    """
    distance, odds = _worst_case(sample, maximum, xp)
    margin = xp.maximum(xp.asarray(refuted_mean - sample.mean)[..., None] / distance, 0)
    # `growth` is the left side of Lemma 1, over N.
    won = xp.log1p(bets.fractions * (margin + odds) / xp.maximum(1 - margin, 1e-9))
    growth = (won + odds * xp.log1p(-bets.fractions)) / (1 + odds)
    counts = xp.where(growth > _TINY, bets.log_thresholds / xp.maximum(growth, _TINY), xp.inf)
    return xp.where(margin > 1, 0, counts).min(axis=-1)


def _worst_case(sample: Moments, maximum: Numbers, xp: ModuleType) -> tuple[Numbers, Numbers]:
    """M - D̄ and r = V/(M - D̄)² of Lemma 1, with a last axis for the bets.

    Given the moments, a bet wins least on samples that take two values, of which one is M. r is the
    odds of that value.
    """
    deviation = xp.sqrt(sample.variance)
    distance = xp.maximum(maximum - sample.mean, 1e-9 * deviation + _TINY)
    return distance[..., None], xp.square(deviation / distance)[..., None]
