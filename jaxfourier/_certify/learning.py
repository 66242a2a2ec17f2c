"""The test on fresh points that ends every learner, for all the outputs of its target."""

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from jax.sharding import Mesh

from jaxfourier._adapters.targets import Function, is_random
from jaxfourier._certify import audit
from jaxfourier._certify.batches import Batches
from jaxfourier._certify.judge import Judge
from jaxfourier._certify.sample import Sample
from jaxfourier._core import checks
from jaxfourier._core.outcome import Stopped
from jaxfourier._core.product import Product
from jaxfourier._core.randomness import Key, Stream
from jaxfourier._core.spectrum import Spectrum
from jaxfourier._host.repeats import AllowedGap
from jaxfourier._query.call import Call
from jaxfourier._query.oracle import Oracle

MIN_BUDGET = 128  # room for a few examples and one batch of the test

_FINEST = 1e-6  # the least ε; the test's allowances for float32 are of this size
_LEAST_SCREEN, _SCREEN = 512, 16  # points, and the errors expected among them at a rate of ε
_LAST_MEASURE = 2048  # points, which give a rate to about a hundredth


def call(
    f: Function,
    n: int | Product,
    key: Key,
    delta: float,
    bound: float | None,
    mesh: Mesh | None,
    progress: bool,
) -> Call:
    """A random target's bound is 1 by default, since unbounded noise could hide any error."""
    bound = 1.0 if bound is None and is_random(f) else bound
    return Call.of(f, n, key, delta, bound, mesh, progress, needs_bound=is_random(f))


def check_epsilon(epsilon: float, call: Call) -> float:
    """ε is a share, or for a random target a squared error in f's own scale."""
    unit = call.bound**2 if is_random(call.f) else 1.0
    epsilon = checks.positive("epsilon, the error,", epsilon, max(1.0, unit))
    if epsilon < _FINEST * unit:
        raise ValueError(
            f"epsilon={epsilon:g} is finer than the test resolves; use at least {_FINEST * unit:g}"
        )
    return epsilon


def allowed_gap(epsilon: float) -> AllowedGap:
    """The gap between two answers at one point that is too small to matter at this ε."""
    return AllowedGap(relative_rms=math.sqrt(epsilon) / 4)


class Validation:
    """A `Judge` for each output, with one chance δ that any of them ever passes a bad hypothesis.

    Mappings here are by output. `chunk` is the number of points that a JAX function is asked at
    once; by default a batch.
    """

    def __init__(
        self, oracle: Oracle, stream: Stream, epsilon: float, delta: float, chunk: int = 0
    ) -> None:
        self._oracle, self.epsilon, self.delta = oracle, epsilon, delta
        self._rate = epsilon / oracle.ledger.bound**2 if oracle.is_random else epsilon
        self._batches = Batches(oracle, stream, self._rate, chunk)
        self.chunk, self._calibrated = self._batches.chunk, False
        self.judges = [
            Judge(oracle, j, self._batches, epsilon, delta / len(oracle.outputs))
            for j in range(len(oracle.outputs))
        ]
        self.shares = [epsilon] * len(self.judges)  # ε over the variance of each output's answers

    def __getitem__(self, output: int) -> Judge:
        return self.judges[output]

    @property
    def open(self) -> list[int]:
        """The outputs that still want a better hypothesis."""
        return [j for j, judge in enumerate(self.judges) if not (judge.passed or judge.stopped)]

    @property
    def screen_size(self) -> int:
        """The points on which a hypothesis is first measured."""
        share = min(self.shares)
        return self._within_budget(max(_LEAST_SCREEN, _SCREEN / share))

    @property
    def reserve(self) -> int:
        """The queries that a learner must leave, for the last measure of its error."""
        return self._batches.repeats * max(self.screen_size, self._within_budget(_LAST_MEASURE))

    def calibrate(self, values: np.ndarray | None) -> None:
        """Choose each output's units from its first values, so that its scale and mean drop out.

        With None, f is left as it is.
        """
        is_first, self._calibrated = not self._calibrated, True
        for j, judge in enumerate(self.judges):
            if not judge.passed:  # its claim stays the one that was tested
                judge.pool.calibrate(None if values is None else values[j], is_first)
        if is_first and values is not None and self._oracle.is_random:
            variances = np.maximum(values.var(axis=1), 2 * self.epsilon)
            self.shares = (self.epsilon / variances).tolist()
            # With more answers at a point, the bound on f sets the test's length, not their noise.
            self._batches.repeat(1.2 * variances.max() * math.sqrt(self._rate) / self.epsilon)

    def examine(self, spectra: Mapping[int, Spectrum]) -> None:
        """Measure hypotheses on a few points, and test those that look good enough."""
        with self._sitting():
            for j, spectrum in spectra.items():
                self[j].examine(spectrum, self.screen_size)

    def test(self, screened: Mapping[int, tuple[Spectrum, Sample]]) -> None:
        """Test hypotheses that have been measured on other points."""
        with self._sitting():
            for j, (spectrum, screen) in screened.items():
                self[j].test(spectrum, screen)

    def audit(self, table: np.ndarray | None = None) -> None:
        """Certify the hypotheses that have just passed, if the answers are f's."""
        if shares := [judge.doubted for judge in self.judges if judge.doubted is not None]:
            verdict, _ = audit.certified(self._oracle, self.delta, min(shares), table)
            for judge in self.judges:
                if judge.doubted is not None:
                    judge.doubted, judge.stopped = None, verdict

    def choose(self, rivals: Mapping[int, Sequence[Spectrum]], points: int | None = None) -> None:
        """End each output with the best of its rivals and its best so far."""
        with self._sitting():
            for j, spectra in rivals.items():
                self[j].choice.among(spectra, points or self.reserve // self._batches.repeats)

    @contextlib.contextmanager
    def _sitting(self) -> Iterator[None]:
        self._batches.open_sitting()
        for judge in self.judges:
            judge.pool.used = 0
        try:
            yield
        except (Stopped, KeyboardInterrupt):
            self.audit()  # for the outputs that passed before it
            raise
        self.audit()

    def _within_budget(self, points: float) -> int:
        most = self._oracle.ledger.budget / 16 / self._batches.repeats
        return self._batches.whole(min(points, most))
