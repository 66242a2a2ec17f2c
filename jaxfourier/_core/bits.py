"""Subsets and points as packed words: variable i is bit i % 32 of word i // 32, and bit 1 is -1.

Bits past n are zero in a subset. In a point they may be anything, as no subset reads them.
"""

import operator
from collections.abc import Iterable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

Subset = tuple[int, ...]


def word_count(n: int) -> int:
    return -(-n // 32)


def ceil_pow2(x: float) -> int:
    return 1 << max(0, int(-(-x // 1)) - 1).bit_length()


def floor_pow2(x: float) -> int:
    return 1 << max(1, int(x)).bit_length() - 1


def log2(power_of_two: int) -> int:
    return power_of_two.bit_length() - 1


def pack_masks(masks: np.ndarray) -> np.ndarray:
    """bool[..., n] -> uint32[..., words], on the host."""
    padding = [(0, 0)] * (masks.ndim - 1) + [(0, -masks.shape[-1] % 32)]
    packed = np.packbits(np.pad(masks, padding), axis=-1, bitorder="little")
    return np.ascontiguousarray(packed).view("<u4")


def unpack_masks(words: ArrayLike, n: int) -> np.ndarray:
    """uint32[..., words] -> bool[..., n], on the host."""
    octets = np.ascontiguousarray(words, "<u4").view(np.uint8)
    return np.unpackbits(octets, axis=-1, count=n, bitorder="little").view(bool)


def pack_subsets(subsets: Iterable[Iterable[int]], n: int) -> np.ndarray:
    """Subsets as users write them -> uint32[count, words]."""
    octets = 4 * word_count(n)
    rows = b"".join(_as_integer(subset, n).to_bytes(octets, "little") for subset in subsets)
    return np.frombuffer(rows, "<u4").reshape(-1, word_count(n))


def unpack_subsets(words: ArrayLike, n: int) -> list[Subset]:
    return [tuple(np.flatnonzero(unpack_masks(row, n)).tolist()) for row in np.asarray(words)]


def _as_integer(subset: Iterable[int], n: int) -> int:
    try:
        members = [operator.index(i) for i in subset]
    except TypeError:
        raise ValueError(f"a subset is a tuple of ints, such as (3,); got {subset!r}") from None
    if len(set(members)) < len(members) or not all(0 <= i < n for i in members):
        raise ValueError(f"subset {subset!r} must hold distinct variables from 0 to {n - 1}")
    return sum(1 << i for i in members)


def pack(bits: jax.Array) -> jax.Array:
    """bool[..., n] -> uint32[..., words]."""
    *batch, n = bits.shape
    padded = jnp.pad(bits, [(0, 0)] * len(batch) + [(0, -n % 32)])
    grouped = padded.reshape(*batch, word_count(n), 32).astype(jnp.uint32)
    places = lax.broadcasted_iota(jnp.uint32, grouped.shape, grouped.ndim - 1)
    return jnp.sum(grouped << places, axis=-1, dtype=jnp.uint32)


def unpack(words: jax.Array, n: int) -> jax.Array:
    """uint32[..., words] -> bool[..., n]."""
    *batch, count = words.shape
    places = lax.broadcasted_iota(jnp.uint32, (*batch, count, 32), words.ndim)
    return ((words[..., None] >> places) & 1 == 1).reshape(*batch, 32 * count)[..., :n]


def signs(bits: jax.Array) -> jax.Array:
    return jnp.where(bits, jnp.float32(-1), jnp.float32(1))


def singletons(variables: jax.Array, n: int) -> jax.Array:
    """int32[...] -> the subsets {i}, uint32[..., words]. An i out of range gives the empty set."""
    i = variables[..., None]
    word = lax.broadcasted_iota(jnp.int32, (*variables.shape, word_count(n)), variables.ndim)
    bit = jnp.uint32(1) << (i & 31).astype(jnp.uint32)
    return jnp.where((i >> 5 == word) & (i < n), bit, jnp.uint32(0))


def xor_reduce(words: jax.Array, axis: int) -> jax.Array:
    return lax.reduce(words, np.uint32(0), lax.bitwise_xor, (axis % words.ndim,))


def parities(subsets: jax.Array, points: jax.Array) -> jax.Array:
    """uint32[k, words], uint32[m, words] -> bool[k, m]: whether χ_S(x) is -1."""
    return lax.platform_dependent(subsets, points, tpu=_by_product, default=_by_popcount)


def _by_popcount(subsets: jax.Array, points: jax.Array) -> jax.Array:
    return lax.population_count(xor_reduce(subsets[:, None] & points[None], -1)) & 1 == 1


def _by_product(subsets: jax.Array, points: jax.Array) -> jax.Array:
    left, right = (unpack(a, 32 * a.shape[-1]).astype(jnp.int8) for a in (subsets, points))
    return jnp.matmul(left, right.T, preferred_element_type=jnp.int32) & 1 == 1
