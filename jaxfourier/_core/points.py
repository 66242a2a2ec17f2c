"""Evaluating a spectrum: at the points that a user gives, at packed ones, or off the cube."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxfourier._core import alphabets, basis, checks, frames, rebasing
from jaxfourier._core import values as reading
from jaxfourier._core.basis import Features
from jaxfourier._core.space import Space
from jaxfourier._core.storage import Names
from jaxfourier._kernels import bits, loops, polynomial
from jaxfourier._kernels.blocks import EXACT, Array
from jaxfourier._kernels.device import Device
from jaxfourier._kernels.polynomial import Polynomial, evaluate

_FACTORS = 2**22  # gathered at once: 16 MB
_MOST_TABLE = 2**26  # points
_PREPARING = 1000  # points that take as long as it does to prepare a term for them
_NO_GRADIENT = (
    "h(x) is defined only at points of +1 and -1, so it has no gradient in x; use "
    "h.multilinear(x), the same polynomial at any real point"
)


def at(words: Array, values: Array, space: Space, names: Names, x: Any) -> jax.Array:
    """h at points of its space. Any other point raises or, if it is traced, gives NaN."""
    if space.product.is_signs:
        negative, is_known = _negative(x, space.n, names)
        if space.is_fair:
            sums = _on_cube(words, values, negative, Device.current())
        else:
            sums = at_positions(words, values, space, names, negative.astype(np.int32))
        return sums if is_known is True else sums * _or_nan(is_known)
    return at_positions(words, values, space, names, reading.positions(x, space, names, False))


def at_positions(
    words: Array, values: Array, space: Space, names: Names, positions: Array
) -> jax.Array:
    """The same from int32[..., n]. If they are traced, -1 stands for any that is out of range."""
    shape = positions.shape[:-1]
    rows = positions.reshape(math.prod(shape), space.n)
    points, is_possible = space.fields.pack(rows), (rows >= 0) & (space.chance_of(rows) > 0)
    if isinstance(rows, np.ndarray):
        refuse_impossible(rows, space, names)
    if not checks.holds_tracer(words, values, rows):
        sums = on_host(np.asarray(words), np.asarray(values), space)(np.asarray(points))
    elif space.is_dyadic:
        sums = _on_cube(
            words, values, bits.unpack(jnp.asarray(points), space.bits), Device.current()
        )
    else:
        features, members = Features.in_terms(space, words)
        sums = _anywhere(
            members, jnp.asarray(values, jnp.float32), features.at(jnp.asarray(points))
        )
    return (jnp.asarray(sums, jnp.float32) * _or_nan(is_possible.all(axis=1))).reshape(shape)


def refuse_impossible(positions: np.ndarray, space: Space, names: Names) -> None:
    """The basis has no function for a value of chance 0, so a spectrum says nothing there."""
    for row, i in np.argwhere(space.chance_of(positions) == 0)[:1].tolist():
        raise ValueError(
            f"{alphabets.describe(i, names, 'column')} holds "
            f"{space.product.levels[i][positions[row, i]]} at row {row}, which has no chance in "
            "this space; give it one"
        )


def _negative(x: ArrayLike, n: int, names: Names) -> tuple[Array, Any]:
    """Which entries are -1 or True, and which points have only signs."""
    points = _as_points(x, n, names)
    if points.dtype == bool:
        return points, True
    if not isinstance(points, np.ndarray):
        points = checks.without_gradient(points, _NO_GRADIENT)
        return points < 0, (jnp.abs(points) == 1).all(axis=-1)
    if not (np.abs(points) == 1).all():
        raise ValueError(
            "x must hold only +1 and -1; for 0/1 bits pass 1 - 2 * bits, and for other real "
            "points use h.multilinear(x)"
        )
    return points < 0, True


def _or_nan(is_known: Array) -> jax.Array:
    return jnp.where(is_known, 1, jnp.nan)


def on_host(words: np.ndarray, values: np.ndarray, space: Space) -> Callable[[Any], np.ndarray]:
    """From packed points to h there. A dyadic space takes float32, and any other float64."""
    if space.is_dyadic:
        return functools.partial(polynomial.evaluate_numpy, polynomial.prepare(words, values))

    @functools.cache
    def by_table() -> Callable[[np.ndarray], np.ndarray]:
        rows = space.fields.by_blocks(lambda block: space.rows(space.fields.unpack(block)), words)
        table = basis.along_axes(np.bincount(rows, values, space.size), basis.synthesis(space))
        return lambda points: table[space.rows(space.fields.unpack(points))]

    by_terms = functools.cache(lambda: _by_terms(words, values, space))

    def h(points: np.ndarray) -> np.ndarray:
        work = space.size * sum(space.product.shape) if space.size <= _MOST_TABLE else math.inf
        way = by_table if work <= len(values) * (len(points) + _PREPARING) else by_terms
        return np.asarray(space.fields.by_blocks(way(), points))

    return h


def _by_terms(
    words: np.ndarray, values: np.ndarray, space: Space
) -> Callable[[np.ndarray], np.ndarray]:
    """Terms that differ only in their last factor are summed first, by one sparse product."""
    from scipy import sparse  # it takes a while to import

    features, members = Features.in_terms(space, words)
    heads, group = rebasing.grouped(np.pad(members[:, :-1], ((0, 0), (1, 0))))
    shape = len(heads), len(features.variables) + 1
    matrix = sparse.csr_array((values, (group, members[:, -1])), shape)

    def of_block(points: np.ndarray) -> np.ndarray:
        columns = features.at(points)
        sums = matrix @ columns
        for factors in heads.T[1:]:
            sums *= columns[factors]
        return np.asarray(sums.sum(axis=0))

    def h(points: np.ndarray) -> np.ndarray:
        blocks = np.array_split(points, 1 + len(points) // max(1, _FACTORS // max(shape)))
        return np.concatenate(list(map(of_block, blocks)))

    return h


def multilinear(words: Array, values: Array, space: Space, names: Names, x: ArrayLike) -> jax.Array:
    """The polynomial at real points, as a sum of products of (x_i - μ_i)/σ_i."""
    points = jnp.asarray(_as_points(x, space.n, names))
    points = bits.signs(points) if points.dtype == bool else points.astype(jnp.float32)
    rows, p = points.reshape(math.prod(points.shape[:-1]), space.n), space.chances[:, 1:]
    features, members = Features.in_terms(space, words)
    p = p[np.asarray(features.variables)]
    means, deviations = np.float32([1 - 2 * p, 2 * np.sqrt(p * (1 - p))])
    columns = (rows.T[np.asarray(features.variables)] - means) / deviations
    columns = jnp.pad(columns, ((0, 1), (0, 0)), constant_values=1)
    return _anywhere(members, jnp.asarray(values, jnp.float32), columns).reshape(points.shape[:-1])


def _as_points(x: ArrayLike, n: int, names: Names) -> Array:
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


@jax.jit
def _anywhere(members: jax.Array, values: jax.Array, columns: jax.Array) -> jax.Array:
    """Σ values[t] Π columns[members[t]]. The last row of `columns` is 1."""
    count = columns.shape[1]
    size = max(1, min(len(values), _FACTORS // max(1, count * members.shape[1])))
    spare = -len(values) % size
    blocks = (len(values) + spare) // size
    members = jnp.pad(members, ((0, spare), (0, 0)), constant_values=len(columns) - 1)
    terms = (
        members.reshape(blocks, size, members.shape[1]),
        jnp.pad(values, (0, spare)).reshape(blocks, size),
    )

    @jax.checkpoint
    def include(total: jax.Array, block: tuple[jax.Array, jax.Array]) -> jax.Array:
        return total + jnp.dot(block[1], columns[block[0]].prod(axis=1), precision=EXACT)

    return loops.scan(include, jnp.zeros(count, jnp.float32), terms)
