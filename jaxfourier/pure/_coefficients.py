"""The pure forms that compute coefficients without a search: of f, or of a restriction of f."""

from collections.abc import Iterable
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxfourier._adapters.targets import Function
from jaxfourier._core import basis, checks, term_format
from jaxfourier._core.basis import Features
from jaxfourier._core.padded import Padded
from jaxfourier._core.product import Product
from jaxfourier._core.randomness import Key, traceable_key
from jaxfourier._core.space import as_space, require_fair
from jaxfourier._estimate import energies, estimators, staircase
from jaxfourier._kernels.bits import ceil_pow2
from jaxfourier._kernels.blocks import Array
from jaxfourier._query.pure_oracle import PureOracle
from jaxfourier._query.queries import Powers
from jaxfourier.pure._shared import ANY_SPACE, as_float32, mean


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
        subsets: Tuples of variables; or a uint32 array, such as `Padded.words`, which is read as
            packed subsets and may be traced.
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
        words = term_format.pack(cast(Iterable[Iterable[Any]], subsets), space)
    count, sizing, key = len(words), oracle.sizing, traceable_key(key)
    if space.is_dyadic:
        # The kernel takes a power of two of rows, of which `count` are live.
        padded = jnp.pad(words, ((0, ceil_pow2(count) - count), (0, 0)))
        query = estimators.coefficients(sizing, key, padded, np.int32(count), samples)
    else:
        points = estimators.sample(sizing, key, samples, count, space.distribution)
        query = estimators.in_basis(sizing, points, *Features.in_terms(space, words), Powers(1))
    sums, max_abs = oracle(query)
    values, live = mean(sums, samples).reshape(-1)[:count], jnp.ones(count, bool)
    words, overflow = jnp.asarray(words), jnp.bool_(False)
    return Padded(words, values, live, overflow, as_float32(max_abs), space.product, distinct=False)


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
    values = mean(sums, samples)[stairs.positions.astype(np.int32)]
    live, words = jnp.ones(len(values), bool), jnp.asarray(stairs.words)
    return Padded(words, values, live, jnp.bool_(False), as_float32(max_abs), space.product)


def exact_spectrum(f: Function, n: int | Product) -> jax.Array:
    """float32[2^n]: every coefficient, with variable i as bit i of the index.

    It takes 2^n queries, and n·2^n additions. For `Product.of`, the result has an axis for each
    variable, indexed by its basis functions.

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
    oracle = PureOracle.of(f, require_fair(n, "sketch", ANY_SPACE), key).for_gradients()
    dimension = checks.integer("bits", bits, 0, min(oracle.n, estimators.MAX_CUBE_VARIABLES))
    table, _ = oracle(estimators.on_subspace(oracle.sizing, traceable_key(key), dimension))
    return estimators.cube_coefficients(table)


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
    n = require_fair(n, "estimate_restriction", ANY_SPACE)
    oracle, samples = PureOracle.of(f, n, key), checks.integer("samples", samples, 1)
    level, words = term_format.pack_prefix(level, prefix, oracle.n)
    query = estimators.restriction(
        oracle.sizing, traceable_key(key), words, level, jnp.asarray(z), samples
    )
    return mean(oracle(query)[0], samples)[0]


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
    n = require_fair(n, "prefix_energy", ANY_SPACE)
    oracle, samples = PureOracle.of(f, n, key), checks.integer("samples", samples, 1)
    level, words = term_format.pack_prefix(level, prefix, oracle.n)
    nodes = words[None], np.int32(1), np.int32(level)
    points = estimators.sample(oracle.sizing, traceable_key(key), 2 * samples, 1)
    query = energies.by_pairs(oracle.sizing, points, *nodes)
    return mean(oracle(query)[0], samples)[0, 0]
