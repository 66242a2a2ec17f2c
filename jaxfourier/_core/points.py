"""Evaluating a sparse polynomial at the points that a user gives: on the cube, or anywhere."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from jaxfourier._core import checks, frames
from jaxfourier._kernels import bits, loops
from jaxfourier._kernels.blocks import EXACT, Array
from jaxfourier._kernels.device import Device
from jaxfourier._kernels.polynomial import Polynomial, evaluate

_FACTORS = 2**22  # gathered at once: 16 MB
_NO_GRADIENT = (
    "h(x) is defined only at points of +1 and -1, so it has no gradient in x; use "
    "h.multilinear(x), the same polynomial at any real point"
)


def on_cube(
    words: Array, values: Array, n: int, names: tuple[str, ...] | None, x: ArrayLike
) -> jax.Array:
    """The polynomial at points of ±1 or of bools. Any other raises or, if traced, gives NaN."""
    points = _as_points(x, n, names)
    if points.dtype == bool:
        return _on_cube(words, values, points, Device.current())
    if isinstance(points, np.ndarray):
        if not (np.abs(points) == 1).all():
            raise ValueError(
                "x must hold only +1 and -1; for 0/1 bits pass 1 - 2 * bits, and for other real "
                "points use h.multilinear(x)"
            )
        return _on_cube(words, values, points < 0, Device.current())
    points = checks.without_gradient(points, _NO_GRADIENT)
    is_on_cube = (jnp.abs(points) == 1).all(axis=-1)
    return _on_cube(words, values, points < 0, Device.current()) * jnp.where(is_on_cube, 1, jnp.nan)


def anywhere(
    words: Array, values: Array, n: int, names: tuple[str, ...] | None, x: ArrayLike
) -> jax.Array:
    """The polynomial at real points, as a sum of products of their entries."""
    points = jnp.asarray(_as_points(x, n, names))
    points = bits.signs(points) if points.dtype == bool else points.astype(jnp.float32)
    return _anywhere(_members(words, n), jnp.asarray(values, jnp.float32), points)


def _as_points(x: ArrayLike, n: int, names: tuple[str, ...] | None) -> Array:
    is_traced = isinstance(x, jax.core.Tracer | list | tuple) and checks.holds_tracer(x)
    points = jnp.asarray(x) if is_traced else frames.as_array(x, names)
    if points.shape[-1:] != (n,):
        raise ValueError(f"x must have shape (..., {n}), not {points.shape}")
    return points


@functools.partial(jax.jit, static_argnames="device")
def _on_cube(words: Array, values: Array, negative: Array, device: Device) -> jax.Array:
    h = Polynomial(jnp.asarray(words), jnp.asarray(values, jnp.float32), len(values))
    points = bits.pack(jnp.asarray(negative)).reshape(-1, words.shape[1])
    return evaluate(h, points, device).reshape(negative.shape[:-1])


def _members(words: Array, n: int) -> Array:
    """int32[terms, most]: each term's variables, padded with n. A trace cannot know their most."""
    if isinstance(words, jax.core.Tracer):
        return jnp.where(bits.unpack(words, n), lax.iota(np.int32, n)[None], n)
    subsets = bits.unpack_subsets(words, n)
    members = np.full((len(subsets), max(map(len, subsets), default=0)), n, np.int32)
    for row, subset in zip(members, subsets, strict=True):
        row[: len(subset)] = subset
    return members


@jax.jit
def _anywhere(members: jax.Array, values: jax.Array, points: jax.Array) -> jax.Array:
    *batch, n = points.shape
    count = int(np.prod(batch))
    columns = jnp.pad(points.reshape(count, n).T, ((0, 1), (0, 0)), constant_values=1)
    size = max(1, min(len(values), _FACTORS // max(1, count * members.shape[1])))
    spare = -len(values) % size
    blocks = (len(values) + spare) // size
    members = jnp.pad(members, ((0, spare), (0, 0)), constant_values=n)
    terms = (
        members.reshape(blocks, size, members.shape[1]),
        jnp.pad(values, (0, spare)).reshape(blocks, size),
    )

    @jax.checkpoint
    def include(total: jax.Array, block: tuple[jax.Array, jax.Array]) -> jax.Array:
        return total + jnp.dot(block[1], columns[block[0]].prod(axis=1), precision=EXACT)

    return loops.fold(include, jnp.zeros(count, jnp.float32), terms).reshape(batch)
