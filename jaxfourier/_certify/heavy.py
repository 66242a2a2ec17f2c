"""The certificate: tests on fresh points that turn any polynomial h into a proved answer.

1. Uniform points bound the energy of the residual f - h.
2. Sketches of the residual show that it is *quiet*: no bucket is as large as θ, so h lacks no heavy
   subset.
3. More sketches measure the coefficient of each subset of h.

Where h is all but exact, the test in `distance.py` replaces all three. docs/proofs.md follows this
file step by step. Amounts are in units of `bound`, so |f| ≤ 1.
"""

import dataclasses
import functools
import math
import statistics
from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxfourier._certify import audit, bounds, distance, sizes
from jaxfourier._certify.attempt import SLACK, Attempt, Trial
from jaxfourier._certify.audit import Audited
from jaxfourier._certify.sizes import TablePlan
from jaxfourier._core.outcome import Outcome, Stopped, Verdict
from jaxfourier._core.randomness import Stream, uniform_words
from jaxfourier._core.spectrum import Spectrum
from jaxfourier._kernels import polynomial, sketch
from jaxfourier._kernels.blocks import Array, Int
from jaxfourier._kernels.compiler import kernel
from jaxfourier._kernels.device import Device
from jaxfourier._kernels.polynomial import Polynomial
from jaxfourier._kernels.shapes import COLUMNS, Shapes
from jaxfourier._kernels.sketch import Cosets, Places
from jaxfourier._query.oracle import Oracle
from jaxfourier._query.queries import NO_PEAK
from jaxfourier._query.steps import Steps

_RESOLUTION = 1e-4  # below this θ, rounding would take much of the θ/4 that a value may err by
_SERIES = 6  # of sketches in step 2; an attempt that needs more is seldom going anywhere
_ENERGY_BUDGET = 1 / 8  # the most of a budget that step 1 may take from the others
_QUEUED_TABLES = 32  # of step 3, whose samples are all held until the host waits
_NO_ROOM = Verdict(
    Outcome.OUT_OF_ROOM, "the certificate does not fit in the device's memory; raise theta"
)


class Guess(NamedTuple):
    """A search's polynomial h. The rest only sets sample sizes, and need not be right."""

    spectrum: Spectrum
    residual: float  # the energy of f - h
    largest: float  # and its largest coefficient


class Hypothesis(NamedTuple):
    """h on distinct subsets, on the host and on the device."""

    words: np.ndarray
    values: np.ndarray
    terms: Polynomial


class ValueSamples(NamedTuple):
    """Unbiased samples of c(S) - h(S), with a row for each term, and a bound on their variance."""

    samples: np.ndarray
    variance: float


class Passed(NamedTuple):
    """h lacks no heavy subset. Without a trial, its values too are proved as they stand."""

    h: Hypothesis
    trial: Trial | None = None
    gathered: tuple[ValueSamples, ...] = ()


# Of each sketch: a few numbers whose largest is its loudest bucket, and a sample for each term.
_Sketched = list[tuple[Array, Array]]


