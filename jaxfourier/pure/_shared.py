"""What the pure forms share: reading an oracle's results, and the remedy for a refused space."""

import jax
import jax.numpy as jnp
from jax import lax

from jaxfourier._query.queries import MaxAbs

ANY_SPACE = "use estimate_coefficients, exact_spectrum or influences"


def mean(sums: jax.Array, samples: int) -> jax.Array:
    """The mean from a `Sum` sink's total, whose first axis holds a sum and its rounding error."""
    return sums.sum(axis=0) / float(samples)


def as_float32(max_abs: MaxAbs) -> jax.Array:
    """The largest |f| as a float. An oracle keeps its bits as int32, where NaN is largest."""
    return lax.bitcast_convert_type(max_abs, jnp.float32)
