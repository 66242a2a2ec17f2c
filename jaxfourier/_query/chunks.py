"""The compiled loop that calls a JAX function chunk by chunk, and feeds a sink."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax

from jaxfourier._adapters import packed
from jaxfourier._kernels import bits, blocks, loops, threefry
from jaxfourier._kernels.blocks import Array, Int
from jaxfourier._query.designs import Design
from jaxfourier._query.queries import Delivery, MaxAbs, Sink
from jaxfourier._trace.traced import full_precision

# The chunk's index, the sink's total, and a running max |f| for each row of a chunk.
_Carry = tuple[jax.Array, jax.Array, jax.Array]


def run_chunks(
    f: Callable[..., object],
    n: int,
    batch: int,
    design: Design,
    sink: Sink,
    total: Array,
    max_abs: MaxAbs,
    delivery: Delivery,
    indices: tuple[Int, Int | None, int],
) -> tuple[jax.Array, jax.Array]:
    """Evaluate f on the chunks in range(*indices), and feed the values to the sink.

    Returns the new total, and `max_abs` updated with the values seen.

    f takes one point as signs and as words, and then, if f is random, the two words of a key. It is
    vmapped over at most `batch` points at once. A float32 total gets the values in the units of
    `delivery`, and a total of any other type gets them unchanged.

    If the stop index is None, one chunk is run without a loop. If the indices are Python ints, the
    total can be differentiated with respect to f's arrays.
    """
    first, stop, stride = indices
    chunk = design.chunks(bits.word_count(n))
    units, outputs, noise = delivery

    def evaluate(rows: tuple[jax.Array, ...]) -> jax.Array:
        with full_precision():  # for f's batching rules, which are traced only here
            return jnp.asarray(jax.vmap(f)(*packed.forms(rows[0], n), *rows[1:]))

    def step(carry: _Carry) -> _Carry:
        index, total, row_max = carry
        points, wanted = chunk(index)
        points = loops.materialised(points)
        rows: tuple[jax.Array, ...] = (points,)
        if noise is not None:  # a key for each row, even if two rows hold the same point
            rows += (threefry.words(noise, index, design.size, 2),)
        if batch < design.size:
            part = next(size for size in range(batch, 0, -1) if design.size % size == 0)
            values = lax.map(evaluate, tuple(a.reshape(-1, part, a.shape[1]) for a in rows))
            values = values.reshape(-1, *values.shape[2:])
        else:
            values = evaluate(rows)
        offset, scale = units[0], units[1]
        if values.ndim > 1:  # put the outputs first, and select those that the sink takes
            values = values.T if outputs is None else blocks.take(values.T, outputs)
        if values.ndim > 1:
            offset, scale, wanted = offset[:, None], scale[:, None], wanted[None]
        exact = bits.signs(values) if values.dtype == bool else values
        values = exact.astype(jnp.float32)
        sizes = bits.abs_bits(lax.stop_gradient(values))
        row_max = lax.max(row_max, blocks.reduce(sizes, lax.max, 0) if sizes.ndim > 1 else sizes)
        centred = values - offset
        if exact.dtype != jnp.float32 and exact.dtype.itemsize >= 4:
            centred += _rounding_error(exact, values)
        scaled = centred / scale if total.dtype == jnp.float32 else exact
        scaled = jnp.where(wanted, scaled, 0)
        return index + stride, sink.add(total, index, points, scaled), row_max

    start = jnp.asarray(first, jnp.int32), jnp.asarray(total), jnp.full(design.size, max_abs)
    if stop is None:
        _, total, row_max = step(start)
    elif not (isinstance(first, int) and isinstance(stop, int)):
        _, total, row_max = loops.while_(lambda carry: carry[0] < stop, step, start)
    elif (count := len(range(first, stop, stride))) == 1:
        _, total, row_max = step(start)
    else:  # checkpointed, so that a gradient recomputes each chunk and stores none

        @functools.partial(jax.checkpoint, prevent_cse=False)
        def checkpointed_step(turn: jax.Array, carry: _Carry) -> _Carry:
            return step(carry)

        _, total, row_max = loops.repeat(count, checkpointed_step, start)
    return total, blocks.reduce(row_max, lax.max)


def _rounding_error(exact: jax.Array, rounded: jax.Array) -> jax.Array:
    """Return exact - rounded in float32. If f has a large mean, this may be all that varies."""
    back = rounded.astype(exact.dtype)
    above, below = (exact - back).astype(jnp.float32), (back - exact).astype(jnp.float32)
    return jnp.where(exact >= back, above, -below)  # an unsigned difference would wrap
