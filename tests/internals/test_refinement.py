"""The regression's held-out rows, and its refinement by chosen queries."""

import numpy as np
import pytest

from jaxfourier._core.randomness import Stream
from jaxfourier._core.space import as_space
from jaxfourier._kernels import bits
from jaxfourier._learn import folds, regression
from jaxfourier._learn.active import refine
from jaxfourier._learn.coding import Coding
from jaxfourier.benchmark.workloads import decision_tree
from tests.helpers import polynomial
from tests.test_regression import PLANTED, distance, fit, points

STREAM = Stream.of(0)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def terms(masks, values):
    return {tuple(np.flatnonzero(m).tolist()): v for m, v in zip(masks, values, strict=True)}


def regress(x, y, max_degree=np.inf, **options):
    coding = Coding(as_space(x.shape[1]), max_degree)
    return regression.regress(bits.pack_masks(x < 0), coding, y, **options)


def test_a_table_of_one_point_gives_its_mean(rng):
    one = regress(points(rng, 1), np.array([2.0]), stream=STREAM)
    assert terms(one.masks, one.values) == pytest.approx({(): 2.0}, abs=1e-4)
    many = regress(np.ones((300, 20)), np.arange(300.0), stream=STREAM)
    assert terms(many.masks, many.values) == pytest.approx({(): 149.5})


def test_copies_of_a_held_out_row_are_held_out(rng):
    x, y = np.tile(points(rng, 200), (3, 1)), np.tile(rng.normal(size=200), 3)
    result = regress(x, y, stream=STREAM)
    assert set(np.bincount(result.held_out % 200)) == {0, 3}
    error = np.mean((result.held_out_predictions - y[result.held_out]) ** 2)
    assert result.history[-1][1] == pytest.approx(error / y.var())
    assert error / y[result.held_out].var() > 0.95


def test_held_out_values_reach_only_the_final_model(rng):
    x = points(rng, 300)
    y = polynomial(PLANTED, x)
    before = regress(x, y, stream=STREAM)
    y[before.held_out] += 1
    after = regress(x, y, stream=STREAM)
    np.testing.assert_allclose(after.held_out_predictions, before.held_out_predictions, atol=1e-3)
    assert after.values[0] == pytest.approx(PLANTED[()] + 0.2, abs=0.05)


def test_long_table_finds_terms_too_weak_for_its_sample(rng, monkeypatch):
    monkeypatch.setattr(folds, "SEARCH_ROWS", 512)
    x, truth = points(rng, 20_000), {(0,): 1.0, (0, 1): 0.06}
    assert distance(fit(x, polynomial(truth, x) + rng.normal(size=len(x))), truth) < 0.06**2 / 2


def refined(f, x, budget):
    sizes, n, y = [], x.shape[1], f(x)

    def ask(batch):
        sizes.append(len(batch))
        return f(1.0 - 2 * bits.unpack_masks(batch, n))[None]

    first = regress(x, y, stream=STREAM)
    (model,) = refine(ask, bits.pack_masks(x < 0), y[None], [first], budget, stream=STREAM)
    found = terms(*model)
    assert all(size > 0 and size % 8 == 0 for size in sizes)
    assert sum(sizes) == budget // 8 * 8
    return found


@pytest.mark.parametrize("budget", [0, 7, 8, 100])
@pytest.mark.parametrize("truth", [PLANTED, {(): 3.0}])
def test_refine_keeps_to_its_budget_and_to_an_exact_fit(rng, truth, budget):
    found = refined(lambda x: polynomial(truth, x), points(rng, 200), budget)
    assert found == pytest.approx(truth, abs=1e-4)


@pytest.mark.slow
def test_chosen_queries_beat_uniform_ones(rng):
    truth = decision_tree(20, 32).truth
    chosen = uniform = 0
    for _ in range(10):
        x = points(rng, 400)
        uniform += distance(fit(x, polynomial(truth, x)), truth)
        chosen += distance(refined(lambda x: polynomial(truth, x), x[:200], 200), truth)
    assert chosen < uniform
