"""What every estimator of means does: choose units, sample until it has enough, and audit.

An output's *units* are an offset that is subtracted from f, and a scale that then divides it. A
*pilot* is a first few samples that only choose the units and the bets, and are then discarded.
"""

import contextlib
import dataclasses
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxfourier._certify import audit, bounds
from jaxfourier._certify.accuracy import Accuracy
from jaxfourier._certify.betting import ROUNDING, Moments, Numbers
from jaxfourier._certify.sequential import BettingIntervals, SampleInfo
from jaxfourier._core import checks
from jaxfourier._core.estimates import Estimates
from jaxfourier._core.outputs import Outputs
from jaxfourier._core.randomness import Stream
from jaxfourier._estimate import looks, nets, normal
from jaxfourier._estimate.normal import NormalIntervals
from jaxfourier._estimate.sources import SharedSamples, Source
from jaxfourier._kernels import bits
from jaxfourier._kernels.distribution import Distribution
from jaxfourier._query.call import Call
from jaxfourier._query.oracle import Oracle
from jaxfourier._query.outputs import collect
from jaxfourier._query.queries import Powers
from jaxfourier._query.units import Units

_PILOT_SHARE = 1 / 32  # the largest share of the samples in a pilot
_LEAST_PILOT, _MOST_PILOT = 8, 256  # points; the upper limit is only for an f with no bound
_PILOT_BET_SHARE = 7 / 8  # of δ, for the best bet at the pilot's variance
_CENTRE_FROM = 4  # a pilot's mean is subtracted from f if it is so many standard errors from 0
_FIRST_LOOK = 2**12  # at most so many samples come before the first forecast of the cost
_LEAST_EPSILON = 4  # ε must be this many times the allowance for rounding and bias
# The rounding of a space's chances moves a mean by at most this times `Space.rounding_bias`. See
# "Product spaces" in docs/proofs.md.
_BIASES = 4
_RESCALE = 2.0**24  # the factor on the scale of an output whose sums have overflowed


class Means(NamedTuple):
    """Estimates in f's own scale, but without its offset. Arrays are float64[outputs, means]."""

    values: np.ndarray
    below: np.ndarray  # how far under its value the interval reaches
    above: np.ndarray
    standard_errors: np.ndarray
    missed: np.ndarray  # as in `NormalIntervals.missed`
    samples: np.ndarray
    # [outputs, means, means]: the mean product of two means' samples, if the source gives those.
    products: np.ndarray
    gap: float  # between two answers at a point, as the audit saw it

    def of(self, means: slice) -> "Means":
        """Only these means."""
        return Means._make([*(part[:, means] for part in self[:-1]), self.gap])


@contextlib.contextmanager
def estimating(call: Call, accuracy: Accuracy) -> Iterator["Run"]:
    """Open the oracle, and yield a `Run` on it."""
    # The subsets may come from a search with this same key, so use a stream that no search uses.
    # That includes the noise of a random f.
    stream = Stream.of(call.key).child("means")
    with call.open(accuracy.allowed_gap, stream=stream) as oracle:
        run = Run(oracle, accuracy, stream)
        if not accuracy.is_bounded:
            run.standardise()
        yield run


