"""The transform of each run of 2^b rows in float32[rows, 32], where b is traced.

A bit of the index that is not transformed gets the identity for its matrix, so one program serves
every b.
"""

import functools
import math
from collections.abc import Collection, Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxfourier._kernels import bits, blocks, butterflies, loops
from jaxfourier._kernels.blocks import EXACT, Array, Block, Int
from jaxfourier._kernels.butterflies import PRODUCT_BITS, SUM_BITS, TILE_BITS, digits, hadamard
from jaxfourier._kernels.compiler import kernel
from jaxfourier._kernels.device import Device
from jaxfourier._kernels.shapes import COLUMN_BITS, COLUMNS

_LEAST_DEPTH = 12  # an accelerator takes longer to start a pass over so many rows than to make it
_DEPTH_STEP = 3  # between the heights that it transforms; each is a program to compile


def transform(
    values: jax.Array, b: int, runs: int, device: Device, joined: bool = False, scale: float = 0.5
) -> jax.Array:
    """Transform the first `runs` runs and, if they are `joined`, their columns too.

    Each level multiplies by `scale`. The rows after them are left with nothing of use.
    """
    depth, rows = bits.log2(len(values)), runs << b
    if _goes_whole(len(values), device):
        depth = min(each for each in _depths(depth) if 2**each >= rows)
        return _whole(values, _whole_matrices(b, depth, joined, scale))
    passes = _Passes.of(b, depth, scale, device)
    return _in_place(values, passes, np.int32(rows), np.int32(rows * joined), device)


def programs(table: jax.ShapeDtypeStruct, device: Device) -> Iterator[jax.stages.Lowered]:
    """What `transform` runs, for `compiling`."""
    depth, rows = bits.log2(table.shape[0]), np.int32(0)
    if _goes_whole(table.shape[0], device):
        for each in _depths(depth):
            yield _whole.lower(table, _whole_matrices(0, each, False, 1.0))
    else:
        yield _in_place.lower(table, _Passes.of(0, depth, 1.0, device), rows, rows, device)


def _goes_whole(rows: int, device: Device) -> bool:
    """Whether to transform all rows at once: on an accelerator, with the memory for a copy."""
    return not device.is_cpu and rows <= device.fitting(4 * COLUMNS)


def _matrix(digit: range, active: Collection[int], scale: float) -> np.ndarray:
    """What the transform of the `active` bits does to one digit."""
    factors = (scale * hadamard(2) if bit in active else np.eye(2) for bit in reversed(digit))
    return functools.reduce(np.kron, factors).astype(np.float32)


def _depths(depth: int) -> list[int]:
    return [depth, *range(depth - _DEPTH_STEP, _LEAST_DEPTH - 1, -_DEPTH_STEP)]


@functools.lru_cache(maxsize=64)
def _whole_matrices(b: int, depth: int, joined: bool, scale: float) -> tuple[np.ndarray, ...]:
    """The columns are the lowest bits of a cell's number."""
    active = range(0 if joined else COLUMN_BITS, COLUMN_BITS + b)
    each = digits(COLUMN_BITS + depth, PRODUCT_BITS + 1)
    return tuple(_matrix(digit, active, scale) for digit in each)


@kernel("values")
def _whole(values: jax.Array, matrices: tuple[Array, ...]) -> jax.Array:
    """The rows that the digits number, with no loop. A product moves the first digit last."""
    cells = values[: np.prod([len(matrix) for matrix in matrices]) // COLUMNS]
    for matrix in matrices:
        leading = cells.reshape(len(matrix), -1)
        cells = lax.dot_general(leading, matrix, (([0], [0]), ([], [])), precision=EXACT)
    return blocks.overwrite(values, cells.reshape(-1, COLUMNS))


class _Passes(NamedTuple):
    """Each trip takes tiles of rows that differ in its own bits, and transforms them by digits.

    Where too few bits are left to fill a tile, the lowest bits do, so that it reads long runs.
    """

    matrices: Array  # float32[trips, digits, radix, radix]
    edges: Array  # int32[trips, 2]: a tile spans the bits under the first, and some from the second
    trips: Int

    @staticmethod
    @functools.cache
    def of(b: int, depth: int, scale: float, device: Device) -> "_Passes":
        most = SUM_BITS if device.is_cpu else PRODUCT_BITS
        levels = min(TILE_BITS if device.is_cpu else most, depth)
        each = digits(levels, math.gcd(most, levels) if device.is_cpu else levels)
        done = np.arange(0, depth, levels, dtype=np.int32)
        lows = np.where(done > 0, np.maximum(0, done + levels - b), 0)
        active = [range(low, low + b - first) for first, low in zip(done, lows, strict=True)]
        matrices = np.array([[_matrix(digit, own, scale) for digit in each] for own in active])
        return _Passes(matrices, np.int32([lows, done]).T.copy(), np.int32(-(-b // levels)))


@kernel("values")
def _in_place(
    values: jax.Array, passes: _Passes, rows: Int, joined_rows: Int, device: Device
) -> jax.Array:
    """For a CPU, or a table too large to copy: only the live rows, a block at a time."""
    _, count, radix, _ = passes.matrices.shape
    height, size = radix**count, device.block(radix**count, len(values))

    def along(trip: jax.Array, block: Block, values: jax.Array) -> jax.Array:
        matrices, (low, high) = (blocks.entry(array, trip) for array in passes[:2])
        group = lax.iota(np.int32, size // height)[None] + (block.start >> bits.log2(height))
        member, gap = lax.iota(np.int32, height)[:, None], high - low
        above, own = group >> gap << gap, member >> low << low
        chosen = (above * height | own << gap | group - above << low | member - own).reshape(-1)
        cells = blocks.take(values, chosen).reshape(1, height // radix, radix, -1)
        if device.is_cpu:
            for matrix in matrices:
                cells = loops.stored(butterflies.by_sums(cells, matrix))
        else:
            cells = jnp.matmul(matrices[0], cells[0, 0], precision=EXACT)
        return blocks.put(values, chosen, cells.reshape(-1, COLUMNS))

    def across(block: Block, values: jax.Array) -> jax.Array:
        mixed = jnp.matmul(block.read(values), hadamard(COLUMNS) / COLUMNS, precision=EXACT)
        return block.write(values, jnp.where(block.live[:, None], mixed, block.read(values)))

    values = blocks.over_grid(along, values, passes.trips, rows, size, len(values))
    return blocks.over_blocks(across, values, joined_rows, size, len(values))
