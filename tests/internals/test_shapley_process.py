"""The Gaussian process behind Shapley values, and its choice of coalitions."""

import itertools

import numpy as np
import pytest
from scipy import optimize

import jaxfourier as jf
from bench import games
from jaxfourier._estimate.shapley import design, evidence, pairs, process
from tests.test_shapley import covered, error, product_game, target


@pytest.mark.parametrize("growth", [-1, 1])
def test_the_process_has_the_covariances_that_its_definition_gives(growth):
    n, rng = 6, np.random.default_rng(0)
    fitted = process.Process(
        process.Scales(*rng.uniform(0.5, 2, 8))._replace(growth=growth), rng.dirichlet(np.ones(n))
    )
    half = games.coalitions(n)[: 2 ** (n - 1)]  # their complements come in the reverse order
    units = np.eye(len(half))
    values = np.array([games.of_table(np.r_[unit, -unit[::-1]]).values for unit in units])
    covariance = fitted.among(1.0 - 2 * half)
    np.testing.assert_allclose(fitted.with_values(1.0 - 2 * half), covariance @ values, atol=1e-12)
    np.testing.assert_allclose(fitted.of_values(), np.diag(values.T @ covariance @ values))


@pytest.mark.parametrize("sign", [-1, 1])
def test_the_gradient_of_the_likelihood(sign):
    rng = np.random.default_rng(0)
    answers = 1.0 - 2 * pairs.draw(7, 30, rng), *rng.normal(size=(2, 30))
    raw = sign * rng.normal(size=13 + 7) / 2
    slopes = optimize.approx_fprime(raw, lambda raw: evidence.surprise(raw, *answers)[0], 1e-6)
    np.testing.assert_allclose(evidence.surprise(raw, *answers)[1], slopes, atol=1e-4)


def test_every_count_of_pairs_is_met_with_distinct_ones():
    rng = np.random.default_rng(0)
    small = [(n, count) for n in (3, 4, 5, 6) for count in range(n, 2 ** (n - 1))]
    for n, count in [*small, *itertools.product([9, 12], [65, 129, 255]), (300, 333)]:
        chosen = design.choose(n, count, rng).pairs
        assert chosen.shape == (count, n)
        assert not chosen[0].any()
        assert len(np.unique(np.r_[chosen, ~chosen], axis=0)) == 2 * count


@pytest.mark.parametrize(
    ("n", "budget", "most"), [(300, 4000, 0.01), (20, 1000, 0.001), (20, 6000, 0.001)]
)
def test_past_the_limits_of_the_process(n, budget, most, monkeypatch):
    monkeypatch.setattr(design, "_MOST_PAIRS", 128)
    game = product_game(n)
    found = jf.shapley_values(target(game), n, budget=budget, key=0)
    assert error(found, game) < most
    assert covered(found, game).mean() >= 0.8
