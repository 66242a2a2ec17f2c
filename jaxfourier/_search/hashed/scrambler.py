"""An invertible mixing of a subset's bits, so that a code's shifts lie far apart.

A residual of low degree is nearly the same at two shifts that differ in a few variables, and no
code helps against noise that repeats. So the message is not S but S(x)/p(x), as polynomials over
GF(2), for a sparse p. Each of its bits is a parity of about half the variables before it, and
multiplying by p, which is a few XORs, gives S back.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxfourier._kernels import bits, blocks
from jaxfourier._kernels.blocks import Array
from jaxfourier._search.hashed.convolutional import TAPS

# p(x) = 1 + x² + x³ + x⁵ + x¹⁶. It is primitive, so 1/p repeats only after 65,535 bits.
_POWERS = 2, 3, 5, 16


@functools.lru_cache(maxsize=4)
def windows(width: int) -> np.ndarray:
    """uint32[32·width]: every run of 32 coefficients of the series 1/(p·g), for `checks`.

    g is the code's first generator, so S times this series is the encoder's input. Bit r of entry k
    is the coefficient of x^(k - r).
    """
    divisor = np.convolve(np.isin(np.arange(max(_POWERS) + 1), [0, *_POWERS]) * 1, TAPS[0]) % 2
    series, powers = [0] * 31 + [1], np.flatnonzero(divisor)[1:].tolist()
    for _ in range(32 * width - 1):
        series.append(sum(series[-power] for power in powers) % 2)
    recent = np.lib.stride_tricks.sliding_window_view(np.array(series, bool), 32)
    return bits.pack_masks(recent[:, ::-1])[:, 0]


def checks(windows: Array, bit: jax.Array) -> jax.Array:
    """uint32[..., width]: the sets whose parities with S are these bits of the encoder's input."""
    words = lax.iota(np.int32, len(windows) // 32).reshape(*[1] * bit.ndim, -1)
    entry = bit[..., None] - 32 * words
    return jnp.where(entry >= 0, blocks.take(windows, entry), 0)


def undo(message: jax.Array) -> jax.Array:
    """Multiply by p, which turns messages into subsets. Both are bool[bits, batch]."""
    delayed = (jnp.pad(message, ((power, 0), (0, 0)))[: len(message)] for power in _POWERS)
    return functools.reduce(jnp.logical_xor, delayed, message)