class Certificate:
    """Tests one polynomial after another, with one chance δ of ever being wrong for any output.

    Dicts here are by output. The outputs share their points, and each reads only as many sketches,
    and as many of their hash bits, as its own plan asks for.
    """

    def __init__(
        self, oracle: Oracle, stream: Stream, theta: float, delta: float, shapes: Shapes
    ) -> None:
        self._oracle, self._generator, self.shapes = oracle, stream.generator(), shapes
        self._theta, self._delta, count = theta, delta, len(oracle.outputs)
        self.attempts = [Attempt(theta, delta / count)] * count

    def attempt(self, guesses: dict[int, Guess]) -> dict[int, Passed | Verdict]:
        """All but step 3. An output that fails is left out. One that cannot go on is told why."""
        if self._theta < _RESOLUTION:
            reason = f"float32 cannot certify theta below {_RESOLUTION:g} × bound; raise theta"
            raise Stopped(Outcome.BELOW_PRECISION, reason)
        hs = {j: self.hypothesis(j, guess.spectrum) for j, guess in guesses.items()}
        trials = {
            j: self.attempts[j].trial(len(h.values), guesses[j].residual, guesses[j].largest)
            for j, h in hs.items()
        }
        for j, trial in trials.items():
            # Its share of δ is spent now, however the attempt ends.
            self.attempts[j] = self.attempts[j]._replace(failures=self.attempts[j].failures + 1)
            if not trial.quiet_plans(self.shapes):  # a guess is no ground for giving up
                trials[j] = dataclasses.replace(trial, largest=0.0)
        close, trials = self._test_distance(hs, trials)
        results: dict[int, Passed | Verdict] = {j: Passed(hs[j]) for j in close}
        ledger = self._oracle.ledger
        for j in list(trials):
            if self._energy_samples(hs[j], trials[j]) > ledger.remaining:
                results[j] = ledger.out_of_budget()
                del trials[j]
        if trials:
            results |= self._test_quiet({j: hs[j] for j in trials}, trials)
        return results

    def _test_distance(
        self, hs: dict[int, Hypothesis], trials: dict[int, Trial]
    ) -> tuple[list[int], dict[int, Trial]]:
        """The outputs whose h is within θ/4 of f on average, and the trials of the others.

        Where this test is tried, it takes half of the attempt's δ.
        """
        tests, samples, chunk = {}, {}, self.shapes.chunk
        for j, trial in trials.items():
            long_way = 2 * self._energy_samples(hs[j], trial)
            most = min(long_way, self._oracle.ledger.remaining - chunk)
            plan = distance.plan(hs[j].values, trial.residual, trial.epsilon, trial.delta / 2, most)
            if plan is not None:
                tests[j], samples[j] = plan[0], chunk * math.ceil(plan[1] / chunk)
        pairs = self._oracle.wait(self.compare(hs, samples)) if tests else {}
        close, trials = [], dict(trials)
        for j, test in tests.items():
            (f, h), trial = _concatenated(pairs[j], samples[j]), trials.pop(j)
            if test.bound(f, h, trial.delta / 2) < trial.epsilon:
                close.append(j)
            else:
                residual = float(np.square(f - h).mean())
                trials[j] = dataclasses.replace(trial, delta=trial.delta / 2, residual=residual)
        return close, trials

    def _test_quiet(
        self, hs: dict[int, Hypothesis], trials: dict[int, Trial]
    ) -> dict[int, Passed | Verdict]:
        """Steps 1 and 2. They share one wait, so the first sketches are sized from a guess."""
        oracle, shapes = self._oracle, self.shapes
        samples = {j: self._energy_samples(h, trials[j]) for j, h in hs.items()}
        oracle.ledger.require(max(samples.values()))
        pairs = self.compare(hs, samples)
        ceilings = {j: trials[j].ceiling(h.values) for j, h in hs.items()}
        expected = {j: trials[j].expecting(ceilings[j], samples[j]) for j in hs}
        plans = {j: expected[j].opening(plan) for j, plan in self._plans(expected).items()}
        pairs, sketched = oracle.wait((pairs, self._queue_sketches(hs, plans)))
        trials = {
            j: trials[j].after_points(ceilings[j], *_concatenated(pairs[j], samples[j])) for j in hs
        }
        gathered: dict[int, tuple[ValueSamples, ...]] = dict.fromkeys(hs, ())
        results: dict[int, Passed | Verdict] = {}
        for series in range(_SERIES):
            if series:
                plans = self._plans(trials)
                sketched = oracle.wait(self._queue_sketches(hs, plans))
            for j, trial in list(trials.items()):
                if j in sketched:
                    loudest = np.array([np.max(peaks) for peaks, _ in sketched[j]], np.float64)
                    values = np.stack([each[: trial.terms] for _, each in sketched[j]], axis=1)
                    gathered[j] += (ValueSamples(values, trial.energy / (COLUMNS << plans[j].b)),)
                    trials[j] = trial = trial.after_sketches(plans[j].b, loudest)
                    if trial.quiet_wanted <= 0:
                        results[j] = Passed(hs[j], trial, gathered[j])
                    if j in results or not trial.is_promising(shapes):
                        del trials[j]
                elif series:
                    results[j] = oracle.ledger.out_of_budget() if j in plans else _NO_ROOM
                    del trials[j]
            if not trials:
                break
        return results

    def _plans(self, trials: dict[int, Trial]) -> dict[int, TablePlan]:
        dearest = max(trials.values(), key=lambda trial: trial.energy)
        options = {j: trial.quiet_plans(self.shapes) for j, trial in trials.items()}
        return sizes.together(options, functools.partial(dearest.price, self.shapes))

    def hypothesis(self, output: int, guess: Spectrum) -> Hypothesis:
        words, values = self._oracle.outputs[output].units.terms(guess)
        values = values.astype(np.float32).astype(np.float64)
        self.shapes = shapes = self.shapes.holding(terms=len(values))
        return Hypothesis(words, values, Polynomial.pad(words, values, shapes.terms, shapes.width))

    def compare(
        self, hs: dict[int, Hypothesis], samples: dict[int, int]
    ) -> dict[int, list[jax.Array]]:
        """Queue f and h at uniform points, a whole number of chunks of them."""
        shapes, most, values = self.shapes, max(samples.values()), sketch.blank(self.shapes)
        basis = np.zeros((shapes.depth, COLUMNS, shapes.width), np.uint32)
        parts: dict[int, list[jax.Array]] = {j: [] for j in samples}
        self._oracle.ledger.phase = "residual"
        for start in range(0, most, shapes.tables * COLUMNS):
            count = np.int32(min(shapes.tables * COLUMNS, most - start))
            points = jax.device_put(self._draw(shapes.tables, COLUMNS, shapes.width))
            cosets = Cosets(basis, points, np.int32(0), count // COLUMNS, count)
            fill = Steps(self._oracle).tables(cosets, shapes, samples)
            for j in (j for j in samples if samples[j] > start):
                own = np.int32(min(int(count), samples[j] - start))
                values, _ = fill(j, values, NO_PEAK, int(own) // COLUMNS)
                parts[j].append(_beside(values, hs[j].terms, points, own, shapes.device))
        return parts

    def measure(self, passed: dict[int, Passed]) -> dict[int, tuple[Spectrum, float, Audited]]:
        """Step 3: each coefficient within θ/4, as a robust mean over step 2's sketches and many
        small ones.

        Also gives the variance of such a value, in f's scale. An output that the budget has no room
        for is left out. The audit follows, so that it covers every answer that was used.
        """
        trials = {j: each.trial for j, each in passed.items() if each.trial}
        wanting = {j: trial for j, trial in trials.items() if trial.precision_wanted > 0}
        gathered = self._read_values({j: passed[j].h for j in wanting}, wanting) if wanting else {}
        results = {}
        for j, (h, trial, earlier) in passed.items():
            output, errors, noise = self._oracle.outputs[j], np.zeros(1), 0.0
            if j in wanting and j not in gathered:
                continue
            if trial is not None:
                errors, noise = _errors([*earlier, *gathered.pop(j, ())], trial)
            noise *= output.units.scale**2
            results[j] = output.spectrum(h.words, h.values + errors), noise
        if not results:
            return {}
        standing = audit.certified(self._oracle, self._delta)
        return {j: (*each, standing) for j, each in results.items()}

    def _read_values(
        self, hs: dict[int, Hypothesis], trials: dict[int, Trial]
    ) -> dict[int, list[ValueSamples]]:
        shapes, usual = self.shapes, statistics.fmean(trial.terms for trial in trials.values())
        options = {j: trial.value_plans(shapes) for j, trial in trials.items()}
        plans = sizes.together(options, functools.partial(sizes.value_price, usual))
        plans = sizes.affordable(plans, self._oracle.ledger.remaining)
        gathered: dict[int, list[ValueSamples]] = {j: [] for j in plans}
        queued: list[tuple[int, int, jax.Array]] = []

        def bring_home() -> None:
            for j, b, part in self._oracle.wait(queued):
                samples = np.asarray(part)[: trials[j].terms].copy()
                gathered[j].append(ValueSamples(samples, trials[j].energy / 2**b))
            queued.clear()

        def read(j: int, table: jax.Array, cosets: Cosets) -> jax.Array:
            if len(queued) == _QUEUED_TABLES:
                bring_home()
            table, part = sketch.residual_samples(table, hs[j].terms, cosets, shapes.device)
            queued.append((j, int(cosets.b), part))
            return table

        self._oracle.ledger.phase = "values"
        series = {j: trials[j].trimmed(plan, shapes) for j, plan in plans.items()}
        self._share(series, shapes, sketch.separate, (shapes.depth + 1, COLUMNS), read)
        bring_home()
        return gathered

    def _queue_sketches(
        self, hs: dict[int, Hypothesis], plans: dict[int, TablePlan]
    ) -> dict[int, _Sketched]:
        """Step 2: queue independent sketches of f - h, where the budget has room for them all."""
        plans = sizes.affordable(plans, self._oracle.ledger.remaining)
        shapes = self.shapes.holding(rows=max((2**plan.b for plan in plans.values()), default=0))
        sketched: dict[int, _Sketched] = {j: [] for j in plans}

        def read(j: int, table: jax.Array, cosets: Cosets) -> jax.Array:
            table, places = sketch.of_residual(table, hs[j].terms, cosets, shapes.device)
            rows, terms = np.int32(2 ** plans[j].b), np.int32(len(hs[j].values))
            sketched[j].append(sketch.read_joined(table, rows, places, terms, shapes.device))
            return table

        self._oracle.ledger.phase = "completeness"
        series = {j: plan.bits for j, plan in plans.items()}
        self._share(series, shapes, sketch.joined, (shapes.depth + 6,), read)
        return sketched

    def _share(
        self,
        series: dict[int, list[int]],
        shapes: Shapes,
        kind: Callable[[np.ndarray, int, Shapes], Cosets],
        draws: tuple[int, ...],
        read: Callable[[int, jax.Array, Cosets], jax.Array],
    ) -> None:
        """Ask fresh tables of a kind, and `read` each with as many bits as each output wants.

        The first 2^b rows of a table are the table of the first b bits of its hash.
        """
        table = sketch.blank(shapes)
        for turn, b in enumerate(sizes.shared_bits(series.values())):
            cosets = kind(self._draw(*draws, shapes.width), b, shapes)
            fill = Steps(self._oracle).tables(cosets, shapes, series)
            for j, bits in series.items():
                if turn < len(bits):
                    table, _ = fill(j, table, NO_PEAK, 2 ** bits[turn])
                    table = read(j, table, sketch.narrowed(cosets, bits[turn]))

    def _draw(self, *shape: int) -> np.ndarray:
        """Uniform words that were never used before."""
        return uniform_words(self._generator, *shape)

    def _energy_samples(self, h: Hypothesis, trial: Trial) -> int:
        chunk, budget, ceiling = (
            self.shapes.chunk,
            self._oracle.ledger.budget,
            trial.ceiling(h.values),
        )
        spread = math.sqrt(ceiling.expected_variance(trial.residual))
        wanted = sizes.energy_samples(
            self._theta, ceiling.most, spread, len(h.values), self._oracle.n
        )
        return chunk * math.ceil(min(wanted, _ENERGY_BUDGET * budget) / chunk)


def _concatenated(pairs: list[jax.Array], count: int) -> np.ndarray:
    """float64[2, count]: f and h, from the parts that `compare` gives."""
    return np.concatenate(pairs, axis=1, dtype=np.float64)[:, :count]


def _errors(gathered: list[ValueSamples], trial: Trial) -> tuple[np.ndarray, float]:
    """The estimates of c(S) - h(S), and about the variance of one."""
    samples = np.concatenate([each.samples for each in gathered], axis=1)
    variances = np.concatenate([np.full(part.shape[1], variance) for part, variance in gathered])
    errors = bounds.robust_means(samples, trial.epsilon, variances, SLACK * trial.theta)
    return errors, float(trial.residual / trial.energy / (1 / variances).sum())


@kernel()
def _beside(
    values: jax.Array, h: Polynomial, points: Array, count: Int, device: Device
) -> jax.Array:
    """float32[2, points]: f, whose values lie at the top of a table, and h."""
    predictions = polynomial.evaluate(h, points.reshape(-1, points.shape[-1]), device, count)
    return jnp.stack([values[: len(points)].reshape(-1), predictions])


def programs(shapes: Shapes) -> Iterator[jax.stages.Lowered]:
    """What a certificate runs beside f and the sketches, for `compiling`."""
    table, h, cosets = sketch.examples(shapes)
    yield _beside.lower(table, h, cosets.shifts, cosets.b, shapes.device)
    yield sketch.remove_separate.lower(table, h, cosets, shapes.device)
    places = Places(jax.ShapeDtypeStruct((shapes.terms, 2), np.uint32))  # type: ignore[arg-type]
    yield sketch.read_joined.lower(table, cosets.b, places, cosets.b, shapes.device)
