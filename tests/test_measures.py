"""Influences and noise stability of f itself, against closed forms and exact spectra."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxfourier as jf
from jaxfourier import functions
from tests.helpers import allowed_failures, compilations
from tests.test_concentration import of_majority, of_tribes

RHOS = np.array([-1, -0.6, 0, 0.3, 0.95, 1])
CASES = {
    "majority": (functions.majority(61), [math.comb(60, 30) / 2**60] * 61, of_majority(61)),
    "tribes": (functions.tribes(4, 20), [(15 / 16) ** 19 / 8] * 80, of_tribes(4, 20)),
    "parity": (
        functions.parity(200, (3, 70, 199)),
        np.isin(range(200), (3, 70, 199)),
        np.eye(4)[3],
    ),
}


def stability(by_degree, rhos=RHOS):
    return np.polynomial.polynomial.polyval(rhos, by_degree)


def holds(measured, truth, epsilon=np.inf):
    truth = np.asarray(truth, float)
    widest = np.max([measured.upper - measured.values, measured.values - measured.lower])
    assert widest <= epsilon * (1 + 1e-9)
    return bool(((measured.lower <= truth + 1e-9) & (truth <= measured.upper + 1e-9)).all())


@pytest.mark.many_queries
@pytest.mark.parametrize("name", CASES)
def test_closed_forms(name, each_form):
    f, influences, by_degree = CASES[name]
    measured = jf.influences(f, f.n, key=0, epsilon=0.02)
    assert measured.certified
    assert holds(measured, influences, 0.02)
    measured = jf.noise_stability(f, f.n, RHOS, key=0, epsilon=0.01)
    assert measured.certified
    assert holds(measured, stability(by_degree), 0.01)
    np.testing.assert_array_equal(measured.at, RHOS)


@pytest.mark.many_queries
def test_exact_spectra_of_circuits(data):
    circuit = jf.read_circuit(data / "circuits" / "iscas85" / "c17.bench")
    exact = jf.exact_spectrum(circuit, circuit.n)
    measured = jf.influences(circuit, circuit.n, key=0, epsilon=0.01)
    assert (measured.names, measured[0].names) == (exact.names, exact[0].names)
    assert all(map(holds, measured, [h.influences() for h in exact], [0.01] * 2))
    measured = jf.noise_stability(circuit, circuit.n, RHOS, key=0, epsilon=0.02)
    assert all(map(holds, measured, [h.noise_stability(RHOS) for h in exact], [0.02] * 2))
    circuit = jf.read_circuit(data / "circuits" / "iscas85" / "c432.bench")
    support = np.array([0, *range(1, 34, 2)])  # the inputs that are wired to output 0
    output = circuit.output(0)
    exact = jf.exact_spectrum(lambda x: output(jnp.ones(36).at[support].set(x)), 18)
    truth = np.bincount(support, exact.influences(), 36)
    assert holds(jf.influences(output, 36, key=0, epsilon=0.005), truth, 0.005)


def test_the_long_tail_of_a_network():
    weights = np.random.default_rng(0).normal(size=(2, 14, 14)).astype(np.float32)

    def f(x):
        return 3 * jnp.tanh(jnp.tanh(x @ weights[0]) @ weights[1, 0])

    exact = jf.exact_spectrum(f, 14)
    assert holds(jf.influences(f, 14, key=0, epsilon=0.05, bound=3), exact.influences(), 0.05)
    measured = jf.noise_stability(f, 14, 0.7, key=0, samples=100_001, bound=3)
    assert not measured.certified
    assert holds(measured, [exact.noise_stability(0.7)], 0.1)


@pytest.mark.many_queries
def test_influences_near_zero_cost_far_less_than_the_worst_case():
    def f(x):
        return x[:3].max() * x[500]

    with compilations() as compiled:
        measured = jf.influences(f, 1000, key=0, epsilon=0.005)
    assert holds(measured, np.r_[[0.25] * 3, np.eye(997)[497]], 0.005)
    assert measured.queries < 1000 * 0.2 / 0.005**2
    assert sum("_on_device" in str(each) or "unknown" in str(each) for each in compiled) <= 1
    assert repr(measured).splitlines()[3].endswith("x500")


@pytest.mark.many_queries
@pytest.mark.parametrize(
    ("f", "epsilon", "most"),
    [(functions.tribes(4, 11), 0.01, 898_560), (functions.parity(200, (3, 70)), 0.03, 97_920)],
)
def test_one_bound_takes_no_more_queries_than_chernoffs_and_bernsteins_did(f, epsilon, most):
    assert jf.influences(f, f.n, key=0, epsilon=epsilon).queries <= most


def test_a_small_variance_stops_sooner_than_its_mean_would():
    measured = jf.influences(lambda x: x[:4].mean() * 0.7 + 0.3 * x[4], 5, key=0, epsilon=0.001)
    assert holds(measured, [0.175**2] * 4 + [0.09], 0.001)
    assert measured.queries < 400_000  # Chernoff's bound alone needs 2e6 samples of x4


@pytest.mark.parametrize("on_host", [False, True])
def test_random_targets_are_measured_by_their_mean(on_host):
    def clean(x):
        return x[..., 0] * x[..., 1:3].max(axis=-1)

    rng = np.random.default_rng(0)
    f = jf.from_random(lambda x, key: jnp.where(jax.random.bernoulli(key, 0.2), -1, 1.0) * clean(x))
    if on_host:
        f = jf.from_numpy(
            lambda x: rng.choice([-1, 1], len(x), p=[0.2, 0.8]) * clean(x), random=True
        )
    assert holds(jf.influences(f, 4, key=0, epsilon=0.03), [0.36, 0.18, 0.18, 0], 0.03)
    measured = jf.noise_stability(f, 4, RHOS, key=0, epsilon=0.03)
    assert holds(measured, 0.36 * stability([0, 0.25, 0.5, 0.25]), 0.03)


def test_a_host_function_is_asked_no_padding():
    rows = []
    f = jf.from_numpy(lambda x: rows.append(len(x)) or x[:, :2] * x[:, 69:], names=range(70))
    measured = jf.influences(f, 70, key=0, samples=101)
    assert measured.queries == sum(rows) == 101 * 71 + 4 + (101 * 71 + 32) // 20
    assert measured[1].values.tolist() == np.isin(range(70), (1, 69)).tolist()


def test_many_correlations_and_no_variables():
    rhos = np.linspace(-1, 1, 101)
    assert holds(jf.noise_stability(lambda x: x[1], 2, rhos, key=0, epsilon=0.05), rhos, 0.05)
    assert len(jf.influences(lambda x: 0.5, 0, key=0, epsilon=0.1).values) == 0
    assert jf.noise_stability(lambda x: 0.5, 0, 0.1, key=0, samples=1).values.tolist() == [0.25]


@pytest.mark.many_queries
def test_sums_do_not_stall_at_2_to_the_24():
    f = functions.parity(1)
    assert jf.influences(lambda x: 0.7 * f(x), 1, key=0, samples=4e7).values[0] == pytest.approx(
        0.49, abs=1e-6
    )


@pytest.mark.many_queries
def test_the_intervals_of_many_values_hold_all_at_once():
    """Among so many, intervals that are a little too narrow fail in nearly every run."""
    bent, rhos = functions.inner_product(80), np.linspace(-0.5, 0.5, 160)
    for measure, truth in (
        (lambda **options: jf.influences(bent, 160, **options), [0.5] * 160),
        (lambda **options: jf.noise_stability(lambda x: x[0], 1, rhos, **options), rhos),
    ):
        runs = [measure(key=seed, epsilon=0.1, delta=0.1) for seed in range(20)]
        assert sum(not holds(run, truth, 0.1) for run in runs) <= allowed_failures(20, 0.1)


def test_no_interval_is_narrower_than_the_exact_one_for_a_coin():
    """An influence of a Boolean f is a coin's bias, for which Clopper and Pearson are tight."""
    measured = jf.influences(functions.tribes(2, 3), 6, key=0, samples=500, delta=0.01)
    for value, lower, upper in zip(measured.values, measured.lower, measured.upper, strict=True):
        exact = stats.binomtest(round(500 * value), 500).proportion_ci(1 - 0.01 / 6)
        assert lower <= exact.low < exact.high <= upper


