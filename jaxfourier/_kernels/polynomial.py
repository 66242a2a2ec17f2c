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
from jaxfourier._kernels.device import Device, evenly
from jaxfourier._kernels.shapes import LEAST_WIDTH, width_class

BLOCK = 512  # points that the host hands over at once

_TERM_BLOCK, _POINT_TILE = 32, 256  # 32 KB of characters on a CPU, and 8 MB on an accelerator
# Words in a chain of XORs. A GPU stores the result of a reduction, and a CPU uses no vectors in it.
_FUSED_WIDTH = 8
_SPARSE_WIDTH = 80  # from here on, looking up a few words is much faster than reading all
_HOST_TERMS = 2**14  # the least capacity of `for_host`, so that most polynomials share a program


class Polynomial(NamedTuple):
    """h = Σ values[t] χ_words[t]. The first `size` slots are in use, and later values are zero."""

    words: jax.Array  # uint32[capacity, width]
    values: jax.Array  # float32[capacity]
    size: jax.Array | int

    @classmethod
    def pad(cls, words: np.ndarray, values: np.ndarray, capacity: int, width: int) -> "Polynomial":
        """Terms from the host, padded to `capacity` slots of `width` words."""
        subsets = bits.pad_words(words, capacity, width)
        weights = np.pad(values.astype(np.float32), (0, capacity - len(values)))
        return cls(*jax.device_put((subsets, weights, np.int32(len(values)))))

    def unpad(self, n: int) -> tuple[np.ndarray, np.ndarray]:
        """The words and values in use, on the host."""
        words, values, size = map(np.asarray, self)
        return words[:size, : bits.word_count(n)].copy(), values[:size].astype(np.float64)


def by_word(points: Array) -> jax.Array:
    """uint32[m, width] -> uint32[width, m], in which a vector unit takes many points at once."""
    # Stored with two axes, it would keep its old layout in memory.
    return loops.stored(jnp.ravel(points.T)).reshape(points.shape[::-1])


def parities(subsets: jax.Array, points: jax.Array, device: Device) -> jax.Array:
    """uint32[k, width] and the points `by_word` -> bool[k, m]: whether χ_S(x) is -1."""
    if device.platform == "tpu":
        left, right = (
            bits.unpack(a, 32 * len(points)).astype(jnp.int8) for a in (subsets, points.T)
        )
        return bits.is_odd(jnp.inner(left, right, preferred_element_type=jnp.int32))

    def folded(subsets: jax.Array, points: jax.Array) -> jax.Array:
        if len(points) > _FUSED_WIDTH:
            return bits.xor_reduce(subsets[:, :, None] & points[None], 1)
        ones = [1] * len(points)
        each = map(lax.bitwise_and, lax.split(subsets, ones, 1), lax.split(points, ones))
        return functools.reduce(lax.bitwise_xor, each)

    if device.is_cpu and len(points) > _FUSED_WIDTH:
        groups, rest = divmod(len(points), LEAST_WIDTH)

        def include(turn: jax.Array, total: jax.Array) -> jax.Array:
            part = Block(rest + turn * LEAST_WIDTH, LEAST_WIDTH, len(points))
            return total ^ folded(part.read(subsets, 1), part.read(points))

        words = jnp.zeros((len(subsets), points.shape[1]), jnp.uint32)
        words = folded(subsets[:, :rest], points[:rest]) if rest else words
        words = loops.repeat(np.int32(groups), include, words)
    else:
        words = folded(subsets, points)
    return bits.parity(words)


def parity_bytes(width: int, device: Device) -> int:
    """What `correlate` stores for a subset and a point of one block, by XLA's reports."""
    if device.platform != "gpu" or width > _FUSED_WIDTH:
        return 4
    return int(width > 2)  # a parity of two words is cheaper to work out again


def evaluate(
    h: Polynomial,
    points: Array,
    device: Device,
    count: Int | None = None,
    places: Array | None = None,
) -> jax.Array:
    """uint32[m, width] -> float32[m]: h at the first `count` points, by default at all.

    It sums over tiles of terms and points, so that memory does not grow with their product.
    With `places`, h is as in `ForHost`.
    """
    tile = device.block(_POINT_TILE, max(1, len(points)), 32 * _POINT_TILE)
    size = device.block(_TERM_BLOCK, max(1, len(h.values)), 8 * _TERM_BLOCK)
    tiles = _padded(points, tile).reshape(-1, tile, points.shape[1])
    words, values = _padded(h.words, size), _padded(h.values, size)

    def of_tile(turn: jax.Array, totals: jax.Array) -> jax.Array:
        columns = by_word(blocks.entry(tiles, turn))

        def include(block: Block, sums: jax.Array) -> jax.Array:
            subsets = loops.stored(block.read(words))
            if places is None:
                odd = parities(subsets, columns, device)
            else:
                odd = _sparse_parities(subsets, block.read(places), columns)
            terms = _signed(odd, block.read(values)[:, None])
            return sums + (terms if device.is_cpu else terms.sum(axis=0, keepdims=True))

        # A CPU adds whole blocks with vectors, but not their rows to each other.
        sums = jnp.zeros((size if device.is_cpu else 1, tile), jnp.float32)
        sums = blocks.over_blocks(include, sums, h.size, size, len(values))
        return blocks.overwrite(totals, sums.sum(axis=0, keepdims=True), turn)

    totals = jnp.zeros((len(tiles), tile), jnp.float32)
    if len(values) and len(points):
        turns = len(tiles) if count is None else (count + (tile - 1)) >> bits.log2(tile)
        totals = loops.repeat(turns, of_tile, totals)
    return totals.reshape(-1)[: len(points)]


