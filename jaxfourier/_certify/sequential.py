"""Proved intervals for the means of bounded samples, which hold whenever the sampling stops."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxfourier._certify import betting
from jaxfourier._certify.betting import Bets, Moments, Numbers

_BLOCK = 2**12  # means that are bounded at once, since each takes a number for every bet


class Prior(NamedTuple):
    """What is known of each output's samples before they are drawn: columns, or numbers.

    The bet that suits `guess` gets the share `trust` of δ, and bets for any variance the rest.
    """

    low: Numbers = -1.0
    high: Numbers = 1.0
    guess: Moments = Moments(0, 0.0, 1.0)
    trust: float = 0.0


class Side(NamedTuple):
    """One end of the intervals. That from below is the upper end for the negated samples."""

    ceiling: Numbers
    bets: Bets

    @classmethod
    def of(
        cls,
        ceiling: Numbers,
        span: Numbers,
        prior: Prior,
        epsilon: Numbers,
        count: int,
        delta: float,
    ) -> "Side":
        """For a margin of ε, or else for whatever `count` samples buy."""
        least = margin = epsilon
        if count:
            least = span * min(math.log(1 / delta) / count, 1)
            margin = least + np.sqrt(2 * prior.guess.variance * least / span)
        bets = Bets.for_any_variance(float(np.min(least / span)), delta)
        if prior.trust:
            stake = np.atleast_2d(betting.best_stake(prior.guess, ceiling, margin))
            bets = bets.favouring(stake, prior.trust)
        return cls(ceiling, bets)

    def radius(self, sample: Moments) -> np.ndarray:
        return betting.upper_bound(sample, self.ceiling, self.bets) - sample.mean

    def needed(self, sample: Moments, margin: np.ndarray) -> np.ndarray:
        return betting.samples_needed(sample, self.ceiling, sample.mean + margin, self.bets)


class Proved(NamedTuple):
    """Intervals from Lemma 1. `sums` are of the samples and their squares: [2, outputs, means]."""

    below: Side
    above: Side

    @classmethod
    def of(cls, prior: Prior, epsilon: Numbers, count: int, delta: float) -> "Proved":
        """`delta` is for one side of one mean."""
        span, negated = prior.high - prior.low, prior._replace(guess=prior.guess.negated())
        return cls(
            Side.of(-prior.low, span, negated, epsilon, count, delta),
            Side.of(prior.high, span, prior, epsilon, count, delta),
        )

    def radii(self, count: np.ndarray, sums: np.ndarray) -> np.ndarray:
        """How far each true mean may lie below its sample's, and above."""

        def of_block(count: np.ndarray, sums: np.ndarray) -> np.ndarray:
            sample = Moments.from_sums(count, *sums)
            return np.array([self.below.radius(sample.negated()), self.above.radius(sample)])

        return _in_blocks(of_block, count, sums)

    def needed(self, count: np.ndarray, sums: np.ndarray, margin: np.ndarray) -> np.ndarray:
        """The count of samples like these at which both radii are within the margin."""

        def of_block(count: np.ndarray, sums: np.ndarray, margin: np.ndarray) -> np.ndarray:
            sample = Moments.from_sums(count, *sums)
            below = self.below.needed(sample.negated(), margin)
            return np.maximum(below, self.above.needed(sample, margin))

        return _in_blocks(of_block, count, sums, margin)

    def missed(self, count: np.ndarray, sums: np.ndarray) -> np.ndarray:
        """The intervals allow for every event that the samples did not meet."""
        return np.zeros(sums.shape[1:])


def _in_blocks(function: Callable[..., np.ndarray], *arrays: np.ndarray) -> np.ndarray:
    """Along the last axis, which is that of the means."""
    blocks = (np.array_split(each, 1 + arrays[1][0].size // _BLOCK, axis=-1) for each in arrays)
    return np.concatenate(list(map(function, *blocks)), axis=-1)
