"""What every estimator of means does: choose units, sample until it has enough, and audit."""

import contextlib
import dataclasses
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxfourier._certify import audit, bounds
from jaxfourier._certify.accuracy import Accuracy
from jaxfourier._certify.betting import ROUNDING, Moments, Numbers
from jaxfourier._certify.sequential import Prior, Proved
from jaxfourier._core import checks
from jaxfourier._core.estimates import Estimates
from jaxfourier._core.outputs import Outputs
from jaxfourier._core.randomness import Stream
from jaxfourier._estimate import looks, nets, normal
from jaxfourier._estimate.normal import Normal
from jaxfourier._estimate.sources import Shared, Source
from jaxfourier._kernels import bits
from jaxfourier._kernels.law import Law
from jaxfourier._query.call import Call
from jaxfourier._query.oracle import Oracle
from jaxfourier._query.outputs import collect
from jaxfourier._query.queries import Powers
from jaxfourier._query.units import Units

_PILOT = 1 / 32  # the largest share of the samples that only prepares for the others
_LEAST_PILOT, _MOST_PILOT = 8, 256  # points; the second limits only that with no bound
_TRUST = 7 / 8  # the share of δ for the bet that a pilot suggests
_CLEAR = 4  # standard errors from zero, at which a pilot's mean is worth taking out
_FIRST_LOOK = 2**12  # samples that tell what the rest will cost
_LEAST_EPSILON = 4  # times the allowance for rounding and bias, which would use up a smaller ε
_BIASES = 4  # a sample is of up to two points, and up to twice what `Space.rounding_bias` takes
_RESCALE = 2.0**24  # for an output whose sums have overflowed


class Means(NamedTuple):
    """In f's own scale, as float64[outputs, means]."""

    values: np.ndarray
    below: np.ndarray  # how far under its value the interval reaches
    above: np.ndarray
    standard_errors: np.ndarray
    missed: np.ndarray  # as in `Normal`
    samples: np.ndarray
    products: np.ndarray  # the mean of each two samples' product, where the source gives them
    gap: float  # that the audit saw between two answers

    def of(self, means: slice) -> "Means":
        return Means._make([*(part[:, means] for part in self[:-1]), self.gap])


@contextlib.contextmanager
def estimating(call: Call, accuracy: Accuracy) -> Iterator["Run"]:
    # The subsets may be from a search with this key, so even a random f's noise must be new.
    stream = Stream.of(call.key).child("means")
    with call.open(accuracy.allowed_gap, stream=stream) as oracle:
        run = Run(oracle, accuracy, stream)
        if not accuracy.is_bounded:
            run.standardise()
        yield run