def _sparse_parities(subsets: jax.Array, places: jax.Array, points: jax.Array) -> jax.Array:
    each = zip(subsets.T, places.T, strict=True)
    words = (word[:, None] & blocks.take(points, place) for word, place in each)
    return bits.parity(functools.reduce(lax.bitwise_xor, words))


def _signed(odd: jax.Array, weights: jax.Array) -> jax.Array:
    """This fuses with the parities. For a product, XLA would store the characters."""
    return jnp.where(odd, -weights, weights)


def _padded(array: Array, size: int) -> Array:
    """Pad the first axis to a whole number of blocks."""
    spare = -len(array) % size
    return jnp.pad(array, [(0, spare)] + [(0, 0)] * (array.ndim - 1)) if spare else array


_evaluate = kernel()(evaluate)


class ForHost(NamedTuple):
    """Terms padded to one of the few shapes for which `on_host` compiles.

    Where points are long and subsets small, h holds only the words that are not zero.
    """

    h: Polynomial
    width: int  # of a point
    places: jax.Array | None  # int32[capacity, h's width]: where in a point those words belong


def for_host(words: np.ndarray, values: np.ndarray) -> ForHost:
    capacity = max(_HOST_TERMS, bits.ceil_pow2(len(values)))
    width = width_class(32 * words.shape[1])
    if width < _SPARSE_WIDTH or np.count_nonzero(words, axis=1).max(initial=0) > LEAST_WIDTH:
        return ForHost(Polynomial.pad(words, values, capacity, width), width, None)
    terms, columns = np.nonzero(words)
    slots = terms, np.arange(len(terms)) - np.searchsorted(terms, terms)
    few, places = (np.zeros((capacity, LEAST_WIDTH), each) for each in (np.uint32, np.int32))
    few[slots], places[slots] = words[terms, columns], columns
    return ForHost(
        Polynomial.pad(few, values, capacity, LEAST_WIDTH), width, jax.device_put(places)
    )


def on_host(h: ForHost, points: np.ndarray) -> np.ndarray:
    """`evaluate` from NumPy to float64, in blocks of one size, so that it compiles once."""
    starts = range(0, len(points), BLOCK)
    padded = (bits.pad_words(points[start : start + BLOCK], BLOCK, h.width) for start in starts)
    return on_blocks(h, padded, len(points))


def on_blocks(h: ForHost, points: Iterable[Array], count: int) -> np.ndarray:
    """The same for the first `count` points of padded blocks."""
    device, left = Device.current(), range(count, 0, -BLOCK)
    parts = [
        _evaluate(h.h, block, device, np.int32(min(live, BLOCK)), h.places)
        for block, live in zip(points, left, strict=True)
    ]
    return np.concatenate([np.zeros(0), *parts], dtype=np.float64)[:count]


def correlate(
    words: jax.Array, count: Int, points: jax.Array, weights: jax.Array, device: Device
) -> jax.Array:
    """Σ_x χ_S(x) weights[:, x] for the first `count` subsets, and 0 for the rest."""
    columns = by_word(points)

    def of_subsets(subsets: jax.Array) -> jax.Array:
        odd = parities(subsets, columns, device)
        if device.is_cpu:
            return jnp.inner(bits.signs(odd), weights, precision=EXACT)
        return _signed(odd[:, None], weights[None]).sum(axis=2)

    def score(block: Block, sums: jax.Array) -> jax.Array:
        return block.write(sums, jnp.where(block.live[:, None], of_subsets(block.read(words)), 0))

    if not isinstance(count, jax.Array):  # a loop of known length has a gradient
        count = int(count)
        size = evenly(count, device.subset_block(2**30, len(points)))
        groups = _padded(words[:count], size).reshape(-1, size, words.shape[1])
        parts = lax.map(jax.checkpoint(of_subsets, prevent_cse=False), groups)
        return jnp.pad(parts.reshape(-1, len(weights))[:count], ((0, len(words) - count), (0, 0)))
    sums = jnp.zeros((len(words), len(weights)), jnp.float32)
    size = device.subset_block(len(words), len(points))
    return blocks.over_blocks(score, sums, count, size, len(words))
