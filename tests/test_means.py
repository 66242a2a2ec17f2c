"""`expectation`, and what estimators of means share: loose bounds, none, and standard errors."""

import functools
import math
import tomllib
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.tree_util import Partial
from scipy import stats

import jaxfourier as jf
from tests.helpers import allowed_failures, compilations, cube

N = 10
QUANTILES = np.random.default_rng(0).permutation((np.arange(2**N) + 0.5) / 2**N)
TABLES = {
    "normal": stats.norm.ppf(QUANTILES),
    "skewed": 1e4 + stats.expon.ppf(QUANTILES),
    "rare": 1.0 * (QUANTILES < 0.003),
}
SUBSETS = [(), (0,), (1, 2)]
RHOS = [0.0, 0.8]


def _rare(width, value, x):
    return jnp.where(jnp.where(jnp.arange(len(x)) < width, x, 1).min() > 0, value, 0.0)


def rare(width, value=1.0):
    """`value` on a share 2^-width of the points, and 0 elsewhere."""
    return Partial(_rare, np.int32(width), np.float32(value))


def covers(measured, truth):
    return bool(((measured.lower <= truth) & (truth <= measured.upper)).all())


def as_estimates(found):
    values = np.array([found.spectrum[subset] for subset in SUBSETS])
    errors = dict(zip(found.spectrum, found.standard_errors, strict=True))
    ends = values - found.tolerance, values + found.tolerance
    return values, *ends, np.array([errors[subset] for subset in SUBSETS])


def columns(measured):
    return measured.values, measured.lower, measured.upper, measured.standard_errors


# For each call: its values, bounds and standard errors, and the truth from an exact spectrum.
MEASURES = {
    "expectation": (lambda *a, **k: columns(jf.expectation(*a, **k)), lambda h: h[()]),
    "coefficients": (
        lambda *a, **k: as_estimates(jf.estimate_coefficients(*a, SUBSETS, **k)),
        lambda h: np.array([h[subset] for subset in SUBSETS]),
    ),
    "influences": (lambda *a, **k: columns(jf.influences(*a, **k)), jf.Spectrum.influences),
    "stability": (
        lambda *a, **k: columns(jf.noise_stability(*a, RHOS, **k)),
        lambda h: h.noise_stability(RHOS),
    ),
    "concentration": (
        lambda f, n, **k: columns(jf.concentration(f, n, **k)),
        lambda h: np.cumsum(np.bincount(h.degrees, h.values**2, h.n + 1)),
    ),
}
every_measure = pytest.mark.parametrize("name", MEASURES)


@pytest.mark.many_queries
def test_a_rare_event_is_certified_from_under_a_million_queries(each_form):
    for key in range(5):
        mean = jf.expectation(rare(10), 40, key=key, epsilon=2e-4)
        assert mean.certified
        assert mean.queries < 10**6
        assert covers(mean, 2**-10)
        assert max(mean.upper - mean.values, mean.values - mean.lower) <= 2e-4


@pytest.mark.many_queries
def test_a_fair_coin_takes_about_hoeffdings_count():
    mean = jf.expectation(lambda x: x[0], 3, key=0, epsilon=0.005)
    assert 1 < mean.queries / (2 * math.log(200) / 0.005**2) < 1.08


@pytest.mark.parametrize("wrap", [jf.from_batched, jf.from_numpy])
def test_a_vector_gives_one_result(wrap):
    f = wrap(lambda x: x[:, :2] * x[:, :1], output_names=["one", "<zero>"])
    mean = jf.expectation(f, 30, key=0, epsilon=0.05)
    assert (type(mean), mean.names) == (jf.Estimates, ("one", "<zero>"))
    assert covers(mean, [1, 0])
    assert mean.to_frame().standard_error.tolist() == mean.standard_errors.tolist()


def test_a_scalar_gives_one_value_and_a_bool_says_that_it_is_logical():
    mean = jf.expectation(lambda x: x[:2].min() > 0, 5, key=0, epsilon=0.05)
    assert mean.values.shape == (1,)
    assert covers(mean, 0.5)
    assert "True is -1" in repr(mean)


