"""Uniform words from Threefry-2x32 (Salmon et al. 2011), the cipher behind JAX's own keys.

On a CPU, `jax.random.bits` runs the cipher's rounds as a loop. Unrolled here, they fuse into one
kernel that is several times as fast, and compiles sooner.
"""

import math

import jax
import numpy as np
from jax import lax

from jaxfourier._kernels import loops
from jaxfourier._kernels.blocks import Array, Int

_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)  # these and `_PARITY` are the cipher's constants
_PARITY = np.uint32(0x1BD11BDA)


def words(key: Array, stream: Int, *shape: int) -> jax.Array:
    """Uniform uint32[shape], from a key's two words. Each stream 0, 1, ... has 2^32 words.

    The counter's high word is ~stream, where `jax.random` uses 0. So these words are independent of
    any that a user draws from the same key.
    """
    count = math.prod(shape)
    high = lax.broadcast(~lax.convert_element_type(stream, np.uint32), (count,))
    return loops.materialised(_encrypt(key, high, lax.iota(np.uint32, count))).reshape(shape)


def _encrypt(key: Array, x: jax.Array, y: jax.Array) -> jax.Array:
    """The first word of the ciphertext of each counter (x, y)."""
    keys = [key[0], key[1], key[0] ^ key[1] ^ _PARITY]
    x, y = lax.add(x, keys[0]), lax.add(y, keys[1])
    for group in range(1, 6):
        for turn in map(np.uint32, _ROTATIONS[(group - 1) % 2]):
            x = lax.add(x, y)
            y = lax.bitwise_or(lax.shift_left(y, turn), lax.shift_right_logical(y, 32 - turn))
            y = lax.bitwise_xor(x, y)
        x = lax.add(x, keys[group % 3])
        y = lax.add(y, lax.add(keys[(group + 1) % 3], np.uint32(group)))
    return x
