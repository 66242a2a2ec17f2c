"""The certificate: three tests on fresh points that turn any polynomial h into a proved answer.

docs/proofs.md follows this file step by step. Amounts are in units of `bound`, so |f| ≤ 1.
"""

import functools
import math
import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxfourier._certify import bounds, sizes
from jaxfourier._certify.attempt import Attempt
from jaxfourier._certify.sizes import SLACK, Plan
from jaxfourier._certify.squared_error import Ceiling
from jaxfourier._certify.verdicts import CERTIFIED
from jaxfourier._core.outcome import Outcome, Stopped, Verdict
from jaxfourier._core.randomness import Stream, uniform_words
from jaxfourier._core.spectrum import Spectrum
from jaxfourier._kernels import polynomial, sketch
from jaxfourier._kernels.blocks import Array, Int
from jaxfourier._kernels.compiler import kernel
from jaxfourier._kernels.device import Device
from jaxfourier._kernels.polynomial import Polynomial
from jaxfourier._kernels.shapes import COLUMNS, Shapes
from jaxfourier._kernels.sketch import Cosets
from jaxfourier._query.oracle import Oracle
from jaxfourier._query.queries import NO_PEAK

_RESOLUTION = 1e-4  # from this θ on, `SLACK` is well above the usual rounding of a sketch
_NEAR_THETA = 0.9  # no plan allows for a larger share of θ, since its price has no limit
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

    @property
    def ceiling(self) -> Ceiling:
        return Ceiling.by_weight(self.values, 1.0)


class Passed(NamedTuple):
    """h lacks no heavy subset, and f - h has at most this energy."""

    h: Hypothesis
    energy: float