@pytest.mark.parametrize("bound", [10, None])
def test_a_random_target_may_draw_from_any_distribution(bound):
    f = jf.from_random(lambda x, key: 10 * jax.random.beta(key, 2.0, 6.0, dtype="float32"))
    assert covers(jf.expectation(f, 0, key=0, epsilon=0.05, bound=bound), 2.5)


def test_with_no_bound_a_random_host_function_is_still_checked():
    rng = np.random.default_rng(0)
    shared = jf.from_numpy(lambda x: x[:, 0] + rng.normal(), random=True)
    with pytest.raises(ValueError, match="share their noise"):
        jf.expectation(shared, 4, key=0, samples=50_000, bound=None)


def test_with_no_bound_undeclared_noise_is_still_refused():
    rng = np.random.default_rng(0)
    noisy = jf.from_numpy(lambda x: 50 * x[:, 0] + 20 * rng.normal(size=len(x)))
    with pytest.raises(ValueError, match="does not repeat"):
        jf.influences(noisy, 30, key=0, samples=1000, bound=None)


def test_the_pure_form_has_the_shape_of_f_and_a_gradient(each_form):
    def means(w, key):
        return jf.pure.expectation(
            lambda x: (w @ x) ** jnp.float32([2, 4]), 3, key=key, samples=10**5
        )

    w = jnp.float32([0.5, -1, 2])
    exact = jax.jacobian(lambda w: ((cube(3) @ w)[:, None] ** jnp.float32([[2, 4]])).mean(0))(w)
    slopes = jax.jit(jax.jacobian(means))(w, jax.random.key(0))
    np.testing.assert_allclose(slopes, exact, rtol=0.05)
    assert means(w, 0)[0] == pytest.approx(5.25, rel=0.02)
    assert jf.pure.expectation(lambda x: x[0] * x[0], 3, key=0, samples=7).tolist() == 1


@pytest.mark.many_queries
def test_a_loose_bound_costs_little():
    def f(x):
        return jnp.tanh(x[0] + x[1] * x[2])

    def run(bound, **options):
        return jf.estimate_coefficients(f, N, SUBSETS, key=0, bound=bound, **options)

    assert run(10, epsilon=0.002).queries < 1.2 * run(1, epsilon=0.002).queries
    assert run(10, samples=10**5).tolerance < 1.2 * run(1, samples=10**5).tolerance
    assert run(10, samples=10**5).tolerance < 5 * run(10, samples=10**5).standard_errors.max()


@pytest.mark.parametrize("bound", [1002, None])
def test_a_large_mean_costs_a_coefficient_no_accuracy(bound):
    found = jf.estimate_coefficients(
        lambda x: 1e3 + 2 * x[0], N, SUBSETS, key=0, samples=10**4, bound=bound
    )
    assert found.standard_errors.max() < 0.022
    assert found.spectrum.to_dict() == pytest.approx({(): 1e3, (0,): 2, (1, 2): 0}, abs=0.08)
    assert found.explained > 0.99


def test_with_no_bound_an_influence_beside_a_large_mean_is_tight():
    measured = jf.influences(lambda x: 1e3 + 2 * x[0], N, key=0, samples=2000, bound=None)
    assert covers(measured, 4 * np.eye(N)[0])
    assert (measured.upper - measured.lower).max() < 0.01
    assert (measured.certified, measured.outcome) == (False, jf.Outcome.UNTESTED)
    assert "probability about 0.99" in repr(measured)


def test_float32_does_not_blur_what_varies_beside_a_huge_mean():
    f = jf.from_numpy(lambda x: 1e6 + x[:, 0].astype(float) * x[:, 1] / 8)
    options = {"key": 0, "samples": 10**5, "bound": None}
    mean = jf.expectation(f, 3, **options)
    assert abs(mean.values[0] - 1e6) < 0.002
    assert "+999999.99" in repr(mean)
    weights = jf.concentration(f, 3, **options).values
    assert weights - weights[0] == pytest.approx([0, 0, 1 / 64, 1 / 64], abs=1e-3)
    stable = jf.noise_stability(f, 3, RHOS, **options)
    assert covers(stable, 1e12)
    assert (stable.standard_errors < 2e6 / 8 / 300).all()
    stable = jf.noise_stability(lambda x: 1e3 + 2 * x[0], 3, [0, 0.5, 1], **options)
    assert np.diff(stable.values) == pytest.approx([2, 2], abs=0.06)


