"""Widening half precision to float32, since NumPy lacks bfloat16 and overflows in float16."""

import jax.numpy as jnp
import numpy as np


def widened(array: np.ndarray) -> np.ndarray:
    """Floats of under 32 bits as float32, which holds them exactly. Other arrays are unchanged."""
    narrow = array.dtype.itemsize < 4 and jnp.issubdtype(array.dtype, jnp.floating)
    return array.astype(np.float32) if narrow else array
