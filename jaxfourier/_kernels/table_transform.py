"""The Walsh-Hadamard transform of tables: each group of 2^b rows in float32[rows, 32].

One compiled program serves every b, because the matrices of its passes are arguments. A bit of the
index that should not be transformed gets the identity matrix. See `butterflies` for levels, digits
and passes.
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

# An accelerator transforms the first 2^depth rows, for the least of a few depths that covers the
# live rows. Each depth is one more program to compile, so they are `_DEPTH_STEP` apart.
_DEPTH_STEP = 3
_LEAST_DEPTH = 12  # for fewer rows than 2^12, launching a pass takes longer than the pass


def transform(
    values: jax.Array, b: int, tables: int, device: Device, joined: bool = False, scale: float = 0.5
) -> jax.Array:
    """Transform each column of the first `tables` tables. `values` is donated.

    Each level multiplies by `scale`, so the default gives means. If the tables are `joined`, each
    row is transformed too, which needs the default scale. Later rows of the result are arbitrary.
    """
    depth, rows = bits.log2(len(values)), tables << b
    if _takes_all_rows(len(values), device):
        depth = min(each for each in _depths(depth) if 2**each >= rows)
        return _whole(values, _whole_matrices(b, depth, joined, scale))
    passes = _Passes.of(b, depth, scale, device)
    return _in_place(values, passes, np.int32(rows), np.int32(rows * joined), device)


def programs(table: jax.ShapeDtypeStruct, device: Device) -> Iterator[jax.stages.Lowered]:
    """The programs that `transform` runs, lowered for `compiling`."""
    depth, rows = bits.log2(table.shape[0]), np.int32(0)
    if _takes_all_rows(table.shape[0], device):
        for each in _depths(depth):
            yield _whole.lower(table, _whole_matrices(0, each, False, 1.0))
    else:
        yield _in_place.lower(table, _Passes.of(0, depth, 1.0, device), rows, rows, device)


def _takes_all_rows(rows: int, device: Device) -> bool:
    """Whether to transform all rows at once: on an accelerator, with the memory for a copy."""
    return not device.is_cpu and rows <= device.count_fitting(4 * COLUMNS)


def _matrix(digit: range, active: Collection[int], scale: float) -> np.ndarray:
    """The matrix of one digit's pass: H₂ for each `active` bit, and the identity for the rest."""
    factors = (scale * hadamard(2) if bit in active else np.eye(2) for bit in reversed(digit))
    return functools.reduce(np.kron, factors).astype(np.float32)


def _depths(depth: int) -> list[int]:
    """The depths that `_whole` is compiled for, in an array of 2^depth rows."""
    return [depth, *range(depth - _DEPTH_STEP, _LEAST_DEPTH - 1, -_DEPTH_STEP)]


@functools.lru_cache(maxsize=64)
def _whole_matrices(b: int, depth: int, joined: bool, scale: float) -> tuple[np.ndarray, ...]:
    """A matrix for each digit of a flat index, whose lowest bits are the column."""
    active = range(0 if joined else COLUMN_BITS, COLUMN_BITS + b)
    each = digits(COLUMN_BITS + depth, PRODUCT_BITS + 1)
    return tuple(_matrix(digit, active, scale) for digit in each)


@kernel("values")
def _whole(values: jax.Array, matrices: tuple[Array, ...]) -> jax.Array:
    """Transform as many of the first rows as the matrices span, with no loop.

    Each product transforms the highest digit and makes it the lowest, so the order is restored.
    """
    cells = values[: np.prod([len(matrix) for matrix in matrices]) // COLUMNS]
    for matrix in matrices:
        leading = cells.reshape(len(matrix), -1)
        cells = lax.dot_general(leading, matrix, (([0], [0]), ([], [])), precision=EXACT)
    return blocks.overwrite(values, cells.reshape(-1, COLUMNS))


class _Passes(NamedTuple):
    """The plan of `_in_place`, which makes a few *trips* through the array.

    A trip does the levels of some adjacent bits of the row's index. It gathers tiles of rows that
    differ only in those bits, and makes a pass over the tile for each digit. If too few bits are
    left to fill a tile, the lowest bits of the index fill it, so that it reads contiguous memory.
    """

    matrices: Array  # float32[trips, digits, radix, radix]
    # Each trip's (low, high), as int32[trips, 2]. A tile spans the bits below low, and others from
    # high upwards.
    edges: Array
    trips: Int  # how many are needed for this b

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
    """Transform only the live `rows`, a block at a time: for a CPU, or a table too large to copy.

    The first `joined_rows` rows are then transformed across their columns.
    """
    _, count, radix, _ = passes.matrices.shape
    height, size = radix**count, device.block(radix**count, len(values))

    def down_columns(trip: jax.Array, block: Block, values: jax.Array) -> jax.Array:
        matrices, (low, high) = (blocks.entry(array, trip) for array in passes[:2])
        group = lax.iota(np.int32, size // height)[None] + (block.start >> bits.log2(height))
        member, gap = lax.iota(np.int32, height)[:, None], high - low
        # Interleave the bits of the tile's number, `group`, with those of the row within the tile,
        # `member`. From the lowest up: `low` bits of member, `gap` bits of group, the rest of
        # member, the rest of group.
        above, own = group >> gap << gap, member >> low << low
        chosen = (above * height | own << gap | group - above << low | member - own).reshape(-1)
        cells = blocks.take(values, chosen).reshape(1, height // radix, radix, -1)
        if device.is_cpu:
            for matrix in matrices:
                cells = loops.materialised(butterflies.by_sums(cells, matrix))
        else:
            cells = jnp.matmul(matrices[0], cells[0, 0], precision=EXACT)
        return blocks.put(values, chosen, cells.reshape(-1, COLUMNS))

    def across_columns(block: Block, values: jax.Array) -> jax.Array:
        mixed = jnp.matmul(block.read(values), hadamard(COLUMNS) / COLUMNS, precision=EXACT)
        return block.write(values, jnp.where(block.live[:, None], mixed, block.read(values)))

    values = blocks.over_grid(down_columns, values, passes.trips, rows, size, len(values))
    return blocks.over_blocks(across_columns, values, joined_rows, size, len(values))
