"""A batched JAX function as a function of one point.

Normally each point is passed as a batch of one, under the oracle's vmap. That hides any effect of
one row on another. So the audit, in `_query/batch_audit.py`, vmaps along the named axis `ROWS`,
under which the function is given a real batch.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.ad_checkpoint import checkpoint_name

from jaxfourier._adapters.targets import Function
from jaxfourier._core.randomness import Stream
from jaxfourier._kernels import bits

# The tag that marks a batched function in a jaxpr, and the name of the audit's axis.
MARK, ROWS = "jaxfourier_batched", "jaxfourier_rows"
_EXTRA_ROWS = 4  # random rows added to the audit's batch, whose own rows may all be equal


def in_batch(fn: Function, x: jax.Array) -> jax.Array:
    """Return fn's output for x, from a batch of x alone, or under `ROWS` from the whole batch."""
    try:
        rows, row = lax.all_gather(x, ROWS), lax.axis_index(ROWS)
    except NameError:  # there is no such axis, so this is not the audit
        return jnp.asarray(fn(checkpoint_name(x, MARK)[None])).squeeze()
    rows = jnp.concatenate([rows, _random_rows(rows)])
    output = jnp.asarray(fn(rows))
    if output.size != len(rows) and output.shape[:1] != (len(rows),):
        raise ValueError(
            f"given {len(rows)} rows, the function must return a value or a vector for each, but "
            f"it returned shape {output.shape}; keep the rows on the first axis"
        )
    return output.reshape(len(rows), -1)[row].squeeze()


def _random_rows(rows: jax.Array) -> jax.Array:
    """Random points in the same encoding as `rows`."""
    words = Stream.of(0).child(ROWS).words(_EXTRA_ROWS, rows.shape[1])
    if rows.dtype == np.float32:
        return bits.signs(bits.is_odd(jnp.asarray(words)))
    # Bits or words. n is unknown here, so set only bits that are set in some row.
    return lax.reduce_or(rows, [0])[None] & words.astype(rows.dtype)
