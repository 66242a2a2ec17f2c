"""A point in its two forms: the float32[n] of ±1 that every target takes, and its packed words.

The library makes points as words. A target that reads words gets those very words back from
`words_of`, so nothing uses the floats, and XLA never makes them.
"""

import contextlib
import contextvars
from collections.abc import Iterator

import jax
import numpy as np

from jaxfourier._kernels import bits

Forms = tuple[jax.Array, jax.Array]

_asked = contextvars.ContextVar[Forms | None]("asked", default=None)


def forms(words: jax.Array, n: int) -> Forms:
    """uint32[..., words] -> the signs, and the words with zeros past n."""
    return bits.signs(bits.unpack(words, n)), bits.trimmed(words, n)


def host_forms(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same from float32[..., n] of ±1, on the host."""
    return x, bits.pack_masks(x < 0)


@contextlib.contextmanager
def asking(x: jax.Array, words: jax.Array) -> Iterator[None]:
    """Call a target on x in this block."""
    token = _asked.set((x, words))
    try:
        yield
    finally:
        _asked.reset(token)


def is_asked(x: jax.Array) -> bool:
    asked = _asked.get()
    return asked is not None and asked[0] is x


def words_of(x: jax.Array) -> jax.Array:
    """float32[n] -> uint32[words]. Any point but the one that was asked has to be packed."""
    asked = _asked.get()
    return asked[1] if asked and is_asked(x) else bits.pack(x < 0)
