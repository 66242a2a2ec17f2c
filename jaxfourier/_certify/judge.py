"""The test of one output's hypotheses. All of a learner's guarantee rests here."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from jaxfourier._certify import bounds, squared_error
from jaxfourier._certify.batches import ERRORS_IN_BATCH, LEAST_BATCH, Batches
from jaxfourier._certify.sample import Sample, is_boolean
from jaxfourier._certify.squared_error import Ceiling
from jaxfourier._core.outcome import Outcome, Verdict
from jaxfourier._core.spectrum import Spectrum
from jaxfourier._host import repeats
from jaxfourier._kernels import polynomial
from jaxfourier._query.oracle import Oracle
from jaxfourier._query.units import Units

_LONGEST_TEST = 400  # over ε, in points; past that, a better hypothesis is cheaper
_SIZE_STEP = 1.25  # a test is at most this much longer than it need be
_PLANNING_MARGIN = 0.2  # of the room under ε: a test may come out a little worse than its screen
_SLIVER = 0.1  # of ε: the share of the points that a real target's claim may cap
_HIDDEN_SLIVER = 1e-4  # a target that looks constant may keep all its variance on so few points
_MOST_POINTS = 2**25  # of a test, over all outputs; their values are all kept
_PATIENCE = 50_000  # queries in which f may yet show the rare values that its bound allows for
_LOOSE = (
    "It looks good, but bound is so large beside f's spread that a test would be too long; "
    "lower bound, leave it out, or raise any budget"
)
_CLEARLY = 1.15  # the ratio of squared errors from which one hypothesis beats another


# From a sample, the count of points that it stands for, and whether it is only a screen, to a bound
# on the error.
Claim = Callable[[Sample, int, bool], float]
_Hypothesis = tuple[polynomial.ForHost, float]  # its other terms, and its constant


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


class Judge:
    """Tests one hypothesis after another, with one chance δ of ever passing a bad one."""

    def __init__(
        self, oracle: Oracle, output: int, batches: Batches, epsilon: float, delta: float
    ) -> None:
        self._oracle, self._index, self._batches = oracle, output, batches
        self._output, self.epsilon, self._delta = oracle.outputs[output], epsilon, delta
        self.used = self._tests = 0  # batches of this sitting, and tests in all
        self._loose = False  # whether only `bound` keeps a good hypothesis from its test
        self._pool: list[tuple[int, Sample]] = []  # batches to measure on, and f there
        self._passed = self._varies = False  # whether f has shown two values, when calibrating
        self.doubted: float | None = None  # the share of answers that the audit must yet rule out
        self.stopped: Verdict | None = None  # the audit's verdict, or why no hypothesis can pass
        self._best = Judged(self._output.nothing)
        # Of samples. Signs, and a random target's error, are in f's own scale.
        self.units = Units() if oracle.is_random else self._output.units
        self.history: dict[int, float] = {}
        self.boolean, self.capped = not oracle.is_random, 0.0
        # Whether a value of f that no point has shown can be ruled out.
        self.is_bounded = oracle.ledger.bound < math.inf or oracle.is_logical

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
            return self.stopped or otherwise
        otherwise = self.stopped or otherwise
        return (
            otherwise._replace(reason=f"{otherwise.reason}. {_LOOSE}") if self._loose else otherwise
        )

    def calibrate(self, values: np.ndarray | None, is_first: bool) -> None:
        """Note whether these values of f are all ±1. The first ones also set the output's units."""
        if self._passed:  # its claim stays the one that was tested, whatever other outputs ask
            return
        # A bound over 1 says that f may take values which these few have not shown.
        larger = 1 < self._oracle.ledger.bound < math.inf and not self._oracle.is_logical
        self.boolean &= not larger and (values is None or is_boolean(values))
        self._varies |= values is not None and bool(np.ptp(values))
        if is_first:
            if self.boolean:
                # If they are all one sign, all that varies may be too small for float32 beside it.
                centre = 0.0 if values is None or np.ptp(values) else float(values[0])
                self._output.units = Units(centre)
            elif values is not None:
                exact = np.float64 if self._oracle.on_host else np.float32
                self._output.units = Units.standardising(values, exact)
            self.units = Units() if self.boolean or self._oracle.is_random else self._output.units

    def adopt(self, measured: Judged) -> None:
        """Take a hypothesis as the best so far, untested."""
        self._best, self._passed = measured, False
        self.history[self._oracle.ledger.queries] = measured.error

    def examine(self, spectrum: Spectrum, points: int) -> None:
        """Measure a hypothesis on a few points and, if it looks good enough, test it."""
        # A real target's error may lie on rare points, so no point once seen is forgotten.
        if self.boolean:
            self._pool.clear()
        h = self._polynomial(spectrum)
        screen = _join(self._measure(h), self._draw(h, points))
        self._consider(spectrum, screen)
        self.test(spectrum, screen)

    def test(self, spectrum: Spectrum, screen: Sample) -> None:
        """Test a hypothesis on fresh points, as many as `screen` suggests that it needs."""
        # The k-th test gets δ/k(k+1). A hypothesis that is turned away untested costs nothing.
        delta, boolean = self._delta / ((self._tests + 1) * (self._tests + 2)), self.boolean
        plans = [
            (self._size(claim, screen, delta), claim)
            for claim in self._claims(spectrum, screen, delta)
        ]
        count, claim = min(plans, key=lambda plan: plan[0])
        # Once one has looked good, a later one of higher degree may only have more noise.
        looks_good = self._loose or screen.error(boolean) <= self.epsilon / 4
        self._loose = count == math.inf and looks_good and self.is_bounded and not boolean
        if self._loose and self._asked >= _PATIENCE:
            self.stopped = Verdict(Outcome.UNTESTED, "the last hypothesis was not tested")
        if count > self._room or count == math.inf:
            return

        self._tests += 1
        h = self._polynomial(spectrum)
        earlier, fresh = self._measure(h), self._draw(h, int(count))
        sample, seen = _join(fresh), _join(earlier, fresh)
        # The sample must not choose its own size, or the kind of error that it is tested for.
        complete = len(sample.f) == count and self.boolean == boolean
        proved = complete and claim(sample, int(count), False) <= self.epsilon
        if not (proved and seen.error(boolean) <= self.epsilon):
            self._consider(spectrum, seen)
            return
        self.adopt(Judged.on(spectrum, seen, boolean))
        self.capped = 0.0 if self.is_bounded else squared_error.capped_share(int(count), delta)
        # The audit need see no more than the test could.
        self._pass(seen, repeats.share_for(int(count), self._delta))

    @property
    def _room(self) -> float:
        """The points that the budget would still buy, if no other output asked for any."""
        return self._batches.remaining / self._batches.repeats - self.used * self._batches.size

    @property
    def _asked(self) -> int:
        return self._batches.asked + self.used * self._batches.queries

    def _claims(self, spectrum: Spectrum, screen: Sample, delta: float) -> list[Claim]:
        """The ways in which this hypothesis's error could be bounded. One is chosen in advance."""
        spread, (offset, scale) = 2 * float(screen.f.var()) or 1.0, self.units
        if self.boolean:
            # `predict` may add the terms in another order, so near zero its sign may differ.
            doubt = min(len(spectrum), len(spectrum) / 32 + 1024) * 2**-23 * spectrum.l1_norm()
            return [
                lambda s, count, _: float(bounds.rate_upper_bound(s.wrong(doubt), count, delta))
            ]
        if not self.is_bounded:
            return [lambda s, count, plan: squared_error.capped(s, count, delta, spread, 1 + plan)]
        values = self.units.terms(spectrum)[1]
        bound = (self._oracle.ledger.bound + abs(offset)) / scale

        def under(ceiling: Ceiling) -> Claim:
            if self._oracle.is_random:
                return lambda s, count, plan: squared_error.of_mean(s, count, delta, ceiling, plan)
            return lambda s, count, _: squared_error.uncapped(s, count, delta, spread, ceiling)

        return [under(Ceiling.by_l1_norm(values, bound)), under(Ceiling.by_weight(values, bound))]

    def _size(self, claim: Claim, screen: Sample, delta: float) -> float:
        """The points for a test that is likely to pass, or infinity if none is worth its price."""
        epsilon, whole = self.epsilon, self._batches.whole
        least = 0.0 if self._oracle.is_random else ERRORS_IN_BATCH / epsilon
        if not (self.boolean or self.is_bounded):
            sliver = min(_SLIVER * epsilon, 1.0 if np.ptp(screen.f) else _HIDDEN_SLIVER)
            least = squared_error.capped_share(1, delta) / sliver
        # Past this, a better hypothesis is cheaper than a longer test.
        longest = max(self._asked / 2, _LONGEST_TEST / epsilon)
        if self.is_bounded and not self.boolean:
            # A loose bound makes a test long, however good the hypothesis.
            bound = self._oracle.ledger.bound / self.units.scale
            unit = 1.0 if self._oracle.is_random else float(screen.f.var()) or 1.0
            longest *= max(1.0, bound**2 / unit)
        if self._oracle.is_random and screen.error(False) <= epsilon / 2:
            longest = math.inf  # the noise sets the length, and no hypothesis would shorten it
        margin = _PLANNING_MARGIN * max(0.0, epsilon - max(screen.error(self.boolean), 0))
        count = whole(max(LEAST_BATCH, least))
        most = max(_MOST_POINTS / len(self._oracle.outputs) / self._batches.repeats, least)
        while claim(screen, count, True) + margin > epsilon:
            count = whole(_SIZE_STEP * count)
            if count > min(longest, self._room, most):
                return math.inf
        return count

    def choose(self, rivals: Sequence[Spectrum], count: int) -> None:
        """End with the best of these and of `best`, on `count` points if the budget allows."""
        size = self._batches.size
        while len(self._pool) * size < count and self._room >= size:
            self._ask()
        earlier = [] if math.isnan(self._best.error) else [self._best.spectrum]
        judged = [
            self._judged(spectrum, _join(self._measure(self._polynomial(spectrum))))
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
        if len(cube.f) == 2**self._oracle.n and self._best.error <= self.epsilon:
            self._pass(cube, math.ulp(1))

    def _pass(self, seen: Sample, least_share: float) -> None:
        """So few answers, however wrong within f's range, add at most ε/4 to the error."""
        relative = 1.0 if self.boolean else float(seen.f.var() / (np.ptp(seen.f) or 1) ** 2)
        self._pool.clear()
        self._passed, self.doubted = True, max(self.epsilon / 4 * relative, least_share)

    def _consider(self, spectrum: Spectrum, sample: Sample) -> None:
        """Adopt a hypothesis, unless the best so far clearly beats it on the same points."""
        if sample.unexplained > _CLEARLY * self._best.unexplained:
            rival = _join(self._measure(self._polynomial(self._best.spectrum)))
            theirs = rival.squares.mean()  # which a random target's noise can take below zero
            if sample.squares.mean() > theirs + (_CLEARLY - 1) * abs(theirs):
                spectrum, sample = self._best.spectrum, rival
        self.adopt(self._judged(spectrum, sample))

    def _judged(self, spectrum: Spectrum, sample: Sample) -> Judged:
        """Points that have missed all of f's variance cannot show that any of it is explained."""
        if self._varies and not self.boolean and not np.ptp(sample.f):
            return Judged(spectrum, 1.0, 1.0, 1.0)
        return Judged.on(spectrum, sample, self.boolean)

    def _polynomial(self, spectrum: Spectrum) -> _Hypothesis:
        """As in `predict`, the constant is added in float64."""
        words, values = self.units.terms(spectrum)
        return polynomial.for_host(words[1:], values[1:]), values[0]

    def _beside(self, h: _Hypothesis, number: int, answers: Sample) -> Sample:
        predictions = polynomial.on_host(h[0], self._batches.points(number)) + h[1]
        return answers._replace(h=self._oracle.wait(predictions))

    def _measure(self, h: _Hypothesis) -> list[Sample]:
        """The hypothesis on the pool, without queries."""
        return [self._beside(h, *batch) for batch in self._pool]

    def _draw(self, h: _Hypothesis, count: int) -> list[Sample]:
        """Add `count` fresh points to the pool, or fewer once the hypothesis has plainly failed."""
        batches, size = list[Sample](), self._batches.size
        unit = self._oracle.ledger.bound**2 if self._oracle.is_random else 1.0
        # Far more than could still pass.
        errors, hopeless = 0.0, 2 * self.epsilon * count + 8 * unit
        while len(batches) * size < count and errors <= hopeless:
            batches.append(self._beside(h, *self._ask()))
            errors += min(unit, batches[-1].error(self.boolean)) * size
        return batches

    def _ask(self) -> tuple[int, Sample]:
        """Add the sitting's next batch to the pool."""
        number, values = self._batches.answers(self.used)
        self.used += 1
        self.boolean &= is_boolean(values[self._index])
        self._pool.append((number, Sample.of(self.units.inward(values[self._index]))))
        return self._pool[-1]


def _join(*groups: list[Sample]) -> Sample:
    f, h, noise = zip(*(batch for group in groups for batch in group), strict=True)
    noises = None if noise[0] is None else np.concatenate(noise)
    return Sample(np.concatenate(f), np.concatenate(h), noises)
