"""Calls whose programs are compiled for a T4. Import this only once recording has begun."""

import itertools

import jax.numpy as jnp
import numpy as np

import jaxfourier as jf
from bench.cases import large
from bench.t4 import notebooks, recording

OPTIONS = {"key": 0, "progress": False}


def search():
    """Four terms among 1000 variables."""

    def f(x):
        return jnp.where(x[0] < 0, x[7] * x[500], jnp.prod(x[100:400]))

    assert jf.heavy_coefficients(f, 1000, 0.1, **OPTIONS).certified


def prefix(n=30, theta=0.02):
    _without_queries()
    jf.kushilevitz_mansour(lambda x: x[0] * x[1:3].max(), int(n), float(theta), **OPTIONS)
    cost = jf.predict_cost(int(n), float(theta), search="kushilevitz_mansour")
    return {"predicted memory": cost.memory}


def circuit(theta):
    """A search on 2,000 gates."""
    return {"queries": jf.heavy_coefficients(*large.circuit(2000), float(theta), **OPTIONS).queries}


def levels(n=100, theta=0.2):
    """A prefix search that is really run."""
    recording.count_loop_waits()
    found = jf.kushilevitz_mansour(lambda x: x[0] * x[1:3].max(), int(n), float(theta), **OPTIONS)
    return {"queries": found.queries, "levels": int(n)}


def estimator():
    """The 102,091 subsets of degree at most 4."""
    _without_queries()
    subsets = (s for k in range(5) for s in itertools.combinations(range(40), k))
    jf.estimate_coefficients(lambda x: x[:3].max(), 40, subsets, epsilon=0.001, **OPTIONS)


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
    jf.exact_spectrum(*large.wide_network(20))
    jf.heavy_coefficients(*large.wide_network(20), 0.01, **OPTIONS)
    jf.kushilevitz_mansour(*large.wide_network(30), 0.05, **OPTIONS)


def images():
    """A convolutional network on a 224 × 224 image."""
    _without_queries()
    jf.estimate_coefficients(*large.convolutional_network(), [(0,)], epsilon=0.001, **OPTIONS)


def notebook(name):
    """One of the notebooks, at its large size."""
    notebooks.run_large(name)


def _without_queries():
    """Skip f, which would take a CPU hours. The job's programs must not depend on f's values."""
    recording.skipped.add("on_device")
