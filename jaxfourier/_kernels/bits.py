"""Subsets and points, packed into uint32 words.

Variable i is bit i % 32 of word i // 32. A set bit means that i is in the subset, or that x_i = -1.
So χ_S(x) is -1 exactly when S & x has an odd number of set bits.

Bits past n are zero in a subset. In a point they may be anything, as no subset reads them. The
functions before `pack` are for the host, and the rest are for the device. In array shapes, `words`
is `word_count(n)`, and `width` is that number or a padded one.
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
    """The number of words in a subset of n variables. It is 1 for n = 0, for the empty set."""
    return max(1, -(-n // 32))


def ceil_pow2(x: float) -> int:
    """The least of 1, 2, 4, ... that is at least x."""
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
    """uint32[..., words], with the bits past n cleared. Takes a NumPy or a JAX array."""
    mask = pack_masks(np.ones(n, bool))
    return words & mask.reshape(*[1] * (words.ndim - 1), -1)


def pack_subsets(subsets: Iterable[Iterable[int]], n: int) -> np.ndarray:
    """Subsets as users write them -> uint32[count, words]."""
    octets = 4 * word_count(n)
    rows = b"".join(_as_integer(subset, n).to_bytes(octets, "little") for subset in subsets)
    return np.frombuffer(rows, "<u4").reshape(-1, word_count(n))


def unpack_subsets(words: ArrayLike, n: int) -> list[Subset]:
    """uint32[count, words] -> subsets as sorted tuples of variables."""
    return [tuple(np.flatnonzero(unpack_masks(row, n)).tolist()) for row in np.asarray(words)]


def subspace(shift: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """uint32[words], uint32[b, words] -> uint32[2^b, words]: row u is shift ⊕ u·basis."""
    points = shift[None]
    for row in basis:
        points = np.concatenate([points, points ^ row])
    return points


def buckets_of(words: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """uint32[count, words], uint32[b, words] -> int64[count]: each subset's bucket.

    Bit k of the bucket is set if χ_S(basis[k]) = -1.
    """
    buckets = np.zeros(len(words), np.int64)
    for k, row in enumerate(basis):
        buckets |= np.bitwise_count(words & row).sum(axis=1, dtype=np.int64) % 2 << k
    return buckets


def _as_integer(subset: Iterable[int], n: int) -> int:
    """The subset as a bit mask. Raises unless it holds distinct variables below n."""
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
    if padding := 32 * word_count(n) - n:
        bits = jnp.pad(bits, [(0, 0)] * len(batch) + [(0, padding)])
    return pack_word(bits.reshape(*batch, word_count(n), 32))


def pack_word(bits: jax.Array, axis: int = -1) -> jax.Array:
    """Turn an axis of at most 32 bools into one uint32."""
    axis %= bits.ndim
    positions = lax.broadcasted_iota(np.uint32, bits.shape, axis)
    return lax.reduce_sum(
        lax.shift_left(lax.convert_element_type(bits, np.uint32), positions), [axis]
    )


def unpack(words: jax.Array, n: int) -> jax.Array:
    """uint32[..., words] -> bool[..., n]."""
    *batch, count = words.shape
    return lax.slice_in_dim(unpack_word(words).reshape(*batch, 32 * count), 0, n, axis=-1)


def unpack_word(word: jax.Array, count: int = 32) -> jax.Array:
    """uint32[...] -> bool[..., count]."""
    shape = *word.shape, count
    copies = lax.broadcast_in_dim(word, shape, range(word.ndim))
    return is_odd(
        lax.shift_right_logical(copies, lax.broadcasted_iota(np.uint32, shape, word.ndim))
    )


def slices(points: jax.Array, multiple: int = 32) -> jax.Array:
    """Bit-slice points: uint32[32 m, words] -> uint32[32 words, m].

    Row i holds variable i of all the points, with point b·m + w in bit b of word w. The points are
    first padded with zeros to a `multiple`. This transposes 32 × 32 matrices of bits in five steps,
    each of which swaps one bit of the row's index with one bit of the column's.
    """
    points = jnp.pad(points, ((0, -len(points) % multiple), (0, 0)))
    count, width = len(points) // 32, points.shape[1]
    cells = loops.materialised(jnp.ravel(points.T))
    for shift in 16, 8, 4, 2, 1:
        mask = np.uint32((2**32 - 1) // (2**shift + 1))  # the bit positions p with p & shift == 0
        halves = lax.split(cells.reshape(width, 32, 1, count), [16, 16], 1)
        low, high = (half >> np.uint32([0, shift]).reshape(1, 1, 2, 1) & mask for half in halves)
        cells = loops.materialised(low | high << shift)
    return cells.reshape(32 * width, count)


def unslice(words: jax.Array) -> jax.Array:
    """Undo `slices`, as uint32[rows, m] -> bool[rows, 32 m]: a column for each point."""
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


def abs_bits(values: jax.Array) -> jax.Array:
    """The bit patterns of float32 |values|, as int32.

    They are ordered as |values| are, with NaN above infinity, so a maximum never loses a NaN.
    """
    return lax.bitcast_convert_type(lax.abs(values), np.int32)


def singletons(variables: jax.Array, width: int) -> jax.Array:
    """int32[...] -> the subsets {i}, uint32[..., width]. An i out of range gives the empty set."""
    shape = *variables.shape, width
    i = lax.broadcast_in_dim(variables, shape, range(variables.ndim))
    offset = i - 32 * lax.broadcasted_iota(np.int32, shape, variables.ndim)
    # XLA defines a shift by 32 or more to give zero. A negative offset becomes such a shift.
    return lax.shift_left(np.uint32(1), lax.convert_element_type(offset, np.uint32))


def xor_reduce(words: jax.Array, axis: int) -> jax.Array:
    return lax.reduce_xor(words, [axis % words.ndim])
