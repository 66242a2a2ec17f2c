"""The four claims that a learner's test can prove of a hypothesis. docs/proofs.md derives them.

A share of the variance spends δ in thirds.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np

from jaxfourier._certify import betting, bounds
from jaxfourier._certify.batches import ERRORS_IN_BATCH
from jaxfourier._certify.betting import Bets, Moments
from jaxfourier._certify.sample import Sample
from jaxfourier._certify.squared_error import Ceiling

HIDDEN_SLIVER = 1e-4  # a target that looks constant may keep all its variance on so few points

_SLIVER = 0.1  # of ε: the share of the points that `Capped` may cap


class Lengths(NamedTuple):
    """Of a test."""

    least: float
    stretch: float = 1.0  # times the length past which a better hypothesis is usually cheaper


class Claim(Protocol):
    def bound(self, sample: Sample, count: int, delta: float) -> float:
        """The error that `count` points prove, if they are `sample` or like it."""

    def forecast(self, screen: Sample, count: int, delta: float) -> float:
        """What that will be on fresh points."""

    def lengths(self, screen: Sample, epsilon: float, delta: float) -> Lengths: ...


class WrongSigns(NamedTuple):
    """The chance that h has the wrong sign, or is within `doubt` of zero."""

    doubt: float

    def bound(self, sample: Sample, count: int, delta: float) -> float:
        return float(bounds.rate_upper_bound(sample.wrong(self.doubt), count, delta))

    def forecast(self, screen: Sample, count: int, delta: float) -> float:
        return self.bound(screen, count, delta)

    def lengths(self, screen: Sample, epsilon: float, delta: float) -> Lengths:
        return Lengths(ERRORS_IN_BATCH / epsilon)


class Unexplained(NamedTuple):
    """The share of the variance that h leaves, for |f| ≤ `largest`."""

    ceiling: Ceiling
    largest: float

    def bound(self, sample: Sample, count: int, delta: float) -> float:
        errors = Moments.of(self.ceiling.samples(sample.f, sample.h), count)
        return _over_variance(self.ceiling.upper_bound(errors, delta / 3), sample, count, delta / 3)

    def forecast(self, screen: Sample, count: int, delta: float) -> float:
        return self.bound(screen, count, delta)

    def lengths(self, screen: Sample, epsilon: float, delta: float) -> Lengths:
        # A loose bound makes a test long, however good the hypothesis.
        looseness = self.largest**2 / (float(screen.f.var()) or 1.0)
        return Lengths(ERRORS_IN_BATCH / epsilon, max(1.0, looseness))


class Capped(NamedTuple):
    """That share for any f, once the errors on the worst `capped_share` of points are capped."""

    def bound(self, sample: Sample, count: int, delta: float, headroom: float = 1.0) -> float:
        squares = sample.squares
        if not (cap := headroom * squares.max()):
            return 0.0
        above = cap * float(bounds.rate_upper_bound(squares.mean() / cap, count, delta / 3))
        return _over_variance(above, sample, count, delta / 3)

    def forecast(self, screen: Sample, count: int, delta: float) -> float:
        return self.bound(screen, count, delta, headroom=2)  # more points will meet worse errors

    def lengths(self, screen: Sample, epsilon: float, delta: float) -> Lengths:
        sliver = min(_SLIVER * epsilon, 1.0 if np.ptp(screen.f) else HIDDEN_SLIVER)
        return Lengths(capped_share(1, delta) / sliver)


class ErrorOfMean(NamedTuple):
    """E[(E[f] - h)²], for a random target with |f| ≤ `largest`."""

    ceiling: Ceiling
    largest: float

    def bound(self, sample: Sample, count: int, delta: float) -> float:
        return self.ceiling.upper_bound(self._errors(sample, count), delta)

    def forecast(self, screen: Sample, count: int, delta: float) -> float:
        errors = self._errors(screen, count)
        mean = max(errors.mean, screen.standard_error(False))  # noise may have flattered it
        return self.ceiling.upper_bound(errors._replace(mean=mean), delta)

    def lengths(self, screen: Sample, epsilon: float, delta: float) -> Lengths:
        # Once h is good the noise sets the length, and no hypothesis would shorten it.
        is_good = screen.error(False) <= epsilon / 2
        return Lengths(0.0, math.inf if is_good else max(1.0, self.largest**2))

    def _errors(self, sample: Sample, count: int) -> Moments:
        assert sample.noise is not None
        errors = self.ceiling.samples(sample.f, sample.h) - sample.noise
        return Moments.of(errors, count)


def capped_share(count: int, delta: float) -> float:
    """A set of this share of the cube escapes `count` points with probability at most δ/3."""
    return math.log(3 / delta) / count


def _over_variance(above: float, sample: Sample, count: int, delta: float) -> float:
    """Divide by a lower bound on Var f."""
    half = len(sample.f) // 2
    gaps = np.square(sample.f[:half] - sample.f[half : 2 * half]) / 2  # their mean is Var f
    negated = Moments.of(-gaps, count // 2)
    below = -float(betting.upper_bound(negated, 0.0, Bets.usual(delta)))
    return above / below if below > 0 else math.inf
