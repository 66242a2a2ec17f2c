"""Fixed-shape forms of the searches and estimators, for use inside jit, vmap and scan.

They run the same kernels as the functions of the same names in `jaxfourier`, but take their sizes
as Python ints, never wait for the device and never raise on a value. `theta`, `key` and the arrays
inside a callable pytree `f` may be traced. Nothing here is certified: you choose the sizes.

Example:
    >>> import jax, jaxfourier as jf
    >>> f = jf.functions.parity(4, (0, 2))
    >>> def trial(key):
    ...     return jf.pure.kushilevitz_mansour(f, 4, 0.5, key=key, capacity=4, samples=64)
    >>> jax.vmap(trial)(jax.random.split(jax.random.key(0), 3)).values[:, 0].tolist()
    [1.0, 1.0, 1.0]
"""

from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxfourier._core import bits, checks
from jaxfourier._core.checks import Key
from jaxfourier._core.padded import Terms
from jaxfourier._core.results import Padded
from jaxfourier._oracle.oracle import PureOracle, chunk_size
from jaxfourier._oracle.target import Function
from jaxfourier._sampling import estimators, sketch
from jaxfourier._search import descent, prefix, survey

__all__ = [
    "Padded",
    "dominant_parity",
    "estimate_coefficients",
    "estimate_restriction",
    "exact_spectrum",
    "heavy_coefficients",
    "kushilevitz_mansour",
    "prefix_energy",
]


def heavy_coefficients(
    f: Function, n: int, theta: ArrayLike, *, key: Key, capacity: int, rounds: int
) -> Padded:
    """The hashed search, with `capacity` buckets and as many slots, for a fixed number of rounds.

    A capacity of 4 E[f²]/θ² and 3 rounds find nearly everything. Each round takes about
    capacity · (2n + 44) queries. `overflow` tells that the slots or the last frontier were full.
    """
    oracle, key = PureOracle(f, n), checks.traceable_key(key)
    capacity, rounds = _capacity(capacity, 8), checks.integer("rounds", rounds, 1)
    n, b, chunk = oracle.n, bits.log2(capacity), chunk_size(oracle.n, sketch.COLUMNS * capacity)
    threshold = jnp.asarray(theta, jnp.float32)
    floor, code = threshold / 4, descent.Code(low_degree=False, noisy=True)

    def one_round(turn: Any, carry: tuple[Terms, jax.Array]) -> tuple[Terms, jax.Array]:
        cosets = sketch.draw(key, turn, b, sketch.SHARED, n=n, rows=capacity, chunk=chunk)
        board, _ = survey.survey(oracle, carry[0], cosets, b, floor)
        ratings = survey.rate(board.table, np.int32(b))
        crowded = survey.is_live(ratings, floor).sum() > descent.frontier_capacity(n, capacity)
        return descent.descend(oracle, board, ratings, cosets, b, floor, code, b).terms, crowded

    empty = Terms.pad(np.zeros((1, bits.word_count(n)), np.uint32), np.zeros(1), capacity)
    terms, crowded = oracle.loop(rounds, one_round, (empty, jnp.bool_(False)))
    return _heavy(oracle, terms.words, terms.values, threshold, crowded | (terms.size == capacity))


def kushilevitz_mansour(
    f: Function, n: int, theta: ArrayLike, *, key: Key, capacity: int, samples: int
) -> Padded:
    """The prefix search, as one scan over levels, with `samples` pairs of queries for each.

    A `capacity` of 4 E[f²]/θ² holds the frontier. The leaves take 2·samples more queries.
    """
    oracle, threshold = PureOracle(f, n), jnp.asarray(theta, jnp.float32)
    samples = checks.integer("samples", samples, 1)
    levels_key, leaves_key = checks.streams(checks.traceable_key(key), 2)
    walk = prefix.walk(oracle, levels_key, threshold, _capacity(capacity, 1), samples)
    sums = estimators.coefficient_sums(oracle, leaves_key, walk.prefixes, walk.size, 2 * samples)
    return _heavy(oracle, walk.prefixes, _mean(sums, 2 * samples)[:-2], threshold, walk.overflow)


def estimate_coefficients(
    f: Function, n: int, subsets: Iterable[Iterable[int]] | jax.Array, *, key: Key, samples: int
) -> Padded:
    """Estimate coefficients, in the order given. `subsets` may also be the `words` of a result."""
    oracle, samples = PureOracle(f, n), checks.integer("samples", samples, 1)
    given: Any = subsets
    packed = getattr(given, "dtype", None) == np.uint32
    words = jnp.asarray(given if packed else bits.pack_subsets(given, oracle.n))
    count = len(words)
    padded = jnp.pad(words, ((0, bits.ceil_pow2(count) - count), (0, 0)))
    sums = estimators.coefficient_sums(oracle, checks.traceable_key(key), padded, count, samples)
    values = _mean(sums, samples)[:count]
    return Padded(words, values, jnp.ones(count, bool), jnp.bool_(False), oracle.peak, oracle.n)


def exact_spectrum(f: Function, n: int) -> jax.Array:
    """float32[2^n]: every coefficient, with variable i as bit i of the index."""
    return estimators.table_coefficients(estimators.truth_table(PureOracle(f, n)))


def estimate_restriction(
    f: Function, n: int, level: int, prefix: Iterable[int], z: ArrayLike, *, key: Key, samples: int
) -> jax.Array:
    """A float32 estimate of f_{level,prefix}(z). `z` may be traced."""
    oracle, samples = PureOracle(f, n), checks.integer("samples", samples, 1)
    level, words = estimators.node(level, prefix, oracle.n)
    sums = estimators.restriction_sum(
        oracle, checks.traceable_key(key), words, level, jnp.asarray(z), samples
    )
    return _mean(sums, samples)


def prefix_energy(
    f: Function, n: int, level: int, prefix: Iterable[int], *, key: Key, samples: int
) -> jax.Array:
    """A float32 estimate of the energy below a prefix, from `samples` pairs."""
    oracle, samples = PureOracle(f, n), checks.integer("samples", samples, 1)
    level, words = estimators.node(level, prefix, oracle.n)
    sums = estimators.child_energy_sums(
        oracle, checks.traceable_key(key), words[None], 1, level, samples
    )
    return _mean(sums, samples)[0, 0]


def dominant_parity(f: Function, n: int, *, key: Key, samples: int) -> jax.Array:
    """bool[n]: the variables of the dominant subset, from `samples` pairs for each."""
    samples = checks.integer("samples", samples, 1)
    return estimators.flip_agreements(PureOracle(f, n), checks.traceable_key(key), samples) < 0


def _capacity(capacity: int, least: int) -> int:
    capacity = checks.integer("capacity", capacity, least, 2**24)
    if capacity != bits.ceil_pow2(capacity):
        raise ValueError(f"capacity must be a power of two; try {bits.ceil_pow2(capacity)}")
    return capacity


def _mean(sums: jax.Array, samples: int) -> jax.Array:
    return sums.sum(axis=0) / float(samples)


def _heavy(
    oracle: PureOracle, words: jax.Array, values: jax.Array, theta: jax.Array, overflow: jax.Array
) -> Padded:
    live = jnp.abs(values) >= 0.75 * theta
    return Padded(words, jnp.where(live, values, 0), live, overflow, oracle.peak, oracle.n)
