"""The kernels in the forms that a GPU and a TPU get: run on the CPU, and lowered for both."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxfourier as jf
from jaxfourier import functions, pure
from jaxfourier.benchmark import workloads
from jaxfourier.benchmark.workloads import SEARCH_CASES
from tests.helpers import (
    brute_force,
    check_lowering,
    meets_guarantee,
    planted,
    polynomial,
    sweep,
    uniform,
)


@pytest.mark.many_queries
@pytest.mark.parametrize("name", sweep(SEARCH_CASES, "needle", "tribes"))
def test_the_benchmark_cases_are_right(name, shape_for):
    shape_for("gpu")
    build, theta = SEARCH_CASES[name]
    workload = build()
    found = jf.heavy_coefficients(workload.f, workload.n, theta, key=0, budget=10**7)
    assert meets_guarantee(workload, found, theta)


@pytest.mark.many_queries
@pytest.mark.parametrize("search", [jf.heavy_coefficients, jf.kushilevitz_mansour])
def test_both_searches_are_right(search, accelerator):
    for workload in planted(70, [0.4, 0.35], 0), workloads.bent(40, 1):
        assert meets_guarantee(workload, search(workload.f, workload.n, 0.3, key=0), 0.3)


@pytest.mark.slow
@pytest.mark.many_queries
def test_a_table_of_several_blocks(shape_for):
    shape_for("gpu")
    workload = planted(40, [0.005], 0)
    assert meets_guarantee(workload, jf.heavy_coefficients(workload.f, 40, 0.0045, key=0), 0.0045)


def test_the_pure_search_is_right(accelerator):
    workload = planted(200, [0.3, 0.3], 0)
    found = pure.heavy_coefficients(workload.f, 200, 0.25, key=0, capacity=64, rounds=3)
    assert found.to_spectrum().to_dict() == pytest.approx(workload.truth, abs=0.08)


@pytest.mark.parametrize("n", [9, 300])
def test_estimates_and_predictions_are_right(n, accelerator):
    terms = {(): 0.1, (1, n - 1): -0.4, tuple(range(n)): 0.25}
    h, x = jf.Spectrum.from_dict(terms, n), uniform(9000, n)
    np.testing.assert_allclose(h(x), polynomial(terms, x), atol=1e-6)
    found = jf.estimate_coefficients(h, n, [*terms, (0,)], key=0, epsilon=0.02)
    assert found.spectrum.to_dict() == pytest.approx(terms | {(0,): 0}, abs=0.02)


def test_the_whole_table_and_the_learners_are_right(accelerator):
    table = np.random.default_rng(0).normal(size=2**9).astype(np.float32)
    spectrum = jf.exact_spectrum(jf.from_table(table), 9)
    assert spectrum.to_dict() == pytest.approx(brute_force(table), abs=1e-6)
    f, x = functions.random_tree(30, 8, key=0), uniform(2000, 30)
    y = np.asarray(jax.vmap(f)(x))
    for learned in jf.learn(f, 30, 0.02, key=0), jf.fit(x[:1000], y[:1000], key=0):
        assert np.mean(learned.predict(x[1000:]) != y[1000:]) <= 0.02


def weighted(x):
    return np.linspace(-1, 1, len(x), dtype=np.float32) @ x


CIRCUIT = functions.random_circuit(9, 5, 2, key=0)
LETTERS = jf.Product.of([range(3), range(20), range(2)])
PURE_FORMS = {
    "hashed": lambda key: pure.heavy_coefficients(
        weighted, 200, 0.1, key=key, capacity=512, rounds=2
    ),
    "prefix": lambda key: pure.kushilevitz_mansour(
        weighted, 200, 0.1, key=key, capacity=16, samples=999
    ),
    "estimators": lambda key: (
        pure.learn_low_degree(weighted, 20, key=key, degree=3, samples=99),
        pure.estimate_restriction(weighted, 200, 199, (), jnp.ones(1), key=key, samples=99),
        pure.dominant_parity(weighted, 200, key=key, samples=9),
        pure.exact_spectrum(functions.dnf(9, [{0: 1}]), 9),
        pure.exact_spectrum(CIRCUIT, 9),
    ),
    "letters": lambda key: (
        pure.learn_low_degree(jnp.sum, LETTERS, key=key, degree=2, samples=99),
        pure.estimate_coefficients(jnp.sum, LETTERS, [(0, 1)], key=key, samples=99),
        pure.noise_stability(jnp.sum, LETTERS, 0.5, key=key, samples=9),
        pure.exact_spectrum(jnp.sum, LETTERS),
    ),
}


@pytest.mark.parametrize("name", PURE_FORMS)
def test_the_loop_over_f_lowers_likewise(name, accelerator):
    assert check_lowering(
        jax.jit(lambda key: PURE_FORMS[name](key)), accelerator, jax.random.key(0)
    )
