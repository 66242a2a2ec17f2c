"""Targets whose answers are random. The truth is always that of E[f]."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.tree_util import Partial

import jaxfourier as jf
from jaxfourier.benchmark.workloads import Workload
from tests.helpers import allowed_failures, brute_force, cube, meets_guarantee


def _flip(f, rate, x, key):
    return jnp.where(jax.random.bernoulli(key, rate), -f(x), f(x))


def flipped(f, rate):
    return jf.from_random(Partial(_flip, f, np.float32(rate)))


def flipped_on_host(subset, rate, seed):
    rng = np.random.default_rng(seed)
    return jf.from_numpy(
        lambda x: x[:, subset].prod(axis=1) * np.where(rng.random(len(x)) < rate, -1, 1),
        random=True,
    )


@pytest.mark.slow
@pytest.mark.many_queries
@pytest.mark.parametrize("n", [4, 12, 200])
@pytest.mark.parametrize("on_host", [False, True])
def test_a_parity_with_45_percent_of_its_answers_flipped(n, on_host):
    subset, seeds = tuple(range(0, n, 2)), 10 if on_host else 40
    case, f = Workload(n, None, {subset: 0.1}), flipped(jf.functions.parity(n, subset), 0.45)
    targets = [flipped_on_host(subset, 0.45, seed) if on_host else f for seed in range(seeds)]
    results = [jf.heavy_coefficients(f, n, 0.1, key=seed) for seed, f in enumerate(targets)]
    assert sum(not meets_guarantee(case, r, 0.1) for r in results) <= allowed_failures(seeds, 0.01)


def dropout_network(n):
    """Six hidden units, so that the mean over their 64 masks is known exactly."""
    rng = np.random.default_rng(n)
    first, second = np.float32(rng.normal(size=(6, 4))), np.float32(rng.normal(size=6))

    def masked(x, kept):
        return jnp.tanh(second @ jnp.where(kept, 2 * jax.nn.relu(first @ x[:4]), 0))

    over_masks = jax.vmap(jax.vmap(masked, (None, 0)), (0, None))(cube(4), cube(6) < 0)
    f = jf.from_random(lambda x, key: masked(x, jax.random.bernoulli(key, 0.5, (6,))))
    return Workload(n, f, brute_force(np.asarray(over_masks, float).mean(axis=1)))


@pytest.mark.slow
@pytest.mark.many_queries
@pytest.mark.parametrize("n", [4, 12, 200])
def test_a_network_with_dropout(n):
    case = dropout_network(n)
    results = [jf.heavy_coefficients(case.f, n, 0.05, key=seed) for seed in range(25)]
    assert sum(not meets_guarantee(case, r, 0.05) for r in results) <= allowed_failures(25, 0.01)


def test_two_rows_at_one_point_do_not_share_their_noise():
    """At n = 2 most pairs are one point twice, so shared noise would show as energy."""
    coin = jf.from_random(lambda x, key: jax.random.bernoulli(key))
    assert abs(jf.prefix_energy(coin, 2, 1, (), key=0, epsilon=0.02)) < 0.02
    assert abs(jf.pure.prefix_energy(coin, 2, 1, (), key=0, samples=20_000)) < 0.03
    assert jf.concentration(coin, 2, key=0, epsilon=0.02).lower[-1] == 0
    found = jf.kushilevitz_mansour(flipped(jf.functions.parity(3), 0.25), 3, 0.3, key=0)
    assert (found.certified, found.frontier) == (True, (1, 1, 1))


def test_the_key_fixes_the_noise_and_each_query_draws_anew():
    f = jf.from_bits(jf.from_random(lambda b, key: jax.random.uniform(key)))
    runs = [jf.estimate_coefficients(f, 0, [()], key=key, samples=99) for key in (0, 0, 1)]
    assert runs[0] == runs[1] != runs[2]
    draws = []

    def noted(x, key):
        draw = jax.random.uniform(key)
        return x[0] * jax.pure_callback(
            lambda batch: draws.extend(np.ravel(batch)) or batch,
            draw,
            draw,
            vmap_method="expand_dims",
        )

    found = jf.heavy_coefficients(jf.from_random(noted), 1, 0.08, key=0)
    assert len(draws) == found.queries > 8192
    assert len(np.unique(draws)) > 0.99 * len(draws)


def test_the_pure_search_takes_a_random_target():
    f = flipped(jf.functions.parity(20), 0.3)
    found = jf.pure.heavy_coefficients(f, 20, 0.3, key=0, capacity=64, rounds=2)
    assert list(found.to_spectrum()) == [tuple(range(20))]


def test_nothing_takes_one_answer_for_a_point(tmp_path):
    for f in flipped(jf.functions.parity(2), 0.1), flipped_on_host([0], 0.1, 0):
        with pytest.raises(ValueError, match="no truth table"):
            jf.exact_spectrum(f, 2)
    with pytest.raises(ValueError, match="no truth table"):
        jf.pure.exact_spectrum(flipped(jf.functions.parity(2), 0.1), 2)
    with pytest.raises(ValueError, match="leave cache out"):
        jf.from_numpy(abs, random=True, cache=tmp_path / "answers.db")
    with pytest.raises(ValueError, match=r"random=True\) or from_random"):
        jf.exact_spectrum(jf.from_numpy(flipped_on_host([0], 0.5, 0)), 4)


SHARED = {
    "one coin": lambda rng, m: np.full(m, rng.random() < 0.2),
    "one offset": lambda rng, m: np.full(m, rng.normal()),
    "half of it": lambda rng, m: 2 * rng.normal() + rng.normal(size=m),
    "one output": lambda rng, m: np.c_[rng.normal(size=m), np.full(m, rng.normal())],
    "seeded inside": lambda rng, m: np.random.default_rng(3).normal(size=m),
}


@pytest.mark.parametrize("name", SHARED)
def test_shared_noise_is_refused(name):
    for rng in map(np.random.default_rng, range(10)):
        f = jf.from_numpy(lambda x, rng=rng: np.tanh(1.0 * SHARED[name](rng, len(x))), random=True)
        with pytest.raises(ValueError, match="would not average it away"):
            jf.heavy_coefficients(f, 20, 0.2, key=0)


@pytest.mark.slow
@pytest.mark.many_queries
@pytest.mark.parametrize("rate", [0, 0.01, 0.2, 0.5])
def test_independent_noise_passes(rate):
    rng = np.random.default_rng(0)
    f = jf.from_numpy(lambda x: 1.0 * (rng.random((len(x), 3)) < rate), random=True)
    for _ in range(200):
        assert jf.estimate_coefficients(f, 8, [()], key=0, epsilon=0.9).certified


def squared_error(h, truth):
    return sum((h[s] - truth.get(s, 0)) ** 2 for s in {*h, *truth})


@pytest.mark.slow
@pytest.mark.many_queries
def test_learn_certifies_a_tree_with_a_fifth_of_its_answers_flipped():
    tree = jf.functions.random_tree(40, 12, key=0)
    truth = {s: 0.6 * c for s, c in tree.spectrum().to_dict().items()}
    for seed in range(12):
        learned = jf.learn(flipped(tree, 0.2), 40, 0.05, key=seed)
        assert (learned.certified, learned.boolean) == (True, False)
        assert learned.queries < 200_000
        error = squared_error(learned.spectrum, truth)
        assert error <= 0.05
        assert abs(learned.error - error) <= 4 * learned.standard_error


@pytest.mark.parametrize("learner", [jf.learn, jf.learn_low_degree])
@pytest.mark.parametrize("n", [4, 30])
def test_a_learner_stops_where_the_mean_is_constant(learner, n):
    rng = np.random.default_rng(0)
    coins = jf.from_numpy(lambda x: rng.random(len(x)) < 0.3, random=True)
    wide = jf.from_random(lambda x, key: 3 + jax.random.uniform(key))
    for f, bound, mean in (coins, None, 0.4), (wide, 4, 3.5):
        learned = learner(f, n, 0.05, key=0, bound=bound)
        assert learned.certified
        assert learned.queries < 150_000
        assert squared_error(learned.spectrum, {(): mean}) <= 0.05
    with pytest.raises(ValueError, match="beyond bound=1"):
        learner(wide, n, 0.05, key=0)


def test_the_low_degree_learner_and_a_small_budget_describe_the_mean():
    case = dropout_network(12)
    learned = jf.learn_low_degree(case.f, 12, 0.02, key=0)
    assert learned.certified
    assert squared_error(learned.spectrum, case.truth) <= 0.02
    rough = jf.learn(case.f, 12, 1e-4, key=0, budget=3000)
    assert not rough.certified
    assert rough.queries <= 3000
    assert squared_error(rough.spectrum, case.truth) <= 0.02


def test_a_shared_draw_is_found_where_it_touches_a_quarter_of_the_points():
    rng, refused = np.random.default_rng(0), 0
    f = jf.from_numpy(
        lambda x: (x[:, 2:4] < 0).all(axis=1) * float(rng.random() < 0.5), random=True
    )
    for key in range(20):
        try:
            jf.estimate_coefficients(f, 12, [()], key=key, epsilon=0.1)
        except ValueError as error:
            refused += "share their noise" in str(error)
    assert refused >= 18


def test_a_random_constant():
    coin = jf.from_random(lambda x, key: jax.random.bernoulli(key, 0.3))
    found, learned = jf.heavy_coefficients(coin, 0, 0.1, key=0), jf.learn(coin, 0, 0.01, key=0)
    assert found.certified
    assert found.spectrum.to_dict() == pytest.approx({(): 0.4}, abs=0.025)
    assert learned.spectrum.to_dict() == pytest.approx({(): 0.4}, abs=0.1)
