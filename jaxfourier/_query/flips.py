"""What each row of a `Stars` design flips or redraws: one variable, or each with some chance.

Each is a callable pytree, from (key, columns, width) to uint32[rows, columns, width].
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.tree_util import Partial

from jaxfourier._kernels import bits, blocks, threefry
from jaxfourier._kernels.blocks import Array

_COIN_BITS = 24  # of a random word; its other 8 pick a cell of the alias table


def one_variable(variables: Array) -> Partial:
    """Row r flips variables[r], or nothing where that is -1."""
    return Partial(_one_variable, variables)


def _one_variable(variables: Array, key: jax.Array, columns: int, width: int) -> jax.Array:
    return bits.singletons(jnp.asarray(variables), width)[:, None]


def by_coins(chances: jax.Array) -> Partial:
    """Row 0 flips nothing, and row r + 1 each variable with chances[r]."""
    return Partial(_by_coins, chances)


def _by_coins(chances: jax.Array, key: jax.Array, columns: int, width: int) -> jax.Array:
    coins = jax.random.uniform(key, (1, columns, width, 32), jnp.float32)
    return _after_centre(bits.pack_word(coins < chances[:, None, None, None]))


def by_tables(tables: np.ndarray) -> Partial:
    """As `by_coins`, from the `alias_table` of each chance, with an eighth of the random work."""
    return Partial(_by_tables, tables)


def _by_tables(tables: jax.Array, key: jax.Array, columns: int, width: int) -> jax.Array:
    words = threefry.words(jax.random.key_data(key), 0, 1, columns, width, 4)
    own, firsts = words & 255, 256 * lax.iota(np.uint32, len(tables))[:, None, None, None]
    cells = blocks.take(tables.reshape(-1), firsts + own)
    octets = jnp.where(words >> 8 < cells >> 8, own, cells & 255)
    places = 8 * lax.broadcasted_iota(np.uint32, octets.shape, 3)
    return _after_centre(lax.reduce_or(octets << places, [3]))


def _after_centre(flipped: jax.Array) -> jax.Array:
    return jnp.pad(flipped, ((1, 0), (0, 0), (0, 0)))


def alias_table(chance: float) -> np.ndarray:
    """uint32[256]: Walker's table for the flips of eight variables, built by Vose's method.

    A cell holds the chance of keeping its own byte, above the byte to take otherwise.
    """
    ones = np.bitwise_count(np.arange(256))
    masses = (256 * chance**ones * (1 - chance) ** (8 - ones)).tolist()
    light, heavy = ([i for i in range(256) if (masses[i] < 1) == side] for side in (True, False))
    table = np.arange(256, dtype=np.uint32)  # a cell that is never filled is its own alias
    while light and heavy:
        cell, alias = light.pop(), heavy[-1]
        if (kept := round(masses[cell] * 2**_COIN_BITS)) < 2**_COIN_BITS:
            table[cell] = kept << 8 | alias
        masses[alias] -= 1 - masses[cell]
        if masses[alias] < 1:
            light.append(heavy.pop())
    return table


def table_error(n: int) -> float:
    """How far the flips of n variables may be from their law, in total variation."""
    return -(-n // 8) * 2.0 ** -(_COIN_BITS + 1)
