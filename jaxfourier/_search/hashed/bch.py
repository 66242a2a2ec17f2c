"""The low-degree shortcut: reading a subset of at most six variables from 6 log2(n) parities.

Variable i stands for α^i in GF(2^m). The parities are the bits of the power sums Σ_{i∈S} α^(ik)
for odd k, which are the syndrome of a BCH code.
"""

import functools
import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxfourier._kernels import bits, blocks, loops
from jaxfourier._kernels.blocks import Array, Int
from jaxfourier._search.hashed import convolutional

MAX_DEGREE = 6  # the errors that the code corrects; each costs log2(n) shifts


class Field(NamedTuple):
    """GF(2^m) for n variables, padded to the shapes of a width's class."""

    checks: Array  # uint32[rows, width]: parities with these are the encoder's inputs
    log: Array  # that of zero points into a run of zeros in `exp`, so products need no special case
    exp: Array
    m: Int
    n: Int


def syndrome_length(n: int) -> int:
    return MAX_DEGREE * n.bit_length()


@functools.lru_cache(maxsize=4)
def field(n: int, width: int) -> Field:
    m, room = n.bit_length(), (32 * width).bit_length()
    powers = _powers(m)
    order = len(powers)
    elements = powers[np.arange(1, 2 * MAX_DEGREE, 2)[:, None] * np.arange(n) % order]
    planes = (elements[:, None] >> np.arange(m)[:, None] & 1).reshape(-1, n).astype(bool)
    checks = np.zeros((MAX_DEGREE * room, width), np.uint32)
    checks[: len(planes), : bits.word_count(n)] = convolutional.inputs(bits.pack_masks(planes))
    log, exp = np.zeros(2**room, np.int32), np.zeros(4 * 2**room, np.int32)
    log[0], log[powers], exp[: 2 * order] = 2 * order, np.arange(order), np.tile(powers, 2)
    return Field(checks, log, exp, np.int32(m), np.int32(n))


@functools.cache
def _powers(m: int) -> np.ndarray:
    """α^0, α^1, ... for the first primitive polynomial of degree m."""
    for polynomial in itertools.count(2**m + 1, 2):
        powers = [1]
        while (element := min(2 * powers[-1], 2 * powers[-1] ^ polynomial)) != 1:
            powers.append(element)
        if len(powers) == 2**m - 1:
            break
    return np.array(powers, np.int32)


def decode(syndromes: jax.Array, field: Field) -> jax.Array:
    """bool[rows, lanes] -> bool[lanes, 32·width], by Berlekamp-Massey and a search for the roots.

    The answer is arbitrary if a subset has more than six variables.
    """
    order, lanes, places = (1 << field.m) - 1, syndromes.shape[1], MAX_DEGREE + 1
    log, exp = (functools.partial(blocks.take, array) for array in (field.log, field.exp))

    # Squaring is linear here, so the power sum for k·2^j is the one for k, squared j times.
    k = np.arange(1, 2 * MAX_DEGREE + 1, dtype=np.int32)[:, None]
    bit = np.arange(len(field.checks) // MAX_DEGREE, dtype=np.int32)[None]
    flags = blocks.take(syndromes, k // (k & -k) // 2 * field.m + bit) & (bit < field.m)[..., None]
    odd = bits.pack_word(flags, 1).astype(jnp.int32)
    log_sums = jnp.where(odd == 0, 2 * order, lax.rem(log(odd) * (k & -k), order))
    log_sums = lax.pad(log_sums, 2 * order, [(MAX_DEGREE, 0, 0), (0, 0, 0)])

    # One array holds the locator, the spare polynomial, its scale and the degree, to compile less.
    def step(r: jax.Array, state: jax.Array) -> jax.Array:
        locator, spare, scale, degree = lax.split(state, [places, places, 1, 1])
        recent = lax.rev(blocks.window(log_sums, 2 * r, places), [0])
        miss = bits.xor_reduce(exp(log(locator) + recent), 0)[None]
        longer = (miss != 0) & (degree <= r)
        parts = [
            exp(log(scale) + log(locator)) ^ exp(log(miss) + log(spare)),
            jnp.pad(jnp.where(longer, locator, spare)[:-2], ((2, 0), (0, 0))),
            jnp.where(longer, miss, scale),
            jnp.where(longer, 2 * r + 1 - degree, degree),
        ]
        return jnp.concatenate(parts)

    one, x = np.eye(2, places, dtype=np.int32)
    start = np.tile(np.r_[one, x, 1, 0].astype(np.int32)[:, None], lanes)
    locator = loops.repeat(np.int32(MAX_DEGREE), step, jnp.asarray(start))[:places]
    variable = lax.iota(np.int32, 32 * field.checks.shape[1])[None]
    inverse_powers = order - lax.rem(lax.iota(np.int32, places)[:, None] * variable, order)
    value = bits.xor_reduce(exp(log(locator)[:, :, None] + inverse_powers[:, None]), 0)
    return (value == 0) & (variable < field.n)
