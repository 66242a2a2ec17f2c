import functools
import re

import jax.numpy as jnp
import numpy as np
import pytest

import jaxfourier as jf
from jaxfourier import functions
from jaxfourier.benchmark import workloads
from tests.helpers import planted, sign_error, sweep, uniform


def smooth(x):
    return np.tanh(x[:, :8] @ np.linspace(0.1, 0.6, 8)) + 0.5 * x[:, 8] * x[:, 20:22].max(axis=1)


@pytest.mark.many_queries
@pytest.mark.parametrize(
    ("build", "epsilon", "max_queries"),
    [
        (lambda: workloads.decision_tree(1000, 128), 0.01, 1e6),
        (lambda: workloads.tribes(5, 22), 0.05, 2e5),
    ],
)
def test_trees_and_tribes_within_their_query_limits(build, epsilon, max_queries):
    workload = build()
    for seed in range(2):
        learned = jf.learn(workload.f, workload.n, epsilon, key=seed)
        assert learned.certified
        assert learned.queries <= max_queries
        assert sign_error(learned, workload.f, workload.n) <= epsilon


@pytest.mark.parametrize(("leaves", "budget"), [(24, None), (4, 16_000)])
def test_a_tree_of_long_parities(leaves, budget):
    masks, tree = (
        np.random.default_rng(0).random((30, 64)) < 0.5,
        functions.random_tree(30, leaves, key=1),
    )

    def f(x):
        return tree(jnp.where(masks, x[None], 1).prod(axis=1))

    learned = jf.learn(f, 64, 0.02, key=0, budget=budget)
    assert learned.certified
    assert learned.spectrum.top(3).degrees.max() > 15
    assert sign_error(learned, f, 64) <= 0.02


@pytest.mark.slow
@pytest.mark.many_queries
def test_a_target_with_no_sparse_spectrum_ends_with_its_best():
    workload = planted(64, [0.3], 0)
    learned = jf.learn(workload.f, 64, 0.01, key=0)
    assert not learned.certified
    assert learned.outcome is jf.Outcome.STALLED
    assert learned.queries <= 1e7
    assert learned.error == pytest.approx(0.35, abs=0.08)
    assert list(learned.spectrum.top(1)) == list(workload.truth)


@pytest.mark.parametrize("budget", [None, 1200])
def test_scale_and_shift_change_nothing_else(budget):
    plain, moved = (
        jf.learn(jf.from_numpy(f), 64, 0.02, key=0, budget=budget)
        for f in (smooth, lambda x: 1e-4 * smooth(x) + 500)
    )
    assert (moved.queries, moved.certified) == (plain.queries, plain.certified)
    assert moved.error == pytest.approx(plain.error, rel=0.05)
    for subset, value in plain.spectrum.top(20).to_dict().items():
        assert (moved.spectrum[subset] - 500 * (not subset)) * 1e4 == pytest.approx(value, abs=2e-3)
    x = uniform(5000, 64)
    assert np.mean((np.asarray(plain.predict(x)) - smooth(x)) ** 2) <= 0.02 * smooth(x).var()


@pytest.mark.parametrize("learner", [jf.learn, jf.learn_low_degree])
@pytest.mark.parametrize("n", [1, 64])
@pytest.mark.parametrize("constant", [-1.0, 0.0, 0.1])
def test_constants(learner, n, constant):
    learned = learner(jf.from_numpy(lambda x: np.full(len(x), constant)), n, 0.02, key=0)
    assert (learned.certified, learned.error) == (True, 0)
    assert float(learned.predict(np.ones(n))) == pytest.approx(constant)


@pytest.mark.parametrize("learner", [jf.learn, jf.learn_low_degree])
@pytest.mark.parametrize("budget", [128, 333, 25_000])
def test_a_budget_is_kept(learner, budget):
    learned = learner(planted(64, [0.3], 0).f, 64, 0.02, key=0, budget=budget)
    assert learned.queries <= budget
    assert not learned.certified
    assert "budget" in learned.reason


def spike(x):
    """71% of its variance lies on one point in 4096."""
    return jnp.where((x[:12] < 0).all(), 100.0, x[0])


@pytest.mark.slow
@pytest.mark.many_queries
@pytest.mark.parametrize("learner", [jf.learn, jf.learn_low_degree])
def test_a_rare_large_value_is_reported_as_capped_or_covered_by_a_bound(learner):
    certified = 0
    for seed in range(2):
        loose = learner(spike, 33, 0.1, key=seed, budget=100_000)
        assert "of the variance" not in repr(loose)
        if loose.certified:
            certified += 1
            assert loose.capped > 2**-12
            printed = re.search("outside the worst (.*) of the points", repr(loose))
            assert 1 <= float(printed[1]) / loose.capped < 1.1
        bounded = learner(spike, 33, 0.1, key=seed, budget=100_000, bound=100)
        assert (bounded.certified, bounded.boolean) == (False, False)
    assert certified
    with pytest.raises(ValueError, match="beyond bound=2"):
        learner(lambda x: 3 * x[0], 33, 0.1, key=0, bound=2)


