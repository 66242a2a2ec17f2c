"""What does a gradient through a pure form cost, beside the same estimator by hand?"""

import functools

import jax
import jax.numpy as jnp

import jaxfourier as jf
from bench.cases.means import SUBSETS, N, initial_weights, network
from bench.peers import estimators
from jaxfourier.benchmark.timing import best_time

# name: the library's form and the one by hand, each a function of f, a key and the queries
FORMS = {
    "`estimate_coefficients`": (
        lambda f, key, m: jf.pure.estimate_coefficients(f, N, SUBSETS, key=key, samples=m).values,
        estimators.coefficients,
    ),
    "`influences`": (
        lambda f, key, m: jf.pure.influences(f, N, key=key, samples=m // (N + 1)),
        estimators.influences,
    ),
    "`noise_stability`": (
        lambda f, key, m: jf.pure.noise_stability(f, N, 0.9, key=key, samples=m // 2),
        estimators.noise_stability,
    ),
    "`sketch`": (
        lambda f, key, m: jf.pure.sketch(f, N, m.bit_length() - 1, key=key),
        estimators.sketch,
    ),
}

QUERIES = 2**10, 2**13, 2**17
COLUMNS = (
    {"form": "In `jf.pure`"}
    | {queries: f"{queries:,} queries" for queries in QUERIES}
    | {"MB": f"MB at {QUERIES[-1]:,}", "hand MB": "By hand"}
)


def run(report):
    report.table(COLUMNS, FORMS, report.reused(_row))


def _row(name):
    row = {}
    for queries in QUERIES:
        (ours, memory), (by_hand, hand_memory) = (_step(form, queries) for form in FORMS[name])
        row |= {queries: ours / by_hand, "MB": memory, "hand MB": hand_memory}
    return row


def _step(form, queries):
    """Return the warm seconds and the temporary megabytes of a value and its gradient."""

    def loss(weights, key):
        return jnp.abs(form(functools.partial(network, weights), key, queries)).sum()

    arguments = initial_weights(), jax.random.key(0)
    step = jax.jit(jax.value_and_grad(loss)).lower(*arguments).compile()
    seconds = best_time(lambda: step(*arguments), max(3, 2**17 // queries))
    return seconds, step.memory_analysis().temp_size_in_bytes / 1e6
