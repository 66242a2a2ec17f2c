"""Widening arrays of half precision, which NumPy either does not know or overflows in."""

import jax.numpy as jnp
import numpy as np


def widened(array: np.ndarray) -> np.ndarray:
    """bfloat16, float16 and narrower as float32, which holds them exactly. Others as they are."""
    narrow = array.dtype.itemsize < 4 and jnp.issubdtype(array.dtype, jnp.floating)
    return array.astype(np.float32) if narrow else array
