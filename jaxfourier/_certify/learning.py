"""The test on fresh points that ends every learner. All of a learner's guarantee rests here."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from jaxfourier._certify import bounds, squared_error
from jaxfourier._certify.sample import Sample, is_boolean
from jaxfourier._certify.squared_error import Ceiling
from jaxfourier._certify.verdicts import CERTIFIED, checked
from jaxfourier._core import checks
from jaxfourier._core.outcome import Outcome, Stopped, Verdict
from jaxfourier._core.randomness import Stream
from jaxfourier._core.spectrum import Spectrum
from jaxfourier._kernels import bits, polynomial
from jaxfourier._kernels.polynomial import Polynomial
from jaxfourier._query.oracle import Oracle
from jaxfourier._query.repeats import Harmless
from jaxfourier._query.units import Units

MIN_BUDGET = 128  # room for a few examples and one batch of the test

_LEAST_BATCH, _LEAST_SCREEN = 256, 512  # fewer points would say little at any ε
_BATCH, _SCREEN, _LONGEST_TEST = 4, 16, 400  # sizes, as the errors expected at a rate of ε
_SIZE_STEP = 1.25  # a test is at most this much longer than it need be
_PLANNING_MARGIN = 0.2  # of the room under ε: a test may come out a little worse than its screen
_SLIVER = 0.1  # of ε: the share of the points that a real target's claim may cap
_HIDDEN_SLIVER = 1e-4  # a target that looks constant may keep all its variance on so few points
_LAST_MEASURE = 2048  # points, which give a rate to about a hundredth
_MOST_POINTS = 2**25  # of a test, whose values are all kept
_PATIENCE = 50_000  # queries in which f may yet show the rare values that its bound allows for
_LOOSE = (
    "It looks good, but bound is so large beside f's spread that a test would be too long; "
    "lower bound, leave it out, or raise any budget"
)
_CLEARLY = 1.15  # the ratio of squared errors from which one hypothesis beats another


# From a sample, the count of points that it stands for, and whether it is only a screen, to a bound
# on the error.
Claim = Callable[[Sample, int, bool], float]


def check_epsilon(epsilon: float) -> float:
    epsilon = checks.positive("epsilon, the error,", epsilon, 1)
    if epsilon < 1e-6:
        raise ValueError(f"epsilon={epsilon:g} is finer than the test resolves; use at least 1e-6")
    return epsilon


class Judged(NamedTuple):
    """A hypothesis, with its error and its share of variance unexplained."""

    spectrum: Spectrum
    error: float = math.nan
    standard_error: float = math.nan
    unexplained: float = math.nan

    @classmethod
    def on(cls, spectrum: Spectrum, sample: Sample, boolean: bool) -> "Judged":
        return cls(
            spectrum, sample.error(boolean), sample.standard_error(boolean), sample.unexplained
        )


class Validation:
    """Tests one hypothesis after another, with one chance δ of ever passing a bad one.

    `chunk` is the number of points that a JAX function is asked at once; by default a batch.
    """

    def __init__(
        self, oracle: Oracle, stream: Stream, epsilon: float, delta: float, chunk: int = 0
    ) -> None:
        self._oracle, self._stream = oracle, stream
        self.epsilon, self.delta, budget = epsilon, delta, oracle.ledger.budget
        wanted = min(max(_LEAST_BATCH, _BATCH / epsilon), budget / 32)
        self._batch = oracle.sizing.chunk(wanted)
        self.chunk = chunk or min(self._batch, _LEAST_BATCH)
        self.screen_size = self._whole(min(max(_LEAST_SCREEN, _SCREEN / epsilon), budget / 16))
        # What a learner must leave of its budget, for the last measure of its error.
        self.reserve = max(self.screen_size, self._whole(min(_LAST_MEASURE, budget / 16)))
        self._batches = self._tests = 0
        self._calibrated = False
        self._loose = False  # whether only `bound` keeps a good hypothesis from its test
        self._pool: list[tuple[int, np.ndarray]] = []  # batches to measure on, and f there
        self._passed = False
        self._best = Judged(Spectrum.from_dict({}, oracle.n, oracle.names))
        self.history: dict[int, float] = {}
        self.boolean, self.capped = True, 0.0
        # Whether a value of f that no point has shown can be ruled out.
        self.is_bounded = oracle.ledger.bound < math.inf or oracle.is_logical
        oracle.harmless = Harmless(of_spread=math.sqrt(epsilon) / 8)

    @property
    def best(self) -> Judged:
        """The hypothesis that passed, or else the best one seen."""
        return self._best

    @property
    def passed(self) -> bool:
        return self._passed

    def verdict(self, otherwise: Verdict) -> Verdict:
        """The verdict on `best`."""
        if self._passed:
            return checked(CERTIFIED, self._oracle.ledger)
        return (
            otherwise._replace(reason=f"{otherwise.reason}. {_LOOSE}") if self._loose else otherwise
        )

    def calibrate(self, values: np.ndarray | None) -> None:
        """Choose the oracle's units from f's first values, so that its scale and mean drop out.

        With None, f is left as it is.
        """
        # A bound over 1 says that f may take values which these few have not shown.
        larger = 1 < self._oracle.ledger.bound < math.inf and not self._oracle.is_logical
        self.boolean &= not larger and (values is None or is_boolean(values))
        if not self._calibrated:
            self._calibrated = True
            if self.boolean:
                self._oracle.units = Units()
            elif values is not None:
                self._oracle.calibrate(values)

    def adopt(self, measured: Judged) -> None:
        """Take a hypothesis as the best so far, untested."""
        self._best, self._passed = measured, False
        self.history[self._oracle.ledger.queries] = measured.error

    def examine(self, spectrum: Spectrum) -> bool:
        """Measure a hypothesis on a few points and, if it looks good enough, test it."""
        # A real target's error may lie on rare points, so no point once seen is forgotten.
        if self.boolean:
            self._pool.clear()
        h = self._polynomial(spectrum)
        screen = _join(self._measure(h), self._draw(h, self.screen_size))
        self._consider(spectrum, screen)
        return self.test(spectrum, screen)

    def test(self, spectrum: Spectrum, screen: Sample) -> bool:
        """Test a hypothesis on fresh points, as many as `screen` suggests that it needs."""
        # The k-th test gets δ/k(k+1). A hypothesis that is turned away untested costs nothing.
        delta, boolean = self.delta / ((self._tests + 1) * (self._tests + 2)), self.boolean
        plans = [
            (self._size(claim, screen, delta), claim)
            for claim in self._claims(spectrum, screen, delta)
        ]
        count, claim = min(plans, key=lambda plan: plan[0])
        looks_good = screen.error(boolean) <= self.epsilon / 4
        self._loose = count == math.inf and looks_good and self.is_bounded and not boolean
        if self._loose and self._oracle.ledger.queries >= _PATIENCE:
            raise Stopped(Outcome.UNTESTED, "the last hypothesis was not tested")
        if count > self._oracle.ledger.remaining or count == math.inf:
            return False

        self._tests += 1
        h = self._polynomial(spectrum)
        earlier, fresh = self._measure(h), self._draw(h, int(count))
        sample, seen = _join(fresh), _join(earlier, fresh)
        # The sample must not choose its own size, or the kind of error that it is tested for.
        complete = len(sample.f) == count and self.boolean == boolean
        proved = complete and claim(sample, int(count), False) <= self.epsilon
        if not (proved and seen.error(boolean) <= self.epsilon):
            self._consider(spectrum, seen)
            return False
        self.adopt(Judged.on(spectrum, seen, boolean))
        self.capped = 0.0 if self.is_bounded else squared_error.capped_share(int(count), delta)
        self._passed = True
        return True

    def _claims(self, spectrum: Spectrum, screen: Sample, delta: float) -> list[Claim]:
        """The ways in which this hypothesis's error could be bounded. One is chosen in advance."""
        spread, (offset, scale) = 2 * float(screen.f.var()) or 1.0, self._oracle.units
        if self.boolean:
            # `predict` may add the terms in another order, so near zero its sign may differ.
            doubt = min(len(spectrum), len(spectrum) / 32 + 1024) * 2**-23 * spectrum.l1_norm()
            return [lambda s, count, _: bounds.rate_upper_bound(s.wrong(doubt), count, delta)]
        if not self.is_bounded:
            return [lambda s, count, plan: squared_error.capped(s, count, delta, spread, 1 + plan)]
        values = self._oracle.units.terms(spectrum)[1]
        bound = (self._oracle.ledger.bound + abs(offset)) / scale

        def under(ceiling: Ceiling) -> Claim:
            return lambda s, count, _: squared_error.uncapped(s, count, delta, spread, ceiling)

        return [under(Ceiling.by_l1_norm(values, bound)), under(Ceiling.by_weight(values, bound))]

    def _size(self, claim: Claim, screen: Sample, delta: float) -> float:
        """The points for a test that is likely to pass, or infinity if none is worth its price."""
        epsilon, least = self.epsilon, _BATCH / self.epsilon
        if not (self.boolean or self.is_bounded):
            sliver = min(_SLIVER * epsilon, 1.0 if np.ptp(screen.f) else _HIDDEN_SLIVER)
            least = squared_error.capped_share(1, delta) / sliver
        # Past this, a better hypothesis is cheaper than a longer test.
        longest = max(self._oracle.ledger.queries / 2, _LONGEST_TEST / epsilon)
        if self.is_bounded and not self.boolean:
            # A loose bound makes a test long, however good the hypothesis.
            bound = self._oracle.ledger.bound / self._oracle.units.scale
            longest *= max(1.0, bound**2 / (float(screen.f.var()) or 1.0))
        margin = _PLANNING_MARGIN * max(0.0, epsilon - screen.error(self.boolean))
        count = self._whole(max(_LEAST_BATCH, least))
        while claim(screen, count, True) + margin > epsilon:
            count = self._whole(_SIZE_STEP * count)
            if count > min(longest, self._oracle.ledger.remaining, max(_MOST_POINTS, least)):
                return math.inf
        return count

    def choose(self, rivals: Sequence[Spectrum], count: int) -> None:
        """End with the best of these and of `best`, on `count` points if the budget allows."""
        ledger = self._oracle.ledger
        while len(self._pool) * self._batch < count and ledger.remaining >= self._batch:
            self._ask()
        earlier = [] if math.isnan(self._best.error) else [self._best.spectrum]
        judged = [
            Judged.on(spectrum, _join(self._measure(self._polynomial(spectrum))), self.boolean)
            for spectrum in [*rivals, *earlier]
            if self._pool
        ]
        if judged:
            # Signs alone are a noisy guide.
            self.adopt(min(judged, key=lambda each: each.error + each.unexplained))
        elif rivals:
            self.adopt(Judged(rivals[0]))

    def test_everywhere(self, spectrum: Spectrum, cube: Sample) -> None:
        """With f and the hypothesis known at every point, the error is known exactly."""
        self.adopt(Judged.on(spectrum, cube, self.boolean)._replace(standard_error=0.0))
        self.is_bounded = True
        self._passed = len(cube.f) == 2**self._oracle.n and self._best.error <= self.epsilon

    def _consider(self, spectrum: Spectrum, sample: Sample) -> None:
        """Adopt a hypothesis, unless the best so far clearly beats it on the same points."""
        if sample.unexplained > _CLEARLY * self._best.unexplained:
            rival = _join(self._measure(self._polynomial(self._best.spectrum)))
            if sample.squares.mean() > _CLEARLY * rival.squares.mean():
                spectrum, sample = self._best.spectrum, rival
        self.adopt(Judged.on(spectrum, sample, self.boolean))

    def _polynomial(self, spectrum: Spectrum) -> Polynomial:
        return polynomial.for_host(*self._oracle.units.terms(spectrum))

    def _predict(self, h: Polynomial, points: np.ndarray) -> np.ndarray:
        return self._oracle.agree(polynomial.on_host(h, points))

    def _points(self, batch: int) -> np.ndarray:
        return self._stream.child(batch).words(self._batch, bits.word_count(self._oracle.n))

    def _measure(self, h: Polynomial) -> list[Sample]:
        """The hypothesis on the pool, without queries."""
        return [Sample(f, self._predict(h, self._points(batch))) for batch, f in self._pool]

    def _draw(self, h: Polynomial, count: int) -> list[Sample]:
        """Add `count` fresh points to the pool, or fewer once the hypothesis has plainly failed."""
        batches: list[Sample] = []
        errors, hopeless = 0.0, 2 * self.epsilon * count + 8  # far more than could still pass
        while len(batches) * self._batch < count and errors <= hopeless:
            points, f = self._ask()
            batches.append(Sample(f, self._predict(h, points)))
            errors += min(1.0, batches[-1].error(self.boolean)) * self._batch
        return batches

    def _ask(self) -> tuple[np.ndarray, np.ndarray]:
        """Add a batch of fresh points to the pool. Returns them, and f there."""
        self._batches += 1
        points = self._points(self._batches)
        f = self._oracle.ask(points, self.chunk)
        self.boolean &= is_boolean(f)
        self._pool.append((self._batches, self._oracle.units.inward(f)))
        return points, self._pool[-1][1]

    def _whole(self, count: float) -> int:
        return self._batch * math.ceil(count / self._batch)


def _join(*groups: list[Sample]) -> Sample:
    batches = [batch for group in groups for batch in group]
    return Sample(*map(np.concatenate, zip(*batches, strict=True)))
