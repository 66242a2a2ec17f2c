"""Single calls of the learners and estimators, from tiny to huge, each with a check."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

import jaxfourier as jf
from bench.cases.known import SEARCH_CASES
from jaxfourier.benchmark import workloads

OPTIONS = {"key": 0, "progress": False}
COMMAND = "heavy examples/adder.bench --output carry --theta 0.2"  # the README's


class Call(NamedTuple):
    run: Callable[[], object]
    outcome: Callable[[object], str]  # describes the result of `run`
    is_long: bool = False  # if so, it is not repeated for a warm time


def uniform_points(rows, n, seed):
    return np.random.default_rng(seed).choice(np.float32([-1, 1]), (rows, n))


def _certified(result):
    return "Certified" if result.certified else "Not certified"


def _tiny_search():
    f = jf.functions.majority(5)
    return Call(lambda: jf.kushilevitz_mansour(f, 5, 0.3, **OPTIONS), _certified)


def _second_search():
    """Run the case `tree`. Then return a search with another tree, n, θ and `bound`."""
    build, theta = SEARCH_CASES["tree"]
    first, second = build(), workloads.decision_tree(1001, 128, seed=1)
    jf.heavy_coefficients(first.f, first.n, theta, **OPTIONS)
    search = functools.partial(jf.heavy_coefficients, second.f, second.n, 0.8 * theta, bound=1.5)
    return Call(lambda: search(**OPTIONS), _certified)


def _learner(learner, workload, epsilon):
    def outcome(learned):
        x = uniform_points(20_000, workload.n, 99)
        error = np.mean(learned.predict(x) != jax.vmap(workload.f)(x))
        return f"{_certified(learned)}; true error {error:.3f}"

    return Call(lambda: learner(workload.f, workload.n, epsilon, **OPTIONS), outcome)


def _four_variables(x):
    return x[0] * x[1:4].max()


def _low_degree(n, degree, samples):
    run = functools.partial(jf.learn_low_degree, _four_variables, n, degree=degree, samples=samples)
    return Call(lambda: run(**OPTIONS), lambda learned: f"{len(learned.spectrum):,} subsets")


def _wide_influences():
    return Call(lambda: jf.influences(_four_variables, 16_384, epsilon=0.2, **OPTIONS), _certified)


def _dominant_parity():
    run = functools.partial(jf.dominant_parity, lambda x: x[3] * x[9], 8000, 0.95, key=0)
    return Call(run, lambda subset: "Right" if subset == (3, 9) else "Wrong")


def _explained(fitted):
    return f"Explains {fitted.explained:.3f}"


def _small_table():
    x = uniform_points(2000, 64, 0)
    y = np.tanh(x[:, :8] @ np.linspace(0.1, 0.6, 8)) + 0.5 * x[:, 8] * x[:, 20:22].max(axis=1)
    return Call(lambda: jf.fit(x, y, key=0), _explained)


def _long_table(rows=10**6):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 2, (rows, 1000), dtype=np.int8)
    y = x[:, 0] * x[:, 5] + 0.5 * x[:, 5] * x[:, 9] * x[:, 700] + rng.normal(0, 0.1, rows)
    return Call(lambda: jf.fit(x, y, key=0), _explained, is_long=True)


def _concentration(samples=10**8):
    def outcome(weights):
        widths = weights.upper - weights.lower
        return f"A band of {widths[1]:.2g} at degree 1, and {widths.max():.2g} at most"

    f = jf.functions.majority(61)
    return Call(lambda: jf.concentration(f, 61, samples=samples, **OPTIONS), outcome, is_long=True)


def _billions(samples=5 * 10**9):
    truth = {(): 0.75, (0,): 0.25, (0, 1): -0.25, (3,): 0.0}

    def outcome(found):
        error = max(abs(found.spectrum[subset] - value) for subset, value in truth.items())
        return f"Worst error {error:.2g}, against a stated {found.tolerance:.2g}"

    run = functools.partial(jf.estimate_coefficients, lambda x: x[:3].max(), 8, truth)
    return Call(lambda: run(samples=samples, **OPTIONS), outcome, is_long=True)


CALLS = {
    "`kushilevitz_mansour`, a majority of 5": _tiny_search,
    "`heavy_coefficients` after `tree`, with another tree, n, θ and `bound`": _second_search,
    "`learn`, a tree of 128 leaves, n = 1000, ε = 0.01": lambda: _learner(
        jf.learn, workloads.decision_tree(1000, 128), 0.01
    ),
    "`learn`, `tribes(5, 22)`, ε = 0.05": lambda: _learner(jf.learn, workloads.tribes(5, 22), 0.05),
    "`learn_low_degree`, `tribes(3, 6)`, ε = 0.1": lambda: _learner(
        jf.learn_low_degree, workloads.tribes(3, 6), 0.1
    ),
    "`learn_low_degree`, n = 60, degree 4": lambda: _low_degree(60, 4, 10**6),
    "`learn_low_degree`, n = 16,384, degree 1": lambda: _low_degree(16_384, 1, 5000),
    "`influences`, n = 16,384, ε = 0.2": _wide_influences,
    "`dominant_parity`, n = 8,000": _dominant_parity,
    "`fit`, 2000 rows of 64 variables": _small_table,
    "`fit`, a million rows of 1000 int8, which are 1 GB": _long_table,
    "`concentration`, a majority of 61": _concentration,
    "`estimate_coefficients`, four terms of a 3-bit AND": _billions,
}
