"""The test on fresh points that ends every learner. All of a learner's guarantee rests here."""

import math
from typing import NamedTuple

import numpy as np

from jaxfourier._certify import bounds
from jaxfourier._certify.sample import Sample, is_boolean
from jaxfourier._certify.verdicts import CERTIFIED
from jaxfourier._core import checks
from jaxfourier._core.outcome import Verdict
from jaxfourier._core.randomness import Stream
from jaxfourier._core.spectrum import Spectrum
from jaxfourier._kernels import bits, polynomial
from jaxfourier._kernels.polynomial import Polynomial
from jaxfourier._query.oracle import Oracle

MIN_BUDGET = 128  # room for a few examples and one batch of the test

_LEAST_BATCH, _LEAST_SCREEN = 256, 512  # fewer points would say little at any ε
_BATCH, _SCREEN, _LONGEST_TEST = 4, 16, 400  # sizes, as the errors expected at a rate of ε
_SIZE_STEP = 1.25  # a test is at most this much longer than it need be
_PLANNING_MARGIN = 0.2  # of the room under ε: a test may come out a little worse than its screen
_SLIVER = 0.1  # of ε: the share of the points that a real target's claim may cap
_HIDDEN_SLIVER = 1e-4  # a target that looks constant may keep all its variance on so few points
_CLEARLY = 1.15  # the ratio of squared errors from which one hypothesis beats another


def check_epsilon(epsilon: float) -> float:
    epsilon = checks.positive("epsilon, the error,", epsilon, 1)
    if epsilon < 1e-6:
        raise ValueError(f"epsilon={epsilon:g} is finer than the test resolves; use at least 1e-6")
    return epsilon


class Measured(NamedTuple):
    """A hypothesis, with its error and its share of variance unexplained."""

    spectrum: Spectrum
    error: float
    unexplained: float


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
        self._batches = self._tests = 0
        self._pool: list[tuple[int, np.ndarray]] = []  # batches to measure on, and f there
        self._passed = False
        self._best = Measured(Spectrum.from_dict({}, oracle.n, oracle.names), math.nan, math.nan)
        self.history: dict[int, float] = {}
        self.boolean, self.capped = True, 0.0

    @property
    def best(self) -> Measured:
        """The hypothesis that passed, or else the best one seen."""
        return self._best

    def verdict(self, otherwise: Verdict) -> Verdict:
        """The verdict on `best`."""
        return CERTIFIED if self._passed else otherwise

    def calibrate(self, values: np.ndarray) -> None:
        """Choose the oracle's units from some values of f, so that its scale and mean drop out."""
        self.boolean = is_boolean(values)
        if not self.boolean:
            self._oracle.calibrate(values)

    def adopt(self, measured: Measured, *, record: bool = True) -> None:
        """Take a hypothesis as the best so far, untested."""
        self._best, self._passed = measured, False
        if record:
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
        ledger, spread = self._oracle.ledger, 2 * float(screen.f.var()) or 1.0
        # `predict` may add the terms in another order, so near zero its sign may differ.
        doubt = min(len(spectrum), len(spectrum) / 32 + 1024) * 2**-23 * spectrum.l1_norm()

        def upper_bound(sample: Sample, count: int, planning: bool) -> float:
            margin = planning * _PLANNING_MARGIN * max(0.0, self.epsilon - sample.error(boolean))
            if boolean:
                return bounds.rate_upper_bound(sample.wrong(doubt) + margin, count, delta)
            return _unexplained_upper_bound(sample, count, delta, spread, 1 + planning) + margin

        sliver = min(_SLIVER * self.epsilon, 1.0 if np.ptp(screen.f) else _HIDDEN_SLIVER)
        least = _BATCH / self.epsilon if boolean else math.log(3 / delta) / sliver
        count = self._whole(max(_LEAST_BATCH, least))
        while upper_bound(screen, count, planning=True) > self.epsilon:
            count = self._whole(_SIZE_STEP * count)
            # Past this, a better hypothesis is cheaper than a longer test.
            if count > max(ledger.queries / 2, _LONGEST_TEST / self.epsilon):
                return False
        if count > ledger.remaining:
            return False

        self._tests += 1
        h = self._polynomial(spectrum)
        earlier, fresh = self._measure(h), self._draw(h, count)
        sample, seen = _join(fresh), _join(earlier, fresh)
        # The sample must not choose its own size, or the kind of error that it is tested for.
        complete = len(sample.f) == count and self.boolean == boolean
        proved = complete and upper_bound(sample, count, planning=False) <= self.epsilon
        if not (proved and seen.error(boolean) <= self.epsilon):
            self._consider(spectrum, seen)
            return False
        self.adopt(Measured(spectrum, seen.error(boolean), seen.unexplained))
        self._passed, self.capped = True, 0.0 if boolean else math.log(3 / delta) / count
        return True

    def test_everywhere(self, spectrum: Spectrum, cube: Sample) -> None:
        """With f and the hypothesis known at every point, the error is known exactly."""
        self.adopt(Measured(spectrum, cube.error(self.boolean), cube.unexplained))
        self._passed = len(cube.f) == 2**self._oracle.n and self._best.error <= self.epsilon

    def _consider(self, spectrum: Spectrum, sample: Sample) -> None:
        """Adopt a hypothesis, unless the best so far clearly beats it on the same points."""
        if sample.unexplained > _CLEARLY * self._best.unexplained:
            rival = _join(self._measure(self._polynomial(self._best.spectrum)))
            if sample.squares.mean() > _CLEARLY * rival.squares.mean():
                spectrum, sample = self._best.spectrum, rival
        self.adopt(Measured(spectrum, sample.error(self.boolean), sample.unexplained))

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
            self._batches += 1
            points = self._points(self._batches)
            f = self._oracle.units.inward(self._oracle.ask(points, self.chunk))
            batches.append(Sample(f, self._predict(h, points)))
            self._pool.append((self._batches, f))
            self.boolean &= is_boolean(f)
            errors += min(1.0, batches[-1].error(self.boolean)) * self._batch
        return batches

    def _whole(self, count: float) -> int:
        return self._batch * math.ceil(count / self._batch)


def _join(*groups: list[Sample]) -> Sample:
    batches = [batch for group in groups for batch in group]
    return Sample(*map(np.concatenate, zip(*batches, strict=True)))


def _unexplained_upper_bound(
    sample: Sample, count: int, delta: float, spread: float, headroom: float
) -> float:
    """Bound the capped share of variance unexplained, if `count` points behave as `sample` did."""
    squares, half = sample.squares, len(sample.f) // 2
    if not squares.any():
        return 0.0
    # With this second moment the bound rises with its ceiling, so the worst seen may serve.
    mean, ceiling = squares.mean(), headroom * squares.max()
    above = bounds.mean_upper_bound(mean, mean * ceiling, ceiling, count, delta / 3)
    gaps = np.square(sample.f[:half] - sample.f[half : 2 * half]) / 2  # their mean is Var f
    moments = -gaps.mean(), np.square(gaps).mean()
    below = -bounds.mean_upper_bound(*moments, spread, count // 2, delta / 3)
    return above / below if below > 0 else math.inf
