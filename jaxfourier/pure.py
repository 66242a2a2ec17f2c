"""Fixed-shape forms of the searches, estimators and a learner, for use in jit, vmap and scan.

They run the same kernels as the functions of the same names in `jaxfourier`, but take their sizes
as Python ints, never wait for the device and never raise on a value. `theta`, `key` and the arrays
inside a callable pytree `f` may be traced. Nothing here is certified: you choose the sizes.

`expectation`, `estimate_coefficients`, `influences`, `noise_stability`, `sketch` and
`exact_spectrum` also work under `grad`, in the arrays that f holds or closes over. Memory does not
grow with `samples`. `expectation`, `influences` and `noise_stability` take a `Product` whose
chances are traced. A gradient in those raises, and any that are not chances give NaN.

Example:
    >>> import jax, jaxfourier as jf
    >>> f = jf.functions.parity(4, (0, 2))
    >>> def trial(key):
    ...     return jf.pure.kushilevitz_mansour(f, 4, 0.5, key=key, capacity=4, samples=64)
    >>> jax.vmap(trial)(jax.random.split(jax.random.key(0), 3)).values[:, 0].tolist()
    [1.0, 1.0, 1.0]
"""

import dataclasses
from collections.abc import Iterable
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.tree_util import Partial
from jax.typing import ArrayLike

from jaxfourier._adapters.targets import Function
from jaxfourier._certify import pruning
from jaxfourier._certify.verdicts import REPORTED
from jaxfourier._core import alphabets, basis, checks, keys
from jaxfourier._core.basis import Features
from jaxfourier._core.padded import Padded
from jaxfourier._core.product import Product
from jaxfourier._core.randomness import Key, traceable_key
from jaxfourier._core.space import Space, as_space, require_dyadic, require_fair
from jaxfourier._core.spectrum import node
from jaxfourier._estimate import energies, estimators, staircase, stars
from jaxfourier._kernels.bits import ceil_pow2
from jaxfourier._kernels.blocks import Array
from jaxfourier._kernels.shapes import Shapes
from jaxfourier._query import flips
from jaxfourier._query.pure_oracle import PureOracle
from jaxfourier._query.queries import MaxAbs, Powers
from jaxfourier._search import levels
from jaxfourier._search import prefix as prefix_search
from jaxfourier._search.hashed import fixed

__all__ = [
    "Padded",
    "dominant_parity",
    "estimate_coefficients",
    "estimate_restriction",
    "exact_spectrum",
    "expectation",
    "heavy_coefficients",
    "influences",
    "kushilevitz_mansour",
    "learn_low_degree",
    "noise_stability",
    "prefix_energy",
    "sketch",
]

_ANY_SPACE = "use estimate_coefficients, exact_spectrum or influences"


