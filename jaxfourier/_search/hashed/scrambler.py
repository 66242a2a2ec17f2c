"""An invertible mixing of a subset's bits, so that a code's shifts lie far apart.

At two shifts that differ in a few variables, a residual of low degree is nearly the same, and no
code helps against noise that repeats. The message is S(x)/p(x) over GF(2), for a sparse p: each of
its bits is a parity of about half the variables before it, and a few XORs give S back.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxfourier._kernels import bits, blocks
from jaxfourier._kernels.blocks import Array
from jaxfourier._search.hashed.convolutional import TAPS

_POWERS = 2, 3, 5, 16  # of p, beside 1. It is primitive, so 1/p repeats only after 65,535 bits.


@functools.lru_cache(maxsize=4)
def windows(width: int) -> np.ndarray:
    """uint32[32·width]: bit r of entry k is the coefficient of x^(k - r) in the series by which S
    is multiplied to give the encoder's inputs.
    """
    divisor = np.convolve(np.isin(np.arange(max(_POWERS) + 1), [0, *_POWERS]) * 1, TAPS[0]) % 2
    series, powers = [0] * 31 + [1], np.flatnonzero(divisor)[1:].tolist()
    for _ in range(32 * width - 1):
        series.append(sum(series[-power] for power in powers) % 2)
    recent = np.lib.stride_tricks.sliding_window_view(np.array(series, bool), 32)
    return bits.pack_masks(recent[:, ::-1])[:, 0]


def checks(table: Array, bit: jax.Array) -> jax.Array:
    """uint32[..., width]: the sets whose parities with S are these inputs of the encoder."""
    place = bit[..., None] - 32 * lax.iota(np.int32, len(table) // 32).reshape(*[1] * bit.ndim, -1)
    return jnp.where(place >= 0, blocks.take(table, place), 0)


def undo(message: jax.Array) -> jax.Array:
    """bool[bits, lanes], from messages to subsets."""
    delayed = (jnp.pad(message, ((power, 0), (0, 0)))[: len(message)] for power in _POWERS)
    return functools.reduce(jnp.logical_xor, delayed, message)