@pytest.mark.slow
@pytest.mark.many_queries
def test_failures_over_many_seeds():
    f, options = functions.tribes(2, 3), {"epsilon": 0.1, "delta": 0.3}
    failures = sum(
        not holds(jf.influences(f, 6, key=seed, **options), [9 / 32] * 6, 0.1)
        or not holds(
            jf.noise_stability(f, 6, RHOS, key=seed, **options), stability(of_tribes(2, 3))
        )
        for seed in range(100)
    )
    assert failures <= allowed_failures(100, 0.3)


@pytest.mark.parametrize(
    ("rho", "options", "message"),
    [
        (0.5, {}, "exactly one"),
        (0.5, {"epsilon": 0.1, "samples": 9}, "exactly one"),
        (0.5, {"epsilon": 1e-7}, "rounding"),
        (0.5, {"epsilon": 1e-5}, "raise epsilon"),
        (0.5, {"epsilon": 0.1, "bound": 0.5}, "bound"),
        (1.5, {"epsilon": 0.1}, "-1 to 1"),
        (math.nan, {"epsilon": 0.1}, "-1 to 1"),
        ("0.5", {"epsilon": 0.1}, "-1 to 1"),
        ([], {"epsilon": 0.1}, "list"),
    ],
)
def test_bad_settings(rho, options, message):
    with pytest.raises(ValueError, match=message):
        jf.noise_stability(functions.majority(3), 3, rho, key=0, **options)


def test_under_jit_the_error_names_the_pure_form():
    with pytest.raises(ValueError, match=r"pure\.influences"):
        jax.jit(lambda key: jf.influences(lambda x: x[0], 3, key=key, samples=9))(jax.random.key(0))
