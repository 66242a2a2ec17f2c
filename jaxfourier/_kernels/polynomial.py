"""The sparse polynomial on the device, and the characters χ_S that it is made of."""

import functools
from collections.abc import Iterable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxfourier._kernels import bits, blocks, loops
from jaxfourier._kernels.blocks import EXACT, Array, Block, Int
from jaxfourier._kernels.compiler import kernel
from jaxfourier._kernels.device import Device, even_part_size
from jaxfourier._kernels.shapes import LEAST_WIDTH, width_class

BLOCK = 512  # points in one call of the kernel that `evaluate_numpy` runs

# Terms and points in a CPU's tile of χ_S(x), which takes 32 KB. An accelerator's takes 8 MB.
_TERM_BLOCK, _POINT_TILE = 32, 256
# Up to this many words are combined by a chain of XORs, not by a reduction. A GPU would store a
# reduction's result, and a CPU would not vectorise it.
_FUSED_WIDTH = 8
_SPARSE_WIDTH = 80  # from this width on, reading only a subset's nonzero words is much faster
_PREPARED_TERMS = 2**14  # the least capacity from `prepare`, so most polynomials share a program


class Polynomial(NamedTuple):
    """h = Σ values[t] χ_words[t]. The first `size` terms are live, and later values are zero."""

    words: jax.Array  # uint32[capacity, width]
    values: jax.Array  # float32[capacity]
    size: jax.Array | int

    @classmethod
    def pad(cls, words: np.ndarray, values: np.ndarray, capacity: int, width: int) -> "Polynomial":
        """Terms from the host, padded to `capacity` terms of `width` words."""
        subsets = bits.pad_words(words, capacity, width)
        weights = np.pad(values.astype(np.float32), (0, capacity - len(values)))
        return cls(*jax.device_put((subsets, weights, np.int32(len(values)))))

    def unpad(self, n: int) -> tuple[np.ndarray, np.ndarray]:
        """The words and values in use, on the host."""
        words, values, size = map(np.asarray, self)
        return words[:size, : bits.word_count(n)].copy(), values[:size].astype(np.float64)


def by_word(points: Array) -> jax.Array:
    """Transpose uint32[m, width] in memory, so that a vector unit takes many points at once."""
    # Flatten first. XLA could transpose two axes by relabelling them, and move nothing.
    return loops.materialised(jnp.ravel(points.T)).reshape(points.shape[::-1])


def parities(subsets: jax.Array, points: jax.Array, device: Device) -> jax.Array:
    """Subsets uint32[k, width], points uint32[width, m] -> bool[k, m]: whether χ_S(x) is -1."""
    if device.platform == "tpu":  # count |S ∩ x| on the matrix unit
        left, right = (
            bits.unpack(a, 32 * len(points)).astype(jnp.int8) for a in (subsets, points.T)
        )
        return bits.is_odd(jnp.inner(left, right, preferred_element_type=jnp.int32))

    def xor_of_words(subsets: jax.Array, points: jax.Array) -> jax.Array:
        """uint32[k, m]: the XOR of the words of S & x, which has the same parity as S & x."""
        if len(points) > _FUSED_WIDTH:
            return bits.xor_reduce(subsets[:, :, None] & points[None], 1)
        ones = [1] * len(points)
        each = map(lax.bitwise_and, lax.split(subsets, ones, 1), lax.split(points, ones))
        return functools.reduce(lax.bitwise_xor, each)

    if device.is_cpu and len(points) > _FUSED_WIDTH:
        # Long subsets take a loop, with a short chain of XORs in each step.
        groups, rest = divmod(len(points), LEAST_WIDTH)

        def include(turn: jax.Array, total: jax.Array) -> jax.Array:
            part = Block(rest + turn * LEAST_WIDTH, LEAST_WIDTH, len(points))
            return total ^ xor_of_words(part.read(subsets, 1), part.read(points))

        words = jnp.zeros((len(subsets), points.shape[1]), jnp.uint32)
        words = xor_of_words(subsets[:, :rest], points[:rest]) if rest else words
        words = loops.repeat(np.int32(groups), include, words)
    else:
        words = xor_of_words(subsets, points)
    return bits.parity(words)


def parity_bytes(width: int, device: Device) -> int:
    """Bytes that `correlate` stores for each subset and point of a block, as XLA reports them."""
    if device.platform != "gpu" or width > _FUSED_WIDTH:
        return 4
    return int(width > 2)  # XLA recomputes a parity of up to two words, and stores nothing


def evaluate(
    h: Polynomial,
    points: Array,
    device: Device,
    count: Int | None = None,
    word_indices: Array | None = None,
) -> jax.Array:
    """uint32[m, width] -> float32[m]: h at the first `count` points, by default at all.

    It sums over tiles of terms and points, so that memory does not grow with their product. With
    `word_indices`, h holds only the nonzero words of its subsets, as in `Prepared`.
    """
    tile = device.block(_POINT_TILE, max(1, len(points)), 32 * _POINT_TILE)
    size = device.block(_TERM_BLOCK, max(1, len(h.values)), 8 * _TERM_BLOCK)
    tiles = _padded(points, tile).reshape(-1, tile, points.shape[1])
    words, values = _padded(h.words, size), _padded(h.values, size)

    def of_tile(turn: jax.Array, totals: jax.Array) -> jax.Array:
        columns = by_word(blocks.entry(tiles, turn))

        def include(block: Block, sums: jax.Array) -> jax.Array:
            subsets = loops.materialised(block.read(words))
            if word_indices is None:
                odd = parities(subsets, columns, device)
            else:
                odd = _sparse_parities(subsets, block.read(word_indices), columns)
            terms = _signed(odd, block.read(values)[:, None])
            return sums + (terms if device.is_cpu else terms.sum(axis=0, keepdims=True))

        # A CPU vectorises the sum of two blocks, but not the sum of a block's rows. So it keeps a
        # whole block of sums, and adds up the rows once at the end.
        sums = jnp.zeros((size if device.is_cpu else 1, tile), jnp.float32)
        sums = blocks.over_blocks(include, sums, h.size, size, len(values))
        return blocks.overwrite(totals, sums.sum(axis=0, keepdims=True), turn)

    totals = jnp.zeros((len(tiles), tile), jnp.float32)
    if len(values) and len(points):
        turns = len(tiles) if count is None else (count + (tile - 1)) >> bits.log2(tile)
        totals = loops.repeat(turns, of_tile, totals)
    return totals.reshape(-1)[: len(points)]


