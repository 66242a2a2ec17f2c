"""`Validation`: the test on fresh points that ends every learner, for all outputs of its target.

Also the checks on the arguments that the learners share.
"""

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from jax.sharding import Mesh

from jaxfourier._adapters.targets import Function, is_random
from jaxfourier._certify import audit
from jaxfourier._certify.batches import Batches
from jaxfourier._certify.betting import ROUNDING
from jaxfourier._certify.sample import Sample
from jaxfourier._certify.tester import Tester
from jaxfourier._core import checks
from jaxfourier._core.outcome import Stopped
from jaxfourier._core.product import Product
from jaxfourier._core.randomness import Key, Stream
from jaxfourier._core.spectrum import Spectrum
from jaxfourier._host.repeats import AllowedGap
from jaxfourier._query.call import Call
from jaxfourier._query.oracle import Oracle

MIN_BUDGET = 128  # enough for a few examples and one batch of the test

_LEAST_SCREEN_POINTS = 512
_SCREEN_ERRORS = 16  # the errors that a screen should meet, at an error rate of ε
_FINAL_POINTS = 2048  # for the last measure of the error, which they give to about 0.01


def call(
    f: Function,
    n: int | Product,
    key: Key,
    delta: float,
    bound: float | None,
    mesh: Mesh | None,
    progress: bool,
) -> Call:
    """Check a learner's arguments.

    A random target's bound is 1 by default, since unbounded noise could hide any error.
    """
    bound = 1.0 if bound is None and is_random(f) else bound
    return Call.of(f, n, key, delta, bound, mesh, progress, needs_bound=is_random(f))


def check_epsilon(epsilon: float, call: Call) -> float:
    """Check ε, which is a share, or for a random target a squared error in f's own scale.

    An ε below the test's allowance for float32 is refused.
    """
    unit = call.bound**2 if is_random(call.f) else 1.0
    epsilon = checks.positive("epsilon, the error,", epsilon, max(1.0, unit))
    if epsilon < ROUNDING * unit:
        raise ValueError(
            f"epsilon={epsilon:g} is finer than the test resolves; use at least {ROUNDING * unit:g}"
        )
    return epsilon


def allowed_gap(epsilon: float) -> AllowedGap:
    """The gap between two answers at one point that is too small to matter at this ε."""
    return AllowedGap(relative_rms=math.sqrt(epsilon) / 4)


class Validation:
    """A `Tester` for each output. With probability 1 - δ, none ever passes a bad hypothesis.

    Mappings here are by output. `chunk` is the number of points that a JAX function takes at once,
    or 0 for the default of `Batches`.
    """

    def __init__(
        self, oracle: Oracle, stream: Stream, epsilon: float, delta: float, chunk: int = 0
    ) -> None:
        self._oracle, self.epsilon, self.delta = oracle, epsilon, delta
        self._rate = epsilon / oracle.ledger.bound**2 if oracle.is_random else epsilon
        self._batches = Batches(oracle, stream, self._rate, chunk)
        self.chunk, self._calibrated = self._batches.chunk, False
        self.testers = [
            Tester(oracle, j, self._batches, epsilon, delta / len(oracle.outputs))
            for j in range(len(oracle.outputs))
        ]
        # Each output's ε as a share of its variance. That is ε itself, unless f is random.
        self.shares = [epsilon] * len(self.testers)

    def __getitem__(self, output: int) -> Tester:
        return self.testers[output]

    @property
    def open(self) -> list[int]:
        """The outputs that have neither passed nor stopped."""
        return [j for j, tester in enumerate(self.testers) if not (tester.passed or tester.stopped)]

    @property
    def screen_size(self) -> int:
        """The points in a screen: the first, cheap measure of a hypothesis."""
        share = min(self.shares)
        return self._within_budget(max(_LEAST_SCREEN_POINTS, _SCREEN_ERRORS / share))

    @property
    def reserve(self) -> int:
        """The queries that a learner must leave, for the last measure of its error."""
        return self._batches.repeats * max(self.screen_size, self._within_budget(_FINAL_POINTS))

    def calibrate(self, values: np.ndarray | None) -> None:
        """Choose each output's units, an offset and a scale, to standardise its first values.

        `values` is [outputs, points]. With None, f is left as it is. Later calls only note whether
        f still looks Boolean, and whether it varies.
        """
        is_first, self._calibrated = not self._calibrated, True
        for j, tester in enumerate(self.testers):
            if not tester.passed:  # its claim stays the one that was tested
                tester.held_out.calibrate(None if values is None else values[j], is_first)
        if is_first and values is not None and self._oracle.is_random:
            variances = np.maximum(values.var(axis=1), 2 * self.epsilon)
            self.shares = (self.epsilon / variances).tolist()
            # Repeat each point until the test's length depends on the bound on f, and no longer on
            # the noise. More repeats would be wasted.
            self._batches.set_repeats(1.2 * variances.max() * math.sqrt(self._rate) / self.epsilon)

    def examine(self, spectra: Mapping[int, Spectrum]) -> None:
        """Screen hypotheses, and test those that look good enough."""
        with self._fresh_series():
            for j, spectrum in spectra.items():
                self[j].examine(spectrum, self.screen_size)

    def test(self, screened: Mapping[int, tuple[Spectrum, Sample]]) -> None:
        """Test hypotheses that the caller has screened, each with its sample."""
        with self._fresh_series():
            for j, (spectrum, screen) in screened.items():
                self[j].test(spectrum, screen)

    def audit(self, table: np.ndarray | None = None) -> None:
        """Audit f's answers, and give the verdict to the outputs that have just passed."""
        if shares := [
            tester.audit_share for tester in self.testers if tester.audit_share is not None
        ]:
            verdict, _ = audit.certified(self._oracle, self.delta, min(shares), table)
            for tester in self.testers:
                if tester.audit_share is not None:
                    tester.audit_share, tester.stopped = None, verdict

    def choose(
        self, candidates: Mapping[int, Sequence[Spectrum]], points: int | None = None
    ) -> None:
        """Make each output's `best` the best of its candidates and of its `best` so far."""
        with self._fresh_series():
            for j, spectra in candidates.items():
                self[j].selection.choose_among(
                    spectra, points or self.reserve // self._batches.repeats
                )

    @contextlib.contextmanager
    def _fresh_series(self) -> Iterator[None]:
        """Start a new series of shared batches, and afterwards audit the outputs that passed."""
        self._batches.start_series()
        for tester in self.testers:
            tester.held_out.batches_read = 0
        try:
            yield
        except (Stopped, KeyboardInterrupt):
            self.audit()  # for the outputs that passed before it
            raise
        self.audit()

    def _within_budget(self, points: float) -> int:
        """So many points, or at most a 16th of the budget, rounded up to whole batches."""
        most = self._oracle.ledger.budget / 16 / self._batches.repeats
        return self._batches.round_up(min(points, most))