@pytest.mark.parametrize("learner", [jf.learn, jf.learn_low_degree])
@pytest.mark.parametrize(("f", "bound"), [(lambda x: 0.5 * x[0], 1e6), (lambda x: 0.5, 1)])
def test_a_bound_under_which_no_test_could_pass_is_named(learner, f, bound):
    learned = learner(f, 14, 0.1, key=0, bound=bound)
    assert "lower bound, leave it out" in learned.reason
    assert learned.queries < 5e5


def test_with_a_bound_or_a_bool_the_claim_covers_every_point():
    def rare(x):
        return jnp.where((x[:6] < 0).all(), 10.0, x[7])

    exact = jf.exact_spectrum(rare, 8)
    learned = jf.learn(rare, 33, 0.1, key=0, bound=10)
    errors = [learned.spectrum[s] - exact[s] for s in exact]
    errors += [c for s, c in learned.spectrum.to_dict().items() if s not in set(exact)]
    assert np.square(errors).sum() <= 0.1 * exact.weight_by_degree()[1:].sum()
    for result in (
        learned,
        jf.learn(jf.from_numpy(smooth), 64, 0.02, key=0, bound=1.5),
        jf.learn(lambda x: x[0], 33, 0.1, key=0, bound=1),
        jf.learn(lambda x: x[0] < 0, 33, 0.1, key=0),
    ):
        assert (result.certified, result.capped) == (True, 0)
        assert "of the variance" in repr(result)
        assert "outside" not in repr(result)


@pytest.mark.parametrize(("n", "budget"), [(10, None), (40, None), (40, 2000)])
def test_an_exactly_sparse_function_gets_no_other_term(n, budget):
    for seed in range(3):
        learned = jf.learn(
            lambda x: 0.7 * x[0] * x[5] - 0.3 * x[9], n, 0.01, key=seed, budget=budget
        )
        assert list(learned.spectrum) == [(0, 5), (9,)]


@pytest.mark.parametrize(
    "learner",
    [jf.learn, jf.learn_low_degree, functools.partial(jf.learn, budget=3000)],
    ids=["by rounds", "low degree", "by regression"],
)
def test_the_points_that_screened_a_hypothesis_count_nothing_towards_its_test(learner):
    """With no error among m points, an error of ε is ruled out once (1 - ε)^m ≤ δ."""
    learned = learner(jf.from_numpy(lambda x: x[:, 0]), 40, 0.01, key=0, delta=0.01)
    screened = next(queries for queries, error in learned.history if error == 0)
    assert learned.certified
    assert 0.99 ** (learned.queries - screened) <= 0.01


def test_a_real_certificate_states_what_it_leaves_out():
    learned = jf.learn(jf.from_numpy(smooth), 64, 0.02, key=0)
    assert 0 < learned.capped <= 0.002
    assert "outside the worst" in repr(learned)


def test_host_values_beyond_float32():
    learned = jf.learn_low_degree(
        jf.from_numpy(lambda x: x[:, 0] + np.float64(1.234567e14)), 8, 0.1, key=0
    )
    assert learned.spectrum[(0,)] == pytest.approx(1, abs=0.05)
    with pytest.raises(ValueError, match="rescale f"):
        jf.learn(jf.from_numpy(lambda x: x[:, 0] * np.float64(1e-50)), 8, 0.1, key=0)


@pytest.mark.many_queries
@pytest.mark.parametrize(("width", "budget"), [(6, 2000), (8, 2000), (10, 30_000), (12, 200_000)])
def test_the_reported_error_is_honest_about_rare_events(width, budget):
    f, x = jf.from_numpy(lambda x: 1.0 * (x[:, :width] < 0).all(axis=1)), uniform(60_000, 64, 9)
    learned = jf.learn(f, 64, 0.02, key=0, budget=budget)
    true_error = np.mean((learned.predict(x) - f(x)) ** 2) / f(x).var()
    assert true_error <= 2 * learned.error + 0.05
    assert width > 6 or true_error < 0.01


def test_a_large_mean_does_not_blur_predictions():
    f, x = jf.from_numpy(lambda x: smooth(x) + 1e9), uniform(5000, 64)
    learned = jf.learn(f, 64, 0.02, key=0)
    assert learned.certified is True
    assert np.mean((learned.predict(x) - f(x)) ** 2) <= 0.02 * smooth(x).var()


