"""Targets for means, influences, noise stability and their gradients."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import jaxfourier as jf
from bench.cases.dense import speck32

N, WIDTH = 64, 256  # of the MLP
SUBSETS = list(itertools.combinations(range(12), 2))  # the MLP's coefficients to estimate


def network(weights, x):
    return jnp.tanh(jax.nn.relu(jax.nn.relu(x @ weights[0]) @ weights[1]) @ weights[2])


def initial_weights():
    rng, shapes = np.random.default_rng(0), [(N, WIDTH), (WIDTH, WIDTH), (WIDTH,)]
    return [jnp.float32(rng.normal(size=shape) * (2 / shape[0]) ** 0.5) for shape in shapes]


def _mlp():
    return functools.partial(network, initial_weights())


def _rare_event(**options):
    return jf.expectation(lambda x: (x[:10].min() > 0).astype(float), N, **options)


def _coin(**options):
    return jf.expectation(lambda x: x[0], N, **options)


def _coefficients(**options):
    return jf.estimate_coefficients(_mlp(), N, SUBSETS, **options)


# name: (the call, ε, `bound`, how many means it estimates)
COUNTED_CASES = {
    "A fair coin": (_coin, 2e-3, 1, 1),
    "A fair coin, no bound": (_coin, 2e-3, None, 1),
    "An event of chance 2⁻¹⁰": (_rare_event, 2e-4, 1, 1),
    "The event, no bound": (_rare_event, 2e-4, None, 1),
    "66 coefficients of an MLP": (_coefficients, 0.005, 1, len(SUBSETS)),
    "The MLP, `bound=10`": (_coefficients, 0.005, 10, len(SUBSETS)),
    "The MLP, `bound=100`": (_coefficients, 0.005, 100, len(SUBSETS)),
    "The MLP, no bound": (_coefficients, 0.005, None, len(SUBSETS)),
}


class Mean(NamedTuple):
    """A mean to time, in the library's form and in that of a loop by hand."""

    f: Callable
    space: int | jf.Product
    samples: int
    plain_f: Callable  # f on one of the points that `draw` makes
    draw: Callable  # (key, count) -> points
    truth: float | None = None


def _biased_threshold(n=100, p=0.1):
    def f(x):
        return jnp.sign(x.sum() - n * (1 - 2 * p) + 1)

    def draw(key, count):
        return jnp.where(jax.random.bernoulli(key, p, (count, n)), -1.0, 1.0)

    below = sum(math.comb(n, k) * p**k * (1 - p) ** (n - k) for k in range(round(n * p) + 1))
    return Mean(f, jf.Product.biased(n, p), 2**21, f, draw, 2 * below - 1)


def _majority():
    def f(x):
        return jnp.sign(x.sum() + 0.5)

    def draw(key, count):
        return jax.random.rademacher(key, (count, N), jnp.float32)

    return Mean(f, N, 2**24, f, draw, math.comb(N, N // 2) / 2**N)


def _cipher():
    def draw(key, count):
        return jax.random.bits(key, (count, 1), np.uint32)

    on_words = speck32(5, 0x02010200)
    return Mean(jf.from_words(on_words), 32, 2**30, on_words, draw)


TIMED_CASES = {
    "A threshold of 100 bits at p = 0.1": _biased_threshold,
    "A majority of 64": _majority,
    "Five rounds of Speck32, on packed words": _cipher,
}

# name: a builder of f and n
INFLUENCE_CASES = {
    "majority": lambda: (jf.functions.majority(101), 101),
    "tribes": lambda: (jf.functions.tribes(6, 44), 264),
    "circuit": lambda: (jf.functions.random_circuit(60, 300, 3, key=0), 60),
    "MLP": lambda: (_mlp(), N),
}
