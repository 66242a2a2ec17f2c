"""Shapley values from queries, against the definition and closed forms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import special

import jaxfourier as jf
from bench.cases import games
from tests.helpers import compilations, recorded


def target(game, asked=None):
    return recorded(lambda x: game.payoffs(x < 0), [] if asked is None else asked)


def product_game(n, seed=0):
    """v(T) = exp(Σ_T a). A player's value is the integral of its gain along the diagonal."""
    a = np.random.default_rng(seed).normal(size=n) / n**0.5
    nodes, weights = special.roots_legendre(40)
    factors = 1 + np.outer((nodes + 1) / 2, np.expm1(a))
    values = np.expm1(a) * (weights / 2 * factors.prod(axis=1) @ (1 / factors))
    return games.Game(n, lambda chosen: np.exp(chosen @ a), values)


def error(found, game):
    unit = np.abs(game.values).max()
    return np.linalg.norm((found.values - game.values) / unit) / np.linalg.norm(game.values / unit)


def covered(found, game):
    return (found.lower <= game.values) & (game.values <= found.upper)


@pytest.mark.parametrize("budget", [256, 260, 10**9])
def test_a_whole_table_gives_the_exact_values(budget, data):
    table = np.load(data / "games" / "california_local8.npy")
    game = games.of_table(table)
    for f in target(game), jf.from_table(table), jf.from_batched(jax.vmap(jf.from_table(table))):
        found = jf.shapley_values(f, 8, budget=budget, key=0)
        np.testing.assert_allclose(found.values, game.values, atol=1e-12)
        assert (found.baseline, found.certified) == (table[0], False)
        assert found.queries <= min(budget, 256 + 32)
        assert (found.lower == found.upper).all()


@pytest.mark.parametrize("n", [1, 2, 3, 4, 5, 9, 40, 300])
def test_an_additive_game_is_exact_from_the_least_budget(n):
    weights = np.random.default_rng(n).normal(size=n)
    f = jf.from_numpy(lambda x: 7 + (x < 0) @ weights)
    least = min(2 * n, 2**n)
    with pytest.raises(ValueError, match=f"use at least {least}$"):
        jf.shapley_values(f, n, budget=least - 1, key=0)
    for key in range(3):
        found = jf.shapley_values(f, n, budget=least, key=key)
        np.testing.assert_allclose(found.values, weights, atol=1e-8)
    found = jf.shapley_values(lambda x: jnp.float32(weights) @ x, n, budget=2 * n, key=0)
    np.testing.assert_allclose(found.values, -2 * weights, atol=2e-3)


@pytest.mark.parametrize(
    ("n", "budget"), [(3, 7), (6, 14), (6, 63), (10, 1000), (11, 101), (30, 600)]
)
def test_the_values_add_up_and_no_coalition_is_asked_twice(n, budget):
    game, asked = product_game(n), []
    f = target(game, asked) if n > 3 else jf.from_table(game.payoffs(games.coalitions(3)))
    found = jf.shapley_values(f, n, budget=budget, key=0)
    assert found.values.sum() == pytest.approx(game.values.sum(), abs=1e-6 if n == 3 else 1e-12)
    assert budget - 1 <= found.queries <= budget
    assert n == 3 or len(asked) == found.queries
    assert len(asked) - len(set(asked)) <= 1 + max(2, budget / 50)
    assert error(found, game) < (0.2 if budget < 20 else 0.02)


def test_a_jax_function_gets_no_padding_and_rows_of_one_model_compile_once():
    def explain(row):
        return jf.shapley_values(
            lambda x: jnp.tanh((x < 0).astype("f4") @ row), 70, budget=301, key=0
        )

    rows = np.random.default_rng(0).normal(size=(4, 70)).astype(np.float32) / 9
    assert explain(rows[0]).queries == 300
    with compilations() as compiled:
        sums = [explain(row).values.sum() for row in rows]
    assert not compiled
    np.testing.assert_allclose(sums, np.tanh(rows.sum(axis=1)), atol=1e-6)


@pytest.mark.slow
def test_real_games_beat_a_spectrum_and_their_intervals_hold(data):
    inside = []
    for make in games.PUBLIC.values():
        game = make()
        runs = [jf.shapley_values(target(game), game.n, budget=300, key=key) for key in range(8)]
        inside += [covered(found, game) for found in runs]
        learned = jf.learn(target(game), game.n, 1e-3, budget=300, key=0).spectrum
        by_spectrum = np.linalg.norm(learned.shapley_values() - game.values) / np.linalg.norm(
            game.values
        )
        assert np.median([error(found, game) for found in runs]) < by_spectrum / 1.5
    assert np.concatenate(inside).mean() >= 0.95