@pytest.mark.slow
@pytest.mark.many_queries
def test_more_budget_costs_no_accuracy_and_the_error_is_that_of_the_result():
    f, errors = functions.random_circuit(60, 30, 2, key=0), []
    for budget in 20_000, 20_001, 50_000:
        learned = jf.learn(f, 60, 0.01, key=0, budget=budget)
        errors.append(sign_error(learned, f, 60))
        assert 0.005 < learned.standard_error < 0.011
        assert learned.error == pytest.approx(errors[-1], abs=3 * learned.standard_error)
    assert errors[0] < 0.14
    assert (np.diff(errors) < 0.01).all()


def test_the_standard_error_of_a_real_target_is_the_spread_of_its_measure():
    f, x, gaps = jf.from_numpy(smooth), uniform(20_000, 64, 9), []
    for seed in range(12):
        learned = jf.learn_low_degree(f, 64, key=seed, degree=1, samples=600)
        truth = np.mean((learned.predict(x) - f(x)) ** 2) / f(x).var()
        gaps.append((learned.error - truth) / learned.standard_error)
    assert 0.5 < np.sqrt(np.mean(np.square(gaps))) < 1.6


def test_a_failed_test_that_uses_up_the_budget_loses_nothing():
    def f(x):
        return jnp.where((x[1:10] < 0).all(), -x[0], x[0])

    start = jf.Spectrum.from_dict({(0,): 1.0}, 30)
    for seed in range(4):
        assert jf.learn(f, 30, 0.002, key=seed, budget=6000, start=start).error < 0.01


def test_a_poor_start_costs_no_accuracy():
    f, x = jf.from_numpy(smooth), uniform(5000, 40, 9)
    plain, started = (
        jf.learn(f, 40, 1e-4, key=0, budget=2000, start=start)
        for start in (None, jf.Spectrum.from_dict({(14,): 0.3}, 40))
    )
    assert (
        np.square(started.predict(x) - f(x)).mean()
        < 1.5 * np.square(plain.predict(x) - f(x)).mean()
    )


def test_a_small_budget_still_reads_long_terms():
    learned = jf.learn(
        lambda x: jnp.where(x[0] < 0, x[5:25].prod(), x[30]), 64, 0.02, key=0, budget=4000
    )
    assert learned.error == 0


@pytest.mark.many_queries
def test_a_learner_that_has_stopped_improving_says_so_and_stops():
    tree = jf.functions.random_tree(40, 16, key=0)
    learned = jf.learn(jf.functions.noisy(tree, 0.1, key=1), 40, 0.05, key=0, budget=3_000_000)
    assert learned.outcome is jf.Outcome.STALLED
    assert "stopped improving" in learned.reason
    assert "budget" not in learned.reason
    assert learned.queries < 10**6
    assert sign_error(learned, tree, 40) < 0.005
    assert learned.error == pytest.approx(0.1, abs=0.01)


@pytest.mark.many_queries
@pytest.mark.parametrize("sizes", sweep([(7, 30), (7, 16), (6, 40)], (7, 30)))
def test_a_plateau_before_many_small_terms_is_no_stall(sizes):
    """The error stays at a quarter until the bent half's many terms rise above the noise."""
    pairs, n = sizes
    bent = jf.functions.inner_product(pairs)

    def f(x):
        return jnp.where(x[-1] < 0, bent(x[: 2 * pairs]), x[-2])

    learned = jf.learn(f, n, 0.05, key=0, budget=3 * 10**6 // 4 ** (7 - pairs))
    assert learned.outcome is not jf.Outcome.STALLED
    assert learned.error < 0.1


def test_integers_that_float32_cannot_tell_apart_are_not_taken_for_a_constant():
    def f(x):
        return 2**26 + (x[0] > 0).astype(jnp.int32)

    assert jf.learn(f, 3, 0.01, key=0).spectrum[(0,)] == 0.5
    learned = jf.learn(f, 40, 0.01, key=0, budget=100_000)
    assert learned.certified
    assert learned.spectrum[(0,)] == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("seed", sweep([3, 4, 5, 6], 3))
def test_a_target_that_first_looks_like_a_constant_sign_is_centred(seed):
    def saturated(x):
        return jnp.where(x[:9].min() > 0, 1 - 5e-7, 1.0)

    learned = jf.learn(saturated, 40, 0.001, key=seed, budget=300_000)
    step = (float(np.float32(1 - 5e-7)) - 1) / 512  # the coefficient of every subset of the nine
    assert len(learned.spectrum) == 512
    assert learned.spectrum.filter(min_degree=1).values == pytest.approx(step, rel=0.01, abs=0)


def test_a_truth_table_is_tested_with_the_terms_that_are_returned():
    f = jf.from_numpy(lambda x: 2.0**45 + np.spacing(2.0**45) * (x[:, 0] > 0))
    learned = jf.learn(f, 4, 0.01, key=0)
    assert (learned.certified, learned.error) == (False, pytest.approx(1))
