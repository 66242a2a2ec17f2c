"""A point in its two forms: the float32[n] of ±1 that every target takes, and its packed words.

The library makes points as words, and notes both forms while it traces a target. If the target
calls `words_of` on its point, it gets the original words back. The floats are then unused, so XLA
never computes them.
"""

import contextlib
import contextvars
from collections.abc import Iterator

import jax
import numpy as np

from jaxfourier._kernels import bits

Forms = tuple[jax.Array, jax.Array]

_current = contextvars.ContextVar[Forms | None]("current_point", default=None)


def forms(words: jax.Array, n: int) -> Forms:
    """uint32[..., words] -> the signs, float32[..., n], and the words with zeros past n."""
    return bits.signs(bits.unpack(words, n)), bits.trimmed(words, n)


def host_forms(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same two forms, on the host, from float32[..., n] of ±1."""
    return x, bits.pack_masks(x < 0)


@contextlib.contextmanager
def current_point(x: jax.Array, words: jax.Array) -> Iterator[None]:
    """Within this block, `words_of(x)` returns `words`."""
    token = _current.set((x, words))
    try:
        yield
    finally:
        _current.reset(token)


def is_current_point(x: jax.Array) -> bool:
    """Whether x is the very array that the library passed to the target, so its words are known."""
    current = _current.get()
    return current is not None and current[0] is x


def words_of(x: jax.Array) -> jax.Array:
    """float32[n] -> uint32[words]. This is free for the current point, and packs any other."""
    current = _current.get()
    return current[1] if current and is_current_point(x) else bits.pack(x < 0)
