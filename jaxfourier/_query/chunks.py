"""The compiled loop that calls a JAX function chunk by chunk. No other program holds f."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxfourier._kernels import bits, blocks
from jaxfourier._kernels.blocks import Array, Int
from jaxfourier._query.designs import Design
from jaxfourier._query.queries import Peak, Sink
from jaxfourier._query.tracing import full_precision


def run_chunks(
    f: Callable[[jax.Array], object],
    n: int,
    batch: int,
    design: Design,
    sink: Sink,
    total: Array,
    peak: Peak,
    units: Array,
    indices: tuple[Int, Int, int],
) -> tuple[jax.Array, jax.Array]:
    """Feed the chunks in range(*indices) to the sink, as (f - units[0]) / units[1].

    f is given at most `batch` points at once. A total that is not float32 has f's own type, and
    takes its values as they are.
    """
    first, stop, stride = indices
    chunk = design.chunks(bits.word_count(n))
    Carry = tuple[jax.Array, jax.Array, jax.Array]

    def ask(points: jax.Array) -> jax.Array:
        with full_precision():  # a batching rule is traced only now
            return jnp.asarray(jax.vmap(f)(bits.signs(bits.unpack(points, n))))

    def step(carry: Carry) -> Carry:
        index, total, peaks = carry
        points, wanted = chunk(index)
        if batch < design.size:
            part = next(size for size in range(batch, 0, -1) if design.size % size == 0)
            values = lax.map(ask, points.reshape(-1, part, points.shape[1])).reshape(-1)
        else:
            values = ask(points)
        exact = bits.signs(values) if values.dtype == bool else values
        values = exact.astype(jnp.float32)
        peaks = lax.max(peaks, lax.bitcast_convert_type(lax.abs(values), np.int32))
        centred = values - units[0]
        if exact.dtype != jnp.float32 and exact.dtype.itemsize >= 4:
            centred += _rounded_off(exact, values)
        scaled = centred / units[1] if total.dtype == jnp.float32 else exact
        scaled = jnp.where(wanted, scaled, 0)
        return index + stride, sink.add(total, index, points, scaled), peaks

    start = jnp.asarray(first, jnp.int32), jnp.asarray(total), jnp.full(design.size, peak)
    _, total, peaks = lax.while_loop(lambda carry: carry[0] < stop, step, start)
    return total, blocks.reduce(peaks, lax.max)


def _rounded_off(exact: jax.Array, rounded: jax.Array) -> jax.Array:
    """What float32 drops from a wider value. Beside a large mean, it may be all that varies."""
    back = rounded.astype(exact.dtype)
    above, below = (exact - back).astype(jnp.float32), (back - exact).astype(jnp.float32)
    return jnp.where(exact >= back, above, -below)  # an unsigned difference would wrap
