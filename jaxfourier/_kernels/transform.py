"""The Walsh-Hadamard transform."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxfourier._kernels import butterflies
from jaxfourier._kernels.bits import log2, signs
from jaxfourier._kernels.blocks import Array
from jaxfourier._kernels.device import Device

_INT64 = 2.0**63 * (1 - 1e-9)  # int64's limit, less what a sum in float64 may have lost


def fwht(array: ArrayLike, axis: int = -1, *, order: str = "natural") -> Array:
    """The unnormalised Walsh-Hadamard transform: out[s] = Σ_x (-1)^popcount(s & x) array[x].

    Divide by the length to turn a truth table into coefficients. It takes N log N additions. Bools
    are logical: True is -1. No result wraps around:

    - A NumPy array or a list of integers, bools or 64-bit floats is transformed on the host, and
      comes back as NumPy's int64, which is exact, or float64.
    - Any other array is transformed on the device, also under jit, vmap and grad, and comes back as
      float32, or wider if it was. That rounds integers past 2^24.

    Args:
        array: Its length along `axis` is a power of two.
        axis: The axis to transform.
        order: That of the results. "natural" is Hadamard's, as above. In "sequency" order, Walsh's,
            the character at place k changes sign k times. "dyadic" reverses the bits of s.

    Example:
        >>> import jaxfourier as jf
        >>> jf.fwht([1, 1, 1, -1]).tolist()
        [2, 2, 2, -2]
        >>> jf.fwht([1, 1, 1, -1], order="sequency").tolist()
        [2, 2, -2, 2]
    """
    if order not in ("natural", "sequency", "dyadic"):
        raise ValueError(f"order is 'natural', 'sequency' or 'dyadic', not {order!r}")
    items = array if isinstance(array, list | tuple) else [array]
    is_jax = any(isinstance(item, jax.Array) for item in jax.tree.leaves(items))
    table: Array = jnp.asarray(array) if is_jax else np.asarray(array)
    if table.dtype.kind in "OSUMm":
        raise ValueError(f"fwht needs numbers of at most 64 bits, not {table.dtype}; pass floats")
    length = table.shape[axis] if -table.ndim <= axis < table.ndim else 0
    if length < 1 or length & (length - 1):
        raise ValueError(
            f"fwht needs a power-of-two length along axis {axis}, but the shape is {table.shape}"
        )
    axis %= table.ndim
    if isinstance(table, np.ndarray) and (table.dtype.kind in "biu" or table.real.itemsize >= 8):
        result: Array = _on_host(table, axis)
    else:
        result = _on_device(table, axis, Device.current())
    return result if order == "natural" else result.take(_natural_indices(length, order), axis=axis)


def _natural_indices(length: int, order: str) -> np.ndarray:
    """int32[length]: for each result in this order, its index in the natural order."""
    reversed_bits = np.zeros(1, np.int32)
    while len(reversed_bits) < length:
        reversed_bits = np.concatenate([2 * reversed_bits, 2 * reversed_bits + 1])
    k = np.arange(length)
    return reversed_bits if order == "dyadic" else reversed_bits[k ^ k >> 1]


def _on_host(table: np.ndarray, axis: int) -> np.ndarray:
    """The transform in NumPy: exact in int64 for integers and bools, else in the table's type."""
    if table.dtype.kind in "iu" and np.abs(table, dtype=float).sum(axis).max(initial=0) >= _INT64:
        raise ValueError("the sums of these integers could overflow int64; pass them as floats")
    table = np.where(table, -1, 1) if table.dtype == bool else table
    result = table.astype(np.int64 if table.dtype.kind in "iu" else table.dtype, order="C")
    inner = math.prod(table.shape[axis + 1 :])
    for level in range(log2(table.shape[axis]) if table.size else 0):
        low, high = result.reshape(-1, 2, inner << level).swapaxes(0, 1)
        difference = low - high
        low += high
        high[...] = difference
    return result


@functools.partial(jax.jit, static_argnums=(1, 2))
def _on_device(array: jax.Array, axis: int, device: Device) -> jax.Array:
    if array.dtype == bool:
        array = signs(array)
    elif array.dtype.itemsize < 4 or jnp.issubdtype(array.dtype, jnp.integer):
        array = array.astype(jnp.float64 if array.dtype.itemsize == 8 else jnp.float32)
    if array.size == 0:
        return array
    rows = array.reshape(-1, array.shape[axis], math.prod(array.shape[axis + 1 :]))
    return butterflies.transform(rows, device).reshape(array.shape)
