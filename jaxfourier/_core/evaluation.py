"""Evaluating a spectrum h: at a user's points, at packed points, or at real points off the cube."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxfourier._core import alphabets, basis, checks, frames, point_format, rebasing
from jaxfourier._core.basis import Features
from jaxfourier._core.checks import Names
from jaxfourier._core.space import Space
from jaxfourier._kernels import bits, loops, polynomial
from jaxfourier._kernels.blocks import EXACT, Array
from jaxfourier._kernels.device import Device
from jaxfourier._kernels.polynomial import Polynomial, evaluate

_BLOCK_FACTORS = 2**22  # the factors of terms that are gathered at once: 16 MB in float32
_MAX_TRUTH_TABLE = 2**26  # the most points in a truth table of h: 512 MB in float64
# `_by_terms` takes as long to set up a term as to evaluate it at this many points.
_SETUP_POINTS = 1000
_NO_GRADIENT = (
    "h(x) is defined only at points of +1 and -1, so it has no gradient in x; use "
    "h.multilinear(x), the same polynomial at any real point"
)


def at(words: Array, values: Array, space: Space, names: Names, x: Any) -> jax.Array:
    """float32[...]: h at x[..., n]. A point outside the space raises or, if traced, gives NaN."""
    if space.product.is_signs:
        negative, is_valid = _negative(x, space.n, names)
        if space.is_fair:
            sums = _on_cube(words, values, negative, Device.current())
        else:
            sums = at_positions(words, values, space, names, negative.astype(np.int32))
        return sums if is_valid is True else sums * _one_or_nan(is_valid)
    return at_positions(words, values, space, names, point_format.positions(x, space, names, False))


def at_positions(
    words: Array, values: Array, space: Space, names: Names, positions: Array
) -> jax.Array:
    """float32[...]: h at int32[..., n] of positions. A traced position of -1 gives NaN."""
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
        sums = _sum_of_products(
            members, jnp.asarray(values, jnp.float32), features.at(jnp.asarray(points))
        )
    return (jnp.asarray(sums, jnp.float32) * _one_or_nan(is_possible.all(axis=1))).reshape(shape)


def refuse_impossible(positions: np.ndarray, space: Space, names: Names) -> None:
    """Raise if a point holds a value of chance 0, where a spectrum does not define h."""
    for row, i in np.argwhere(space.chance_of(positions) == 0)[:1].tolist():
        raise ValueError(
            f"{alphabets.describe(i, names, 'column')} holds "
            f"{space.product.levels[i][positions[row, i]]} at row {row}, which has no chance in "
            "this space; give it one"
        )


def _negative(x: ArrayLike, n: int, names: Names) -> tuple[Array, Any]:
    """bool[..., n]: which entries are -1 or True. And bool[...]: which points hold only ±1.

    The second is just True unless x is traced, since other invalid points raise.
    """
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


def _one_or_nan(is_valid: Array) -> jax.Array:
    return jnp.where(is_valid, 1, jnp.nan)


def on_host(words: np.ndarray, values: np.ndarray, space: Space) -> Callable[[Any], np.ndarray]:
    """A NumPy function from packed points to h, in float32 if the space is dyadic, else float64.

    In a space that is not dyadic, each call takes the cheaper of two ways: to build h's whole truth
    table once and look points up, or to sum the terms at each point.
    """
    if space.is_dyadic:
        return functools.partial(polynomial.evaluate_numpy, polynomial.prepare(words, values))

    @functools.cache
    def by_truth_table() -> Callable[[np.ndarray], np.ndarray]:
        rows = space.fields.by_blocks(lambda block: space.rows(space.fields.unpack(block)), words)
        table = basis.along_axes(np.bincount(rows, values, space.size), basis.synthesis(space))
        return lambda points: table[space.rows(space.fields.unpack(points))]

    by_terms = functools.cache(lambda: _by_terms(words, values, space))

    def h(points: np.ndarray) -> np.ndarray:
        work = space.size * sum(space.product.shape) if space.size <= _MAX_TRUTH_TABLE else math.inf
        way = by_truth_table if work <= len(values) * (len(points) + _SETUP_POINTS) else by_terms
        return np.asarray(space.fields.by_blocks(way(), points))

    return h


def _by_terms(
    words: np.ndarray, values: np.ndarray, space: Space
) -> Callable[[np.ndarray], np.ndarray]:
    """A function from packed points to h, which sums the terms at each point.

    A term's *head* is all its factors but the last. Terms with one head are summed first, by a
    sparse matrix product, so that each head is multiplied out only once.
    """
    from scipy import sparse  # it takes a while to import

    features, members = Features.in_terms(space, words)
    # The extra first column gives `grouped` something to compare when every head is empty.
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
        blocks = np.array_split(points, 1 + len(points) // max(1, _BLOCK_FACTORS // max(shape)))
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
    sums = _sum_of_products(members, jnp.asarray(values, jnp.float32), columns)
    return sums.reshape(points.shape[:-1])


def _as_points(x: ArrayLike, n: int, names: Names) -> Array:
    is_traced = isinstance(x, jax.core.Tracer | list | tuple) and checks.holds_tracer(x)
    points = jnp.asarray(x) if is_traced else frames.as_array(x, names)
    if points.shape[-1:] != (n,):
        raise ValueError(f"x must have shape (..., {n}), not {points.shape}")
    return points


@functools.partial(jax.jit, static_argnames="device")
def _on_cube(words: Array, values: Array, negative: Array, device: Device) -> jax.Array:
    """float32[...]: Σ c(S) χ_S at bool[..., bits], in which True is -1."""
    h = Polynomial(jnp.asarray(words), jnp.asarray(values, jnp.float32), len(values))
    points = bits.pack(jnp.asarray(negative)).reshape(-1, words.shape[1])
    return evaluate(h, points, device).reshape(negative.shape[:-1])


@jax.jit
def _sum_of_products(members: jax.Array, values: jax.Array, columns: jax.Array) -> jax.Array:
    """float32[points]: Σ_t values[t] Π_k columns[members[t, k]], a block of terms at a time.

    `columns` is [features + 1, points], as from `Features.at`, and its last row is 1.
    """
    count = columns.shape[1]
    size = max(1, min(len(values), _BLOCK_FACTORS // max(1, count * members.shape[1])))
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
