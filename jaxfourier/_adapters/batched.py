"""A batched JAX function as a function of one point."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.ad_checkpoint import checkpoint_name

from jaxfourier._adapters.targets import Function
from jaxfourier._core.randomness import Stream
from jaxfourier._kernels import bits

# The tag by which a trace shows a batched function, and the name of the audit's batch axis.
MARK, ROWS = "jaxfourier_batched", "jaxfourier_rows"
_STRANGERS = 4  # rows that join the audit's, which under an inner vmap may all be one point


def in_batch(fn: Function, x: jax.Array) -> jax.Array:
    """A batched function's output for x: from a batch of x alone, except along the axis `ROWS`."""
    try:
        rows, row = lax.all_gather(x, ROWS), lax.axis_index(ROWS)
    except NameError:
        # Under the oracle's vmap, batches of one fuse into a single batch.
        return jnp.asarray(fn(checkpoint_name(x, MARK)[None])).squeeze()
    rows = jnp.concatenate([rows, _strangers(rows)])
    output = jnp.asarray(fn(rows))
    if output.size != len(rows) and output.shape[:1] != (len(rows),):
        raise ValueError(
            f"given {len(rows)} rows, the function must return a value or a vector for each, but "
            f"it returned shape {output.shape}; keep the rows on the first axis"
        )
    return output.reshape(len(rows), -1)[row].squeeze()


def _strangers(rows: jax.Array) -> jax.Array:
    words = Stream.of(0).child(ROWS).words(_STRANGERS, rows.shape[1])
    if rows.dtype == np.float32:
        return bits.signs(bits.is_odd(jnp.asarray(words)))
    # Bits or words: only what some row has set is sure to be a variable.
    return lax.reduce_or(rows, [0])[None] & words.astype(rows.dtype)
