"""The variables that each row of a `Stars` design flips or redraws.

`one_variable`, `by_coins` and `by_tables` each return a callable pytree. It maps (key, columns,
width) to packed subsets of the variables, which broadcast to uint32[rows, columns, width].
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.tree_util import Partial

from jaxfourier._kernels import bits, blocks, threefry
from jaxfourier._kernels.blocks import Array

_COIN_BITS = 24  # a random word gives 24 bits to a coin, and 8 to pick a cell of the alias table


def one_variable(variables: Array) -> Partial:
    """Row r flips variables[r], or nothing where that is -1."""
    return Partial(_one_variable, variables)


def _one_variable(variables: Array, key: jax.Array, columns: int, width: int) -> jax.Array:
    return bits.singletons(jnp.asarray(variables), width)[:, None]


def by_coins(chances: jax.Array) -> Partial:
    """Row 0 flips nothing. Row r + 1 flips each variable independently, with chances[r]."""
    return Partial(_by_coins, chances)


def _by_coins(chances: jax.Array, key: jax.Array, columns: int, width: int) -> jax.Array:
    coins = jax.random.uniform(key, (1, columns, width, 32), jnp.float32)
    return _with_centre_row(bits.pack_word(coins < chances[:, None, None, None]))


def by_tables(tables: np.ndarray) -> Partial:
    """The flips of `by_coins`, drawn eight variables at a time, so with 1/8 of the random words.

    `tables` is uint32[rows - 1, 256], the `alias_table` of each chance.
    """
    return Partial(_by_tables, tables)


def _by_tables(tables: jax.Array, key: jax.Array, columns: int, width: int) -> jax.Array:
    words = threefry.words(jax.random.key_data(key), 0, 1, columns, width, 4)
    own, firsts = words & 255, 256 * lax.iota(np.uint32, len(tables))[:, None, None, None]
    cells = blocks.take(tables.reshape(-1), firsts + own)
    octets = jnp.where(words >> 8 < cells >> 8, own, cells & 255)
    bit_offsets = 8 * lax.broadcasted_iota(np.uint32, octets.shape, 3)
    return _with_centre_row(lax.reduce_or(octets << bit_offsets, [3]))


def _with_centre_row(flipped: jax.Array) -> jax.Array:
    """Put first the centre's row, which flips nothing."""
    return jnp.pad(flipped, ((1, 0), (0, 0), (0, 0)))


def alias_table(chance: float) -> np.ndarray:
    """uint32[256]: Walker's alias table for the flips of eight variables, by Vose's method.

    To sample a byte, pick a uniform cell i. Its top 24 bits give the chance of returning i, and its
    low 8 bits are the byte to return otherwise.
    """
    ones = np.bitwise_count(np.arange(256))
    masses = (256 * chance**ones * (1 - chance) ** (8 - ones)).tolist()
    small, large = ([i for i in range(256) if (masses[i] < 1) == side] for side in (True, False))
    table = np.arange(256, dtype=np.uint32)  # a cell that is never filled is its own alias
    while small and large:
        cell, alias = small.pop(), large[-1]
        if (threshold := round(masses[cell] * 2**_COIN_BITS)) < 2**_COIN_BITS:
            table[cell] = threshold << 8 | alias
        masses[alias] -= 1 - masses[cell]
        if masses[alias] < 1:
            small.append(large.pop())
    return table


def table_error(n: int) -> float:
    """Bound the total variation distance between `by_tables` and exact coins, for n variables."""
    return -(-n // 8) * 2.0 ** -(_COIN_BITS + 1)
