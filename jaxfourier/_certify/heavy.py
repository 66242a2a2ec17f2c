"""The certificate: three tests on fresh points that turn any polynomial h into a proved answer.

docs/proofs.md follows this file step by step. Amounts are in units of `bound`, so |f| ≤ 1.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxfourier._certify import bounds, sizes
from jaxfourier._certify.sizes import SLACK, QuietPlan
from jaxfourier._certify.squared_error import ALPHA, Ceiling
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
from jaxfourier._query.queries import on_cosets

# How δ is split. The first two shares are split again among the attempts.
_ENERGY_SHARE, _QUIET_SHARE, _VALUES_SHARE = 0.1, 0.5, 0.4
_RESOLUTION = 1e-4  # from this θ on, `SLACK` is well above the usual rounding of a sketch
_NEAR_THETA = 0.9  # no plan allows for a larger share of θ, since its price has no limit
_WORTH_FINDING = 0.85  # a coefficient this near θ may really be over it, and fail any test
_BOUND_OVER_ENERGY = 1.2  # about how far step 1's bound lies above the energy
_ENERGY_BUDGET = 1 / 8  # the most of a budget that step 1 may take from the others
_TIGHTENING = 1.4  # a failure narrows the gap under θ by this, which doubles the next test
_TOLERATED = 0.92  # of the level that a plan asks for; lower, and the test would fail in vain


class Hypothesis(NamedTuple):
    """h on distinct subsets, on the host and on the device."""

    words: np.ndarray
    values: np.ndarray
    terms: Polynomial

    @property
    def ceiling(self) -> Ceiling:
        return Ceiling.by_weight(self.values, 1.0)


class Certificate:
    """Tests one polynomial after another, with one chance δ of ever being wrong."""

    def __init__(
        self, oracle: Oracle, stream: Stream, theta: float, delta: float, shapes: Shapes
    ) -> None:
        self._oracle, self._generator, self._shapes = oracle, stream.generator(), shapes
        self._theta, self._delta = theta, delta
        self.failures = 0

    def attempt(
        self, guess: Spectrum, residual: float, largest: float, shapes: Shapes | None = None
    ) -> tuple[Spectrum, float, Verdict] | None:
        """What `measure` gives for these subsets, or None if they may lack a heavy one.

        `residual` and `largest` are guesses at the energy and the largest coefficient of f - h.
        They set sample sizes, and need not be right. `shapes` are the search's, if they have grown.
        """
        if self._theta < _RESOLUTION:
            reason = f"float32 cannot certify theta below {_RESOLUTION:g} × bound; raise theta"
            raise Stopped(Outcome.BELOW_PRECISION, reason)
        self._shapes = shapes or self._shapes
        h, largest = self.hypothesis(guess), min(largest, _NEAR_THETA * self._theta)
        samples, expected = self._energy_plan(h, residual)
        # Steps 1 and 2 share one wait, so step 2 is sized from a guess at what step 1 will give.
        pairs, plan = self.compare(h, samples), self._quiet_plan(expected, largest)
        pairs, loudest = self._oracle.wait((pairs, self._listen(h, plan)))
        energy = self.bound_energy(h, pairs, samples)
        # Whether those sketches count depends on step 1 alone, never on what they showed.
        if plan is None or not loudest or not self._is_likely_to_pass(plan, energy, largest):
            plan = self._quiet_plan(energy, largest)
            if plan is None:
                reason = "the certificate does not fit in the device's memory; raise theta"
                raise Stopped(Outcome.OUT_OF_ROOM, reason)
            self._oracle.ledger.require(plan.queries)
            loudest = self._oracle.wait(self._listen(h, plan))
        if not np.max(loudest) < self._level(plan, energy):
            self.failures += 1
            return None
        return *self.measure(h, energy), CERTIFIED

    def surcharge(self, residual: float, largest: float) -> float:
        """The queries that a residual coefficient of `largest`, in place of θ/2, adds to a test."""
        if self.failures or largest >= _WORTH_FINDING * self._theta:
            return math.inf
        energy = _BOUND_OVER_ENERGY * residual
        dear, cheap = (self._quiet_plan(energy, c) for c in (largest, self._theta / 2))
        return dear.queries - cheap.queries if dear and cheap else math.inf

    def hypothesis(self, guess: Spectrum) -> Hypothesis:
        words, values = self._oracle.units.terms(guess)
        values = values.astype(np.float32).astype(np.float64)
        self._shapes = shapes = self._shapes.holding(terms=len(values))
        return Hypothesis(words, values, Polynomial.pad(words, values, shapes.terms, shapes.width))

    def compare(self, h: Hypothesis, samples: int) -> list[jax.Array]:
        """Queue f and h at uniform points, a whole number of chunks of them."""
        shapes, parts = self._shapes, []
        basis, values = (
            np.zeros((shapes.depth, COLUMNS, shapes.width), np.uint32),
            sketch.blank(shapes),
        )
        for start in range(0, samples, shapes.tables * COLUMNS):
            count = np.int32(min(shapes.tables * COLUMNS, samples - start))
            points = jax.device_put(self._draw(shapes.tables, COLUMNS, shapes.width))
            cosets = Cosets(basis, points, np.int32(0), count // COLUMNS, count)
            values = self._oracle.run(on_cosets(cosets, shapes, values))
            parts.append(_beside(values, h.terms, points, count, shapes.device))
        return parts

    def bound_energy(self, h: Hypothesis, pairs: Sequence[Array], samples: int) -> float:
        """Step 1: an upper bound on E[(f - h)²], which is the mean of (f - h)² - α(h² - Σh²)."""
        f_values, h_values = np.concatenate(pairs, axis=1, dtype=np.float64)[:, :samples]
        d = h.ceiling.samples(f_values, h_values)
        return self._energy_bound(h, float(d.mean()), float(np.square(d).mean()), samples)

    def measure(self, h: Hypothesis, energy: float) -> tuple[Spectrum, float]:
        """Step 3: each coefficient within θ/4, as a robust mean over many small sketches.

        Also returns the variance of such a value, in f's scale.
        """
        shapes, terms, delta = self._shapes, len(h.values), _VALUES_SHARE * self._delta
        epsilon, slack = (1 - SLACK) * self._theta / 4, SLACK * self._theta / 8
        b = sizes.value_bits(epsilon, energy, terms, delta, shapes)
        tables = sizes.value_tables(epsilon, energy, b, terms, delta)
        self._oracle.ledger.require(tables * COLUMNS << b)
        table, parts = sketch.blank(shapes), []
        for _ in range(tables):
            cosets = sketch.separate(self._draw(shapes.depth + 1, COLUMNS, shapes.width), b, shapes)
            table = self._oracle.run(on_cosets(cosets, shapes, table))
            table, part = sketch.residual_samples(table, h.terms, cosets, shapes.device)
            parts.append(part)
        samples = np.concatenate([part[:terms] for part in self._oracle.wait(parts)], axis=1)
        errors = bounds.catoni_means(samples, epsilon, energy / 2**b, slack)
        noise = float(samples.var(axis=1).mean()) / samples.shape[1] * self._oracle.units.scale**2
        return self._oracle.spectrum(h.words, h.values + errors), noise

    def _listen(self, h: Hypothesis, plan: QuietPlan | None) -> list[jax.Array]:
        """Step 2: queue independent sketches of f - h, if the budget has room for them all."""
        if plan is None or plan.queries > self._oracle.ledger.remaining:
            return []
        shapes = self._shapes.holding(rows=2**plan.b)
        table, loudest = sketch.blank(shapes), []
        for _ in range(plan.sketches):
            cosets = sketch.joined(self._draw(shapes.depth + 6, shapes.width), plan.b, shapes)
            table = self._oracle.run(on_cosets(cosets, shapes, table))
            table, _ = sketch.of_residual(table, h.terms, cosets, shapes.device)
            loudest.append(sketch.loudest_joined(table, np.int32(2**plan.b), shapes.device))
        return loudest

    def _draw(self, *shape: int) -> np.ndarray:
        """Uniform words that were never used before."""
        return uniform_words(self._generator, *shape)

    def _attempt_delta(self) -> float:
        """δ times 3/4, then 1/8, 1/24, 1/48, ..., which sum to 1."""
        k = self.failures
        return self._delta * (0.25 / (k * (k + 1)) if k else 0.75)

    def _energy_bound(self, h: Hypothesis, mean: float, mean_square: float, samples: int) -> float:
        delta = _ENERGY_SHARE * self._attempt_delta()
        return h.ceiling.mean_upper_bound(mean, mean_square, samples, delta)

    def _level(self, plan: QuietPlan, energy: float) -> float:
        return sizes.quiet_level(plan, self._theta, energy, _QUIET_SHARE * self._attempt_delta())

    def _energy_plan(self, h: Hypothesis, residual: float) -> tuple[int, float]:
        """The samples for step 1, and the bound that they will probably give."""
        chunk, ledger, (_, weight, most) = self._shapes.chunk, self._oracle.ledger, h.ceiling
        spread = math.sqrt(residual * weight)
        wanted = sizes.energy_samples(self._theta, most, spread, len(h.values), self._oracle.n)
        samples = chunk * math.ceil(min(wanted, _ENERGY_BUDGET * ledger.budget) / chunk)
        ledger.require(samples)
        # If |h| ≤ 1, the variance of h² is at most Σh²(1 - Σh²).
        mean_square = residual**2 + 4 * spread**2 + ALPHA**2 * max(weight * (1 - weight), 0)
        return samples, self._energy_bound(h, residual, mean_square, samples)

    def _least_level(self) -> float:
        """Each failure demands a level closer to θ, so that a search ends whatever it guesses."""
        return self._theta * (1 - 0.5 / _TIGHTENING**self.failures) if self.failures else 0.0

    def _is_likely_to_pass(self, plan: QuietPlan, energy: float, largest: float) -> bool:
        expected = _TOLERATED * sizes.expected_loudest(plan, energy, largest)
        return self._level(plan, energy) >= max(expected, self._least_level())

    def _quiet_plan(self, energy: float, largest: float) -> QuietPlan | None:
        delta, least = _QUIET_SHARE * self._attempt_delta(), self._least_level()
        return sizes.quiet_plan(self._theta, energy, largest, least, delta, self._shapes)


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
