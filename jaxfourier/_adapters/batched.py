"""Batched JAX functions as targets, and the check that they and callbacks repeat themselves."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.ad_checkpoint import checkpoint_name

from jaxfourier._adapters.targets import Function
from jaxfourier._core.randomness import Stream
from jaxfourier._host.repeats import Harmless, compare
from jaxfourier._kernels import bits

_POINTS, _SINGLES = 14, 4  # two batches and the singles fill 32 slots
# The name of the probe's batch axis, and the tag by which `is_batched` knows a jaxpr.
_ROWS, MARK = "jaxfourier_rows", "jaxfourier_batched"

PROBE_QUERIES = 2 * _POINTS + _SINGLES


def in_batch(fn: Function, x: jax.Array) -> jax.Array:
    """A batched function's output for x: from a batch of x alone, except inside `probe`."""
    try:
        rows, row = lax.all_gather(x, _ROWS), lax.axis_index(_ROWS)
    except NameError:
        # Under the oracle's vmap, batches of one fuse into a single batch.
        return jnp.asarray(fn(checkpoint_name(x, MARK)[None])).squeeze()
    output = jnp.asarray(fn(rows))
    if output.size != len(rows) and output.shape[:1] != (len(rows),):
        raise ValueError(
            f"given {len(rows)} rows, the function must return a value or a vector for each, but "
            f"it returned shape {output.shape}; keep the rows on the first axis"
        )
    return output.reshape(len(rows), -1)[row].squeeze()


def probe(f: Function, n: int, calls_host: bool) -> Function:
    """A function of five variables whose truth table is f's answers to the check.

    As a target it compiles once for each structure, like f itself.
    """
    words = Stream.of(0).words(_POINTS, bits.word_count(n))
    points = bits.unpack_signs(words, n)

    def table(slot: jax.Array) -> jax.Array:
        first = jax.vmap(f)(points)
        again = jax.vmap(f, axis_name=_ROWS)(points[::-1])[::-1]
        singles = first[:_SINGLES]
        if calls_host:
            singles = lax.map(jax.vmap(f), points[:_SINGLES, None])[:, 0]
        return jnp.concatenate([first, again, singles])[bits.pack(slot < 0)[0]]

    return table


def check_probe(table: np.ndarray, harmless: Harmless) -> None:
    """Raise unless the answers in the truth table of `probe`, float64[slots, outputs], agree."""
    first, again, singles = np.split(table, [_POINTS, 2 * _POINTS])
    compare(first, again, table, harmless)
    compare(first[:_SINGLES], singles, table, harmless)
