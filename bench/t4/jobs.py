"""Calls whose programs are compiled for a T4. Import this only once recording has begun."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np

import jaxfourier as jf
from bench.t4 import notebooks, recording
from jaxfourier.benchmark import workloads

QUIET = {"key": 0, "progress": False}


def search():
    """The README's example."""

    def f(x):
        return jnp.where(x[0] < 0, x[7] * x[500], jnp.prod(x[100:400]))

    assert jf.heavy_coefficients(f, 1000, 0.1, **QUIET).certified


def prefix(n=30, theta=0.02):
    _without_queries()
    jf.kushilevitz_mansour(lambda x: x[0] * x[1:3].max(), int(n), float(theta), **QUIET)
    cost = jf.predict_cost(int(n), float(theta), search="kushilevitz_mansour")
    return {"predicted memory": cost.memory}


def circuit(theta):
    """A search on 2,000 gates."""
    recording.count_waits()
    f = jf.functions.random_circuit(128, size=2000, depth=6, key=0)
    return {"queries": jf.heavy_coefficients(f, 128, float(theta), **QUIET).queries}


def noisy_parity(n, theta):
    recording.count_waits()
    workload = workloads.noisy_parity(int(n), 1.1 * float(theta))
    return {"queries": jf.heavy_coefficients(workload.f, int(n), float(theta), **QUIET).queries}


def levels(n=100, theta=0.2):
    """A prefix search that is really run."""
    recording.count_waits()
    found = jf.kushilevitz_mansour(lambda x: x[0] * x[1:3].max(), int(n), float(theta), **QUIET)
    return {"queries": found.queries, "levels": int(n)}


def boolean_sums(n=100, degree=3, samples=2**19):
    _without_queries()
    jf.pure.learn_low_degree(lambda x: x[:5].sum() < 0, n, key=0, degree=degree, samples=samples)
    return {"queries": samples}


def estimator():
    """The 102,091 subsets of degree at most 4."""
    _without_queries()
    subsets = (s for k in range(5) for s in itertools.combinations(range(40), k))
    jf.estimate_coefficients(lambda x: x[:3].max(), 40, subsets, epsilon=0.001, **QUIET)


def low_degree():
    """Over ten million subsets."""
    _without_queries()
    jf.pure.learn_low_degree(lambda x: x[:3].max(), 126, key=0, degree=4, samples=10**6)


def fit():
    x = np.random.default_rng(0).choice([-1.0, 1.0], (2000, 64))
    jf.fit(x, np.tanh(x[:, :8].sum(axis=1)), key=0)


def network():
    """An MLP n → 4096 → 4096 → 1, in three calls."""
    _without_queries()
    jf.exact_spectrum(_mlp(20), 20)
    jf.heavy_coefficients(_mlp(20), 20, 0.01, **QUIET)
    jf.kushilevitz_mansour(_mlp(30), 30, 0.05, **QUIET)


def images():
    """A convolutional network on a 224 × 224 image, with a variable for each patch of 16 × 16."""
    _without_queries()
    shapes = (3, 224, 224), (64, 3, 7, 7), (64, 64, 3, 3), (128, 64, 3, 3)
    image, *filters = (np.ones(shape, np.float32) for shape in shapes)

    def f(x):
        shown = (x < 0).reshape(14, 14).repeat(16, axis=0).repeat(16, axis=1)
        layer = jnp.where(shown[None], image, 0)[None]
        for weights, stride in zip(filters, (1, 1, 2), strict=True):
            layer = jax.nn.relu(jax.lax.conv(layer, weights, (stride, stride), "SAME"))
        return jnp.tanh(layer.mean())

    jf.estimate_coefficients(f, 196, [(0,)], epsilon=0.001, **QUIET)


def notebook(name):
    """One of the notebooks, at its large size."""
    notebooks.run_large(name)


def _mlp(n):
    first, second, last = (np.ones(s, np.float32) for s in ((n, 4096), (4096, 4096), 4096))
    return lambda x: jnp.tanh(jax.nn.relu(jax.nn.relu(x @ first) @ second) @ last)


def _without_queries():
    """These would take a CPU hours. Their programs do not depend on f's values."""
    recording.skipped.add("on_device")
