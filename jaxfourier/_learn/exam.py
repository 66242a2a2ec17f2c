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
from jaxfourier._oracle.oracle import Oracle, chunk_size
from jaxfourier._sampling import bounds
from jaxfourier._sampling.designs import Uniform

MIN_BUDGET = 128


class Sample(NamedTuple):
    """f and h at the same uniform points."""

    f: np.ndarray
    h: np.ndarray

    def wrong(self, doubt: float = 0.0) -> float:
        """The share of wrong signs, counting every h within `doubt` of zero as wrong."""
        return float(np.mean((self.f != np.where(self.h < 0, -1, 1)) | (np.abs(self.h) < doubt)))

    @property
    def squares(self) -> np.ndarray:
        """(f - h)², less what float32 cannot resolve."""
        return np.maximum(np.square(self.f - self.h) - 1e-12 * np.square(self.f), 0)

    @property
    def unexplained(self) -> float:
        residual, variance = float(self.squares.mean()), float(self.f.var())
        return residual / variance if variance else float(residual > 0)

    def error(self, boolean: bool) -> float:
        return self.wrong() if boolean else self.unexplained


def check_epsilon(epsilon: float) -> float:
    epsilon = checks.positive("epsilon, the error,", epsilon, 1)
    if epsilon < 1e-6:
        raise ValueError(f"epsilon={epsilon:g} is finer than the test resolves; use at least 1e-6")
    return epsilon


def is_boolean(values: np.ndarray) -> bool:
    return bool((np.abs(values) == 1).all())


def uniform_points(key: jax.Array, n: int, count: int) -> np.ndarray:
    return np.asarray(jax.random.bits(key, (count, bits.word_count(n)), np.uint32))


