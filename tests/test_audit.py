"""Faults too slight for a few repeats. Each run must be refused, uncertified or right."""

import jax.numpy as jnp
import numpy as np
import pytest

import jaxfourier as jf
from jaxfourier.benchmark.workloads import SEARCH_CASES, Workload
from tests.helpers import allowed_failures, meets_guarantee, recorded, sweep
from tests.test_repeats import by_callback


def is_wrong(search, truth, theta):
    try:
        found = search()
    except ValueError:
        return False
    return found.certified and not meets_guarantee(Workload(0, None, truth), found, theta)


def flipping(rate, seed):
    rng = np.random.default_rng(seed)
    return lambda x: x[:, 0] * np.where(rng.random(len(x)) < rate, -1, 1)


@pytest.mark.parametrize("rate", [0.02, 0.007])
def test_a_few_flipped_signs_in_a_small_table(rate):
    def search(seed):
        return jf.heavy_coefficients(jf.from_numpy(flipping(rate, seed)), 6, 0.05, key=seed)

    for truth in {(0,): 1}, {(0,): 1 - 2 * rate}:  # the usual answer, or the mean
        wrong = sum(is_wrong(lambda s=s: search(s), truth, 0.05) for s in range(100))
        assert wrong <= allowed_failures(100, 0.01)


ENTRY_POINTS = {
    "heavy": lambda f: jf.heavy_coefficients(f, 20, 0.05, key=0),
    "prefix": lambda f: jf.kushilevitz_mansour(f, 9, 0.2, key=0),
    "exact": lambda f: jf.exact_spectrum(f, 10),
    "estimate": lambda f: jf.estimate_coefficients(f, 20, [(0,)], key=0, epsilon=0.02),
    "restriction": lambda f: jf.estimate_restriction(f, 20, 19, (), [1], key=0, epsilon=0.02),
    "energy": lambda f: jf.prefix_energy(f, 20, 1, (), key=0, epsilon=0.05),
    "dominant": lambda f: jf.dominant_parity(f, 20, 0.75, key=0),
    "influences": lambda f: jf.influences(f, 20, key=0, epsilon=0.05),
    "stability": lambda f: jf.noise_stability(f, 20, 0.5, key=0, epsilon=0.05),
    "concentration": lambda f: jf.concentration(f, 20, key=0, epsilon=0.05),
    "learn": lambda f: jf.learn(f, 20, 0.005, key=0),
    "learn the table": lambda f: jf.learn(f, 10, 0.005, key=0),
    "low degree": lambda f: jf.learn_low_degree(f, 12, 0.005, key=0),
}


@pytest.mark.parametrize("name", ENTRY_POINTS)
def test_every_entry_point_audits_a_cache_that_is_stale_on_a_sliver(name, tmp_path):
    def old(x):
        return x[:, 0] * x[:, 1]

    def new(x):
        """It changes only after the first checks, as if they had missed the sliver."""
        rows.append(len(x))
        return old(x) * np.where((x[:, 2:7].max(axis=1) < 0) & (sum(rows) > 56), -1, 1)

    rows = []
    ENTRY_POINTS[name](jf.from_numpy(old, cache=tmp_path / "a.db"))
    with pytest.raises(ValueError, match="is stale"):
        ENTRY_POINTS[name](jf.from_numpy(new, cache=tmp_path / "a.db"))


@pytest.mark.parametrize("width", sweep([5, 7, 8, 9], 8))
def test_a_cache_of_a_model_that_has_changed_a_little(width, tmp_path):
    def search(fn, seed):
        return jf.heavy_coefficients(
            jf.from_numpy(fn, cache=tmp_path / str(seed)), 40, 0.05, key=seed
        )

    def new(x):
        return x[:, 0] * x[:, 1] * np.where(x[:, 5 : 5 + width].max(axis=1) < 0, -1, 1)

    for seed in range(30):
        search(lambda x: x[:, 0] * x[:, 1], seed)
    truth = {(0, 1): 1 - 2 / 2**width}
    wrong = sum(is_wrong(lambda s=s: search(new, s), truth, 0.05) for s in range(30))
    assert wrong <= allowed_failures(30, 0.01)


def test_a_callback_with_a_few_flipped_signs():
    for seed in range(5):
        with pytest.raises(ValueError, match="does not repeat itself"):
            jf.heavy_coefficients(by_callback(flipping(0.02, seed)), 6, 0.05, key=seed)


@pytest.mark.parametrize("name", ["exact", "table"])
def test_a_callback_is_audited_against_the_table_that_was_used(name):
    def flipped_once(x):
        """Only in the first batch, other than the audit's own, that holds such a point."""
        is_flipped = (x[:, :2].max(axis=1) < 0) & (len(x) not in (2, 16)) & (not flipped)
        flipped.extend(np.flatnonzero(is_flipped))
        return x[:, 0] * np.where(is_flipped, -1, 1)

    flipped, table = [], {"table": lambda f: jf.heavy_coefficients(f, 6, 0.1, key=0)}
    with pytest.raises(ValueError, match="does not repeat itself"):
        (ENTRY_POINTS | table)[name](by_callback(flipped_once))


