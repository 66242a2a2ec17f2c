"""Sample means, as steps that work both from the host and inside a trace."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

from jaxfourier._core import bits, checks
from jaxfourier._core.padded import correlate
from jaxfourier._core.transform import fwht
from jaxfourier._oracle.oracle import PureOracle, chunk_size
from jaxfourier._sampling.designs import Counting, Pairs, Uniform

MAX_TABLE_VARIABLES = 26


def coefficient_sums(
    oracle: PureOracle, key: jax.Array, words: Any, count: Any, samples: int
) -> jax.Array:
    """Σ f χ_S for each row of `words`, then Σ f and Σ f², over one batch of uniform points.

    The sums come with their rounding errors, as float32[2, len(words) + 2].
    """
    design, chunks = Uniform.of(key, oracle.n, samples)
    return oracle.sum(design, chunks, Partial(_coefficients, words, count))


def _coefficients(words: jax.Array, count: Any, points: jax.Array, values: jax.Array) -> jax.Array:
    moments = jnp.stack([values.sum(), jnp.square(values).sum()])
    # A long float32 dot product may drift. Multiples of 2^-10 add exactly, and the rest is small.
    coarse = jnp.round(values * 1024) / 1024
    parts = correlate(words, count, points, jnp.stack([coarse, values - coarse], axis=1))
    return jnp.concatenate([parts.sum(axis=1), moments])


def restriction_sum(
    oracle: PureOracle, key: jax.Array, prefix: Any, level: Any, z: Any, samples: int
) -> jax.Array:
    """Σ f(y, z) χ_prefix(y) over uniform y on the first `level` variables."""
    if z.shape != (oracle.n - level,):
        raise ValueError(f"z must give a value to each of the last {oracle.n - level} variables")
    design, chunks = Uniform.of(key, oracle.n, samples)
    head = first_variables(level, oracle.n)
    design = dataclasses.replace(design, free=head, fixed=bits.pack(jnp.pad(z < 0, (level, 0))))
    return oracle.sum(design, chunks, Partial(_coefficients, prefix[None], np.int32(1)))[:, 0]


def child_energy_sums(
    oracle: PureOracle, key: jax.Array, prefixes: Any, count: Any, level: Any, pairs: int
) -> jax.Array:
    """Σ f(y,z) f(y',z) χ_P(y) χ_P(y') with y, y' on the first `level` variables.

    One batch of pairs serves every prefix P, without and with the last of those variables:
    the result is float32[2, len(prefixes), 2].
    """
    uniform, chunks = Uniform.of(key, oracle.n, 2 * pairs)
    design = Pairs(uniform, first_variables(level, oracle.n), uniform.fixed)
    return oracle.sum(design, chunks, Partial(_child_energies, prefixes, count, level))


def _child_energies(
    prefixes: jax.Array, count: Any, level: Any, points: jax.Array, values: jax.Array
) -> jax.Array:
    difference, product = points[0::2] ^ points[1::2], values[0::2] * values[1::2]
    last = bits.singletons(jnp.asarray(level - 1, jnp.int32)[None], 32 * points.shape[1])
    taken = product * bits.signs(bits.parities(last, difference)[0])
    return correlate(prefixes, count, difference, jnp.stack([product, taken], axis=1))


def flip_agreements(oracle: PureOracle, key: jax.Array, pairs: int) -> jax.Array:
    """float32[n]: Σ f(x) f(x with variable i flipped). It is negative where a dominant S has i."""

    def measure(i: Any, sums: jax.Array) -> jax.Array:
        uniform, chunks = Uniform.of(jax.random.fold_in(key, i), oracle.n, 2 * pairs)
        design = Pairs(uniform, uniform.fixed, bits.singletons(jnp.asarray(i), oracle.n))
        return sums.at[i].set(oracle.sum(design, chunks, Partial(_agreement))[0])

    return oracle.loop(oracle.n, measure, jnp.zeros(oracle.n, jnp.float32))


def _agreement(points: jax.Array, values: jax.Array) -> jax.Array:
    return (values[0::2] * values[1::2]).sum()


def truth_table(oracle: PureOracle) -> jax.Array:
    """f at all 2^n points."""
    if oracle.n > MAX_TABLE_VARIABLES:
        raise ValueError(
            f"a truth table on {oracle.n} variables has 2^{oracle.n} rows, over the limit of "
            f"2^{MAX_TABLE_VARIABLES}; use heavy_coefficients"
        )
    rows = 2**oracle.n
    design = Counting(min(rows, chunk_size(oracle.n, rows)))
    return oracle.values(design, rows // design.size, (rows,))


@jax.jit
def table_coefficients(table: jax.Array) -> jax.Array:
    return fwht(table / float(len(table)))


def node(level: int, prefix: Iterable[int], n: int) -> tuple[int, np.ndarray]:
    """Check and pack a node of the prefix tree."""
    level = checks.integer("level", level, 0, n)
    words = bits.pack_subsets([prefix], n)[0]
    if bits.unpack_masks(words, n)[level:].any():
        raise ValueError(f"a prefix at level {level} may hold only variables below {level}")
    return level, words


def first_variables(level: Any, n: int) -> jax.Array:
    """The subset {0, ..., level - 1}."""
    return _first_variables(jnp.asarray(level, jnp.int32), np.arange(n, dtype=np.int32))


@jax.jit
def _first_variables(level: jax.Array, variables: jax.Array) -> jax.Array:
    return bits.pack(variables < level)


def host_mean(sums: np.ndarray, samples: int) -> np.ndarray:
    """Join sums and their rounding errors in float64."""
    return sums.astype(np.float64).sum(axis=0) / samples
