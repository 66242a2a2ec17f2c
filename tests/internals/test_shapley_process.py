"""The models behind Shapley values and interactions, and their choice of coalitions."""

import itertools

import numpy as np
import pytest
from scipy import optimize

import jaxfourier as jf
from bench.cases import games
from jaxfourier._estimate.shapley import design, held_out, likelihood, model, pairs, process, terms
from jaxfourier._estimate.shapley.covariates import Covariates
from jaxfourier._estimate.shapley.index import Index, of_table
from tests.test_interactions import INDICES, inside
from tests.test_shapley import covered, error, product_game, target

CUBE = 1.0 - 2 * games.coalitions(6)
HALF = CUBE[:32]  # their complements come in the reverse order


def by_tables(index, tables):
    return np.array([of_table(index, table) for table in tables])


def by_blocks(index, function):
    return np.hstack([function(block) for block in index.blocks(2**17)])  # of 8 subsets


@pytest.mark.parametrize("name", INDICES)
@pytest.mark.parametrize(("parity", "growth"), [(-1, -1), (-1, 1), (1, -1), (1, 1)])
def test_the_process_has_the_covariances_that_its_definition_gives(name, parity, growth):
    rng, index = np.random.default_rng(0), Index(name, 3, 6)
    scales = process.Hyperparameters(*rng.uniform(0.5, 2, 8))._replace(growth=growth)
    fitted = process.Process(parity, scales, rng.dirichlet(np.ones(6)))
    values = by_tables(index, [np.r_[unit, parity * unit[::-1]] for unit in np.eye(32)])
    between = fitted.among(HALF) @ values
    found = by_blocks(index, lambda block: fitted.index_covariance(HALF, block))
    np.testing.assert_allclose(found, between, atol=1e-11)
    variances = (values * between).sum(axis=0)
    np.testing.assert_allclose(by_blocks(index, fitted.index_variance), variances, atol=1e-11)


@pytest.mark.parametrize("name", INDICES)
def test_terms_and_covariates_have_the_indices_of_their_tables(name):
    rng, index = np.random.default_rng(0), Index(name, 4, 6)
    listed = np.int8(
        np.r_[rng.integers(-1, 2, (9, 6)), terms.IN_CHARACTER * rng.integers(2, size=(9, 6))]
    )
    expected = by_tables(index, terms.values(listed, CUBE).T)
    found = by_blocks(index, lambda block: terms.indices(listed, block))
    np.testing.assert_allclose(found, expected, atol=1e-12)
    covariates = Covariates(rng.normal(size=6))
    expected = by_tables(index, covariates.values(CUBE).T)
    np.testing.assert_allclose(by_blocks(index, covariates.indices), expected, atol=1e-8)


def test_the_correction_is_unbiased():
    rng, index = np.random.default_rng(0), Index("k-shapley", 2, 6)
    table, runs = rng.normal(size=64), []
    for _ in range(600):
        drawn = pairs.draw(np.ones(7), 12, rng)
        own, other = table[drawn @ (1 << np.arange(6))], table[~drawn @ (1 << np.arange(6))]
        residuals = [held_out.Residuals(p, *[(own + p * other) / 2] * 2) for p in process.PARITIES]
        runs.append(held_out.correction(index, drawn, residuals)[0])
    gaps = np.abs(np.mean(runs, axis=0) - of_table(index, table))
    assert (gaps < 4 * np.std(runs, axis=0) / 600**0.5).all()


def test_a_held_out_residual_is_that_of_a_fit_without_the_pair():
    rng = np.random.default_rng(0)
    x, answers = 1.0 - 2 * pairs.draw(np.ones(8), 30, rng), rng.normal(size=(2, 30))
    fitted = model.by_regression(x, answers, 1)
    fit, rest = fitted.fit, np.arange(30) != 17
    precision = fit.columns[rest].T @ fit.columns[rest] + np.diag(fit.noise / fit.priors)
    mean = np.linalg.solve(precision, fit.columns[rest].T @ fit.y[rest])
    expected = (fit.y - fit.columns @ mean)[17] / fitted.remainder.parts[0].factor[17]
    assert next(fitted.residuals()).held_out[17] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("sign", [-1, 1])
def test_the_gradient_of_the_likelihood(sign):
    rng = np.random.default_rng(0)
    answers = 1.0 - 2 * pairs.draw(np.ones(8), 30, rng), rng.normal(size=(2, 30))
    raw = sign * rng.normal(size=14 + 7) / 2
    slopes = optimize.approx_fprime(
        raw, lambda raw: likelihood.negative_log_likelihood(raw, *answers)[0], 1e-6
    )
    np.testing.assert_allclose(
        likelihood.negative_log_likelihood(raw, *answers)[1], slopes, atol=1e-4
    )


@pytest.mark.parametrize("name", ["shapley", "k-shapley", "banzhaf", "moebius"])
def test_every_count_of_pairs_is_met_with_distinct_ones(name):
    rng = np.random.default_rng(0)
    small = [(n, count) for n in (3, 4, 5, 6) for count in range(n, 2 ** (n - 1))]
    for n, count in [*small, *itertools.product([9, 12], [65, 129, 255]), (300, 333)]:
        chosen = design.choose(Index(name, 1 + (name != "shapley"), n), count, rng).pairs
        assert chosen.shape == (count, n)
        assert not chosen[0].any()
        assert len(np.unique(np.r_[chosen, ~chosen], axis=0)) == 2 * count


@pytest.mark.parametrize(
    ("n", "budget", "most"), [(300, 4000, 0.01), (20, 1000, 0.001), (20, 6000, 0.001)]
)
def test_past_the_limits_of_the_process(n, budget, most, monkeypatch):
    monkeypatch.setattr(design, "_MOST_PROCESS_PAIRS", 128)
    game = product_game(n)
    found = jf.shapley_values(target(game), n, budget=budget, key=0)
    assert error(found, game) < most
    assert covered(found, game).mean() >= 0.8


@pytest.mark.parametrize(("budget", "most"), [(2000, 0.1), (15000, 0.01)])
def test_pairs_past_the_limits_of_the_process(budget, most, monkeypatch):
    monkeypatch.setattr(design, "_MOST_PROCESS_PAIRS", 32)
    game = games.of_table(np.tanh(games.coalitions(14) @ np.arange(-4, 10) / 9))
    found = jf.interactions(target(game), 14, budget=budget, key=0)
    assert np.linalg.norm(found.values[14:] - game.pairs) < most * np.linalg.norm(game.pairs)
    assert inside(found, game.pairs).mean() >= 0.9