@dataclasses.dataclass
class Run:
    """One call of an estimator. A sample is in its output's units, raised to `accuracy.power`."""

    oracle: Oracle
    accuracy: Accuracy
    stream: Stream

    @property
    def powers(self) -> Powers:
        """The powers of the samples that are summed. With no bound, the third gives the skew."""
        return Powers(2 if self.accuracy.is_bounded else 3)

    @property
    def offsets(self) -> np.ndarray:
        return np.array([[output.units.offset] for output in self.oracle.outputs])

    @property
    def scales(self) -> np.ndarray:
        return np.array([[output.units.scale] for output in self.oracle.outputs])

    def distribution(self) -> Distribution | None:
        """What the points are drawn from.

        With no bound and a fixed count nothing is proved, so the points may be quasi-random.
        """
        space, count = self.oracle.space, self.accuracy.samples
        if (
            self.accuracy.is_bounded
            or space.product.is_signs
            or not nets.is_applicable(space.n, count)
        ):
            return space.distribution
        return space.distribution_with(nets.scrambled(self.stream.child("net"), space.n, count))

    def expected_counts(self) -> tuple[int, int]:
        """About the samples that a mean takes at a variance of 0, and at the largest variance."""
        if self.accuracy.samples:
            return self.accuracy.samples, self.accuracy.samples
        span = self.accuracy.span * self.accuracy.gain
        margin = min(max(float(self._epsilon.min()) / span, 1e-30), 1)
        least = math.ceil(math.log(1 / self._tail_delta) / margin)
        most = max(least, bounds.hoeffding_samples(2 * margin, self._tail_delta, 1))
        minimum = 0 if self.accuracy.is_bounded else normal.LEAST_SAMPLES
        return max(least, minimum), max(most, minimum)

    def chunk(self) -> float:
        """The samples in one chunk.

        A run may waste two chunks, on its pilot and on padding. A host function's queries are
        expensive, so its chunks are smaller.
        """
        least, most = self.expected_counts()
        return min(least / 2 if self.oracle.on_host else 2 * least, _PILOT_SHARE * most)

    def standardise(self) -> None:
        """With no bound to divide by, take each output's centre and scale from a few values."""
        wanted = _PILOT_SHARE * self.accuracy.samples or _MOST_PILOT
        count = bits.floor_pow2(np.clip(wanted, 2 * _LEAST_PILOT, _MOST_PILOT))
        points = self.oracle.space.draw(self.stream.child("pilot").generator(), count)
        tables = self.oracle.ask(points, min(count, self.oracle.sizing.chunk(count)))
        for output, values in zip(self.oracle.outputs, tables, strict=True):
            output.units = Units.around(values, np.float64 if self.oracle.on_host else np.float32)

    def pilot(self, source: SharedSamples) -> SampleInfo:
        """Subtract a large mean from a bounded f, and guess its variance, from one chunk.

        The last of the source's means must be that of f. A bet must be fixed before its samples are
        drawn, so these samples are not used again.
        """
        count = min(source.size, int(_PILOT_SHARE * self.expected_counts()[1]))
        if not self.accuracy.is_bounded or count < _LEAST_PILOT:
            return SampleInfo(guess_share=1 / 2)
        sums = source.sums(self.stream.child("pilot").key(), np.arange(source.means), count)
        _, mean, variance = Moments.from_sums(count, *sums[..., -1:])
        offsets = np.where(count * mean**2 > _CENTRE_FROM**2 * variance, mean * self.scales, 0)
        for output, (offset,) in zip(self.oracle.outputs, np.float32(offsets), strict=True):
            output.units = output.units._replace(offset=float(offset))
        if self.accuracy.samples:
            self.accuracy = dataclasses.replace(
                self.accuracy, samples=self.accuracy.samples - count
            )
        centre = self.offsets / self.scales
        guess = Moments(count, 0.0, variance + (mean - centre) ** 2)
        return SampleInfo(-1 - centre, 1 - centre, guess, _PILOT_BET_SHARE)

    def measure(
        self,
        source: Source,
        info: SampleInfo,
        *,
        least: int = 0,
        bias: float = 0.0,
        offset: Numbers = 0,
    ) -> Means:
        """Sample until every interval is within ε, and then audit.

        The first forecast comes after `least` samples, unless it is 0. `bias` bounds how far the
        samples' mean is from the quantity wanted. `offset` is what the statistic adds back to each
        factor of a product, which magnifies the audit's gap.
        """
        accuracy = self.accuracy
        bias += _BIASES * self.oracle.space.rounding_bias(max(accuracy.gain, 1))
        while True:
            intervals = self._intervals(info)
            count, totals = self._sample(source, intervals, least, bias)
            sums, products = np.split(totals, [self.powers.count])
            if np.isfinite(totals).all():
                break
            # The sums overflowed, since the pilot missed a rare and far larger value. Raise the
            # scale of those outputs, and start again.
            for output, own in zip(self.oracle.outputs, totals.swapaxes(0, 1), strict=True):
                scale = output.units.scale * (1 if np.isfinite(own).all() else _RESCALE)
                output.units = output.units._replace(scale=checks.scale("f's spread", scale))
        gap, unit = audit.gap(self.oracle, accuracy.delta, accuracy.verdict), self._unit
        # How far the gap that the audit saw could move a mean.
        by_gap = accuracy.power * gap * (self.scales + np.abs(offset)) ** (accuracy.power - 1)
        by_gap *= accuracy.gain
        radii = (intervals.radii(count, sums) + self._rounding(count, sums) + bias) * unit + by_gap
        errors = normal.standard_errors(count, sums) * unit
        counts = np.broadcast_to(count, errors.shape)
        (below, above), missed = radii, intervals.missed(count, sums)
        products = np.moveaxis(products / count * unit**2, 0, -1)
        return Means(sums[0] / count * unit, below, above, errors, missed, counts, products, gap)

    def reason(self, missed: np.ndarray) -> str:
        """Why an output is not certified. `missed` is its row of `Means.missed`."""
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
        """One output's result, from [4, means]: values, lower and upper bounds, standard errors."""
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
        """The result of a call that has an `Estimates` for each output."""
        each = zip(self.columns(means, least), means.missed, strict=True)
        return collect(self.oracle, (self.estimates(*one, names, title, at) for one in each))

    def columns(self, means: Means, least: float = -math.inf) -> np.ndarray:
        """[outputs, 4, means], for `estimates`. Values stay within ±bound^power, and ≥ `least`."""
        most, values = self.accuracy.bound**self.accuracy.power, means.values
        ends = np.clip(
            [values, values - means.below, values + means.above], max(least, -most), most
        )
        return np.stack([*ends, means.standard_errors], axis=1)

    @property
    def _unit(self) -> np.ndarray:
        """[outputs, 1]: the factor from a sample to f's own scale."""
        return self.scales**self.accuracy.power

    @property
    def _epsilon(self) -> np.ndarray:
        """[outputs, 1]: ε in the units of the samples."""
        return np.minimum(self.accuracy.epsilon, 1e30 * self._unit) / self._unit

    @property
    def _tail_delta(self) -> float:
        """δ for one side of one mean of one output."""
        return self.accuracy.delta / self.accuracy.tails / len(self.oracle.outputs)

    def _intervals(self, info: SampleInfo) -> BettingIntervals | NormalIntervals:
        if self.accuracy.is_bounded:
            return BettingIntervals.of(info, self._epsilon, self.accuracy.samples, self._tail_delta)
        return NormalIntervals(self._tail_delta, self.accuracy.delta, np.minimum(1 / self._unit, 1))

    def _rounding(self, count: np.ndarray, sums: np.ndarray) -> np.ndarray:
        """The allowance for float32 in each mean.

        The factors of a product are rounded at a size of about 1, however small the product is.
        """
        size = np.sqrt(sums[1] / count)
        return ROUNDING * np.maximum(size, size ** (1 / self.accuracy.power))

    def _sample(
        self, source: Source, intervals: BettingIntervals | NormalIntervals, least: int, bias: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each mean's count and sums, once its interval is within ε or `samples` are drawn."""

        def forecast(count: np.ndarray, totals: np.ndarray) -> np.ndarray:
            sums = totals[: self.powers.count]
            allowance = self._rounding(count, sums) + bias
            finest = _LEAST_EPSILON * float((allowance * self._unit).max(initial=0))
            if self.accuracy.epsilon < finest:
                raise ValueError(
                    f"epsilon={self.accuracy.epsilon:g} is lost in float32's rounding of f's "
                    f"values; use at least {1.1 * finest:.2g}"
                )
            return np.asarray(intervals.needed(count, sums, self._epsilon - allowance).max(axis=0))

        arguments = source, self.stream, self.oracle.ledger
        if self.accuracy.samples:
            return looks.sample(*arguments, self.accuracy.samples, None)
        return looks.sample(
            *arguments, least or min(self.expected_counts()[0], _FIRST_LOOK), forecast
        )