class Exam:
    """Tests one hypothesis after another, with one chance δ of ever passing a bad one."""

    def __init__(self, oracle: Oracle, key: jax.Array, epsilon: float, delta: float) -> None:
        self._oracle, self._key = oracle, key
        self.epsilon, self._delta = epsilon, delta
        self._batch = chunk_size(oracle.n, min(max(256, 4 / epsilon), oracle.budget / 32))
        self.screen_size = self._whole(min(max(512, 16 / epsilon), oracle.budget / 16))
        self._batches = self._tests = 0
        self._history: list[tuple[int, float]] = []
        self.boolean, self.passed = True, False
        self.spectrum = Spectrum.from_dict({}, oracle.n, oracle.names)
        self.error = self._unexplained = math.nan
        self._best = self.spectrum, math.nan, math.nan
        self._capped = 0.0

    def calibrate(self, values: np.ndarray) -> None:
        """Choose the oracle's units from some values of f, so that its scale and mean drop out."""
        self.boolean = is_boolean(values)
        if not self.boolean:
            self._oracle.calibrate(values)

    def record(self, spectrum: Spectrum, sample: Sample) -> None:
        """Adopt a hypothesis, with its values on points that it was not fitted to."""
        self.spectrum, self.error = spectrum, sample.error(self.boolean)
        self._unexplained = sample.unexplained
        self._history.append((self._oracle.queries, self.error))
        if not self._unexplained > 1.15 * self._best[2]:  # a smaller setback is sampling noise
            self._best = spectrum, self.error, self._unexplained

    def replace(self, spectrum: Spectrum) -> None:
        """Put a refit on more data in place of the best hypothesis, and keep its error."""
        self._best = spectrum, *self._best[1:]

    def examine(self, spectrum: Spectrum) -> bool:
        """Measure a hypothesis on a few points and, if it looks good enough, test it."""
        screen = self._sample(spectrum, self.screen_size)
        self.record(spectrum, screen)
        return self.test(screen)

    def test(self, screen: Sample) -> bool:
        """Test the recorded hypothesis, on as many points as `screen` suggests that it needs."""
        oracle = self._oracle
        # The k-th test gets δ/k(k+1). A hypothesis that is turned away untested costs nothing.
        delta = self._delta / ((self._tests + 1) * (self._tests + 2))
        limit = max(oracle.queries / 2, 400 / self.epsilon)
        count = self._whole(max(256, 4 / self.epsilon))
        if not self.boolean:
            # A target that looks constant may keep all its variance on a sliver, so look harder.
            sliver = self.epsilon / 10 if np.ptp(screen.f) else min(self.epsilon / 10, 1e-4)
            count = self._whole(math.log(3 / delta) / sliver)
        spread = 2 * float(screen.f.var()) or 1.0
        while self._upper_bound(screen, count, delta, spread, caution=1.0) > self.epsilon:
            count = self._whole(1.25 * count)
            if count > limit:
                return False
        if count > oracle.remaining:
            return False
        self._tests += 1
        boolean = self.boolean
        sample = self._sample(self.spectrum, count)
        self._history.pop()
        self.record(self.spectrum, sample)
        # The sample must not choose its own size, or the kind of error that it is tested for.
        complete = len(sample.f) == count and self.boolean == boolean
        self.passed = complete and self._upper_bound(sample, count, delta, spread) <= self.epsilon
        self._capped = math.log(3 / delta) / count if self.passed and not boolean else 0.0
        return self.passed

    def result(self, reason: str) -> Learned:
        """The hypothesis that passed, or else the best one seen."""
        latest = self.spectrum, self.error, self._unexplained
        spectrum, error, unexplained = latest if self.passed else self._best
        return Learned(
            spectrum,
            self.passed,
            self._oracle.queries,
            "" if self.passed else reason,
            max(0.0, 1 - unexplained),
            error=error,
            boolean=self.boolean,
            epsilon=self.epsilon,
            delta=self._delta,
            history=tuple(self._history),
            capped=self._capped,
        )

    def _upper_bound(
        self, sample: Sample, count: int, delta: float, spread: float, caution: float = 0.0
    ) -> float:
        """The bound on the error, if `count` points behave as the sample did.

        For planning, `caution` moves the sample's error a little towards ε.
        """
        margin = caution * 0.2 * max(0.0, self.epsilon - sample.error(self.boolean))
        if self.boolean:
            # `predict` adds the terms in another order, so near zero its sign may differ.
            terms = len(self.spectrum)
            doubt = min(terms, terms / 32 + 1024) * 2**-23 * self.spectrum.l1_norm()
            return bounds.rate_upper_bound(sample.wrong(doubt) + margin, count, delta)
        squares = sample.squares
        if not squares.any():
            return 0.0
        # With this second moment the bound rises with its ceiling, so the worst seen may serve.
        mean, ceiling = squares.mean(), squares.max() * (1 + caution)
        above = bounds.mean_upper_bound(mean, mean * ceiling, ceiling, count, delta / 3)
        half = len(sample.f) // 2
        gaps = np.square(sample.f[:half] - sample.f[half : 2 * half]) / 2  # their mean is Var f
        if not half:
            return math.inf
        below = -bounds.mean_upper_bound(
            -gaps.mean(), np.square(gaps).mean(), spread, count // 2, delta / 3
        )
        return above / below + margin if below > 0 else math.inf

    def _sample(self, spectrum: Spectrum, count: int) -> Sample:
        """Draw `count` fresh points, or fewer once the hypothesis has plainly failed."""
        oracle = self._oracle
        terms = oracle.terms(spectrum, 4096)
        batches: list[Sample] = []
        errors = 0.0
        while len(batches) * self._batch < count and errors <= 2 * self.epsilon * count + 8:
            key = jax.random.fold_in(self._key, self._batches)
            self._batches += 1
            design, _ = Uniform.of(key, oracle.n, self._batch, self._batch)
            both = oracle.fetch((oracle.values(design, 1, (self._batch,)), _predict(terms, design)))
            batches.append(Sample(*(array.astype(np.float64) for array in both)))
            self.boolean &= is_boolean(batches[-1].f)
            errors += min(1.0, batches[-1].error(self.boolean)) * self._batch
        return Sample(*map(np.concatenate, zip(*batches, strict=True)))

    def _whole(self, count: float) -> int:
        return self._batch * math.ceil(count / self._batch)


@jax.jit
def _predict(terms: Terms, design: Uniform) -> jax.Array:
    return terms.evaluate(design.points(jnp.int32(0))[0])
