"""The choice of the best hypothesis so far. No guarantee rests on it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxfourier._certify.pool import Pool
from jaxfourier._certify.sample import Sample
from jaxfourier._core.spectrum import Spectrum
from jaxfourier._query.ledger import Ledger

_CLEARLY = 1.15  # the ratio of squared errors from which one hypothesis beats another
_GAIN = 0.1  # of the error: a learner that gains less from twice the queries is on a plateau
_STEP = 1.5  # of the queries, between the hypotheses that are kept to see that


class Judged(NamedTuple):
    """A hypothesis, with its error and its share of variance unexplained."""

    spectrum: Spectrum
    error: float = math.nan
    standard_error: float = math.nan
    unexplained: float = math.nan

    @classmethod
    def on(cls, spectrum: Spectrum, sample: Sample, boolean: bool) -> "Judged":
        error = max(sample.error(boolean), 0.0)
        return cls(spectrum, error, sample.standard_error(boolean), sample.unexplained)


class Choice:
    """One output's best hypothesis, and its error at each count of queries."""

    def __init__(self, nothing: Spectrum, pool: Pool, ledger: Ledger) -> None:
        self._pool, self._ledger = pool, ledger
        self.best, self.history = Judged(nothing), dict[int, float]()
        self._past: list[tuple[int, Spectrum]] = []  # a few earlier ones, with their queries

    def adopt(self, measured: Judged) -> None:
        self.best = measured
        self.history[self._ledger.queries] = measured.error
        if not self._past or self._ledger.requested >= _STEP * self._past[-1][0]:
            self._past = [*self._past[-2:], (self._ledger.requested, measured.spectrum)]

    def consider(self, spectrum: Spectrum, sample: Sample) -> None:
        """Adopt a hypothesis, unless the best so far clearly beats it on the pool's points."""
        if sample.unexplained > _CLEARLY * self.best.unexplained:
            rival = self._pool.measure(self.best.spectrum)
            theirs = rival.squares.mean()  # which a random target's noise can take below zero
            if sample.squares.mean() > theirs + (_CLEARLY - 1) * abs(theirs):
                spectrum, sample = self.best.spectrum, rival
        self.adopt(self._judged(spectrum, sample))

    def among(self, rivals: Sequence[Spectrum], count: int) -> None:
        """Adopt the best of these and of `best`, on `count` points if the budget allows."""
        self._pool.fill(count)
        earlier = [] if math.isnan(self.best.error) else [self.best.spectrum]
        judged = [self._judged(h, self._pool.measure(h)) for h in [*rivals, *earlier] if self._pool]
        if judged:
            # Signs alone are a noisy guide.
            self.adopt(min(judged, key=lambda each: each.error + each.unexplained))
        elif rivals:
            self.adopt(Judged(rivals[0]))

    def plateau(self, epsilon: float) -> int | None:
        """The queries after which an earlier hypothesis was as good as `best`, if at most half.

        The two meet the pool's points together, so that little noise comes between them. `best`
        must have learned something, and be too far from ε for gains so small to reach it.
        """
        best, asked = self.best, self._ledger.requested
        old = [(queries, spectrum) for queries, spectrum in self._past if 2 * queries <= asked]
        is_far = (1 - _GAIN) ** 2 * best.error - 2 * best.standard_error > epsilon
        if not (old and self._pool and is_far and best.unexplained < 1):
            return None
        queries, spectrum = old[-1]
        then = self._judged(spectrum, self._pool.measure(spectrum))
        kept = (1 - _GAIN) * then.error, (1 - _GAIN) * then.unexplained
        return queries if best.error >= kept[0] and best.unexplained >= kept[1] else None

    def _judged(self, spectrum: Spectrum, sample: Sample) -> Judged:
        """Points that have missed all of f's variance cannot show that any of it is explained."""
        if self._pool.varies and not self._pool.boolean and not np.ptp(sample.f):
            return Judged(spectrum, 1.0, 1.0, 1.0)
        return Judged.on(spectrum, sample, self._pool.boolean)