@pytest.mark.parametrize(
    ("name", "budget"),
    [
        ("AND of 25", 100),
        ("AND of 25", 230),
        ("council", 200),
        ("council", 1000),
        ("gloves", 200),
        ("large airport", 300),
        ("forest labels", 200),
        ("hard classifier", 300),
        ("weighted voting", 36),
        ("weighted voting", 300),
    ],
)
def test_intervals_hold_where_rare_coalitions_decide(name, budget):
    game = games.GAMES[name]()
    runs = [jf.shapley_values(target(game), game.n, budget=budget, key=key) for key in range(6)]
    assert np.mean([covered(found, game) for found in runs]) >= 0.9
    assert all((found.upper > found.lower).all() for found in runs)


def test_where_the_model_is_right_the_margin_is_three_ranges_over_the_pairs():
    found = jf.shapley_values(lambda x: x[0] * x[1] * x[2], 20, budget=600, key=0)
    np.testing.assert_allclose(found.upper - found.values, 3 * 2 / 300, rtol=1e-6)


def test_even_a_constant_has_intervals_of_some_width():
    found = jf.shapley_values(lambda x: 0 * x[0], 20, budget=100, key=0)
    assert not found.values.any()
    assert (found.upper > 0).all()
    assert "every answer was the same" in found.reason


def test_an_odd_part_too_small_to_square():
    f = jf.from_numpy(lambda x: (x[:, 0] != x[:, 1]) + 1e-170 * (x[:, :3] < 0).prod(axis=1))
    assert np.abs(jf.shapley_values(f, 8, budget=80, key=0).values).max() < 1e-100


def test_a_threshold_is_not_mistaken_for_an_equal_split():
    game = games.OTHERS["weighted voting"]()
    runs = [jf.shapley_values(target(game), 18, budget=1000, key=key) for key in range(3)]
    assert np.median([error(found, game) for found in runs]) < 0.3  # an equal split has 0.48


def test_each_player_is_asked_alone_once_that_is_a_quarter_of_the_pairs():
    asked = []
    jf.shapley_values(target(product_game(30), asked), 30, budget=250, key=0)
    sizes = [(np.frombuffer(row, np.float32) < 0).sum() for row in set(asked)]
    assert sizes.count(1) == 30


def test_shallow_trees_are_found_whole():
    game = games.OTHERS["cancer shallow"]()
    found = jf.shapley_values(target(game), 30, budget=2000, key=0)
    assert error(found, game) < 1e-6
    assert covered(found, game).mean() > 0.9


def test_many_outputs_share_their_queries_and_equal_their_own_runs():
    game = product_game(12)
    f = jf.from_numpy(
        lambda x: np.c_[game.payoffs(x < 0), np.zeros(len(x))],
        names=range(12),
        output_names=["v", "0"],
    )
    found = jf.shapley_values(f, budget=100, key=0)
    alone = jf.shapley_values(target(game), 12, budget=100, key=0)
    np.testing.assert_allclose(found["v"].values, alone.values)
    assert (found.queries, found.certified, found[1].values.any()) == (100, False, False)
    assert "95% intervals" in repr(alone)


@pytest.mark.parametrize("scale", [1e-170, 1e160])
def test_the_scale_of_the_payoffs_does_not_matter(scale):
    game = product_game(10)
    scaled = game._replace(
        payoffs=lambda chosen: scale * (game.payoffs(chosen) + 1e4), values=scale * game.values
    )
    assert error(jf.shapley_values(target(scaled), 10, budget=200, key=0), scaled) < 0.01


def test_the_plot_has_bars_with_their_intervals():
    game = product_game(8)
    f = jf.from_numpy(lambda x: game.payoffs(x < 0), names=list("abcdefgh"))
    found = jf.shapley_values(f, budget=40, key=0)
    ax, top = jf.plot.shapley_values(found, Figure().subplots()), np.abs(found.values).argmax()
    assert (ax.patches[0].get_width(), ax.get_yticklabels()[0].get_text()) == (
        found.values[top],
        found.names[top],
    )
    assert ax.collections[0].get_segments()[0][:, 0] == pytest.approx(
        [found.lower[top], found.upper[top]]
    )


@pytest.mark.parametrize(
    ("f", "n", "budget", "message"),
    [
        (lambda x: x[0], None, 99, "pass n"),
        (jf.from_random(lambda x, key: x[0]), 5, 99, "one value for each coalition"),
        (
            jf.from_numpy(lambda x: np.random.default_rng().normal(size=len(x))),
            9,
            20,
            "repeat itself",
        ),
        (jf.from_batched(lambda x: x[:, 0] - x[:, 0].mean()), 9, 99, "repeat itself"),
        (jf.from_numpy(lambda x: np.where((x > 0).all(1), np.nan, 1)), 9, 99, "NaN"),
        (lambda x: x[0], 5000, 10**4, "groups"),
        (lambda x: x[0], 40, 10**8, "use at most"),
        (lambda x: x[0], 30, 2**30, "at most"),
    ],
)
def test_bad_input(f, n, budget, message):
    with pytest.raises(ValueError, match=message):
        jf.shapley_values(f, n, budget=budget, key=0)
