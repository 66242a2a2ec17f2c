"""Loops and indexing on padded arrays, so that one compiled shape serves any number of rows.

The rows in use are *live*, and a loop visits only the blocks that hold live rows. The indexing
helpers call `lax` directly, because `jax.numpy` adds operations for negative and out-of-bounds
indices, and those take longer to trace and compile than a search takes to run.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike

from jaxfourier._kernels import loops

Carry = TypeVar("Carry")
Int = jax.Array | np.integer | int  # a scalar that may be traced
Real = jax.Array | np.floating | float
Array = jax.Array | np.ndarray

EXACT = lax.Precision.HIGHEST  # an accelerator would otherwise round a product's inputs
SHORT_AXIS = 32  # the longest axis that XLA reduces in one fused kernel on a CPU


class Block(NamedTuple):
    """A window of `size` rows on padded arrays, of which the first `stop` rows are live."""

    start: Int
    size: int
    stop: Int

    @property
    def rows(self) -> jax.Array:
        return lax.iota(np.int32, self.size) + self.start

    @property
    def live(self) -> jax.Array:
        return self.rows < self.stop

    def read(self, array: Array, axis: int = 0) -> jax.Array:
        return window(array, self.start, self.size, axis)

    def write(self, array: jax.Array, part: jax.Array) -> jax.Array:
        return overwrite(array, part, self.start)


def over_blocks(
    body: Callable[[Block, Carry], Carry], carry: Carry, count: Int, size: int, capacity: int
) -> Carry:
    """Run carry = body(block, carry) on each block of `size` rows among the first `count` rows.

    `capacity` is the arrays' length, a multiple of `size`. If one block covers it there is no loop,
    which matters on an accelerator: its host waits at every step of a loop of traced length.
    """
    if size == capacity:
        return body(Block(np.int32(0), size, count), carry)

    if isinstance(count, int):  # a static count makes a scan, which can be differentiated
        turns = -(-count // size)
        return loops.repeat(turns, lambda turn, c: body(Block(turn * size, size, count), c), carry)

    def step(state: tuple[jax.Array, Carry]) -> tuple[jax.Array, Carry]:
        return state[0] + size, body(Block(state[0], size, count), state[1])

    return loops.while_(lambda state: state[0] < count, step, (jnp.int32(0), carry))[1]


def over_grid(
    body: Callable[[jax.Array, Block, Carry], Carry],
    carry: Carry,
    turns: Int,
    count: Int,
    size: int,
    capacity: int,
) -> Carry:
    """`over_blocks` with body(turn, block, carry), for each turn in range(turns).

    The two loops are merged into one, since each loop is slow to compile.
    """
    if size == capacity:
        whole = Block(np.int32(0), size, count)
        return loops.repeat(turns, lambda turn, c: body(turn, whole, c), carry)

    def step(state: tuple[jax.Array, Carry]) -> tuple[jax.Array, Carry]:
        (turn, start), carry = state
        last = start + size >= count
        after = jnp.stack([turn + last.astype(jnp.int32), jnp.where(last, 0, start + size)])
        return after, body(turn, Block(start, size, count), carry)

    first = jnp.asarray(np.zeros(2, np.int32)), carry
    return loops.while_(lambda state: state[0][0] < turns, step, first)[1]


def window(array: Array, start: Int, size: int, axis: int = 0) -> jax.Array:
    """array[start : start + size] along an axis, for a traced start."""
    return lax.dynamic_slice_in_dim(array, start, size, axis, allow_negative_indices=False)


def entry(array: Array, index: Int) -> jax.Array:
    """array[index], for a traced index."""
    return lax.dynamic_index_in_dim(array, index, keepdims=False, allow_negative_indices=False)


def overwrite(array: jax.Array, part: jax.Array, *corner: Int) -> jax.Array:
    """The array with `part` written from the indices `corner` on. Omitted indices are 0."""
    starts = [*corner, *[np.int32(0)] * (array.ndim - len(corner))]
    return lax.dynamic_update_slice(array, part, starts, allow_negative_indices=False)


def take(array: Array, rows: Array) -> jax.Array:
    """array[rows]. An index out of range is clamped."""
    numbers = lax.GatherDimensionNumbers(tuple(range(1, array.ndim)), (0,), (0,))
    taken = lax.gather(array, rows.reshape(-1, 1), numbers, (1, *array.shape[1:]), mode="clip")
    return taken.reshape(*rows.shape, *array.shape[1:])


def put(array: jax.Array, rows: jax.Array, values: jax.Array) -> jax.Array:
    """array.at[rows].set(values). An index out of range is dropped."""
    return lax.scatter(array, *_scattered(array, rows, values), mode="drop")


def add(array: jax.Array, rows: jax.Array, values: jax.Array) -> jax.Array:
    """array.at[rows].add(values). An index out of range is dropped."""
    return lax.scatter_add(array, *_scattered(array, rows, values), mode="drop")


def _scattered(
    array: jax.Array, rows: jax.Array, values: jax.Array
) -> tuple[jax.Array, jax.Array, lax.ScatterDimensionNumbers]:
    """The arguments of a scatter. The indices are flattened, or XLA makes transposed copies."""
    numbers = lax.ScatterDimensionNumbers(tuple(range(1, array.ndim)), (0,), (0,))
    return rows.reshape(-1, 1), values.reshape(-1, *array.shape[1:]), numbers


def reduce(
    array: jax.Array, operation: Callable[[jax.Array, jax.Array], jax.Array], axis: int = -1
) -> jax.Array:
    """Reduce an axis with an operation whose identity is zero, in one fused kernel.

    On a CPU, XLA turns a long reduction into a chain of kernels and stores its input. It does not
    do so for a reduction with two operands, so a long axis is passed as its two halves.
    """
    axis, length = axis % array.ndim, array.shape[axis]
    if length <= SHORT_AXIS or length % 2:
        return lax.reduce(array, array.dtype.type(0), operation, [axis])
    halves = tuple(lax.split(array, [length // 2] * 2, axis))
    return operation(*reduce_each(halves, (operation,) * 2, axis))


def reduce_each(
    arrays: tuple[jax.Array, ...],
    operations: tuple[Callable[[jax.Array, jax.Array], jax.Array], ...],
    axis: int,
) -> tuple[jax.Array, ...]:
    """Reduce arrays of one shape, each by its own operation, in one fused kernel."""

    def combine(left: tuple[jax.Array, ...], right: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        return tuple(apply(a, b) for apply, a, b in zip(operations, left, right, strict=True))

    return lax.reduce(arrays, tuple(array.dtype.type(0) for array in arrays), combine, [axis])


def append_indices(size: Int, chosen: jax.Array, capacity: int) -> tuple[jax.Array, jax.Array]:
    """Where to append a block's `chosen` rows to an array that has `size` live rows.

    Returns each row's index, and the new size. A row that is not chosen, or does not fit, gets an
    index out of range, which `put` drops.
    """
    # This is cumsum(chosen), which XLA would compile as eight kernels.
    rank = reduce((chosen[None] & ~below_diagonal(len(chosen)).T).astype(jnp.int32), lax.add)
    return jnp.where(chosen, size + rank - 1, capacity), jnp.minimum(size + rank[-1], capacity)


def below_diagonal(count: int) -> jax.Array:
    """bool[count, count]: whether the column's index is below the row's."""
    row, column = (lax.broadcasted_iota(np.int32, (count, count), axis) for axis in (0, 1))
    return column < row


@functools.partial(jax.jit, static_argnums=(0, 1))
def zeros(shape: tuple[int, ...], dtype: DTypeLike) -> jax.Array:
    """`jnp.zeros` as one program, which can be compiled ahead."""
    return jnp.zeros(shape, dtype)
