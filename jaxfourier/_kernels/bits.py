"""Subsets and points as packed words: variable i is bit i % 32 of word i // 32, and bit 1 is -1.

Bits past n are zero in a subset. In a point they may be anything, as no subset reads them.
"""

import operator
from collections.abc import Iterable
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from jaxfourier._kernels import loops

Subset = tuple[int, ...]
Words = TypeVar("Words", jax.Array, np.ndarray)


def word_count(n: int) -> int:
    """The words in a subset of n variables. Even n = 0 has one, for its empty set."""
    return max(1, -(-n // 32))


def ceil_pow2(x: float) -> int:
    """The least power of two, from 1 on, that is at least x."""
    return 1 << max(0, int(-(-x // 1)) - 1).bit_length()


def floor_pow2(x: float) -> int:
    """The greatest power of two that is at most x; 1 if there is none."""
    return 1 << max(1, int(x)).bit_length() - 1


def log2(power_of_two: int) -> int:
    return power_of_two.bit_length() - 1


def pack_masks(masks: np.ndarray) -> np.ndarray:
    """bool[..., n] -> uint32[..., words], on the host."""
    padding = [(0, 0)] * (masks.ndim - 1) + [
        (0, 32 * word_count(masks.shape[-1]) - masks.shape[-1])
    ]
    packed = np.packbits(np.pad(masks, padding), axis=-1, bitorder="little")
    return np.ascontiguousarray(packed).view("<u4")


def unpack_masks(words: ArrayLike, n: int) -> np.ndarray:
    """uint32[..., words] -> bool[..., n], on the host."""
    octets = np.ascontiguousarray(words, "<u4").view(np.uint8)
    return np.unpackbits(octets, axis=-1, bitorder="little").view(bool)[..., :n]


def unpack_signs(words: np.ndarray, n: int) -> np.ndarray:
    """uint32[m, words] -> float32[m, n] of ±1, on the host."""
    return (1 - 2 * unpack_masks(words, n).view(np.int8)).astype(np.float32)


def pad_words(words: np.ndarray, rows: int, width: int) -> np.ndarray:
    """Fill up to uint32[rows, width] with zeros, on the host."""
    padded = np.zeros((rows, width), np.uint32)
    padded[: len(words), : words.shape[1]] = words
    return padded


def trimmed(words: Words, n: int) -> Words:
    """uint32[..., words] with zeros past n."""
    mask = pack_masks(np.ones(n, bool))
    return words & mask.reshape(*[1] * (words.ndim - 1), -1)


def pack_subsets(subsets: Iterable[Iterable[int]], n: int) -> np.ndarray:
    """Subsets as users write them -> uint32[count, words]."""
    octets = 4 * word_count(n)
    rows = b"".join(_as_integer(subset, n).to_bytes(octets, "little") for subset in subsets)
    return np.frombuffer(rows, "<u4").reshape(-1, word_count(n))


def unpack_subsets(words: ArrayLike, n: int) -> list[Subset]:
    return [tuple(np.flatnonzero(unpack_masks(row, n)).tolist()) for row in np.asarray(words)]


def subspace(shift: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """On the host, the packed points shift ⊕ u·basis, in the order of u."""
    points = shift[None]
    for row in basis:
        points = np.concatenate([points, points ^ row])
    return points


def hashed(words: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """On the host, each subset's bucket: bit k tells whether χ_S is -1 at basis[k]."""
    buckets = np.zeros(len(words), np.int64)
    for k, row in enumerate(basis):
        buckets |= np.bitwise_count(words & row).sum(axis=1, dtype=np.int64) % 2 << k
    return buckets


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
    if spare := 32 * word_count(n) - n:
        bits = jnp.pad(bits, [(0, 0)] * len(batch) + [(0, spare)])
    return pack_word(bits.reshape(*batch, word_count(n), 32))


def pack_word(bits: jax.Array, axis: int = -1) -> jax.Array:
    """Turn an axis of at most 32 bools into one uint32."""
    axis %= bits.ndim
    places = lax.broadcasted_iota(np.uint32, bits.shape, axis)
    return lax.reduce_sum(lax.shift_left(lax.convert_element_type(bits, np.uint32), places), [axis])


def unpack(words: jax.Array, n: int) -> jax.Array:
    """uint32[..., words] -> bool[..., n]."""
    *batch, count = words.shape
    return lax.slice_in_dim(unpack_word(words).reshape(*batch, 32 * count), 0, n, axis=-1)


def unpack_word(word: jax.Array, count: int = 32) -> jax.Array:
    """uint32[...] -> bool[..., count]."""
    shape = *word.shape, count
    spread = lax.broadcast_in_dim(word, shape, range(word.ndim))
    return is_odd(
        lax.shift_right_logical(spread, lax.broadcasted_iota(np.uint32, shape, word.ndim))
    )


def slices(points: jax.Array, multiple: int = 32) -> jax.Array:
    """uint32[32 m, words] -> uint32[32 words, m]: a row for each variable, with 32 points a word.

    Zeros fill the points up to a `multiple`. Point b m + w is bit b of word w. Each step swaps one
    bit of b with one of the variable's place.
    """
    points = jnp.pad(points, ((0, -len(points) % multiple), (0, 0)))
    count, width = len(points) // 32, points.shape[1]
    cells = loops.stored(jnp.ravel(points.T))
    for shift in 16, 8, 4, 2, 1:
        mask = np.uint32((2**32 - 1) // (2**shift + 1))  # the places without that bit
        halves = lax.split(cells.reshape(width, 32, 1, count), [16, 16], 1)
        low, high = (half >> np.uint32([0, shift]).reshape(1, 1, 2, 1) & mask for half in halves)
        cells = loops.stored(low | high << shift)
    return cells.reshape(32 * width, count)


def unslice(words: jax.Array) -> jax.Array:
    """uint32[rows, m] -> bool[rows, 32 m], with the points in the order of `slices`."""
    return is_odd(words[:, None] >> lax.iota(np.uint32, 32)[None, :, None]).reshape(len(words), -1)


def is_odd(numbers: jax.Array) -> jax.Array:
    one = numbers.dtype.type(1)
    return lax.eq(lax.bitwise_and(numbers, one), one)


def parity(words: jax.Array) -> jax.Array:
    """Whether each word has an odd count of ones."""
    return is_odd(lax.population_count(words))


def signs(bits: jax.Array) -> jax.Array:
    """Bools as float32 of ±1, where True is -1."""
    return lax.select(bits, *(lax.full(bits.shape, sign, np.float32) for sign in (-1, 1)))


def sizes(values: jax.Array) -> jax.Array:
    """The bits of float32 |values|, as int32. These compare alike, with NaN above infinity."""
    return lax.bitcast_convert_type(lax.abs(values), np.int32)


def singletons(variables: jax.Array, width: int) -> jax.Array:
    """int32[...] -> the subsets {i}, uint32[..., width]. An i out of range gives the empty set."""
    shape = *variables.shape, width
    i = lax.broadcast_in_dim(variables, shape, range(variables.ndim))
    place = i - 32 * lax.broadcasted_iota(np.int32, shape, variables.ndim)
    # XLA defines a shift by 32 or more, as any negative place now is, to give zero.
    return lax.shift_left(np.uint32(1), lax.convert_element_type(place, np.uint32))


def xor_reduce(words: jax.Array, axis: int) -> jax.Array:
    return lax.reduce_xor(words, [axis % words.ndim])