class Certificate:
    """Tests one polynomial after another, with one chance δ of ever being wrong for any output.

    Dicts here are by output. The outputs share their points, and each reads only as many sketches,
    and as many of their hash bits, as its own plan asks for.
    """

    def __init__(
        self, oracle: Oracle, stream: Stream, theta: float, delta: float, shapes: Shapes
    ) -> None:
        self._oracle, self._generator, self.shapes = oracle, stream.generator(), shapes
        self._theta, count = theta, len(oracle.outputs)
        self.attempts = [Attempt(theta, delta / count)] * count

    def attempt(self, guesses: dict[int, Guess]) -> dict[int, Passed | Verdict]:
        """Steps 1 and 2. An output that fails is left out. One that cannot go on is told why."""
        if self._theta < _RESOLUTION:
            reason = f"float32 cannot certify theta below {_RESOLUTION:g} × bound; raise theta"
            raise Stopped(Outcome.BELOW_PRECISION, reason)
        attempts, ledger = self.attempts, self._oracle.ledger
        hs = {j: self.hypothesis(j, guess.spectrum) for j, guess in guesses.items()}
        largest = {j: min(guesses[j].largest, _NEAR_THETA * self._theta) for j in hs}
        samples = {j: self._energy_samples(h, guesses[j].residual) for j, h in hs.items()}
        ledger.require(max(samples.values()))

        def planned(energies: dict[int, float]) -> dict[int, Plan]:
            shapes = self.shapes
            each = {j: attempts[j].quiet_plans(s, largest[j], shapes) for j, s in energies.items()}
            return sizes.together(each, functools.partial(sizes.quiet_price, shapes))

        # Steps 1 and 2 share one wait, so step 2 is sized from a guess at what step 1 will give.
        expected = {
            j: attempts[j].expected_energy(h.ceiling, guesses[j].residual, samples[j])
            for j, h in hs.items()
        }
        pairs, plans = self.compare(hs, samples), planned(expected)
        pairs, loudest = self._oracle.wait((pairs, self._listen(hs, plans)))
        energies = {j: self.bound_energy(j, h, pairs[j], samples[j]) for j, h in hs.items()}
        # Whether those sketches count depends on step 1 alone, never on what they showed.
        loudest = {
            j: peaks
            for j, peaks in loudest.items()
            if attempts[j].is_likely_to_pass(plans[j], energies[j], largest[j])
        }
        again = planned({j: energy for j, energy in energies.items() if j not in loudest})
        if again:
            loudest |= self._oracle.wait(self._listen(hs, again))
        results: dict[int, Passed | Verdict] = {}
        for j, h in hs.items():
            if j not in loudest:
                results[j] = ledger.out_of_budget() if j in again else _NO_ROOM
            elif np.max(loudest[j]) < attempts[j].level((plans | again)[j], energies[j]):
                results[j] = Passed(h, energies[j])
            else:
                attempts[j] = attempts[j]._replace(failures=attempts[j].failures + 1)
        return results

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
        parts: dict[int, list[jax.Array]] = {j: [] for j in hs}
        for start in range(0, most, shapes.tables * COLUMNS):
            count = np.int32(min(shapes.tables * COLUMNS, most - start))
            points = jax.device_put(self._draw(shapes.tables, COLUMNS, shapes.width))
            cosets = Cosets(basis, points, np.int32(0), count // COLUMNS, count)
            fill = self._oracle.tables(cosets, shapes, hs)
            for j in (j for j in hs if samples[j] > start):
                own = np.int32(min(int(count), samples[j] - start))
                values, _ = fill(j, values, NO_PEAK, int(own) // COLUMNS)
                parts[j].append(_beside(values, hs[j].terms, points, own, shapes.device))
        return parts

    def bound_energy(self, output: int, h: Hypothesis, pairs: Sequence[Array], count: int) -> float:
        """Step 1: an upper bound on E[(f - h)²], which is the mean of (f - h)² - α(h² - Σh²)."""
        d = h.ceiling.samples(*np.concatenate(pairs, axis=1, dtype=np.float64)[:, :count])
        moments = float(d.mean()), float(np.square(d).mean())
        return self.attempts[output].energy_bound(h.ceiling, *moments, count)

    def measure(self, passed: dict[int, Passed]) -> dict[int, tuple[Spectrum, float, Verdict]]:
        """Step 3: each coefficient within θ/4, as a robust mean over many small sketches.

        Also gives the variance of such a value, in f's scale. An output that the budget has no room
        for is left out.
        """
        shapes, options = self.shapes, {}
        epsilon, slack = (1 - SLACK) * self._theta / 4, SLACK * self._theta / 8
        for j, (h, energy) in passed.items():
            terms, delta = len(h.values), self.attempts[j].values_delta
            options[j] = sizes.value_plans(epsilon, energy, terms, delta, shapes)
        usual = statistics.fmean(len(h.values) for h, _ in passed.values())
        plans = sizes.together(options, functools.partial(sizes.value_price, usual))
        plans = sizes.affordable(plans, self._oracle.ledger.remaining)
        parts: dict[int, list[np.ndarray]] = {j: [] for j in plans}
        queued: list[tuple[int, jax.Array]] = []

        def bring_home() -> None:
            for j, part in self._oracle.wait(queued):
                parts[j].append(np.asarray(part)[: len(passed[j].h.values)].copy())
            queued.clear()

        def read(j: int, table: jax.Array, cosets: Cosets) -> jax.Array:
            if len(queued) == _QUEUED_TABLES:
                bring_home()
            table, part = sketch.residual_samples(table, passed[j].h.terms, cosets, shapes.device)
            queued.append((j, part))
            return table

        self._share(plans, shapes, sketch.separate, (shapes.depth + 1, COLUMNS), read)
        bring_home()
        results = {}
        for j, plan in plans.items():
            (h, energy), output = passed[j], self._oracle.outputs[j]
            samples = np.concatenate(parts.pop(j), axis=1)
            errors = bounds.catoni_means(samples, epsilon, energy / 2**plan.b, slack)
            noise = float(samples.var(axis=1).mean()) / samples.shape[1] * output.units.scale**2
            results[j] = output.spectrum(h.words, h.values + errors), noise, CERTIFIED
        return results

    def _listen(
        self, hs: dict[int, Hypothesis], plans: dict[int, Plan]
    ) -> dict[int, list[jax.Array]]:
        """Step 2: queue independent sketches of f - h, where the budget has room for them all."""
        plans = sizes.affordable(plans, self._oracle.ledger.remaining)
        shapes = self.shapes.holding(rows=max((2**plan.b for plan in plans.values()), default=0))
        loudest: dict[int, list[jax.Array]] = {j: [] for j in plans}

        def read(j: int, table: jax.Array, cosets: Cosets) -> jax.Array:
            table, _ = sketch.of_residual(table, hs[j].terms, cosets, shapes.device)
            loudest[j].append(
                sketch.loudest_joined(table, np.int32(2 ** plans[j].b), shapes.device)
            )
            return table

        self._share(plans, shapes, sketch.joined, (shapes.depth + 6,), read)
        return loudest

    def _share(
        self,
        plans: dict[int, Plan],
        shapes: Shapes,
        kind: Callable[[np.ndarray, int, Shapes], Cosets],
        draws: tuple[int, ...],
        read: Callable[[int, jax.Array, Cosets], jax.Array],
    ) -> None:
        """Ask fresh tables of a kind, and `read` each for every output whose plan wants it.

        The first 2^b rows of a table are the table of the first b bits of its hash.
        """
        table = sketch.blank(shapes)
        for turn, b in enumerate(sizes.shared_bits(plans.values())):
            cosets = kind(self._draw(*draws, shapes.width), b, shapes)
            fill = self._oracle.tables(cosets, shapes, plans)
            for j, plan in plans.items():
                if turn < plan.tables:
                    table, _ = fill(j, table, NO_PEAK, 2**plan.b)
                    table = read(j, table, sketch.narrowed(cosets, plan.b))

    def _draw(self, *shape: int) -> np.ndarray:
        """Uniform words that were never used before."""
        return uniform_words(self._generator, *shape)

    def _energy_samples(self, h: Hypothesis, residual: float) -> int:
        chunk, budget, (_, weight, most) = self.shapes.chunk, self._oracle.ledger.budget, h.ceiling
        spread = math.sqrt(residual * weight)
        wanted = sizes.energy_samples(self._theta, most, spread, len(h.values), self._oracle.n)
        return chunk * math.ceil(min(wanted, _ENERGY_BUDGET * budget) / chunk)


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
    yield sketch.loudest_joined.lower(table, cosets.b, shapes.device)
