"""What an expert would write instead of the library: Goldreich-Levin with one hash, in plain JAX.

It proves nothing, and misses a term that shares its bucket with another. It is the baseline for
the time and the queries of a search. `f` takes one point as uint32[words]: variable i is bit i % 32
of word i // 32.
"""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

Subset = tuple[int, ...]


def _span(rows: np.ndarray) -> np.ndarray:
    """All XORs of k packed rows, as uint32[2^k, words]."""
    points = np.zeros((1, rows.shape[1]), np.uint32)
    for row in rows:
        points = np.concatenate([points, points ^ row])
    return points


def _transform(a: jax.Array) -> jax.Array:
    """The Fourier coefficients of a truth table of size 4^k, two levels at a time."""
    for level in range(0, a.size.bit_length() - 1, 2):
        p, q, r, s = jnp.unstack(a.reshape(-1, 4, 1 << level), axis=1)
        a = jnp.stack([p + q + r + s, p - q + r - s, p + q - r - s, p - q - r + s], axis=1)
    return a.reshape(-1) / a.size


@functools.partial(jax.jit, static_argnums=0)
def _sketch(f: Callable, high: jax.Array, low: jax.Array) -> jax.Array:
    """The transform of f on the points high[i] ^ low[j]: one value for each bucket."""
    values = jax.lax.map(lambda corner: jax.vmap(f)(corner[None] ^ low), high)
    return _transform(jnp.where(values, -1.0, 1.0) if values.dtype == bool else values)


def search(f: Callable, n: int, theta: float, seed: int) -> tuple[dict[Subset, float], int]:
    """The terms that seem to reach 3θ/4, and the queries made."""
    rng, b = np.random.default_rng(seed), 2 * math.ceil(math.log2(4 / theta))
    while True:  # a random basis: the first b rows hash, and the others shift
        basis = rng.integers(0, 2, (n, n), dtype=np.uint8)
        if (inverse := _inverse(basis)) is not None:
            break
    rows = np.packbits(np.pad(basis, ((0, 0), (0, -n % 32))), 1, bitorder="little").view("<u4")
    low, high = _span(rows[: min(b, 12)]), _span(rows[min(b, 12) : b])
    shifts = [0 * rows[0], *rows[b:]]
    tables = np.stack([np.asarray(_sketch(f, high ^ shift, low)) for shift in shifts])
    size = np.abs(tables).mean(axis=0)
    large = np.flatnonzero(size >= 0.75 * theta)
    # A bucket's index gives b parities of its subset, and its sign under each shift one more.
    first, others = tables[0, large], tables[1:, large]
    parities = np.concatenate([large >> np.arange(b)[:, None] & 1, first * others < 0])
    masks = inverse.astype(np.float32) @ parities.astype(np.float32) % 2
    subsets = [tuple(np.flatnonzero(mask).tolist()) for mask in masks.T]
    return dict(zip(subsets, (np.sign(first) * size[large]).tolist(), strict=True)), tables.size


def _inverse(matrix: np.ndarray) -> np.ndarray | None:
    """The inverse over GF(2), or None if the matrix is singular."""
    n = len(matrix)
    both = np.concatenate([matrix, np.eye(n, dtype=np.uint8)], axis=1)
    for column in range(n):
        if not (ones := np.flatnonzero(both[column:, column])).size:
            return None
        both[[column, column + ones[0]]] = both[[column + ones[0], column]]
        both[(both[:, column] == 1) & (np.arange(n) != column)] ^= both[column]
    return both[:, n:]
