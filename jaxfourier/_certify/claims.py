"""The four claims that a learner's test can prove about the error of a hypothesis h.

"The learners" in docs/proofs.md derives them. The two claims about a share of the variance split δ
in thirds: for the squared error, for Var f, and for the cap if there is one.

A *screen* is a first sample of f and h. It only sets the size of the test.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np

from jaxfourier._certify import betting, bounds
from jaxfourier._certify.batches import ERRORS_IN_BATCH
from jaxfourier._certify.betting import Bets, Moments
from jaxfourier._certify.residual_norms import L2Statistic
from jaxfourier._certify.sample import Sample

RAREST_EVENT = 1e-4  # if f looks constant, sample until an event of this chance would have been met

_MAX_CAPPED = 0.1  # of ε: the largest share of the points that `Capped` may cap


class LengthLimits(NamedTuple):
    """Limits on the points in a test."""

    least: float
    longest_factor: float = 1.0  # multiplies the length past which a test is not worth its cost


class ErrorClaim(Protocol):
    """That one kind of error is at most ε."""

    def bound(self, sample: Sample, count: int, delta: float) -> float:
        """An upper bound on the error, except with probability δ, from `count` fresh points.

        If `sample` has another count, this is a forecast for `count` points like its own.
        """

    def forecast(self, screen: Sample, count: int, delta: float) -> float:
        """What `bound` is expected to give on `count` fresh points."""

    def length_limits(self, screen: Sample, epsilon: float, delta: float) -> LengthLimits:
        """How short and how long the test may be."""


class WrongSigns(NamedTuple):
    """For a Boolean f: the chance that h has the wrong sign, or is within `tie_margin` of zero."""

    tie_margin: float

    def bound(self, sample: Sample, count: int, delta: float) -> float:
        return float(bounds.rate_upper_bound(sample.wrong(self.tie_margin), count, delta))

    def forecast(self, screen: Sample, count: int, delta: float) -> float:
        return self.bound(screen, count, delta)

    def length_limits(self, screen: Sample, epsilon: float, delta: float) -> LengthLimits:
        return LengthLimits(ERRORS_IN_BATCH / epsilon)


class Unexplained(NamedTuple):
    """For |f| ≤ `max_abs`: E[(f - h)²]/Var f, the share of the variance that h leaves."""

    statistic: L2Statistic
    max_abs: float

    def bound(self, sample: Sample, count: int, delta: float) -> float:
        errors = Moments.of(self.statistic.samples(sample.f, sample.h), count)
        return _over_variance(
            self.statistic.upper_bound(errors, delta / 3), sample, count, delta / 3
        )

    def forecast(self, screen: Sample, count: int, delta: float) -> float:
        return self.bound(screen, count, delta)

    def length_limits(self, screen: Sample, epsilon: float, delta: float) -> LengthLimits:
        # A loose bound on f makes a test long, however good the hypothesis, so allow for that.
        looseness = self.max_abs**2 / (float(screen.f.var()) or 1.0)
        return LengthLimits(ERRORS_IN_BATCH / epsilon, max(1.0, looseness))


class Capped(NamedTuple):
    """For any f: E[min((f - h)², q)]/Var f, where q caps the worst `capped_share` of the points."""

    def bound(self, sample: Sample, count: int, delta: float, headroom: float = 1.0) -> float:
        squares = sample.squares
        # The cap is the largest r² seen. `headroom` is over 1 only in a forecast.
        if not (cap := headroom * squares.max()):
            return 0.0
        squared_error = cap * float(bounds.rate_upper_bound(squares.mean() / cap, count, delta / 3))
        return _over_variance(squared_error, sample, count, delta / 3)

    def forecast(self, screen: Sample, count: int, delta: float) -> float:
        # A longer test will meet a larger worst error.
        return self.bound(screen, count, delta, headroom=2)

    def length_limits(self, screen: Sample, epsilon: float, delta: float) -> LengthLimits:
        share = min(_MAX_CAPPED * epsilon, 1.0 if np.ptp(screen.f) else RAREST_EVENT)
        return LengthLimits(capped_share(1, delta) / share)


class ErrorOfMean(NamedTuple):
    """For a random target with |f| ≤ `max_abs`: E[(E[f] - h)²]."""

    statistic: L2Statistic
    max_abs: float

    def bound(self, sample: Sample, count: int, delta: float) -> float:
        return self.statistic.upper_bound(self._errors(sample, count), delta)

    def forecast(self, screen: Sample, count: int, delta: float) -> float:
        errors = self._errors(screen, count)
        # Noise may have made the screen look better than h is.
        mean = max(errors.mean, screen.standard_error(False))
        return self.statistic.upper_bound(errors._replace(mean=mean), delta)

    def length_limits(self, screen: Sample, epsilon: float, delta: float) -> LengthLimits:
        # Once h is good, f's noise sets the length. No better h would shorten it, so allow any.
        is_good = screen.error(False) <= epsilon / 2
        return LengthLimits(0.0, math.inf if is_good else max(1.0, self.max_abs**2))

    def _errors(self, sample: Sample, count: int) -> Moments:
        assert sample.noise is not None
        errors = self.statistic.samples(sample.f, sample.h) - sample.noise
        return Moments.of(errors, count)


def capped_share(count: int, delta: float) -> float:
    """η: `count` random points miss a set of this share with probability at most δ/3."""
    return math.log(3 / delta) / count


def _over_variance(squared_error: float, sample: Sample, count: int, delta: float) -> float:
    """Divide by a lower bound on Var f, from disjoint pairs of the sample's points."""
    half = len(sample.f) // 2
    # (f(x) - f(x′))²/2 has mean Var f.
    pair_variances = np.square(sample.f[:half] - sample.f[half : 2 * half]) / 2
    negated = Moments.of(-pair_variances, count // 2)
    variance = -float(betting.upper_bound(negated, 0.0, Bets.for_test(delta)))
    return squared_error / variance if variance > 0 else math.inf