@dataclasses.dataclass
class Run:
    """One call of an estimator. Samples are in the outputs' units, to the accuracy's power."""

    oracle: Oracle
    accuracy: Accuracy
    stream: Stream

    @property
    def powers(self) -> Powers:
        return Powers(2 if self.accuracy.is_bounded else 3)

    @property
    def offsets(self) -> np.ndarray:
        return np.array([[output.units.offset] for output in self.oracle.outputs])

    @property
    def scales(self) -> np.ndarray:
        return np.array([[output.units.scale] for output in self.oracle.outputs])

    def law(self) -> Law | None:
        """For the points. They are quasi-random where a fixed count of them is to prove nothing."""
        space, count = self.oracle.space, self.accuracy.samples
        if self.accuracy.is_bounded or space.product.is_signs or not nets.serves(space.n, count):
            return space.law
        return space.law_with(nets.scrambled(self.stream.child("net"), space.n, count))

    def counts(self) -> tuple[int, int]:
        """About the fewest and the most samples that a mean takes."""
        if self.accuracy.samples:
            return self.accuracy.samples, self.accuracy.samples
        span = self.accuracy.span * self.accuracy.gain
        margin = min(max(float(self._epsilon.min()) / span, 1e-30), 1)
        least = math.ceil(math.log(1 / self._tail) / margin)
        most = max(least, bounds.hoeffding_samples(2 * margin, self._tail, 1))
        floor = 0 if self.accuracy.is_bounded else normal.LEAST_SAMPLES
        return max(least, floor), max(most, floor)

    def chunk(self) -> float:
        """The samples for one chunk. A run may waste two, which matters more to a host function."""
        least, most = self.counts()
        return min(least / 2 if self.oracle.on_host else 2 * least, _PILOT * most)

    def standardise(self) -> None:
        """With no bound to divide by, take each output's centre and scale from a few values."""
        wanted = _PILOT * self.accuracy.samples or _MOST_PILOT
        count = bits.floor_pow2(np.clip(wanted, 2 * _LEAST_PILOT, _MOST_PILOT))
        points = self.oracle.space.draw(self.stream.child("pilot").generator(), count)
        tables = self.oracle.ask(points, min(count, self.oracle.sizing.chunk(count)))
        for output, values in zip(self.oracle.outputs, tables, strict=True):
            output.units = Units.around(values, np.float64 if self.oracle.on_host else np.float32)

    def centre(self, source: Shared) -> Prior:
        """Take a large mean out of a bounded f, and guess its variance, from one chunk of samples.

        The last of the source's means must be that of f. A bet may not be judged on the samples
        that suggested it, so these are not used again.
        """
        count = min(source.size, int(_PILOT * self.counts()[1]))
        if not self.accuracy.is_bounded or count < _LEAST_PILOT:
            return Prior(trust=1 / 2)
        sums = source.sums(self.stream.child("pilot").key(), np.arange(source.means), count)
        _, mean, variance = Moments.from_sums(count, *sums[..., -1:])
        offsets = np.where(count * mean**2 > _CLEAR**2 * variance, mean * self.scales, 0)
        for output, (offset,) in zip(self.oracle.outputs, np.float32(offsets), strict=True):
            output.units = output.units._replace(offset=float(offset))
        if self.accuracy.samples:
            self.accuracy = dataclasses.replace(
                self.accuracy, samples=self.accuracy.samples - count
            )
        centre = self.offsets / self.scales
        guess = Moments(count, 0.0, variance + (mean - centre) ** 2)
        return Prior(-1 - centre, 1 - centre, guess, _TRUST)

    def measure(
        self, source: Source, prior: Prior, *, least: int = 0, bias: float = 0.0, about: Numbers = 0
    ) -> Means:
        """Sample until every interval is within ε, and at least `least` times, and then audit.

        `bias` is the samples' own. A product is of values that lie `about` so far from zero.
        """
        accuracy = self.accuracy
        bias += _BIASES * self.oracle.space.rounding_bias(max(accuracy.gain, 1))
        while True:
            rule = self._rule(prior)
            count, totals = self._sample(source, rule, least, bias)
            sums, products = np.split(totals, [self.powers.count])
            if np.isfinite(totals).all():
                break
            # The pilot missed a rare value that is far larger than the rest.
            for output, own in zip(self.oracle.outputs, totals.swapaxes(0, 1), strict=True):
                scale = output.units.scale * (1 if np.isfinite(own).all() else _RESCALE)
                output.units = output.units._replace(scale=checks.scale("f's spread", scale))
        gap, unit = audit.gap(self.oracle, accuracy.delta, accuracy.verdict), self._unit
        moved = accuracy.power * gap * (self.scales + np.abs(about)) ** (accuracy.power - 1)
        moved *= accuracy.gain
        radii = (rule.radii(count, sums) + self._rounding(count, sums) + bias) * unit + moved
        errors = normal.standard_errors(count, sums) * unit
        counts = np.broadcast_to(count, errors.shape)
        (below, above), missed = radii, rule.missed(count, sums)
        products = np.moveaxis(products / count * unit**2, 0, -1)
        return Means(sums[0] / count * unit, below, above, errors, missed, counts, products, gap)

    def reason(self, missed: np.ndarray) -> str:
        """Why an output is not certified, given what its means could have missed."""
        if not (count := int(np.count_nonzero(missed))):
            return self.accuracy.verdict.reason
        which = f" of {count:,} of the values" * (count < len(missed))
        return (
            f"{self.accuracy.verdict.reason}; the samples{which} did not vary, and could miss a "
            f"rare event of any size, whose chance is up to {missed.max():.2g}"
        )

    def estimates(
        self,
        columns: np.ndarray,
        missed: np.ndarray,
        names: tuple[str, ...],
        title: str,
        at: np.ndarray | None = None,
    ) -> Estimates:
        """From the values, the lower and the upper bounds, and the standard errors."""
        values, lower, upper, errors = columns
        return Estimates(
            values=values,
            lower=lower,
            upper=upper,
            standard_errors=errors,
            names=names,
            title=title,
            outcome=self.accuracy.verdict.outcome,
            queries=self.oracle.ledger.queries,
            reason=self.reason(missed),
            delta=self.accuracy.delta,
            at=at,
            bound=self.accuracy.bound,
        )

    def by_output(
        self,
        means: Means,
        names: tuple[str, ...],
        title: str,
        at: np.ndarray | None = None,
        least: float = -math.inf,
    ) -> Estimates | Outputs[Estimates]:
        each = zip(self.columns(means, least), means.missed, strict=True)
        return collect(self.oracle, (self.estimates(*one, names, title, at) for one in each))

    def columns(self, means: Means, least: float = -math.inf) -> np.ndarray:
        """For `estimates`, by output. No true value is under `least`, or beyond the bound."""
        most, values = self.accuracy.bound**self.accuracy.power, means.values
        ends = np.clip(
            [values, values - means.below, values + means.above], max(least, -most), most
        )
        return np.stack([*ends, means.standard_errors], axis=1)

    @property
    def _unit(self) -> np.ndarray:
        return self.scales**self.accuracy.power

    @property
    def _epsilon(self) -> np.ndarray:
        return np.minimum(self.accuracy.epsilon, 1e30 * self._unit) / self._unit

    @property
    def _tail(self) -> float:
        return self.accuracy.delta / self.accuracy.tails / len(self.oracle.outputs)

    def _rule(self, prior: Prior) -> Proved | Normal:
        if self.accuracy.is_bounded:
            return Proved.of(prior, self._epsilon, self.accuracy.samples, self._tail)
        return Normal(self._tail, self.accuracy.delta, np.minimum(1 / self._unit, 1))

    def _rounding(self, count: np.ndarray, sums: np.ndarray) -> np.ndarray:
        """Each factor of a sample is rounded beside a number of size 1."""
        size = np.sqrt(sums[1] / count)
        return ROUNDING * np.maximum(size, size ** (1 / self.accuracy.power))

    def _sample(
        self, source: Source, rule: Proved | Normal, least: int, bias: float
    ) -> tuple[np.ndarray, np.ndarray]:
        def forecast(count: np.ndarray, totals: np.ndarray) -> np.ndarray:
            sums = totals[: self.powers.count]
            allowance = self._rounding(count, sums) + bias
            finest = _LEAST_EPSILON * float((allowance * self._unit).max(initial=0))
            if self.accuracy.epsilon < finest:
                raise ValueError(
                    f"epsilon={self.accuracy.epsilon:g} is lost in float32's rounding of f's "
                    f"values; use at least {1.1 * finest:.2g}"
                )
            return np.asarray(rule.needed(count, sums, self._epsilon - allowance).max(axis=0))

        arguments = source, self.stream, self.oracle.ledger
        if self.accuracy.samples:
            return looks.sample(*arguments, self.accuracy.samples, None)
        return looks.sample(*arguments, least or min(self.counts()[0], _FIRST_LOOK), forecast)
