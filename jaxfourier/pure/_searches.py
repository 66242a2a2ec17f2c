"""The pure forms of the two searches for heavy coefficients."""

import dataclasses

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxfourier._adapters.targets import Function
from jaxfourier._certify import pruning
from jaxfourier._certify.verdicts import REPORTED
from jaxfourier._core import checks
from jaxfourier._core.padded import Padded
from jaxfourier._core.product import Product
from jaxfourier._core.randomness import Key, traceable_key
from jaxfourier._core.space import Space, require_dyadic
from jaxfourier._kernels.bits import ceil_pow2
from jaxfourier._kernels.shapes import Shapes
from jaxfourier._query.pure_oracle import PureOracle
from jaxfourier._query.queries import MaxAbs
from jaxfourier._search import levels, prefix
from jaxfourier._search.hashed import fixed
from jaxfourier._search.hashed.search import CUTOFF
from jaxfourier.pure._shared import as_float32, mean


def heavy_coefficients(
    f: Function, n: int | Product, theta: ArrayLike, *, key: Key, capacity: int, rounds: int
) -> Padded:
    """The hashed search, for a fixed number of rounds, each under a new random hash.

    A capacity of 4 E[f²]/θ² and 3 rounds find nearly everything. Each round takes about
    capacity · (2(n - log₂ capacity) + 60) queries. `overflow` tells that the last round had
    too many live buckets, or ended with `capacity` terms.

    Args:
        f: A JAX function from one point, float32[n] of ±1, to one value.
        n: The number of variables, or their `Product`.
        theta: The threshold, in the units of f. Estimates of at least 3θ/4 are live.
        key: An int seed or a JAX key, which may be traced.
        capacity: The number of buckets, and the most terms to keep: a power of two, from 8.
        rounds: The number of hashes. Each gets one survey and one descent.

    Example:
        >>> import jaxfourier as jf
        >>> f = jf.functions.parity(20, (3, 11))
        >>> found = jf.pure.heavy_coefficients(f, 20, 0.5, key=0, capacity=16, rounds=2)
        >>> list(found.to_spectrum()), bool(found.overflow)
        ([(3, 11)], False)
    """
    oracle = PureOracle.of(f, space := require_dyadic(n, "heavy_coefficients"), key)
    shapes = Shapes.unpadded(oracle.sizing, _capacity(capacity, 8))
    threshold, rounds = jnp.asarray(theta, jnp.float32), checks.integer("rounds", rounds, 1)
    state, full = fixed.search(oracle, traceable_key(key), CUTOFF * threshold, shapes, rounds)
    return _heavy(state.h.words, state.h.values, threshold, full, state.max_abs, space)


def kushilevitz_mansour(
    f: Function, n: int | Product, theta: ArrayLike, *, key: Key, capacity: int, samples: int
) -> Padded:
    """The prefix search, as one scan over levels, with `samples` pairs of queries for each.

    A `capacity` of 4 E[f²]/θ² holds the frontier. The leaves take 2·samples more queries.

    Args:
        f: A JAX function from one point, float32[n] of ±1, to one value.
        n: The number of variables, or their `Product`.
        theta: The threshold, in the units of f. Estimates of at least 3θ/4 are live.
        key: An int seed or a JAX key, which may be traced.
        capacity: The most nodes to keep at a level: a power of two.
        samples: The pairs of queries at each of the n levels.

    Example:
        >>> import jaxfourier as jf
        >>> f = jf.functions.parity(4, (0, 2))
        >>> found = jf.pure.kushilevitz_mansour(f, 4, 0.5, key=0, capacity=4, samples=1000)
        >>> found.to_spectrum().to_dict(), found.frontier.tolist()
        ({(0, 2): 1.0}, [1, 1, 1, 1])
    """
    space = require_dyadic(n, "kushilevitz_mansour")
    oracle, threshold = PureOracle.of(f, space, key), jnp.asarray(theta, jnp.float32)
    samples = checks.integer("samples", samples, 1)
    plan = pruning.PrefixPlan(_capacity(capacity, 1), samples, 2 * samples)
    settings = levels.Settings.of(oracle.sizing, traceable_key(key), threshold, plan)
    (leaves, sums), max_abs = prefix.search(oracle, settings)
    values = mean(sums, 2 * samples)[:-2]  # the last two are the means of f and f²
    found = _heavy(leaves.prefixes, values, threshold, leaves.overflow, max_abs, space)
    return dataclasses.replace(found, frontier=jnp.sum(leaves.kept >= 0, axis=1, dtype=jnp.int32))


def _capacity(capacity: int, least: int) -> int:
    capacity = checks.integer("capacity", capacity, least, 2**24)
    if capacity != ceil_pow2(capacity):
        raise ValueError(f"capacity must be a power of two; try {ceil_pow2(capacity)}")
    return capacity


def _heavy(
    words: jax.Array,
    values: jax.Array,
    theta: jax.Array,
    overflow: jax.Array,
    max_abs: MaxAbs,
    space: Space,
) -> Padded:
    """A search's result, in which the terms that are large enough to report are live."""
    live = jnp.abs(values) >= REPORTED * theta
    return Padded(
        words, jnp.where(live, values, 0), live, overflow, as_float32(max_abs), space.product
    )
