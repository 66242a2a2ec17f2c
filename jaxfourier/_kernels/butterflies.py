"""The passes of the Walsh-Hadamard transform, in the form that suits each device.

The transform of length 2^k has k *levels*, one for each bit of the index. A *digit* is a group of
adjacent bits, and a *pass* does a digit's levels by multiplying with a small Hadamard matrix. A CPU
takes two bits in a pass, as sums, on tiles that fit its cache, so one *trip* through memory does
several passes. An accelerator takes seven bits, as a matrix product.
"""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxfourier._kernels import bits, blocks, loops
from jaxfourier._kernels.blocks import EXACT, Array
from jaxfourier._kernels.device import Device

SUM_BITS, PRODUCT_BITS = 2, 7  # bits in a digit; 2^7 is the width of a matrix unit
TILE_BITS = 10  # the fewest levels in one trip through memory, if so many are left

_TILE = 2**16  # entries in a tile: 256 KB, which a CPU's cache holds


def hadamard(size: int) -> np.ndarray:
    """float32[size, size]: the matrix of the unnormalised transform."""
    index = np.arange(size)
    return np.where(np.bitwise_count(index[:, None] & index) & 1, -1, 1).astype(np.float32)


def digits(levels: int, most: int) -> list[range]:
    """Split range(levels) evenly into the fewest digits of at most `most` bits, highest first."""
    count = -(-levels // most)
    return [range(levels * i // count, levels * (i + 1) // count) for i in reversed(range(count))]


def by_sums(cells: jax.Array, matrix: Array) -> jax.Array:
    """One pass over cells[outer, ..., inner], without a matrix product.

    It multiplies the highest digit of the middle index by the matrix, and makes that digit the
    lowest. In this order (Pease's) every pass is the same kernel, and reads contiguous memory.
    """
    rows = cells.reshape(len(cells), -1, 1, cells.shape[-1])
    parts = lax.split(rows, [rows.shape[1] // len(matrix)] * len(matrix), 1)
    return _in_pairs([part * matrix[None, None, :, j, None] for j, part in enumerate(parts)])


def _in_pairs(terms: list[jax.Array]) -> jax.Array:
    """Pairwise summation, so that a result is rounded only once for each level."""
    return terms[0] if len(terms) == 1 else _in_pairs(terms[::2]) + _in_pairs(terms[1::2])


def transform(array: jax.Array, device: Device) -> jax.Array:
    """Transform the middle axis of array[outer, length, inner]."""
    if device.is_cpu:
        return _in_tiles(array)
    return _by_products(array) if array.dtype == jnp.float32 else _untiled(array)


def roundings(levels: int, exact: int, device: Device) -> int:
    """The most roundings that `transform` makes in one result.

    The lowest `exact` levels are taken to have none, as when they add small integers.
    """
    if device.is_cpu:
        return max(0, levels - exact)
    return sum(2 ** len(each) - 1 for each in digits(levels, PRODUCT_BITS) if each.stop > exact)


def _by_products(array: jax.Array) -> jax.Array:
    """The transform as one matrix product for each digit."""
    shape = array.shape
    for digit in reversed(digits(bits.log2(shape[1]), PRODUCT_BITS)):
        groups = array.reshape(-1, 2 ** len(digit), shape[2] << digit.start)
        array = jnp.einsum("ij,ajb->aib", hadamard(2 ** len(digit)), groups, precision=EXACT)
    return array.reshape(shape)


def _untiled(array: jax.Array) -> jax.Array:
    """The transform by sums, with each pass over the whole array."""
    cells = array
    for digit in digits(bits.log2(array.shape[1]), SUM_BITS):
        cells = loops.materialised(by_sums(cells, hadamard(2 ** len(digit)).astype(array.dtype)))
    return cells.reshape(array.shape)


@jax.custom_jvp
def _in_tiles(array: jax.Array) -> jax.Array:
    """The transform by sums, in a few trips through memory, from the lowest levels up."""
    shape, done = array.shape, 1
    while done < shape[1]:
        inner = shape[2] * done
        length = min(shape[1] // done, max(bits.floor_pow2(_TILE / inner), 2**TILE_BITS))
        array, done = _one_trip(array.reshape(-1, length, inner)), done * length
    return array.reshape(shape)


# The derivative uses no tiles. In reverse mode, the loop over tiles would copy the whole array at
# every step.
_in_tiles.defjvps(lambda tangent, *_: _untiled(tangent))


def _one_trip(array: jax.Array) -> jax.Array:
    """Transform the middle axis of array[outer, length, inner] in place, a tile at a time."""
    outer, length, inner = array.shape
    width = _divisor(inner, _TILE // length)
    height, across = _divisor(outer, _TILE // (length * width)), np.int32(inner // width)
    if (height, width) == (outer, inner):
        return _untiled(array)

    def tile(turn: jax.Array, array: jax.Array) -> jax.Array:
        corner = lax.div(turn, across) * height, np.int32(0), lax.rem(turn, across) * width
        size = height, length, width
        cells = lax.dynamic_slice(array, corner, size, allow_negative_indices=False)
        return blocks.overwrite(array, _untiled(loops.materialised(cells)), *corner)

    return loops.repeat(outer // height * across, tile, array)


@functools.cache
def _divisor(number: int, least: int) -> int:
    """The smallest divisor of `number` that is at least `least`, or else `number` itself."""
    small = [d for d in range(1, math.isqrt(number) + 1) if number % d == 0]
    return min((d for s in small for d in (s, number // s) if d >= least), default=number)
