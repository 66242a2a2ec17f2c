"""The one bound for a mean: Lemma 1 of docs/proofs.md.

To refute that samples under a ceiling M have a mean of m or more, stake a share λ of one's wealth
on each being under m. Their count, mean and variance bound the wealth from below. A bet that has
multiplied it by 1/δ refutes m, whenever the sampling stops (Waudby-Smith and Ramdas 2024).
For a bound from below, negate the samples.
"""

import math
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

Numbers = Any  # floats, or arrays that broadcast against each other

ROUNDING = 1e-6  # an allowance for float32, relative to what is summed

_RATIO = 1.5  # between neighbours in -ln(1 - λ); the nearest then wins 96% of what the best does
_MOST = 63 / 64  # a bet of everything is lost on one sample at the ceiling
_TINY = 1e-30


class Moments(NamedTuple):
    """All that the bound needs of a sample. The variance is about its own mean, over its count."""

    count: Numbers
    mean: Numbers
    variance: Numbers

    @classmethod
    def of(cls, samples: np.ndarray, count: int | None = None) -> "Moments":
        """With `count`, those of so many samples like these."""
        return cls(
            len(samples) if count is None else count, float(samples.mean()), float(samples.var())
        )

    @classmethod
    def from_sums(cls, count: Numbers, total: Numbers, squares: Numbers) -> "Moments":
        """From sums in float32, whose rounding must not lower the variance."""
        mean = total / count
        return cls(count, mean, abs((1 + ROUNDING) * squares / count - mean * mean))

    def negated(self) -> "Moments":
        return self._replace(mean=-self.mean)


class Bets(NamedTuple):
    """Stakes that are fixed before the samples, along a last axis. They share the one δ."""

    stakes: Numbers
    evidence: Numbers  # the log of the wealth at which each has won

    @classmethod
    def on(cls, stakes: np.ndarray, delta: float) -> "Bets":
        evidence = math.log(len(stakes) / delta)
        return cls(stakes, np.full_like(stakes, evidence))

    @classmethod
    def usual(cls, delta: float) -> "Bets":
        """For a test of a hypothesis, whose margin is a good part of the mean itself."""
        return cls.on(np.array([1 / 256, 1 / 64, 1 / 16, 1 / 4, 1 / 2, 7 / 8]), delta)

    @classmethod
    def for_any_variance(cls, margin: float, delta: float) -> "Bets":
        """For a margin of at least this share of the samples' range."""
        largest = -math.log1p(-_MOST)
        count = 1 + round(math.log(largest / min(margin, 1), _RATIO))
        return cls.on(-np.expm1(-largest / _RATIO ** np.arange(count)), delta)

    def favouring(self, stake: np.ndarray, share: float) -> "Bets":
        """Add a stake, which may differ from mean to mean, and give it this share of δ."""
        alone = -np.log(np.exp(-self.evidence).sum())
        others = np.broadcast_to(self.stakes, (*stake.shape, len(self.stakes)))
        evidence = np.r_[self.evidence - math.log1p(-share), alone - math.log(share)]
        return Bets(np.concatenate([others, stake[..., None]], axis=-1), evidence)


def best_stake(sample: Moments, ceiling: Numbers, margin: Numbers) -> np.ndarray:
    """The one that soonest refutes a mean so far above that of samples like these."""
    gain = margin * np.maximum(ceiling - sample.mean, _TINY)
    return np.asarray(np.minimum(gain / (gain + sample.variance), _MOST))


def upper_bound(sample: Moments, ceiling: Numbers, bets: Bets) -> np.ndarray:
    """The least mean that a bet has refuted."""
    room, odds = _worst_law(sample, ceiling, np)
    count = np.asarray(sample.count)[..., None]
    needed = (1 + odds) * bets.evidence / count - odds * np.log1p(-bets.stakes)
    gain = np.expm1(np.minimum(needed, 100)) / bets.stakes
    return np.asarray(sample.mean + (room * (gain - odds) / (1 + gain)).min(axis=-1))


def samples_needed(
    sample: Moments, ceiling: Numbers, level: Numbers, bets: Bets, xp: ModuleType = np
) -> Numbers:
    """The count of samples like these that refutes a mean of `level`. `xp` may be jax.numpy."""
    room, odds = _worst_law(sample, ceiling, xp)
    margin = xp.maximum(xp.asarray(level - sample.mean)[..., None] / room, 0)
    won = xp.log1p(bets.stakes * (margin + odds) / xp.maximum(1 - margin, 1e-9))
    growth = (won + odds * xp.log1p(-bets.stakes)) / (1 + odds)
    counts = xp.where(growth > _TINY, bets.evidence / xp.maximum(growth, _TINY), xp.inf)
    return xp.where(margin > 1, 0, counts).min(axis=-1)


def _worst_law(sample: Moments, ceiling: Numbers, xp: ModuleType) -> tuple[Numbers, Numbers]:
    """Of all samples with these moments, a bet wins least on those that are at the ceiling or at
    one other value. Returns the mean's distance from the ceiling, and the odds of the ceiling.
    """
    deviation = xp.sqrt(sample.variance)
    room = xp.maximum(ceiling - sample.mean, 1e-9 * deviation + _TINY)
    return room[..., None], xp.square(deviation / room)[..., None]