def heavy_coefficients(
    f: Function, n: int | Product, theta: ArrayLike, *, key: Key, capacity: int, rounds: int
) -> Padded:
    """The hashed search, with `capacity` buckets and as many slots, for a fixed number of rounds.

    A capacity of 4 E[f²]/θ² and 3 rounds find nearly everything. Each round takes about
    capacity · (2(n - log₂ capacity) + 60) queries. `overflow` tells that the slots or the last
    frontier were full.

    Args:
        f: A JAX function from one point, float32[n] of ±1, to one value.
        n: The number of variables, or their `Product`.
        theta: The threshold, in the units of f. Estimates of at least 3θ/4 are live.
        key: An int seed or a JAX key, which may be traced.
        capacity: The number of buckets and of slots: a power of two, from 8.
        rounds: The number of rounds.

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
    state, full = fixed.search(oracle, traceable_key(key), threshold / 4, shapes, rounds)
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
    task = levels.Settings.of(oracle.sizing, traceable_key(key), threshold, plan)
    (walk, sums), max_abs = prefix_search.search(oracle, task)
    values = _mean(sums, 2 * samples)[:-2]
    found = _heavy(walk.prefixes, values, threshold, walk.overflow, max_abs, space)
    return dataclasses.replace(found, frontier=jnp.sum(walk.kept >= 0, axis=1, dtype=jnp.int32))


def expectation(f: Function, n: int | Product, *, key: Key, samples: int) -> jax.Array:
    """The mean of f over random points: a float32 scalar, or a vector if f returns one.

    It is unbiased, with variance Var f/samples.

    Args:
        f: A JAX function from one point, float32[n] of ±1, to a scalar or a vector.
        n: The number of variables, or their `Product`, whose chances may be traced.
        key: An int seed or a JAX key, which may be traced.
        samples: The number of queries.

    Example:
        >>> import jax, jaxfourier as jf
        >>> def energy(w):
        ...     return jf.pure.expectation(lambda x: (w * x[0]) ** 2, 5, key=0, samples=8)
        >>> float(jax.grad(energy)(3.0))
        6.0
    """
    space = as_space(n, may_be_traced=True)
    oracle = PureOracle.of(f, space, key, takes_many=True).for_gradients()
    samples = checks.integer("samples", samples, 1)
    points = estimators.sample(oracle.sizing, traceable_key(key), samples, 0, space.law)
    sums, _ = oracle(estimators.powers(oracle.sizing, points, Powers(1)))
    return _unless_bad_chances(_mean(sums, samples)[..., 0], space)


def estimate_coefficients(
    f: Function,
    n: int | Product,
    subsets: Iterable[Iterable[Any]] | jax.Array,
    *,
    key: Key,
    samples: int,
) -> Padded:
    """Estimate the coefficients of given subsets, in their order, from one random sample.

    Each estimate is unbiased, with variance at most max f²/samples.

    Args:
        f: A JAX function from one point, float32[n] of ±1, to one value.
        n: The number of variables, or their `Product`.
        subsets: Tuples of variables; or the `words` of a result, which may be traced.
        key: An int seed or a JAX key, which may be traced.
        samples: The number of queries, which all the subsets share.

    Example:
        >>> import jaxfourier as jf
        >>> f = jf.functions.majority(3)
        >>> h = jf.pure.estimate_coefficients(f, 3, [(0,), (0, 1, 2)], key=0, samples=10_000)
        >>> [round(value, 1) for value in h.values.tolist()]
        [0.5, -0.5]
    """
    oracle = PureOracle.of(f, space := as_space(n), key).for_gradients()
    samples = checks.integer("samples", samples, 1)
    if isinstance(subsets, jax.Array | np.ndarray) and subsets.dtype == np.uint32:
        words: Array = subsets
    else:
        words = keys.pack(cast(Iterable[Iterable[Any]], subsets), space)
    count, sizing, key = len(words), oracle.sizing, traceable_key(key)
    if space.is_dyadic:
        padded = jnp.pad(words, ((0, ceil_pow2(count) - count), (0, 0)))
        query = estimators.coefficients(sizing, key, padded, np.int32(count), samples)
    else:
        points = estimators.sample(sizing, key, samples, count, space.law)
        query = estimators.in_basis(sizing, points, *Features.in_terms(space, words), Powers(1))
    sums, max_abs = oracle(query)
    values, live = _mean(sums, samples).reshape(-1)[:count], jnp.ones(count, bool)
    words, overflow = jnp.asarray(words), jnp.bool_(False)
    return Padded(words, values, live, overflow, _magnitude(max_abs), space.product, distinct=False)


def influences(f: Function, n: int | Product, *, key: Key, samples: int) -> jax.Array:
    """float32[n]: unbiased influences, from `samples` points, each with its n neighbours.

    Args:
        f: A JAX function from one point, float32[n] of ±1, to one value.
        n: The number of variables, or their `Product`, whose chances may be traced.
        key: An int seed or a JAX key, which may be traced.
        samples: The number of points. Each takes about n + 1 queries, or twice that if f is random.

    Example:
        >>> import jax, jaxfourier as jf
        >>> def total(w):
        ...     return jf.pure.influences(lambda x: w @ x, 2, key=0, samples=8).sum()
        >>> jax.grad(total)(jax.numpy.array([0.5, 2.0])).tolist()
        [1.0, 4.0]
    """
    space = as_space(n, may_be_traced=True)
    oracle = PureOracle.of(f, space, key).for_gradients()
    means = _by_variable(oracle, space, key, stars.influence, samples, 1 + oracle.traced.is_random)
    return _unless_bad_chances(means, space)


def noise_stability(
    f: Function, n: int | Product, rho: ArrayLike, *, key: Key, samples: int
) -> jax.Array:
    """Unbiased noise stability, in the shape of `rho`, from `samples` points and noisy copies.

    `rho` may be traced, but has no gradient. A traced one outside [-1, 1], or off fair bits
    outside [0, 1], gives NaN. The chance of a flip is rounded to 23 bits.

    Args:
        f: A JAX function from one point, float32[n] of ±1, to one value.
        n: The number of variables, or their `Product`, whose chances may be traced.
        rho: A correlation from -1 to 1, or an array of them.
        key: An int seed or a JAX key, which may be traced.
        samples: The number of points. Each takes one query, and one more for each correlation.

    Example:
        >>> import jaxfourier as jf
        >>> jf.pure.noise_stability(lambda x: x[0], 3, [-1, 1], key=0, samples=8).tolist()
        [-1.0, 1.0]
    """
    space = as_space(n, may_be_traced=True)
    oracle = PureOracle.of(f, space, key).for_gradients()
    rho = rho if checks.holds_tracer(rho) else checks.correlations(rho, space.is_fair)
    rhos = checks.without_gradient(
        jnp.asarray(rho, jnp.float32),
        "sampled noise has no gradient in rho; use Spectrum.noise_stability, or stop_gradient",
    )
    steps, share = stars.Perturbation.for_stability(space)
    chances = share * (1 - rhos)
    means = stars.means(
        oracle, key, steps, chances.ravel(), flips.by_coins, stars.stability, samples, 1
    )
    means = jnp.where((chances >= 0) & (chances <= 1), means.reshape(rhos.shape), jnp.nan)
    return _unless_bad_chances(means, space)


def sketch(f: Function, n: int, bits: int, *, key: Key) -> jax.Array:
    """float32[2^bits]: the transform of f on a random affine subspace, from 2^bits queries.

    A random linear hash sends each subset to a bucket, which holds the sum of their coefficients
    under random signs. Two subsets share a bucket with chance at most 2^-bits, and at bits = n none
    do. So the sum of |buckets| is at most Σ |c(S)|, and near it if f is sparse (Gorji, Amrollahi
    and Krause 2023). The noise of a random f adds to every bucket, and so to that sum.

    Args:
        f: A JAX function from one point, float32[n] of ±1, to one value.
        n: The number of variables.
        bits: The dimension of the subspace, up to n and to 26.
        key: An int seed or a JAX key, which may be traced.

    Example:
        >>> import jaxfourier as jf
        >>> buckets = jf.pure.sketch(lambda x: 2 * x[7] * x[30] - x[0], 40, 6, key=0)
        >>> buckets.shape, float(abs(buckets).sum())
        ((64,), 3.0)
    """
    oracle = PureOracle.of(f, require_fair(n, "sketch", _ANY_SPACE), key).for_gradients()
    dimension = checks.integer("bits", bits, 0, min(oracle.n, estimators.MAX_CUBE_VARIABLES))
    table, _ = oracle(estimators.on_subspace(oracle.sizing, traceable_key(key), dimension))
    return estimators.cube_coefficients(table)


def learn_low_degree(
    f: Function, n: int | Product, *, key: Key, degree: int, samples: int
) -> Padded:
    """The textbook's estimate of every coefficient up to `degree`, from `samples` examples.

    Each is unbiased, with variance at most max f²/samples. The rows go by degree. Call the result
    on fresh points to measure its error.

    Args:
        f: A JAX function from one point, float32[n] of ±1, to one value.
        n: The number of variables, or their `Product`.
        key: An int seed or a JAX key, which may be traced.
        degree: The size of the largest subsets.
        samples: The number of random examples, which is the number of queries.

    Example:
        >>> import jax, jaxfourier as jf
        >>> f = jf.functions.majority(5)
        >>> x = jax.random.rademacher(jax.random.key(1), (999, 5), "float32")
        >>> def error(key):
        ...     h = jf.pure.learn_low_degree(f, 5, key=key, degree=1, samples=2000)
        ...     return (h(x) * jax.vmap(f)(x) < 0).mean()
        >>> jax.vmap(error)(jax.random.split(jax.random.key(0), 3)).tolist()
        [0.0, 0.0, 0.0]
    """
    space = as_space(n)
    oracle, samples = PureOracle.of(f, space, key), checks.integer("samples", samples, 1)
    degree = min(checks.integer("degree", degree, 0), space.n)
    staircase.check_memory(space, degree, oracle.sizing.device)
    stairs = staircase.Staircase.of(space, degree)
    boolean = space.is_fair and oracle.traced.dtype == bool
    sums, max_abs = oracle(stairs.query(oracle.sizing, traceable_key(key), samples, boolean))
    values = _mean(sums, samples)[stairs.positions.astype(np.int32)]
    live, words = jnp.ones(len(values), bool), jnp.asarray(stairs.words)
    return Padded(words, values, live, jnp.bool_(False), _magnitude(max_abs), space.product)


def exact_spectrum(f: Function, n: int | Product) -> jax.Array:
    """float32[2^n]: every coefficient, with variable i as bit i of the index.

    It takes 2^n queries, and n·2^n additions. For `Product.of`, the result has an axis for each
    variable, along which go its basis functions.

    Args:
        f: A JAX function from one point, float32[n] of ±1, to one value.
        n: The number of variables, up to 26, or their `Product`.

    Example:
        >>> import jaxfourier as jf
        >>> jf.pure.exact_spectrum(lambda x: x[0] * x[1] + x[0] / 2, 2).tolist()
        [0.0, 0.5, 0.0, 1.0]
    """
    oracle = PureOracle.of(f, space := as_space(n), None)
    table = oracle(estimators.truth_table(oracle.sizing, space))[0][: space.size]
    if space.is_dyadic:
        values = estimators.cube_coefficients(table)
    else:
        values = basis.along_axes(table, basis.analysis(space))
    return values if space.product.is_signs else values.reshape(space.product.shape, order="F")


def estimate_restriction(
    f: Function, n: int, level: int, prefix: Iterable[int], z: ArrayLike, *, key: Key, samples: int
) -> jax.Array:
    """A float32 estimate of E_y[f(y, z) χ_S(y)], for S = `prefix` and y the first variables.

    It is unbiased, with variance at most max f²/samples.

    Args:
        f: A JAX function from one point, float32[n] of ±1, to one value.
        n: The number of variables.
        level: The number of variables, from the first, that the prefix decides.
        prefix: Those of them that are in the subset.
        z: ±1 for each variable from `level` on. It may be traced.
        key: An int seed or a JAX key, which may be traced.
        samples: The number of queries.

    Example:
        >>> import jaxfourier as jf
        >>> f = jf.functions.parity(4, (0, 3))
        >>> float(jf.pure.estimate_restriction(f, 4, 2, (0,), [1, -1], key=0, samples=64))
        -1.0
    """
    n = require_fair(n, "estimate_restriction", _ANY_SPACE)
    oracle, samples = PureOracle.of(f, n, key), checks.integer("samples", samples, 1)
    level, words = node(level, prefix, oracle.n)
    query = estimators.restriction(
        oracle.sizing, traceable_key(key), words, level, jnp.asarray(z), samples
    )
    return _mean(oracle(query)[0], samples)[0]


def prefix_energy(
    f: Function, n: int, level: int, prefix: Iterable[int], *, key: Key, samples: int
) -> jax.Array:
    """A float32 estimate of Σ c(S)² over the S that agree with `prefix` below `level`.

    It is unbiased, with variance at most max f⁴/samples.

    Args:
        f: A JAX function from one point, float32[n] of ±1, to one value.
        n: The number of variables.
        level: The number of variables, from the first, that the prefix decides.
        prefix: Those of them that are in the subset.
        key: An int seed or a JAX key, which may be traced.
        samples: The number of pairs of queries.

    Example:
        >>> import jaxfourier as jf
        >>> f = jf.functions.majority(3)  # {0} and {0, 1, 2} each hold a quarter
        >>> round(float(jf.pure.prefix_energy(f, 3, 1, (0,), key=0, samples=10_000)), 1)
        0.5
    """
    n = require_fair(n, "prefix_energy", _ANY_SPACE)
    oracle, samples = PureOracle.of(f, n, key), checks.integer("samples", samples, 1)
    level, words = node(level, prefix, oracle.n)
    nodes = words[None], np.int32(1), np.int32(level)
    points = estimators.sample(oracle.sizing, traceable_key(key), 2 * samples, 1)
    query = energies.by_pairs(oracle.sizing, points, *nodes)
    return _mean(oracle(query)[0], samples)[0, 0]


def dominant_parity(f: Function, n: int, *, key: Key, samples: int) -> jax.Array:
    """bool[n]: the variables of the dominant subset, from `samples` pairs for each.

    A subset is dominant if its c(S)² is over half of E[f²]. If there is none, the answer means
    nothing.

    Args:
        f: A JAX function from one point, float32[n] of ±1, to one value.
        n: The number of variables.
        key: An int seed or a JAX key, which may be traced.
        samples: The pairs for each variable, which share points: about n·samples queries.

    Example:
        >>> import jaxfourier as jf
        >>> f = jf.functions.parity(4, (0, 2))
        >>> jf.pure.dominant_parity(f, 4, key=0, samples=16).tolist()
        [True, False, True, False]
    """
    space = as_space(require_fair(n, "dominant_parity", _ANY_SPACE))
    oracle = PureOracle.of(f, space, key).for_gradients()
    return _by_variable(oracle, space, key, stars.stability, samples, 1) < 0


def _by_variable(
    oracle: PureOracle,
    space: Space,
    key: Key,
    statistic: stars.Statistic,
    samples: int,
    repeats: int,
) -> jax.Array:
    """The statistic's mean over points and their copies with each variable changed."""

    def flipping(chosen: jax.Array) -> Partial:
        return flips.one_variable(jnp.pad(chosen, (1, 0), constant_values=-1))

    steps, weights = stars.Perturbation.for_influences(space, space.law)
    variables = jnp.arange(space.n, dtype=jnp.int32)
    means = stars.means(oracle, key, steps, variables, flipping, statistic, samples, repeats)
    return means if space.is_fair else means * jnp.asarray(weights, jnp.float32)


def _unless_bad_chances(result: jax.Array, space: Space) -> jax.Array:
    """Chances that are traced cannot be refused, so wrong ones give NaN."""
    if not checks.holds_tracer(space.product):
        return result
    return jnp.where(alphabets.are_chances(space.chances), result, jnp.nan)


def _capacity(capacity: int, least: int) -> int:
    capacity = checks.integer("capacity", capacity, least, 2**24)
    if capacity != ceil_pow2(capacity):
        raise ValueError(f"capacity must be a power of two; try {ceil_pow2(capacity)}")
    return capacity


def _mean(sums: jax.Array, samples: int) -> jax.Array:
    return sums.sum(axis=0) / float(samples)


def _magnitude(max_abs: MaxAbs) -> jax.Array:
    return lax.bitcast_convert_type(max_abs, jnp.float32)


def _heavy(
    words: jax.Array,
    values: jax.Array,
    theta: jax.Array,
    overflow: jax.Array,
    max_abs: MaxAbs,
    space: Space,
) -> Padded:
    """The terms whose estimates are large enough to report."""
    live = jnp.abs(values) >= REPORTED * theta
    return Padded(
        words, jnp.where(live, values, 0), live, overflow, _magnitude(max_abs), space.product
    )
