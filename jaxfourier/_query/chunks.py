"""The compiled loop that calls a JAX function chunk by chunk. No other program holds f."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax

from jaxfourier._adapters import packed
from jaxfourier._kernels import bits, blocks, loops, threefry
from jaxfourier._kernels.blocks import Array, Int
from jaxfourier._query.designs import Design
from jaxfourier._query.queries import Delivery, Peak, Sink
from jaxfourier._trace.traced import full_precision

_Carry = tuple[jax.Array, jax.Array, jax.Array]  # the index, the total and the peak of each row


def run_chunks(
    f: Callable[..., object],
    n: int,
    batch: int,
    design: Design,
    sink: Sink,
    total: Array,
    peak: Peak,
    delivery: Delivery,
    indices: tuple[Int, Int | None, int],
) -> tuple[jax.Array, jax.Array]:
    """Feed the chunks in range(*indices) to the sink, in the units of `delivery`.

    With None for the stop, it is one chunk, and there is no loop.

    f takes the two forms of a point and, if it is random, a key's two words. It is given at most
    `batch` points at once. A total that is not float32 has f's own type, and takes its values as
    they are. With Python ints for indices, the total has a gradient in f's arrays.
    """
    first, stop, stride = indices
    chunk = design.chunks(bits.word_count(n))
    units, outputs, noise = delivery

    def ask(rows: tuple[jax.Array, ...]) -> jax.Array:
        with full_precision():  # a batching rule is traced only now
            return jnp.asarray(jax.vmap(f)(*packed.forms(rows[0], n), *rows[1:]))

    def step(carry: _Carry) -> _Carry:
        index, total, peaks = carry
        points, wanted = chunk(index)
        points = loops.stored(points)
        rows: tuple[jax.Array, ...] = (points,)
        if noise is not None:  # a key for each row, even where two rows are one point
            rows += (threefry.words(noise, index, design.size, 2),)
        if batch < design.size:
            part = next(size for size in range(batch, 0, -1) if design.size % size == 0)
            values = lax.map(ask, tuple(a.reshape(-1, part, a.shape[1]) for a in rows))
            values = values.reshape(-1, *values.shape[2:])
        else:
            values = ask(rows)
        offset, scale = units[0], units[1]
        if values.ndim > 1:
            values = values.T if outputs is None else blocks.take(values.T, outputs)
        if values.ndim > 1:
            offset, scale, wanted = offset[:, None], scale[:, None], wanted[None]
        exact = bits.signs(values) if values.dtype == bool else values
        values = exact.astype(jnp.float32)
        sizes = bits.sizes(lax.stop_gradient(values))
        peaks = lax.max(peaks, blocks.reduce(sizes, lax.max, 0) if sizes.ndim > 1 else sizes)
        centred = values - offset
        if exact.dtype != jnp.float32 and exact.dtype.itemsize >= 4:
            centred += _rounded_off(exact, values)
        scaled = centred / scale if total.dtype == jnp.float32 else exact
        scaled = jnp.where(wanted, scaled, 0)
        return index + stride, sink.add(total, index, points, scaled), peaks

    start = jnp.asarray(first, jnp.int32), jnp.asarray(total), jnp.full(design.size, peak)
    if stop is None:
        _, total, peaks = step(start)
    elif not (isinstance(first, int) and isinstance(stop, int)):
        _, total, peaks = loops.while_(lambda carry: carry[0] < stop, step, start)
    elif (count := len(range(first, stop, stride))) == 1:
        _, total, peaks = step(start)
    else:  # a gradient evaluates each chunk again, and so keeps nothing of it

        @functools.partial(jax.checkpoint, prevent_cse=False)
        def again(turn: jax.Array, carry: _Carry) -> _Carry:
            return step(carry)

        _, total, peaks = loops.repeat(count, again, start)
    return total, blocks.reduce(peaks, lax.max)


def _rounded_off(exact: jax.Array, rounded: jax.Array) -> jax.Array:
    """What float32 drops from a wider value. Beside a large mean, it may be all that varies."""
    back = rounded.astype(exact.dtype)
    above, below = (exact - back).astype(jnp.float32), (back - exact).astype(jnp.float32)
    return jnp.where(exact >= back, above, -below)  # an unsigned difference would wrap
