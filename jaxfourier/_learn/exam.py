"""The test on fresh points that ends every learner. All of a learner's guarantee rests here."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxfourier._core import bits, checks
from jaxfourier._core.padded import Terms
from jaxfourier._core.spectrum import Spectrum
from jaxfourier._learn.learned import Learned
from jaxfourier._learn.sample import Sample, is_boolean
from jaxfourier._oracle.oracle import Oracle, chunk_size
from jaxfourier._sampling import bounds
from jaxfourier._sampling.designs import Uniform

MIN_BUDGET = 128


def check_epsilon(epsilon: float) -> float:
    epsilon = checks.positive("epsilon, the error,", epsilon, 1)
    if epsilon < 1e-6:
        raise ValueError(f"epsilon={epsilon:g} is finer than the test resolves; use at least 1e-6")
    return epsilon


def uniform_points(key: jax.Array, n: int, count: int) -> np.ndarray:
    return np.asarray(jax.random.bits(key, (count, bits.word_count(n)), np.uint32))


class Graded(NamedTuple):
    spectrum: Spectrum
    error: float
    unexplained: float


class Exam:
    """Tests one hypothesis after another, with one chance δ of ever passing a bad one."""

    def __init__(self, oracle: Oracle, key: jax.Array, epsilon: float, delta: float) -> None:
        self._oracle, self._key = oracle, key
        self.epsilon, self._delta = epsilon, delta
        self._batch = chunk_size(oracle.n, min(max(256, 4 / epsilon), oracle.budget / 32))
        self.screen_size = self._whole(min(max(512, 16 / epsilon), oracle.budget / 16))
        self._batches = self._tests = 0
        self._pool: list[tuple[Uniform, np.ndarray]] = []  # points to measure on, and f there
        self._history: dict[int, float] = {}
        self._capped = 0.0
        self.boolean, self.passed = True, False
        self.best = Graded(Spectrum.from_dict({}, oracle.n, oracle.names), math.nan, math.nan)

    def calibrate(self, values: np.ndarray) -> None:
        """Choose the oracle's units from some values of f, so that its scale and mean drop out."""
        self.boolean = is_boolean(values)
        if not self.boolean:
            self._oracle.calibrate(values)

    def adopt(self, graded: Graded) -> None:
        """Take a hypothesis that was measured elsewhere as the best so far."""
        self.best = graded
        self._history[self._oracle.queries] = graded.error

    def examine(self, spectrum: Spectrum) -> bool:
        """Measure a hypothesis on a few points and, if it looks good enough, test it."""
        # A real target's error may lie on rare points, so no point once seen is forgotten.
        if self.boolean:
            self._pool.clear()
        screen = self._join(self._measure(spectrum), self._draw(spectrum, self.screen_size))
        self._consider(spectrum, screen)
        return self.test(spectrum, screen)

    def test(self, spectrum: Spectrum, screen: Sample) -> bool:
        """Test a hypothesis on fresh points, as many as `screen` suggests that it needs."""
        # The k-th test gets δ/k(k+1). A hypothesis that is turned away untested costs nothing.
        delta, boolean = self._delta / ((self._tests + 1) * (self._tests + 2)), self.boolean
        spread = 2 * float(screen.f.var()) or 1.0
        # `predict` adds the terms in another order, so near zero its sign may differ.
        doubt = min(len(spectrum), len(spectrum) / 32 + 1024) * 2**-23 * spectrum.l1_norm()

        def upper_bound(sample: Sample, count: int, planning: bool) -> float:
            # A plan allows for a test that comes out a little worse than the screen did.
            margin = planning * 0.2 * max(0.0, self.epsilon - sample.error(boolean))
            if boolean:
                return bounds.rate_upper_bound(sample.wrong(doubt) + margin, count, delta)
            return _unexplained_upper_bound(sample, count, delta, spread, 1 + planning) + margin

        # A target that looks constant may keep all its variance on a sliver, so look harder.
        sliver = self.epsilon / 10 if np.ptp(screen.f) else min(self.epsilon / 10, 1e-4)
        count = self._whole(
            max(256, (4 / self.epsilon) if boolean else math.log(3 / delta) / sliver)
        )
        while upper_bound(screen, count, planning=True) > self.epsilon:
            count = self._whole(1.25 * count)
            if count > max(self._oracle.queries / 2, 400 / self.epsilon):
                return False
        if count > self._oracle.remaining:
            return False

        self._tests += 1
        earlier, fresh = self._measure(spectrum), self._draw(spectrum, count)
        sample, seen = self._join(fresh), self._join(earlier, fresh)
        # The sample must not choose its own size, or the kind of error that it is tested for.
        complete = len(sample.f) == count and self.boolean == boolean
        proved = complete and upper_bound(sample, count, planning=False) <= self.epsilon
        self.passed = bool(proved and seen.error(boolean) <= self.epsilon)
        self._capped = math.log(3 / delta) / count if self.passed and not boolean else 0.0
        self._consider(spectrum, seen)
        return self.passed

    def result(self, reason: str) -> Learned:
        """The hypothesis that passed, or else the best one seen."""
        return Learned(
            self.best.spectrum,
            self.passed,
            self._oracle.queries,
            "" if self.passed else reason,
            float(np.maximum(1 - self.best.unexplained, 0)),
            error=self.best.error,
            boolean=self.boolean,
            epsilon=self.epsilon,
            delta=self._delta,
            history=tuple(self._history.items()),
            capped=self._capped,
        )

    def _consider(self, spectrum: Spectrum, sample: Sample) -> None:
        """Adopt a hypothesis, unless the best so far clearly beats it on the same points."""
        rival, rival_sample = self.best.spectrum, sample
        if not self.passed and sample.unexplained > 1.15 * self.best.unexplained:
            rival_sample = self._join(self._measure(rival))
        if sample.squares.mean() > 1.15 * rival_sample.squares.mean():
            spectrum, sample = rival, rival_sample
        self.adopt(Graded(spectrum, sample.error(self.boolean), sample.unexplained))

    def _measure(self, spectrum: Spectrum) -> list[Sample]:
        """The hypothesis on the pool, without queries."""
        terms = self._oracle.terms(spectrum, 4096)
        return [Sample(f, np.asarray(_predict(terms, design), float)) for design, f in self._pool]

    def _draw(self, spectrum: Spectrum, count: int) -> list[Sample]:
        """Add `count` fresh points to the pool, or fewer once the hypothesis has plainly failed."""
        oracle, terms = self._oracle, self._oracle.terms(spectrum, 4096)
        batches: list[Sample] = []
        errors = 0.0
        while len(batches) * self._batch < count and errors <= 2 * self.epsilon * count + 8:
            key = jax.random.fold_in(self._key, self._batches)
            self._batches += 1
            design, _ = Uniform.of(key, oracle.n, self._batch, self._batch)
            both = oracle.fetch((oracle.values(design, 1, (self._batch,)), _predict(terms, design)))
            batches.append(Sample(*(array.astype(np.float64) for array in both)))
            self._pool.append((design, batches[-1].f))
            self.boolean &= is_boolean(batches[-1].f)
            errors += min(1.0, batches[-1].error(self.boolean)) * self._batch
        return batches

    @staticmethod
    def _join(*groups: list[Sample]) -> Sample:
        batches = [batch for group in groups for batch in group]
        return Sample(*map(np.concatenate, zip(*batches, strict=True)))

    def _whole(self, count: float) -> int:
        return self._batch * math.ceil(count / self._batch)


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


@jax.jit
def _predict(terms: Terms, design: Uniform) -> jax.Array:
    return terms.evaluate(design.points(jnp.int32(0))[0])