@every_measure
@pytest.mark.parametrize("scale", [1e-15, 1e15])
def test_with_no_bound_the_scale_of_f_changes_nothing(name, scale):
    power, table = 1 if name in ("expectation", "coefficients") else 2, TABLES["normal"] + 1

    def run(scale):
        f = jf.from_table(np.float32(scale * table))
        return np.array(MEASURES[name][0](f, N, key=0, samples=3000, bound=None)) / scale**power

    np.testing.assert_allclose(run(scale)[:3], run(1)[:3], rtol=0.01, atol=1e-3)


def test_each_output_has_a_scale_of_its_own():
    def f(x):
        return jnp.stack([1e-9 * x[0], 1e9 * (3 + x[1])])

    options = {"key": 0, "samples": 4000, "bound": None}
    assert jf.expectation(f, 2, **options).standard_errors == pytest.approx(
        np.array([1e-9, 1e9]) / math.sqrt(4000), rel=0.01
    )
    small, large = jf.noise_stability(f, 2, 0.5, **options)
    assert covers(small, 0.5e-18)
    assert covers(large, 9.5e18)


@pytest.mark.many_queries
def test_a_rare_value_far_beyond_the_first_ones_does_not_overflow():
    measured = jf.influences(rare(12, 1e15), 12, key=0, samples=10**5, bound=None)
    assert covers(measured, 1e30 / 2**13)
    assert (measured.upper < 2e30 / 2**13).all()


@pytest.mark.many_queries
@pytest.mark.parametrize("name", ["expectation", "coefficients"])
def test_a_sample_that_has_not_varied_does_not_end_a_run(name):
    """The first thousand points usually miss the event, which holds all of the mean."""
    for key in range(8):
        _, lower, upper, _ = MEASURES[name][0](rare(12, 4096), 12, key=key, epsilon=0.5, bound=None)
        assert lower[0] <= 1 <= upper[0]


@pytest.mark.many_queries
def test_a_sample_that_varies_in_a_few_places_does_not_end_a_run():
    """One point in 4096 is near 1. One in 341 is near 1e-9, and the rest are far smaller."""
    f = Partial(lambda x: jax.nn.sigmoid(20 * (x.sum() - 11)))
    runs = [jf.expectation(f, 12, key=key, epsilon=5e-5, bound=None) for key in range(20)]
    assert sum(covers(mean, 2**-12) for mean in runs) >= 15


def test_the_librarys_own_rounding_is_no_variation():
    measured = jf.influences(lambda x: 100 * x[0] + 50 * x[1], 4, key=0, samples=1000, bound=None)
    assert measured.values[2:].tolist() == [0, 0]
    assert "the samples did not vary" in measured.reason


def test_a_sample_that_never_varies_says_what_it_could_miss():
    mean = jf.expectation(rare(30), 30, key=0, samples=2000, bound=None)
    assert "did not vary" in mean.reason
    assert f"{math.log(100) / 2000:.2g}" in mean.reason
    assert mean.upper[0] == pytest.approx(math.log(100) / 2000)
    assert "0.0001" in jf.expectation(rare(30), 30, key=0, epsilon=0.1, bound=None).reason
    assert "vary" not in jf.expectation(rare(2), 30, key=0, samples=2000, bound=None).reason
    assert "of 7 of the values" in jf.influences(rare(3), N, key=0, samples=99, bound=None).reason


@pytest.mark.many_queries
def test_a_sample_that_never_varies_still_ends_within_epsilon():
    measured = jf.influences(lambda x: 2 * x[0], 3, key=0, epsilon=1e-4, bound=None)
    assert (measured.upper - measured.values).max() <= 1e-4


def test_an_epsilon_far_over_the_bound_is_met_at_once():
    mean = jf.expectation(lambda x: 1e-30 * x[0], 3, key=0, epsilon=1e290, bound=1e-30)
    assert covers(mean, 0)
    assert mean.queries < 100


