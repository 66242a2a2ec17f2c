"""The certificate: three tests on fresh points that turn any polynomial h into a proved answer.

All of the guarantee rests here. docs/proofs.md follows this file step by step. Amounts are in
units of `bound`, so |f| ≤ 1.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

from jaxfourier._core import bits, checks
from jaxfourier._core.padded import Terms
from jaxfourier._core.spectrum import Spectrum
from jaxfourier._oracle.oracle import Oracle, Stopped
from jaxfourier._sampling import bounds, sketch
from jaxfourier._sampling.designs import Uniform
from jaxfourier._sampling.sketch import COLUMNS, Cosets
from jaxfourier._search import cost

# How δ is split. The first two shares are split again among the attempts.
_ENERGY_SHARE, _QUIET_SHARE, _VALUES_SHARE = 0.1, 0.5, 0.4
_ALPHA = 1.25  # nearer 1, the energy's samples vary less but have a higher ceiling
_ROUNDING = 1e-6  # an allowance for float32, relative to that ceiling
_SLACK = 0.02  # the part of θ/4 that is left for locating Catoni's root, and for rounding
_RESOLUTION = 1e-4  # from this θ on, that part is well above the usual rounding of a sketch
_MAX_SKETCHES = 64


class _Plan(NamedTuple):
    b: int  # each sketch has 32·2^b buckets
    sketches: int
    level: float

    @property
    def queries(self) -> int:
        return self.sketches * COLUMNS << self.b


class Certifier:
    """Tests one polynomial after another, with one chance δ of ever being wrong."""

    def __init__(self, oracle: Oracle, key: jax.Array, theta: float, delta: float, chunk: int):
        self._oracle, self._key, self._chunk = oracle, key, chunk
        self._theta, self._delta = theta, delta
        self._failures = 0

    def attempt(self, terms: Terms, residual: float, largest: float) -> Spectrum | None:
        """Return f's coefficients on h's subsets, within θ/4, or None if h may lack a heavy one.

        The subsets must be distinct. `residual` and `largest` are guesses at the energy and the
        largest coefficient of f - h. They set sample sizes, and need not be right.
        """
        if self._theta < _RESOLUTION:
            raise Stopped(
                f"float32 cannot certify theta below {_RESOLUTION:g} × bound; raise theta"
            )
        keys = checks.streams(jax.random.fold_in(self._key, self._failures), 3)
        energy = self.bound_energy(keys[0], terms, residual)
        if not self.is_quiet(keys[1], terms, energy, largest):
            self._failures += 1
            return None
        return self.measure(keys[2], terms, energy)

    def surcharge(self, residual: float, largest: float) -> float:
        """The queries that a residual coefficient of `largest`, in place of θ/2, adds to a test."""
        if self._failures or largest >= 0.85 * self._theta:
            return math.inf
        # The bound on the energy will be somewhat above the energy.
        dear, cheap = (self._plan(1.2 * residual, c, math.inf) for c in (largest, self._theta / 2))
        return dear.queries - cheap.queries if dear and cheap else math.inf

    def bound_energy(self, key: jax.Array, terms: Terms, guess: float) -> float:
        """Step 1: an upper bound on E[(f - h)²].

        It is the mean of D = (f - h)² - α(h² - Σh²), which has a ceiling however large h gets.
        """
        oracle, values = self._oracle, terms.unpad()[1]
        weight = float(np.square(values).sum())
        ceiling = _ALPHA / (_ALPHA - 1) + _ALPHA * weight
        # Each sample tightens the bound, and so saves queries in the other two steps.
        worth = 500 / self._theta**2 / (1 + len(values) * (bits.word_count(oracle.n) + 8) / 8192)
        wanted = math.sqrt(10 * ceiling * worth) + (4 * worth * math.sqrt(guess * weight)) ** (
            2 / 3
        )
        samples = self._chunk * math.ceil(min(wanted, oracle.budget / 8) / self._chunk)
        design, chunks = Uniform.of(key, oracle.n, samples, self._chunk)
        sums = oracle.sum(design, chunks, Partial(_energy_moments, terms, np.float32(weight)))
        mean, mean_square = oracle.fetch(sums).astype(np.float64).sum(axis=0) / samples
        delta = _ENERGY_SHARE * self._attempt_delta()
        upper = bounds.mean_upper_bound(mean, mean_square, ceiling, samples, delta)
        return float(max(upper, 0.0) + _ROUNDING * ceiling)

    def is_quiet(self, key: jax.Array, terms: Terms, energy: float, largest: float) -> bool:
        """Step 2: whether independent sketches of f - h all stay under the quiet level."""
        plan = self._plan(energy, min(largest, 0.9 * self._theta), len(terms.values))
        if plan is None:
            raise Stopped("the certificate does not fit in the device's memory; raise theta")
        b, sketches, level = plan
        self._oracle.require(plan.queries)
        for turn in range(sketches):
            table, cosets = self._sketch(key, turn, b, sketch.JOINED, max(len(terms.values), 2**b))
            loudest = sketch.loudest_joined(sketch.subtract(table, terms, cosets), np.int32(b))
            if not self._oracle.fetch(loudest) < level:
                return False
        return True

    def measure(self, key: jax.Array, terms: Terms, energy: float) -> Spectrum:
        """Step 3: each coefficient within θ/4, as a robust mean over many small sketches."""
        (words, values), rows = terms.unpad(), len(terms.values)
        epsilon, slack = (1 - _SLACK) * self._theta / 4, _SLACK * self._theta / 8

        def tables(b: int) -> int:
            delta, tails = _VALUES_SHARE * self._delta, 2 * len(values)
            return -(-bounds.catoni_samples(epsilon, energy / 2**b, delta, tails) // COLUMNS)

        # Hashing the terms anew for each sketch is worth about half a query a term, and
        # clearing a table has its price too.
        b = min(
            self._sizes(rows), key=lambda b: tables(b) * (2**b + len(values) / 2 + 64 + rows / 256)
        )
        self._oracle.require(tables(b) * COLUMNS << b)
        parts, slots = [], min(rows, max(2**16, bits.ceil_pow2(len(values))))
        for turn in range(tables(b)):
            table, cosets = self._sketch(key, turn, b, sketch.SEPARATE, rows)
            parts.append(sketch.residual_samples(table, terms, cosets, slots))
        samples = np.concatenate(
            [part[: len(values)] for part in self._oracle.fetch(parts)], axis=1
        )
        errors = bounds.catoni_means(samples, epsilon, energy / 2**b, slack)
        return self._oracle.spectrum(words, values + errors)

    def _attempt_delta(self) -> float:
        """δ times 3/4, then 1/8, 1/24, 1/48, ..., which sum to 1."""
        k = self._failures
        return self._delta * (0.25 / (k * (k + 1)) if k else 0.75)

    def _plan(self, energy: float, largest: float, rows: float) -> _Plan | None:
        """The cheapest test that a residual with nothing heavy is likely to pass.

        Each failure demands a level closer to θ, so that a search ends even if `largest` is wrong.
        """
        theta, delta = self._theta, _QUIET_SHARE * self._attempt_delta()
        least = theta * (1 - 0.5 / 1.4**self._failures) if self._failures else 0.0
        plans = []
        for b in self._sizes(cost.max_rows(self._oracle.n)):
            buckets = COLUMNS << b
            noise = math.sqrt(energy / buckets)
            for sketches in range(1, _MAX_SKETCHES + 1):
                level = bounds.quiet_level((1 - _SLACK / 8) * theta, noise**2, sketches, delta)
                loudest_noise = 1.1 * noise * math.sqrt(2 * math.log(4 * buckets * sketches))
                if level >= max(loudest_noise, largest + 3 * noise, least):
                    # A table larger than the search's own would have to be compiled.
                    penalty = 4 if 2**b > rows else 1
                    plans.append((penalty * buckets * sketches, _Plan(b, sketches, level)))
                    break
        return min(plans)[1] if plans else None

    def _sizes(self, rows: int) -> range:
        return range(bits.log2(self._chunk // COLUMNS), bits.log2(rows) + 1)

    def _sketch(
        self, key: jax.Array, turn: int, b: int, kind: int, rows: int
    ) -> tuple[jax.Array, Cosets]:
        settings = np.int32(turn), np.int32(b), np.int32(kind)
        cosets = sketch.draw(key, *settings, n=self._oracle.n, rows=rows, chunk=self._chunk)
        return sketch.sketch(self._oracle, cosets, b), cosets


def _energy_moments(terms: Terms, weight: Any, points: jax.Array, values: jax.Array) -> jax.Array:
    h = terms.evaluate(points)
    sample = jnp.square(values - h) - _ALPHA * (jnp.square(h) - weight)
    return jnp.stack([sample.sum(), jnp.square(sample).sum()])
