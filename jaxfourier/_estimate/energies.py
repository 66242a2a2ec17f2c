"""Queries that estimate a prefix's energy: Σ c(S)² over the subsets that begin with it.

That is the mean of f(y,z) f(y′,z) χ_P(y) χ_P(y′), where y and y′ are the first `level` variables.
Each query scores two prefixes for every row of `prefixes`: that row without variable `level` - 1,
and with it. The first `count` rows are live.
"""

import jax
import jax.numpy as jnp
from jax.tree_util import Partial

from jaxfourier._estimate.estimators import by_output, first_variables, scoring
from jaxfourier._kernels import bits, blocks
from jaxfourier._kernels.blocks import Array, Block, Int
from jaxfourier._kernels.device import Device, Sizing
from jaxfourier._kernels.polynomial import by_word, correlate, parities
from jaxfourier._query.designs import Drawn, Groups, Pairs
from jaxfourier._query.queries import Query, summing


def by_pairs(sizing: Sizing, points: Drawn, prefixes: Array, count: Int, level: Int) -> Query:
    """The query whose total is float32[len(prefixes), 2]: that product, summed over pairs."""
    (shared, own), rows = by_output(prefixes, count), prefixes.shape[-2]
    design = Pairs(points, first_variables(level, sizing.n))
    score, work = Partial(_of_pairs, sizing.device, level, *shared), scoring(sizing, rows)
    return summing(sizing, design, points.length, score, rows, 2, scoring=work, own=own)


def by_groups(
    sizing: Sizing, points: Drawn, members: int, prefixes: Array, count: Int, level: Int
) -> Query:
    """The query whose total is float32[len(prefixes), 2, 2]: ΣZ and ΣZ² over groups of points.

    A group's `members` share z, and Z is the mean of the product over all their pairs.
    """
    (shared, own), rows = by_output(prefixes, count), prefixes.shape[-2]
    design = Groups(points, first_variables(level, sizing.n), members)
    score, work = Partial(_of_groups, sizing.device, design, level, *shared), scoring(sizing, rows)
    return summing(sizing, design, points.length, score, rows, 2, 2, scoring=work, own=own)


def _of_pairs(
    device: Device,
    level: Int,
    prefixes: jax.Array,
    count: Int,
    points: jax.Array,
    values: jax.Array,
) -> jax.Array:
    # χ_P(y) χ_P(y′) is χ_P of the two points' XOR.
    difference, product = points[0::2] ^ points[1::2], values[0::2] * values[1::2]
    with_variable = product * _last_variable(level, difference)
    return correlate(prefixes, count, difference, jnp.stack([product, with_variable]), device)


def _of_groups(
    device: Device,
    design: Groups,
    level: Int,
    prefixes: jax.Array,
    count: Int,
    points: jax.Array,
    values: jax.Array,
) -> jax.Array:
    members, size = design.members, device.subset_block(len(prefixes), len(points))
    columns = by_word(points)
    weights = jnp.stack([values, values * _last_variable(level, points)])[None]
    diagonal = _by_group(weights[:, :1] ** 2, members, device)

    def score(block: Block, sums: jax.Array) -> jax.Array:
        characters = bits.signs(parities(block.read(prefixes), columns, device))
        totals = _by_group(characters[:, None] * weights, members, device)
        # With a = f χ_P, the sum of a_i a_j over i ≠ j is (Σ a)² - Σ a².
        z = (totals * totals - diagonal) / (members * (members - 1))
        return block.write(sums, jnp.stack([z.sum(axis=2), (z * z).sum(axis=2)], axis=2))

    sums = jnp.zeros((len(prefixes), 2, 2), jnp.float32)
    return blocks.over_blocks(score, sums, count, size, len(prefixes))


def _by_group(terms: jax.Array, members: int, device: Device) -> jax.Array:
    """Sum the last axis over each group. On a CPU, halving is ten times as fast as a reduction."""
    if not device.is_cpu:
        return terms.reshape(*terms.shape[:-1], members, -1).sum(axis=-2)
    for _ in range(bits.log2(members)):
        terms = jnp.add(*jnp.split(terms, 2, axis=-1))
    return terms


def _last_variable(level: Int, points: jax.Array) -> jax.Array:
    """Each point's sign at variable `level` - 1. At level 0 it means nothing, and is not used."""
    variable = jnp.asarray(level - 1, jnp.int32)
    word = blocks.window(points, variable >> 5, 1, axis=1)[:, 0]
    return bits.signs(bits.is_odd(word >> (variable & 31).astype(jnp.uint32)))
