"""Queries for coefficients, restrictions and truth tables. They run from the host or in a trace."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jax.typing import DTypeLike

from jaxfourier._kernels import bits, blocks, butterflies
from jaxfourier._kernels.blocks import Array, Int
from jaxfourier._kernels.device import Device, Sizing
from jaxfourier._kernels.polynomial import correlate
from jaxfourier._query.designs import Counting, Subspace, Uniform
from jaxfourier._query.queries import Powers, Query, Store, summing

MAX_CUBE_VARIABLES = 26  # 256 MB of float32
MAX_CUBE_VALUES = 2**27  # over all outputs, since each may become a term of 12 bytes

# A long float32 dot product may drift. Multiples of this add exactly, and the rest is small.
_GRAIN = 2.0**-10
_SQUARES = Powers(2)


def sample(sizing: Sizing, key: jax.Array, count: int, subsets: int) -> Uniform:
    """Uniform points, in chunks that suit the scoring of so many subsets."""
    return Uniform.of(key, sizing.n, count, sizing.split(count, scoring(sizing, subsets)))[0]


def scoring(sizing: Sizing, subsets: int) -> int:
    """The operations for each answer that correlating it with so many subsets takes."""
    return subsets * bits.word_count(sizing.n)


def powers(sizing: Sizing, points: Uniform, wanted: Powers) -> Query:
    """Σ f, Σ f² and so on."""
    return summing(sizing, points, points.length, Partial(_of_values, wanted), wanted.count)


def _of_values(wanted: Powers, points: jax.Array, values: jax.Array) -> jax.Array:
    return wanted(values)


def coefficients(sizing: Sizing, key: jax.Array, words: Array, count: Int, samples: int) -> Query:
    """Σ f χ_S for each row of `words`, then Σ f and Σ f², over one batch of uniform points.

    `words` and `count` serve all outputs, or else have a row for each.
    """
    return coefficients_on(sizing, sample(sizing, key, samples, words.shape[-2]), words, count)


def coefficients_on(
    sizing: Sizing, points: Uniform, words: Array, count: Int, wanted: Powers = _SQUARES
) -> Query:
    """If a third power is `wanted`, the sums of f³ χ_S come after those of f χ_S."""
    (shared, own), rows = by_output(words, count), words.shape[-2]
    score = Partial(_coefficients, sizing.device, wanted, *shared)
    size, work = (wanted.count - 1) * rows + 2, scoring(sizing, rows)
    return summing(sizing, points, points.length, score, size, scoring=work, own=own)


def by_output(words: Array, count: Int) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
    """The arguments that the outputs share, and those of each."""
    arguments: tuple[Any, ...] = words, count
    return (arguments, ()) if words.ndim == 2 else ((), arguments)


def _coefficients(
    device: Device,
    wanted: Powers,
    words: jax.Array,
    count: Int,
    points: jax.Array,
    values: jax.Array,
) -> jax.Array:
    coarse = jnp.round(values / _GRAIN) * _GRAIN
    weights = [coarse, values - coarse, *(values**k for k in range(3, wanted.count + 1))]
    parts = correlate(words, count, points, jnp.stack(weights), device)
    return jnp.concatenate([parts[:, :2].sum(axis=1), parts[:, 2:].ravel(), _SQUARES(values)])


def restriction(
    sizing: Sizing, key: jax.Array, prefix: Array, level: int, z: Array, samples: int
) -> Query:
    """As `coefficients` of `prefix`, for uniform y on the first `level` variables and z after."""
    n = sizing.n
    if z.shape != (n - level,):
        raise ValueError(f"z must give a value to each of the last {n - level} variables")
    query = coefficients(sizing, key, prefix[None], np.int32(1), samples)
    assert isinstance(query.design, Uniform)
    free, fixed = first_variables(level, n), bits.pack(jnp.pad(z < 0, (level, 0)))
    return query._replace(design=dataclasses.replace(query.design, free=free, fixed=fixed))


def check_table(n: int, outputs: int) -> None:
    if n > MAX_CUBE_VARIABLES:
        raise ValueError(
            f"a truth table on {n} variables has 2^{n} rows, over the limit of "
            f"2^{MAX_CUBE_VARIABLES}; use heavy_coefficients"
        )
    if outputs << n > MAX_CUBE_VALUES:
        raise ValueError(
            f"the truth tables of {outputs} outputs on {n} variables are over the limit of "
            f"{MAX_CUBE_VALUES:,} values; take {MAX_CUBE_VALUES >> n} outputs at a time, or use "
            "heavy_coefficients"
        )


def truth_table(sizing: Sizing, dtype: DTypeLike = np.float32) -> Query:
    """f at all 2^n points."""
    check_table(n := sizing.n, sizing.outputs)
    design, table = Counting(min(2**n, sizing.chunk(2**n))), (*sizing.shape, 2**n)
    return Query(design, 2**n // design.size, Store(bool(sizing.shape)), blocks.zeros(table, dtype))


def on_subspace(sizing: Sizing, key: jax.Array, dimension: int) -> Query:
    """f on a random affine subspace, which the first variables parametrise."""
    width, size = bits.word_count(sizing.n), 2**dimension
    words = jax.random.bits(key, (dimension + 1, width), jnp.uint32)
    pivots = bits.pack_masks(np.eye(dimension, 32 * width, dtype=bool))
    basis = words[1:] & ~np.bitwise_or.reduce(pivots, keepdims=True) | pivots
    design = Subspace(basis, words[0], min(size, bits.floor_pow2(sizing.at_once or size)))
    return Query(design, size // design.size, Store(), blocks.zeros((size,), jnp.float32))


def cube_coefficients(table: Array) -> jax.Array:
    """All 2^n coefficients of a truth table."""
    return _normalised_transform(table, Device.current())


@functools.partial(jax.jit, static_argnums=1)
def _normalised_transform(table: Array, device: Device) -> jax.Array:
    return butterflies.transform(
        jnp.reshape(table / float(len(table)), (1, -1, 1)), device
    ).reshape(-1)


@functools.partial(jax.jit, static_argnums=1)
def first_variables(level: Int, n: int) -> jax.Array:
    """The subset {0, ..., level - 1}."""
    return bits.pack(jnp.arange(n, dtype=jnp.int32) < level)
