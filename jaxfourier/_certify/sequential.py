"""Proved intervals for the means of bounded samples, which hold whenever the sampling stops.

This is Lemma 1 on both sides of each mean, as in "Means" in docs/proofs.md.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxfourier._certify import betting
from jaxfourier._certify.betting import Bets, Moments, Numbers

_BLOCK = 2**12  # means that are bounded at once, since each takes memory for every bet


class SampleInfo(NamedTuple):
    """What is known of the samples before they are drawn. Each is a number, or is [outputs, 1].

    The samples must lie in [`low`, `high`]. A wrong `guess` only widens the intervals.
    """

    low: Numbers = -1.0
    high: Numbers = 1.0
    guess: Moments = Moments(0, 0.0, 1.0)
    guess_share: float = 0.0  # of δ, for the best bet under `guess`; a grid of bets gets the rest


class OneSided(NamedTuple):
    """An upper bound on each mean. The lower bound is another of these, on the negated samples."""

    maximum: Numbers
    bets: Bets

    @classmethod
    def of(
        cls,
        maximum: Numbers,
        span: Numbers,
        info: SampleInfo,
        epsilon: Numbers,
        count: int,
        delta: float,
    ) -> "OneSided":
        """Choose bets for a margin of ε or, unless `count` is 0, for exactly so many samples.

        `span` is the length of the samples' range.
        """
        least_margin = margin = epsilon
        if count:
            # The margin that `count` samples give at a variance of 0, and at the guessed one.
            least_margin = span * min(math.log(1 / delta) / count, 1)
            margin = least_margin + np.sqrt(2 * info.guess.variance * least_margin / span)
        bets = Bets.for_any_variance(float(np.min(least_margin / span)), delta)
        if info.guess_share:
            fraction = np.atleast_2d(betting.best_bet(info.guess, maximum, margin))
            bets = bets.favouring(fraction, info.guess_share)
        return cls(maximum, bets)

    def radius(self, sample: Moments) -> np.ndarray:
        """How far the true mean may lie above the sample's."""
        return betting.upper_bound(sample, self.maximum, self.bets) - sample.mean

    def needed(self, sample: Moments, margin: np.ndarray) -> np.ndarray:
        """The count of samples with these moments at which the radius is within `margin`."""
        return betting.samples_needed(sample, self.maximum, sample.mean + margin, self.bets)


class BettingIntervals(NamedTuple):
    """An interval around each mean.

    In its methods, `sums` is [2, outputs, means], of the samples and of their squares, and `count`
    is [1, means].
    """

    below: OneSided
    above: OneSided

    @classmethod
    def of(cls, info: SampleInfo, epsilon: Numbers, count: int, delta: float) -> "BettingIntervals":
        """`delta` is for one side of one mean."""
        span, negated = info.high - info.low, info._replace(guess=info.guess.negated())
        return cls(
            OneSided.of(-info.low, span, negated, epsilon, count, delta),
            OneSided.of(info.high, span, info, epsilon, count, delta),
        )

    def radii(self, count: np.ndarray, sums: np.ndarray) -> np.ndarray:
        """[2, outputs, means]: how far each true mean may lie below its sample's, and above."""

        def of_block(count: np.ndarray, sums: np.ndarray) -> np.ndarray:
            sample = Moments.from_sums(count, *sums)
            return np.array([self.below.radius(sample.negated()), self.above.radius(sample)])

        return _in_blocks(of_block, count, sums)

    def needed(self, count: np.ndarray, sums: np.ndarray, margin: np.ndarray) -> np.ndarray:
        """[outputs, means]: the forecast count at which both radii are within the margin."""

        def of_block(count: np.ndarray, sums: np.ndarray, margin: np.ndarray) -> np.ndarray:
            sample = Moments.from_sums(count, *sums)
            below = self.below.needed(sample.negated(), margin)
            return np.maximum(below, self.above.needed(sample, margin))

        return _in_blocks(of_block, count, sums, margin)

    def missed(self, count: np.ndarray, sums: np.ndarray) -> np.ndarray:
        """Zeros, since these intervals also cover rare events that no sample met."""
        return np.zeros(sums.shape[1:])


def _in_blocks(function: Callable[..., np.ndarray], *arrays: np.ndarray) -> np.ndarray:
    """Apply a function to blocks of the last axis, which is that of the means, and join them."""
    blocks = (np.array_split(each, 1 + arrays[1][0].size // _BLOCK, axis=-1) for each in arrays)
    return np.concatenate(list(map(function, *blocks)), axis=-1)
