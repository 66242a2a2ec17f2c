"""A BCH code, which identifies a subset of at most six variables from 6 log2(n) of its parities.

Variable i stands for α^i in GF(2^m). The parities are the bits of the power sums Σ_{i∈S} α^(ik)
for odd k, which are the code's syndrome. Amrollahi, Zandieh, Kapralov and Krause (2019) likewise
read subsets of low degree from few shifts.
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


class GaloisField(NamedTuple):
    """GF(2^m) for n variables, as tables that are padded to the shapes of a size class."""

    checks: Array  # uint32[rows, width]: the parities of S with these sets are the encoder's input
    log: Array  # log[0] points into a run of zeros in `exp`, so a product with 0 is no special case
    exp: Array
    m: Int
    n: Int


def syndrome_length(n: int) -> int:
    return MAX_DEGREE * n.bit_length()


@functools.lru_cache(maxsize=4)
def galois_field(n: int, width: int) -> GaloisField:
    m, padded_m = n.bit_length(), (32 * width).bit_length()
    powers = _powers(m)
    order = len(powers)
    elements = powers[np.arange(1, 2 * MAX_DEGREE, 2)[:, None] * np.arange(n) % order]
    planes = (elements[:, None] >> np.arange(m)[:, None] & 1).reshape(-1, n).astype(bool)
    checks = np.zeros((MAX_DEGREE * padded_m, width), np.uint32)
    checks[: len(planes), : bits.word_count(n)] = convolutional.inputs(bits.pack_masks(planes))
    log, exp = np.zeros(2**padded_m, np.int32), np.zeros(4 * 2**padded_m, np.int32)
    log[0], log[powers], exp[: 2 * order] = 2 * order, np.arange(order), np.tile(powers, 2)
    return GaloisField(checks, log, exp, np.int32(m), np.int32(n))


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


def decode(syndromes: jax.Array, gf: GaloisField) -> jax.Array:
    """From syndromes bool[rows, batch], the subsets as bool[batch, 32·width].

    Berlekamp-Massey finds the locator polynomial, whose roots are α^(-i) for the variables i in S.
    The answer is arbitrary if a subset has more than six variables.
    """
    order, batch, length = (1 << gf.m) - 1, syndromes.shape[1], MAX_DEGREE + 1
    log, exp = (functools.partial(blocks.take, array) for array in (gf.log, gf.exp))

    # Squaring is linear over GF(2), so the power sum for k·2^j is the one for k, squared j times.
    k = np.arange(1, 2 * MAX_DEGREE + 1, dtype=np.int32)[:, None]
    bit = np.arange(len(gf.checks) // MAX_DEGREE, dtype=np.int32)[None]
    flags = blocks.take(syndromes, k // (k & -k) // 2 * gf.m + bit) & (bit < gf.m)[..., None]
    odd = bits.pack_word(flags, 1).astype(jnp.int32)
    log_sums = jnp.where(odd == 0, 2 * order, lax.rem(log(odd) * (k & -k), order))
    log_sums = lax.pad(log_sums, 2 * order, [(MAX_DEGREE, 0, 0), (0, 0, 0)])

    # One array holds the locator, the spare polynomial, its scale and the degree, to compile less.
    def step(r: jax.Array, state: jax.Array) -> jax.Array:
        locator, spare, scale, degree = lax.split(state, [length, length, 1, 1])
        recent = lax.rev(blocks.window(log_sums, 2 * r, length), [0])
        discrepancy = bits.xor_reduce(exp(log(locator) + recent), 0)[None]
        longer = (discrepancy != 0) & (degree <= r)
        parts = [
            exp(log(scale) + log(locator)) ^ exp(log(discrepancy) + log(spare)),
            jnp.pad(jnp.where(longer, locator, spare)[:-2], ((2, 0), (0, 0))),
            jnp.where(longer, discrepancy, scale),
            jnp.where(longer, 2 * r + 1 - degree, degree),
        ]
        return jnp.concatenate(parts)

    one, x = np.eye(2, length, dtype=np.int32)
    start = np.tile(np.r_[one, x, 1, 0].astype(np.int32)[:, None], batch)
    locator = loops.repeat(np.int32(MAX_DEGREE), step, jnp.asarray(start))[:length]
    variable = lax.iota(np.int32, 32 * gf.checks.shape[1])[None]
    inverse_powers = order - lax.rem(lax.iota(np.int32, length)[:, None] * variable, order)
    value = bits.xor_reduce(exp(log(locator)[:, :, None] + inverse_powers[:, None]), 0)
    return (value == 0) & (variable < gf.n)
