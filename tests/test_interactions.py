"""Interactions from queries, against the definition, closed forms and the exact spectrum."""

import itertools
import math
import pickle

import numpy as np
import pytest

import jaxfourier as jf
from bench.cases import games
from tests.test_shapley import product_game, target

ADDING_UP = "k-shapley", "shapley-taylor", "faith-shapley"
INDICES = *ADDING_UP, "shapley", "banzhaf", "faith-banzhaf", "moebius"


def exact(game, index, order):
    listed = jf.exact_spectrum(jf.from_table(game.payoffs(games.coalitions(game.n))), game.n)
    found = listed.interactions(index, order)
    return np.array([found.get(subset, 0) for subset in subsets(game.n, order)])


def subsets(n, order):
    return tuple(s for size in range(1, order + 1) for s in itertools.combinations(range(n), size))


def inside(found, truth):
    """Of the largest sets, which come last."""
    return (found.lower[-len(truth) :] <= truth) & (truth <= found.upper[-len(truth) :])


@pytest.mark.parametrize("index", INDICES)
@pytest.mark.parametrize("order", [1, 3, 6])
def test_a_whole_table_is_exact(index, order):
    game = games.of_table(np.random.default_rng(0).normal(size=64))
    found = jf.interactions(target(game), 6, index=index, order=order, budget=64, key=0)
    assert found.subsets == subsets(6, order)
    np.testing.assert_allclose(found.values, exact(game, index, order), atol=1e-4)
    assert (found.lower == found.upper).all()


def test_exact_pairs_are_those_of_the_definition():
    game = games.of_table(np.random.default_rng(0).normal(size=256))
    found = jf.interactions(target(game), 8, index="SII", budget=256, key=0)
    np.testing.assert_allclose(found.values, np.r_[game.values, game.pairs], atol=1e-13)


@pytest.mark.parametrize("index", INDICES)
def test_every_index_is_estimated_to_order_3_from_one_set_of_queries(index):
    game, asked = product_game(11), []
    found = jf.interactions(target(game, asked), 11, index=index, order=3, budget=600, key=0)
    truth, sizes = exact(game, index, 3), np.array(list(map(len, found.subsets)))
    assert len(asked) == found.queries <= 600
    for size in 1, 2, 3:
        own = sizes == size
        assert np.linalg.norm((found.values - truth)[own]) < 0.1 * np.linalg.norm(truth[own])
    assert (np.abs(found.values - truth) <= (found.upper - found.lower) / 2 + 1e-6).mean() > 0.95
    assert (found.upper > found.lower).all()
    if index in ADDING_UP:
        assert found.values.sum() == pytest.approx(game.values.sum(), abs=1e-12)


@pytest.mark.parametrize("index", [*ADDING_UP, "shapley"])
def test_shapley_values_are_the_case_of_order_1(index):
    f = target(product_game(12))
    found = jf.interactions(f, 12, index=index, order=1, budget=100, key=3)
    alone = jf.shapley_values(f, 12, budget=100, key=3)
    assert found == alone
    assert found.subsets == subsets(12, 1)


def test_the_leaves_of_trees_are_found_whole():
    leaves = (2, [0, 1], [2]), (-3, [3, 4, 5], ()), (1, [0, 6], [7, 8]), (4, [9], [10])
    game = games.of_leaves(25, leaves)
    found = jf.interactions(target(game), 25, budget=500, key=0)
    np.testing.assert_allclose(found.values[25:], game.pairs, atol=1e-4)


def test_an_additive_game_has_no_interactions_but_its_intervals_have_width():
    found = jf.interactions(jf.from_numpy(lambda x: (x < 0) @ np.arange(9.0)), 9, budget=18, key=0)
    np.testing.assert_allclose(found.values, np.r_[range(9), np.zeros(36)], atol=1e-9)
    assert (found.upper > found.lower).all()


def test_a_purely_even_game():
    found = jf.interactions(lambda x: x[0] * x[1], 12, index="banzhaf", budget=200, key=0)
    np.testing.assert_allclose(found.values, [4 * (s == (0, 1)) for s in found.subsets], atol=1e-4)


@pytest.mark.parametrize("n", [2, 3, 4, 5])
@pytest.mark.parametrize("index", ["k-shapley", "shapley-taylor", "banzhaf", "moebius"])
def test_few_players_at_every_budget(n, index):
    table = np.random.default_rng(n).normal(size=2**n)
    truth, f = exact(games.of_table(table), index, n), jf.from_table(table)
    budgets = range(2 * n, 2**n + 1, 2)
    runs = [jf.interactions(f, n, index=index, order=9, budget=b, key=0) for b in budgets]
    assert np.mean([np.abs(r.values - truth) <= r.upper - r.values + 1e-4 for r in runs]) > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("name", [*games.RARE, "hard classifier", "weighted voting", "airport"])
def test_the_intervals_of_pairs_hold(name):
    game = games.GAMES[name]()
    for budget in 2 * game.n, 200, 600:
        runs = [jf.interactions(target(game), game.n, budget=budget, key=key) for key in range(3)]
        assert np.mean([inside(found, game.pairs) for found in runs]) >= 0.9


def test_the_least_budget_is_enough_for_any_index():
    f = jf.from_numpy(lambda x: (x < 0).sum(axis=1))
    found = jf.interactions(f, 100, index="moebius", budget=200, key=0)
    np.testing.assert_allclose(found.values, np.arange(5050) < 100, atol=1e-9)
    majority = jf.from_numpy(lambda x: 1.0 * (x.sum(axis=1) < 0))
    found = jf.interactions(majority, 31, index="BV", order=1, budget=62, key=1)
    assert inside(found, np.full(31, math.comb(30, 15) / 2**30)).all()


def test_idle_players_names_and_several_outputs():
    def model(rows):
        return np.c_[rows[:, 0] * rows[:, 2], rows[:, 3]]

    f = jf.from_masking(model, [2, 0, 3, 5], 0, names=["a", "idle", "b", "a"])
    first, second = jf.interactions(f, budget=8, key=0)
    assert {n: v for n, v in zip(first.names, first.values, strict=True) if v} == {"a[0] & b": 6}
    assert second.values.tolist() == [0, 0, 0, 5, *[0] * 6]
    assert pickle.loads(pickle.dumps(first)) == first != second
    assert "k-shapley index of each set of up to 2 players" in repr(first)


@pytest.mark.parametrize(
    ("n", "options", "message"),
    [
        (1000, {"order": 3}, "use order=1, or join them into at most 116"),
        (200, {"order": 10**9}, "use order=2"),
        (100, {"order": 3, "budget": 10**5}, "use at most 6,439"),
        (9, {"order": 0}, "order"),
        (9, {"index": "owen"}, "index must be one of"),
        (9, {"budget": 17}, "at least 18"),
    ],
)
def test_bad_input_is_refused_before_any_query(n, options, message):
    asked = []
    with pytest.raises(ValueError, match=message):
        jf.interactions(target(product_game(n), asked), n, **{"budget": 4000, "key": 0} | options)
    assert not asked
