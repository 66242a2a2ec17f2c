"""Keeps the best hypothesis so far, to return if none passes. No guarantee rests on this file."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxfourier._certify.held_out import HeldOut
from jaxfourier._certify.sample import Sample
from jaxfourier._core.spectrum import Spectrum
from jaxfourier._query.ledger import Ledger

_CLEARLY_WORSE = 1.15  # a hypothesis with over this times the best one's squared error is rejected
_PLATEAU_GAIN = 0.1  # a learner is on a plateau if doubling the queries gains under this share
_PAST_SPACING = 1.5  # an earlier best is remembered each time the queries grow by this factor


class ScoredHypothesis(NamedTuple):
    """A hypothesis with its errors, as `Sample` defines them. NaN means not measured."""

    spectrum: Spectrum
    error: float = math.nan
    standard_error: float = math.nan
    unexplained: float = math.nan

    @classmethod
    def on(cls, spectrum: Spectrum, sample: Sample, boolean: bool) -> "ScoredHypothesis":
        error = max(sample.error(boolean), 0.0)
        return cls(spectrum, error, sample.standard_error(boolean), sample.unexplained)


class Selection:
    """One output's best hypothesis, and its error at each count of queries."""

    def __init__(self, empty: Spectrum, held_out: HeldOut, ledger: Ledger) -> None:
        self._held_out, self._ledger = held_out, ledger
        self.best, self.history = ScoredHypothesis(empty), dict[int, float]()
        self._past: list[tuple[int, Spectrum]] = []  # up to three earlier bests, with their queries

    def adopt(self, measured: ScoredHypothesis) -> None:
        """Make this hypothesis the best, and record its error."""
        self.best = measured
        self.history[self._ledger.queries] = measured.error
        if not self._past or self._ledger.requested >= _PAST_SPACING * self._past[-1][0]:
            self._past = [*self._past[-2:], (self._ledger.requested, measured.spectrum)]

    def consider(self, spectrum: Spectrum, sample: Sample) -> None:
        """Adopt a hypothesis, unless the best so far clearly beats it on the same points.

        `sample` is the new hypothesis on all the held-out points.
        """
        if sample.unexplained > _CLEARLY_WORSE * self.best.unexplained:
            of_best = self._held_out.measure(self.best.spectrum)
            best_squares = of_best.squares.mean()  # negative at times, for a random target
            if sample.squares.mean() > best_squares + (_CLEARLY_WORSE - 1) * abs(best_squares):
                spectrum, sample = self.best.spectrum, of_best
        self.adopt(self._score(spectrum, sample))

    def choose_among(self, candidates: Sequence[Spectrum], count: int) -> None:
        """Adopt the best of the candidates and `best`, on `count` points if the budget allows."""
        self._held_out.fill(count)
        earlier = [] if math.isnan(self.best.error) else [self.best.spectrum]
        scored = [
            self._score(h, self._held_out.measure(h))
            for h in [*candidates, *earlier]
            if self._held_out
        ]
        if scored:
            # The share of wrong signs alone is noisy, so add the squared error.
            self.adopt(min(scored, key=lambda each: each.error + each.unexplained))
        elif candidates:
            self.adopt(ScoredHypothesis(candidates[0]))

    def plateau(self, epsilon: float) -> int | None:
        """If the learner is on a plateau, the count of queries at which it began. Otherwise None.

        On a plateau, `best` is hardly better than a hypothesis from half the queries or fewer. Both
        are measured on the same points, so that little noise separates them. `best` must also
        explain some variance, and be too far from ε for two more such gains to reach it.
        """
        best, requested = self.best, self._ledger.requested
        old = [(queries, spectrum) for queries, spectrum in self._past if 2 * queries <= requested]
        is_far = (1 - _PLATEAU_GAIN) ** 2 * best.error - 2 * best.standard_error > epsilon
        if not (old and self._held_out and is_far and best.unexplained < 1):
            return None
        queries, spectrum = old[-1]
        then = self._score(spectrum, self._held_out.measure(spectrum))
        improved = (1 - _PLATEAU_GAIN) * then.error, (1 - _PLATEAU_GAIN) * then.unexplained
        return queries if best.error >= improved[0] and best.unexplained >= improved[1] else None

    def _score(self, spectrum: Spectrum, sample: Sample) -> ScoredHypothesis:
        """If f varies but these points missed that, the hypothesis explains nothing on them."""
        if self._held_out.varies and not self._held_out.boolean and not np.ptp(sample.f):
            return ScoredHypothesis(spectrum, 1.0, 1.0, 1.0)
        return ScoredHypothesis.on(spectrum, sample, self._held_out.boolean)
