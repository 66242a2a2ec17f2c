"""The Walsh-Hadamard transform."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxfourier._kernels.bits import log2
from jaxfourier._kernels.device import Device


def fwht(array: ArrayLike, axis: int = -1) -> jax.Array:
    """The unnormalised Walsh-Hadamard transform: out[s] = Σ_x (-1)^popcount(s & x) array[x].

    Divide by the length to turn a truth table into coefficients. It takes N log N additions and
    works under jit, vmap and grad. Floats are summed in at least 32 bits. Integers stay integers,
    of at least 32 bits, and are exact while the results fit. Bools are logical: True is -1.

    Args:
        array: Its length along `axis` is a power of two.
        axis: The axis to transform.

    Example:
        >>> import jaxfourier as jf
        >>> jf.fwht([1, 1, 1, -1]).tolist()
        [2, 2, 2, -2]
    """
    given, array = array, jnp.asarray(array)
    if (
        isinstance(given, np.ndarray)
        and given.dtype.kind in "iu"
        and (given != given.astype(array.dtype)).any()
    ):
        raise ValueError("these integers do not fit in JAX's 32 bits; pass floats, or enable x64")
    length = array.shape[axis] if array.ndim else 0
    if length < 1 or length & (length - 1):
        raise ValueError(
            f"fwht needs a power-of-two length along axis {axis}, but the shape is {array.shape}"
        )
    return _along_axis(array, axis % array.ndim, Device.current())


@functools.partial(jax.jit, static_argnums=(1, 2))
def _along_axis(array: jax.Array, axis: int, device: Device) -> jax.Array:
    if array.dtype == bool:
        array = 1 - 2 * array.astype(jnp.int32)
    elif jnp.issubdtype(array.dtype, jnp.integer):
        array = array.astype(jnp.int64 if array.dtype.itemsize == 8 else jnp.int32)
    elif array.dtype.itemsize < 4:
        array = array.astype(jnp.float32)
    if array.size == 0:
        return array
    inner = int(np.prod(array.shape[axis + 1 :]))
    return transform_rows(array.reshape(-1, array.shape[axis], inner), device).reshape(array.shape)


def transform_rows(array: jax.Array, device: Device) -> jax.Array:
    """Transform the middle axis of array[outer, length, inner]."""
    if device.is_cpu or array.dtype != jnp.float32:
        return _by_butterflies(array)
    return _by_products(array)


def _by_butterflies(array: jax.Array) -> jax.Array:
    """Two levels a pass, which halves the trips through memory."""
    shape, levels = array.shape, log2(array.shape[1])
    for level in range(0, levels - 1, 2):
        a, b, c, d = jnp.unstack(array.reshape(-1, 4, shape[2] << level), axis=1)
        a, b, c, d = a + b, a - b, c + d, c - d
        array = jnp.stack([a + c, b + d, a - c, b - d], axis=1)
    if levels % 2:
        a, b = jnp.unstack(array.reshape(shape[0], 2, -1), axis=1)
        array = jnp.stack([a + b, a - b], axis=1)
    return array.reshape(shape)


def _by_products(array: jax.Array) -> jax.Array:
    """Seven levels a pass: 128 is the width of a matrix unit."""
    shape = array.shape
    for level in range(0, log2(shape[1]), 7):
        radix = min(128, shape[1] >> level)
        groups = array.reshape(-1, radix, shape[2] << level)
        array = jnp.einsum("ij,ajb->aib", hadamard(radix), groups, precision="highest")
    return array.reshape(shape)


def hadamard(size: int) -> np.ndarray:
    index = np.arange(size)
    return np.where(np.bitwise_count(index[:, None] & index) & 1, -1, 1).astype(np.float32)
