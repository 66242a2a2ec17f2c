"""Estimators in plain JAX, as an expert would write them. They give no error bars."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

import jaxfourier as jf
from bench.cases.means import SUBSETS, N

MASKS = np.float32([np.isin(range(N), subset) for subset in SUBSETS]).T


@functools.partial(jax.jit, static_argnums=(0, 1, 2, 3))
def _chunk_sums(f, draw, chunks, size):
    def one(index):
        values = jax.vmap(f)(draw(jax.random.fold_in(jax.random.key(0), index), size))
        return size - 2 * values.sum() if values.dtype == bool else values.sum()

    return jax.lax.map(one, jnp.arange(chunks))


def mean(f, draw, samples, size):
    """The mean of f, in one compiled loop over chunks of `size` points. True counts as -1."""
    return float(np.asarray(_chunk_sums(f, draw, samples // size, size), float).sum() / samples)


# The rest take a batched f on N variables, and evaluate all their points at once.


def _points(key, count):
    return jax.random.rademacher(key, (count, N), jnp.float32)


def coefficients(f, key, queries):
    x = _points(key, queries)
    return f(x) @ (1 - 2 * (((1 - x) / 2 @ MASKS) % 2)) / queries


def influences(f, key, queries):
    x = _points(key, queries // (N + 1))
    return jnp.mean((f(x)[:, None] - f(x[:, None] * (1 - 2 * jnp.eye(N)))) ** 2, axis=0) / 4


def noise_stability(f, key, queries):
    """At ρ = 0.9."""
    first, second = jax.random.split(key)
    x = _points(first, queries // 2)
    return jnp.mean(f(x) * f(jnp.where(jax.random.bernoulli(second, 0.05, x.shape), -x, x)))


def sketch(f, key, queries):
    bits = queries.bit_length() - 1
    rows = jax.random.bernoulli(key, 0.5, (bits + 1, N)).astype(jnp.float32)
    u = jnp.float32(jnp.arange(queries)[:, None] >> jnp.arange(bits) & 1)
    return jf.fwht(f(1 - 2 * ((u @ rows[1:] + rows[0]) % 2))) / queries
