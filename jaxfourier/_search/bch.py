"""The low-degree shortcut: a subset of at most six variables is fixed by 6 log2(n) parities.

Variable i stands for α^i in GF(2^m). The parities are the bits of the power sums Σ_{i∈S} α^(ik)
for odd k, which are the syndrome of a BCH code.
"""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxfourier._core import bits

MAX_DEGREE = 6


def syndrome_length(n: int) -> int:
    return MAX_DEGREE * n.bit_length()


@functools.cache
def checks(n: int) -> np.ndarray:
    """uint32[syndrome_length(n), words]: the sets whose parities with S make its syndrome."""
    powers = _powers(n.bit_length())
    elements = powers[np.arange(1, 2 * MAX_DEGREE, 2)[:, None] * np.arange(n) % len(powers)]
    planes = elements[:, None] >> np.arange(n.bit_length())[:, None] & 1
    return bits.pack_masks(planes.reshape(-1, n).astype(bool))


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


def decode(syndrome: jax.Array, n: int) -> jax.Array:
    """bool[syndrome_length(n)] -> bool[n], by Berlekamp-Massey and a search for the roots.

    The answer is arbitrary if the subset has more than six variables.
    """
    powers = _powers(n.bit_length())
    order = len(powers)
    # The logarithm of zero points into a run of zeros, so a product needs no special case.
    logarithms = np.concatenate([[2 * order], np.argsort(powers)]).astype(np.int32)
    log, exp = jnp.asarray(logarithms), jnp.asarray(np.pad(np.tile(powers, 2), (0, 2 * order + 1)))

    def times(a: jax.Array, b: jax.Array) -> jax.Array:
        return exp[log[a] + log[b]].astype(jnp.uint32)

    # Squaring is linear here, so the power sum for k·2^j is the one for k, squared j times.
    k = np.arange(1, 2 * MAX_DEGREE + 1, dtype=np.int32)
    odd = bits.pack(syndrome.reshape(MAX_DEGREE, -1))[k // (k & -k) // 2, 0]
    sums = jnp.where(odd == 0, 0, exp[log[odd] * (k & -k) % order]).astype(jnp.uint32)
    sums = jnp.pad(sums, (MAX_DEGREE, 0))

    def step(r: jax.Array, state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        locator, spare, scale, degree = state
        recent = lax.dynamic_slice_in_dim(sums, 2 * r, MAX_DEGREE + 1)[::-1]
        miss = bits.xor_reduce(times(locator, recent), 0)
        longer = (miss != 0) & (degree <= r)
        return (
            times(scale, locator) ^ times(miss, spare),
            jnp.pad(jnp.where(longer, locator, spare)[:-2], (2, 0)),
            jnp.where(longer, miss, scale),
            jnp.where(longer, 2 * r + 1 - degree, degree),
        )

    one, x = jnp.eye(2, MAX_DEGREE + 1, dtype=jnp.uint32)
    start = one, x, jnp.uint32(1), jnp.int32(0)
    locator = lax.fori_loop(jnp.int32(0), jnp.int32(MAX_DEGREE), step, start)[0]
    inverse_powers = (-np.arange(MAX_DEGREE + 1)[:, None] * np.arange(n) % order).astype(np.int32)
    return bits.xor_reduce(exp[log[locator][:, None] + inverse_powers].astype(jnp.uint32), 0) == 0