def _sparse_parities(subsets: jax.Array, word_indices: jax.Array, points: jax.Array) -> jax.Array:
    """`parities`, for subsets given as a few words and the indices of those words in a point."""
    each = zip(subsets.T, word_indices.T, strict=True)
    words = (word[:, None] & blocks.take(points, index) for word, index in each)
    return bits.parity(functools.reduce(lax.bitwise_xor, words))


def _signed(odd: jax.Array, weights: jax.Array) -> jax.Array:
    """χ·weights, as a select. XLA fuses that with the parities, but would store χ for a product."""
    return jnp.where(odd, -weights, weights)


def _padded(array: Array, size: int) -> Array:
    """Pad the first axis to a whole number of blocks."""
    padding = -len(array) % size
    return jnp.pad(array, [(0, padding)] + [(0, 0)] * (array.ndim - 1)) if padding else array


_evaluate = kernel()(evaluate)


class Prepared(NamedTuple):
    """A polynomial padded to one of a few shapes, so that `evaluate_numpy` seldom compiles.

    If points are long and subsets small, h holds only the nonzero words of each subset.
    """

    h: Polynomial
    width: int  # words in a padded point
    word_indices: jax.Array | None  # int32[capacity, h's width]: where each of those words belongs


def prepare(words: np.ndarray, values: np.ndarray) -> Prepared:
    """Put the terms uint32[count, words] and their coefficients on the device."""
    capacity = max(_PREPARED_TERMS, bits.ceil_pow2(len(values)))
    width = width_class(32 * words.shape[1])
    if width < _SPARSE_WIDTH or np.count_nonzero(words, axis=1).max(initial=0) > LEAST_WIDTH:
        return Prepared(Polynomial.pad(words, values, capacity, width), width, None)
    terms, columns = np.nonzero(words)
    # Move each subset's nonzero words to the front of its row.
    cells = terms, np.arange(len(terms)) - np.searchsorted(terms, terms)
    nonzero, word_indices = (
        np.zeros((capacity, LEAST_WIDTH), each) for each in (np.uint32, np.int32)
    )
    nonzero[cells], word_indices[cells] = words[terms, columns], columns
    return Prepared(
        Polynomial.pad(nonzero, values, capacity, LEAST_WIDTH), width, jax.device_put(word_indices)
    )


def evaluate_numpy(h: Prepared, points: np.ndarray) -> np.ndarray:
    """NumPy's uint32[m, words] -> float64[m]: h at each point, computed on the device."""
    starts = range(0, len(points), BLOCK)
    padded = (bits.pad_words(points[start : start + BLOCK], BLOCK, h.width) for start in starts)
    return evaluate_blocks(h, padded, len(points))


def evaluate_blocks(h: Prepared, points: Iterable[Array], count: int) -> np.ndarray:
    """float64[count]: h at the first `count` points of the blocks uint32[BLOCK, h.width]."""
    device, left = Device.current(), range(count, 0, -BLOCK)
    parts = [
        _evaluate(h.h, block, device, np.int32(min(live, BLOCK)), h.word_indices)
        for block, live in zip(points, left, strict=True)
    ]
    return np.concatenate([np.zeros(0), *parts], dtype=np.float64)[:count]


def correlate(
    words: jax.Array, count: Int, points: jax.Array, weights: jax.Array, device: Device
) -> jax.Array:
    """float32[subsets, k]: Σ_x χ_S(x) weights[:, x] for the first `count` subsets, then zeros.

    `words` is uint32[subsets, width], `points` is uint32[m, width], and `weights` is float32[k, m].
    """
    columns = by_word(points)

    def of_subsets(subsets: jax.Array) -> jax.Array:
        odd = parities(subsets, columns, device)
        if device.is_cpu:
            return jnp.inner(bits.signs(odd), weights, precision=EXACT)
        return _signed(odd[:, None], weights[None]).sum(axis=2)

    def score(block: Block, sums: jax.Array) -> jax.Array:
        return block.write(sums, jnp.where(block.live[:, None], of_subsets(block.read(words)), 0))

    if not isinstance(count, jax.Array):  # a loop of static length can be differentiated
        count = int(count)
        size = even_part_size(count, device.subset_block(2**30, len(points)))
        groups = _padded(words[:count], size).reshape(-1, size, words.shape[1])
        parts = lax.map(jax.checkpoint(of_subsets, prevent_cse=False), groups)
        return jnp.pad(parts.reshape(-1, len(weights))[:count], ((0, len(words) - count), (0, 0)))
    sums = jnp.zeros((len(words), len(weights)), jnp.float32)
    size = device.subset_block(len(words), len(points))
    return blocks.over_blocks(score, sums, count, size, len(words))