@pytest.mark.many_queries
def test_with_no_bound_a_run_stops_at_the_normal_count():
    mean = jf.expectation(jf.from_table(TABLES["normal"]), N, key=0, epsilon=0.005, bound=None)
    assert mean.queries == pytest.approx((2.576 / 0.005) ** 2, rel=0.06)
    assert mean.upper[0] - mean.values[0] == pytest.approx(
        2.576 * mean.standard_errors[0], rel=0.01
    )


@every_measure
@pytest.mark.parametrize("bound", [5, None])
def test_standard_errors_are_the_spread_over_keys(name, bound):
    f = jf.from_table(np.float32(1 + TABLES["normal"][:16]))
    runs = np.array([MEASURES[name][0](f, 4, key=k, samples=4000, bound=bound) for k in range(30)])
    assert runs[:, 3].mean(axis=0) == pytest.approx(runs[:, 0].std(axis=0), rel=0.45)


@pytest.mark.slow
@pytest.mark.many_queries
@pytest.mark.parametrize("name", list(MEASURES)[:4])
@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("is_bounded", [True, False])
def test_failures_over_many_seeds(name, table, is_bounded):
    values = np.float32(TABLES[table])
    f, (measure, truth_of) = jf.from_table(values), MEASURES[name]
    truth, bound = (
        truth_of(jf.exact_spectrum(f, N)),
        float(abs(values).max()) if is_bounded else None,
    )
    _, lower, upper, _ = measure(f, N, key=0, samples=3000, bound=bound)
    for options in {"samples": 1000}, {"epsilon": (upper - lower).max() / 2}:
        runs = [measure(f, N, key=k, delta=0.1, bound=bound, **options) for k in range(60)]
        failures = sum(((truth < lower) | (upper < truth)).any() for _, lower, upper, _ in runs)
        assert failures <= allowed_failures(60, 0.1)


@pytest.mark.slow
@pytest.mark.many_queries
@pytest.mark.parametrize("table", TABLES)
def test_with_no_bound_the_band_of_weights_holds_the_truth(table):
    f, (measure, truth_of) = jf.from_table(np.float32(TABLES[table])), MEASURES["concentration"]
    truth = truth_of(jf.exact_spectrum(f, N))
    runs = [measure(f, N, key=k, samples=40_000, delta=0.1, bound=None) for k in range(20)]
    failures = sum(((truth < lower) | (upper < truth)).any() for _, lower, upper, _ in runs)
    assert failures <= allowed_failures(20, 0.1)


@every_measure
def test_a_value_beyond_the_bound_names_the_way_out(name):
    with pytest.raises(ValueError, match=r"beyond bound=1;.*bound=None"):
        MEASURES[name][0](lambda x: 3 * x[0], 3, key=0, epsilon=0.1)
    with pytest.raises(ValueError, match="NaN"):
        MEASURES[name][0](lambda x: jnp.sqrt(x[0]), 3, key=0, epsilon=0.1, bound=None)


def test_a_search_does_not_offer_a_way_that_it_lacks():
    with pytest.raises(ValueError, match="beyond bound") as error:
        jf.heavy_coefficients(lambda x: 3 * x[0], 3, 0.5, key=0)
    assert "None" not in str(error.value)


@pytest.mark.parametrize(("epsilon", "message"), [(1e-7, "rounding"), (5e-6, "samples=")])
def test_with_no_bound_an_absurd_epsilon_is_refused_after_few_queries(epsilon, message):
    rows = []
    f = jf.from_numpy(lambda x: rows.append(len(x)) or x[:, 0])
    with pytest.raises(ValueError, match=message):
        jf.expectation(f, 64, key=0, epsilon=epsilon, bound=None)
    assert sum(rows) < 10**5


def test_the_pilot_and_the_looks_compile_f_once():
    mean = functools.partial(jf.expectation, n=77, key=0, epsilon=0.01, bound=9)
    mean(lambda x: x[0])
    with compilations() as compiled:
        mean(lambda x: 8 + x[0] * x[76])
    assert len(compiled) == 1


def test_the_version_is_the_packages():
    project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())
    assert jf.__version__ == project["project"]["version"]
