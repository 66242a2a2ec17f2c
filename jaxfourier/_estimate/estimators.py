"""Queries for coefficients, restrictions and truth tables. They run from the host or in a trace."""

import dataclasses
import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.tree_util import Partial
from jax.typing import DTypeLike

from jaxfourier._core.basis import Features
from jaxfourier._core.space import Space
from jaxfourier._kernels import bits, blocks, butterflies
from jaxfourier._kernels.blocks import Array, Int
from jaxfourier._kernels.device import CHUNK_SHARE, Device, Sizing, even_part_size
from jaxfourier._kernels.distribution import Distribution
from jaxfourier._kernels.polynomial import correlate
from jaxfourier._query.designs import Counting, Drawn, Listed, Subspace
from jaxfourier._query.queries import Powers, Query, Store, summing

MAX_CUBE_VARIABLES = 26  # 256 MB of float32
MAX_CUBE_VALUES = 2**27  # over all outputs, since each may become a term of 12 bytes

# A long dot product in float32 may drift. So each value is split into a multiple of this, which
# adds exactly, and a remainder that is too small for its drift to matter.
_GRAIN = 2.0**-10
_SQUARES = Powers(2)
_GATHERED = 2**20  # the most values of terms at points that `_in_basis` holds at once


def sample(
    sizing: Sizing,
    key: jax.Array,
    count: int,
    subsets: int,
    distribution: Distribution | None = None,
) -> Drawn:
    """Random points, in chunks that suit the scoring of so many subsets."""
    return Drawn.of(
        key, sizing.n, count, sizing.chunk_for_sample(count, scoring(sizing, subsets)), distribution
    )[0]


def scoring(sizing: Sizing, subsets: int) -> int:
    """The operations that it takes to correlate one answer of f with so many subsets."""
    return subsets * bits.word_count(sizing.n)


def powers(sizing: Sizing, points: Drawn, wanted: Powers) -> Query:
    """A query for Σ f, Σ f² and so on."""
    return summing(sizing, points, points.length, Partial(_of_values, wanted), wanted.count)


def _of_values(wanted: Powers, points: jax.Array, values: jax.Array) -> jax.Array:
    return wanted(values)


def coefficients(sizing: Sizing, key: jax.Array, words: Array, count: Int, samples: int) -> Query:
    """A query for Σ f χ_S for each row of `words`, then Σ f and Σ f², over uniform points.

    The first `count` rows are live. `words` and `count` serve all outputs, or else have a first
    axis with an entry for each.
    """
    return coefficients_on(sizing, sample(sizing, key, samples, words.shape[-2]), words, count)


def coefficients_on(
    sizing: Sizing, points: Drawn, words: Array, count: Int, wanted: Powers = _SQUARES
) -> Query:
    """As `coefficients`, on given points.

    If a third power is `wanted`, the sums of f³ χ_S come after those of f χ_S.
    """
    (shared, own), rows = by_output(words, count), words.shape[-2]
    score = Partial(_coefficients, sizing.device, wanted, *shared)
    size, work = (wanted.count - 1) * rows + 2, scoring(sizing, rows)
    return summing(sizing, points, points.length, score, size, scoring=work, own=own)


def by_output(words: Array, count: Int) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
    """`words` and `count` as (shared arguments, arguments by output). One of the two is empty."""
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


def in_basis(
    sizing: Sizing, points: Drawn, features: Features, members: Array, wanted: Powers
) -> Query:
    """A query that sums the powers of f φ_S: [powers, terms]. See `Features.in_terms`."""
    score = Partial(_in_basis, wanted, features.for_device(), members)
    shape = wanted.count, len(members)
    return summing(sizing, points, points.length, score, *shape, scoring=2 * members.size)


def _in_basis(
    wanted: Powers, features: Features, members: jax.Array, points: jax.Array, values: jax.Array
) -> jax.Array:
    columns, size = features.at(points), even_part_size(len(members), _GATHERED // len(points))

    def of_terms(terms: jax.Array) -> jax.Array:
        factors = (blocks.take(columns, each) for each in jnp.unstack(terms, axis=1))
        return wanted(functools.reduce(jnp.multiply, factors, values[None])).T

    padded = jnp.pad(members, ((0, -len(members) % size), (0, 0)))
    groups = padded.reshape(-1, size, members.shape[1])
    sums = lax.map(jax.checkpoint(of_terms, prevent_cse=False), groups)
    return sums.reshape(-1, wanted.count)[: len(members)].T


def restriction(
    sizing: Sizing, key: jax.Array, prefix: Array, level: int, z: Array, samples: int
) -> Query:
    """A query as `coefficients` of `prefix`, with the variables from `level` on fixed to z."""
    n = sizing.n
    if z.shape != (n - level,):
        raise ValueError(f"z must give a value to each of the last {n - level} variables")
    query = coefficients(sizing, key, prefix[None], np.int32(1), samples)
    assert isinstance(query.design, Drawn)
    free, fixed = first_variables(level, n), bits.pack(jnp.pad(z < 0, (level, 0)))
    return query._replace(design=dataclasses.replace(query.design, free=free, fixed=fixed))


def check_table(space: Space, outputs: int) -> None:
    """Raise if the truth tables of so many outputs would be too large."""
    remedy = "use heavy_coefficients" if space.is_dyadic else "use learn or influences"
    if space.size > 2**MAX_CUBE_VARIABLES:
        raise ValueError(
            f"a truth table on {space.n} variables has 2^{math.log2(space.size):.5g} rows, over "
            f"the limit of 2^{MAX_CUBE_VARIABLES}; {remedy}"
        )
    if outputs * space.size > MAX_CUBE_VALUES:
        raise ValueError(
            f"the truth tables of {outputs} outputs on {space.n} variables are over the limit of "
            f"{MAX_CUBE_VALUES:,} values; take {MAX_CUBE_VALUES // space.size} outputs at a time, "
            f"or {remedy}"
        )


def truth_table(sizing: Sizing, space: Space, dtype: DTypeLike = np.float32) -> Query:
    """A query for f at every point of the space. The last chunk is padded with the first point."""
    check_table(space, sizing.outputs)
    is_cube = space.size == 2**space.bits
    size = min(
        bits.ceil_pow2(space.size), sizing.chunk(space.size * (1 if is_cube else CHUNK_SHARE))
    )
    chunks = -(-space.size // size)
    design: Counting | Listed = Counting(size)
    if not is_cube:
        points = bits.pad_words(space.points(), chunks * size, bits.word_count(space.bits))
        design = Listed(points, size)
    table = blocks.zeros((*sizing.shape, chunks * size), dtype)
    return Query(design, chunks, Store(bool(sizing.shape)), table)


def on_subspace(sizing: Sizing, key: jax.Array, dimension: int) -> Query:
    """A query for f on a random affine subspace, parametrised by the first variables."""
    width, size = bits.word_count(sizing.n), 2**dimension
    words = jax.random.bits(key, (dimension + 1, width), jnp.uint32)
    pivots = bits.pack_masks(np.eye(dimension, 32 * width, dtype=bool))
    basis = words[1:] & ~np.bitwise_or.reduce(pivots, keepdims=True) | pivots
    design = Subspace(basis, words[0], min(size, bits.floor_pow2(sizing.max_chunk or size)))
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
