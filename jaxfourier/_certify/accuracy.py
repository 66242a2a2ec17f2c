"""`Accuracy`: an estimator's `epsilon` or `samples`, and the counts and verdict that follow."""

import dataclasses
import math

from jaxfourier._certify import bounds
from jaxfourier._certify.verdicts import CERTIFIED, CHOSEN_SAMPLES
from jaxfourier._core import checks
from jaxfourier._core.outcome import Outcome, Verdict
from jaxfourier._host.repeats import LOOSE_GAP, AllowedGap
from jaxfourier._query.call import Call

TOO_MANY = "raise epsilon, or give samples= in its place"

_NO_BOUND = Verdict(Outcome.UNTESTED, "with no bound, the intervals rest on standard errors")


@dataclasses.dataclass(frozen=True)
class Accuracy:
    """The accuracy that an estimator must reach. Exactly one of `epsilon` and `samples` is 0."""

    epsilon: float
    samples: int
    delta: float
    bound: float  # on |f|, or infinity
    power: int  # the degree of a sample in f: 1, or 2 for a product of two values
    means: int  # how many are estimated for each output
    span: int  # the length of a sample's range, in units of bound^power
    # The largest factor by which a basis function or a weight multiplies a sample.
    gain: float = 1.0

    @classmethod
    def of(
        cls,
        call: Call,
        epsilon: float | None,
        samples: int | None,
        *,
        power: int,
        means: int,
        span: int = 2,
        gain: float = 1.0,
    ) -> "Accuracy":
        """Check the caller's options."""
        if (epsilon is None) == (samples is None):
            raise ValueError("give exactly one of epsilon (the accuracy) and samples (the cost)")
        return cls(
            0.0 if epsilon is None else checks.positive("epsilon", epsilon),
            0 if samples is None else checks.integer("samples", samples, 1),
            call.delta,
            call.bound,
            power,
            max(1, means),
            span,
            gain,
        )

    @property
    def is_bounded(self) -> bool:
        return self.bound < math.inf

    @property
    def verdict(self) -> Verdict:
        if not self.is_bounded:
            return _NO_BOUND
        return CHOSEN_SAMPLES if self.samples else CERTIFIED

    @property
    def allowed_gap(self) -> AllowedGap:
        """The gap between two answers at a point that moves a mean by a quarter of its error."""
        if not self.is_bounded:
            return LOOSE_GAP._replace(mean=self.epsilon / self.gain / 4 * (self.power == 1))
        if self.samples:
            error = self.span / 2 * bounds.hoeffding_error(self.samples, self.delta, self.tails)
        else:
            error = self.epsilon / self.gain / self.bound**self.power
        return AllowedGap(min(error, self.span) * self.bound / (4 * self.power))

    @property
    def tails(self) -> int:
        """The one-sided errors that share δ: two for each mean."""
        return 2 * self.means

    def hoeffding_count(self, queries_per_sample: int = 1) -> int:
        """The samples that reach ε whatever their variance. Raises if they cost too much."""
        if self.samples:
            return self.samples
        ratio = checks.relative("epsilon", self.epsilon, self.bound**self.power)
        count = bounds.hoeffding_samples(ratio, self.delta, self.tails)
        checks.affordable(count * queries_per_sample, TOO_MANY)
        return count