def test_rounding_that_follows_the_row_is_not_taken_for_old_noise():
    rng = np.random.default_rng(0)

    def f(x):
        return np.c_[x[:, 0] / 2 + 2e-7 * (np.arange(len(x)) % 2), rng.random(len(x))]

    assert jf.estimate_coefficients(
        jf.from_numpy(f, random=True), 8, [()], key=0, epsilon=0.05
    ).certified


@pytest.mark.parametrize("n", [4, 10])
def test_a_cache_that_is_only_near_f_gives_way_where_values_are_called_exact(n, tmp_path):
    def target(small):
        return jf.from_numpy(lambda x: 1000 * x[:, 0] + small * x[:, 1], cache=tmp_path / "a")

    jf.exact_spectrum(target(0.5), n)
    assert jf.exact_spectrum(target(-0.5), n)[(1,)] == -0.5
    assert jf.shapley_values(target(-0.5), n, budget=2**n, key=0).values[1] == pytest.approx(1)


def test_rows_that_affect_each_other_at_a_few_points():
    f = jf.from_batched(lambda x: jnp.where(x[:, 1:8].max(axis=1) < 0, x[:, 0].mean(), x[:, 0]))
    with pytest.raises(ValueError, match="does not repeat itself"):
        jf.heavy_coefficients(f, 10, 0.01, key=0)


@pytest.mark.parametrize("shared", sweep([0.2, 0.1, 0.05], 0.2))
def test_noise_that_a_batch_shares_in_part(shared):
    def search(seed):
        r = np.random.default_rng(seed)

        def f(x):
            return x[:, 0] * (0.5 + r.uniform(-shared, shared)) + r.uniform(-0.3, 0.3, len(x))

        return jf.heavy_coefficients(jf.from_numpy(f, random=True), 20, 0.1, key=seed)

    wrong = sum(is_wrong(lambda s=s: search(s), {(0,): 0.5}, 0.1) for s in range(40))
    assert wrong <= allowed_failures(40, 0.01)


def test_harmless_jitter_is_not_stale_and_enters_the_tolerance(tmp_path):
    rng = np.random.default_rng(0)
    f = jf.from_numpy(lambda x: x[:, 0] / 2 + rng.normal(0, 0.002, len(x)), cache=tmp_path / "a")
    for _ in range(2):
        found = jf.heavy_coefficients(f, 20, 0.1, key=0)
        assert found.certified
        assert found.tolerance == pytest.approx(0.025 + 0.004 / np.pi**0.5, abs=2e-4)
        assert "all |c| >= 0.102" in str(found)
    assert jf.from_numpy(f.function, cache=tmp_path / "a")(np.ones(20)) == pytest.approx(
        0.5, abs=0.01
    )


def test_cached_shapley_values_say_how_far_they_were_audited(tmp_path):
    def explain(n, sliver=0.0):
        def game(x):
            rows.append(len(x))
            return x.sum(axis=1) + sliver * (x[:, :5].max(axis=1) < 0)

        rows.clear()
        f = jf.from_numpy(game, cache=tmp_path / str(n))
        return jf.shapley_values(f, n, budget=2**n, key=0)

    rows = []
    assert ("exact" in explain(12).reason, sum(rows)) == (True, 4096)
    again = explain(12)
    assert (again.queries, sum(rows)) == (4096, 28 + 512)
    assert "exact" not in again.reason
    assert "repeated 512 answers drawn at random, so under 1.0% of them are stale" in again.reason
    with pytest.raises(ValueError, match="is stale"):
        explain(12, sliver=1.0)
    assert all("exact" in explain(4).reason for _ in range(2))  # all 16 are asked again


@pytest.mark.parametrize("budget", [128, 300, 2000])
@pytest.mark.parametrize(
    "call",
    [
        lambda f, budget: jf.heavy_coefficients(f, 40, 0.01, key=0, budget=budget),
        lambda f, budget: jf.learn(f, 40, 0.001, key=0, budget=budget),
        lambda f, budget: jf.shapley_values(f, 40, key=0, budget=budget),
    ],
)
def test_with_nothing_to_certify_the_checks_take_a_twentieth_of_a_budget(call, budget):
    asked = []
    assert not call(recorded(lambda x: np.sign(x[:, :39].sum(axis=1)), asked), budget).certified
    assert 0 < len(asked) - len(set(asked)) <= budget / 20


def test_a_budget_certifies_the_easy_outputs_of_a_host_function():
    f = jf.from_numpy(lambda x: np.c_[x[:, 0], np.sign(np.sin(x @ np.arange(40.0) ** 1.5))])
    found = jf.heavy_coefficients(f, 40, 0.05, key=0, budget=60_000)
    assert [each.certified for each in found] == [True, False]


@pytest.mark.slow
@pytest.mark.many_queries
def test_the_audit_adds_under_a_tenth_to_the_benchmark_cases():
    ratios = []
    for build, theta in SEARCH_CASES.values():
        case = build()
        plain = jf.heavy_coefficients(case.f, case.n, theta, key=0).queries
        # The audit's size follows from θ alone, so a cheap function shows it.
        host = jf.heavy_coefficients(jf.from_numpy(lambda x: x[:, 0]), 64, theta, key=0)
        ratios.append(1 + host.queries_by_phase["checks"] / plain)
    assert np.exp(np.log(ratios).mean()) < 1.1
