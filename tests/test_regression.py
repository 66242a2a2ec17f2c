"""Regression from examples, and its refinement by chosen queries, against planted truth."""

import itertools

import numpy as np
import pytest

from jaxfourier._core.randomness import Stream
from jaxfourier._kernels import bits
from jaxfourier._learn import regression
from jaxfourier._learn.active import refine
from jaxfourier.benchmark.workloads import decision_tree

STREAM = Stream.of(0)
PLANTED = {(): 0.5, (0,): 1.0, (0, 3): -0.7, (0, 3, 5): 0.4, (0, 3, 5, 8): 0.2, (11,): 0.01}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def points(rng, rows, n=20, p=0.5):
    return np.where(rng.random((rows, n)) < p, -1, 1).astype(np.float32)


def terms(masks, values):
    return {tuple(np.flatnonzero(m).tolist()): v for m, v in zip(masks, values, strict=True)}


def regress(x, y, **options):
    return regression.regress(bits.pack_masks(x < 0), x.shape[1], y, **options)


def fit(x, y, **options):
    result = regress(x, np.asarray(y, np.float64), stream=STREAM, **options)
    found = terms(result.masks, result.values)
    assert len(found) == len(result.masks)
    return found


def polynomial(spectrum, x):
    return sum(c * x[:, list(s)].prod(axis=1, dtype=np.float64) for s, c in spectrum.items())


def distance(found, truth):
    """The mean squared difference on uniform points."""
    return sum((found.get(s, 0) - truth.get(s, 0)) ** 2 for s in found.keys() | truth.keys())


def r_squared(spectrum, x, y):
    return 1 - np.mean((polynomial(spectrum, x) - y) ** 2) / y.var()


def test_sparse_target_is_recovered_without_junk(rng):
    x = points(rng, 300)
    assert fit(x, polynomial(PLANTED, x)) == pytest.approx(PLANTED, abs=1e-4)


@pytest.mark.parametrize("subset", [(3, 9), (3, 9, 17)])
def test_term_without_relatives_is_found(rng, subset):
    x = points(rng, 300)
    truth = {(): 0.0, subset: 1.0}
    assert fit(x, polynomial(truth, x)) == pytest.approx(truth, abs=1e-4)


@pytest.mark.parametrize("truth", [{}, {(0,): 0.5, (3, 9): 0.5}])
def test_noise_is_not_fitted(rng, truth):
    tables = [points(rng, 1000) for _ in range(5)]
    fits = [fit(x, polynomial(truth, x) + rng.normal(size=1000)) for x in tables]
    assert np.mean([distance(found, truth) for found in fits]) < 0.015


@pytest.mark.parametrize("max_degree", [0, 1, 2])
def test_max_degree(rng, max_degree):
    x = points(rng, 300)
    assert max(map(len, fit(x, polynomial(PLANTED, x), max_degree=max_degree))) == max_degree


@pytest.mark.parametrize(("scale", "shift"), [(-3.0, 1e6), (1e-200, 0.0), (1e200, 0.0)])
def test_affine_change_of_values(rng, scale, shift):
    x = points(rng, 300)
    y = polynomial(PLANTED, x) + 0.1 * rng.normal(size=300)
    moved = fit(x, scale * y + shift)
    moved[()] -= shift
    assert {s: c / scale for s, c in moved.items()} == pytest.approx(fit(x, y), abs=1e-4)


@pytest.mark.parametrize("y", [[2.0], [1.0, 3.0], [2.0] * 40])
def test_degenerate_tables_give_the_mean(rng, y):
    assert fit(points(rng, len(y)), y) == pytest.approx({(): 2.0}, abs=1e-4)


def test_constant_and_copied_columns_add_no_terms(rng):
    x = points(rng, 300)
    x[:, 1], x[:, 2], x[:, 19] = 1, -1, -x[:, 0]
    assert fit(x, polynomial(PLANTED, x)) == pytest.approx(PLANTED, abs=1e-4)
    assert fit(np.ones_like(x), np.arange(300)) == pytest.approx({(): 149.5})


@pytest.mark.parametrize("design", ["biased", "correlated", "one-hot"])
def test_rows_need_not_be_uniform(rng, design):
    x = {
        "biased": points(rng, 2000, p=0.15),
        "correlated": points(rng, 2000, p=0.1) * points(rng, 2000, n=1),
        "one-hot": 1 - 2 * np.eye(4, dtype=np.float32)[rng.integers(4, size=(2000, 5))],
    }[design].reshape(2000, 20)
    y = polynomial(PLANTED, x)
    assert r_squared(fit(x[:500], y[:500]), x[500:], y[500:]) > 0.98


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


def test_small_cube_seen_many_times_is_fitted_exactly(rng):
    x = points(rng, 200, n=3)
    cube = np.float32(list(itertools.product([1, -1], repeat=3)))
    found = fit(x, x.max(axis=1))
    np.testing.assert_allclose(polynomial(found, cube), cube.max(axis=1), atol=1e-3)


def test_long_table_finds_terms_too_weak_for_its_sample(rng, monkeypatch):
    monkeypatch.setattr(regression, "_SEARCH_ROWS", 512)
    x, truth = points(rng, 20_000), {(0,): 1.0, (0, 1): 0.06}
    assert distance(fit(x, polynomial(truth, x) + rng.normal(size=len(x))), truth) < 0.06**2 / 2


def test_protein_landscape_from_500_rows(rng, data):
    table = np.loadtxt(data / "landscapes" / "poelwijk2019.csv", str, delimiter=",", skiprows=1)
    x = np.float32([[1 - 2 * int(bit) for bit in genotype] for genotype in table[:, 0]])
    y = table[:, 1].astype(float)
    splits = [np.split(rng.permutation(len(y)), [500]) for _ in range(5)]
    scores = [r_squared(fit(x[seen], y[seen]), x[rest], y[rest]) for seen, rest in splits]
    assert np.mean(scores) > 0.93


def refined(f, x, budget):
    sizes, n, y = [], x.shape[1], f(x)

    def ask(batch):
        sizes.append(len(batch))
        return f(1.0 - 2 * bits.unpack_masks(batch, n))[None]

    first = regress(x, y, stream=STREAM)
    (model,) = refine(ask, bits.pack_masks(x < 0), n, y[None], [first], budget, stream=STREAM)
    found = terms(*model)
    assert all(size > 0 and size % 8 == 0 for size in sizes)
    assert sum(sizes) == budget // 8 * 8
    return found


@pytest.mark.parametrize("budget", [0, 7, 8, 100])
@pytest.mark.parametrize("truth", [PLANTED, {(): 3.0}])
def test_refine_keeps_to_its_budget_and_to_an_exact_fit(rng, truth, budget):
    found = refined(lambda x: polynomial(truth, x), points(rng, 200), budget)
    assert found == pytest.approx(truth, abs=1e-4)


def test_chosen_queries_beat_uniform_ones(rng):
    truth = decision_tree(20, 32).truth
    chosen = uniform = 0
    for _ in range(10):
        x = points(rng, 400)
        uniform += distance(fit(x, polynomial(truth, x)), truth)
        chosen += distance(refined(lambda x: polynomial(truth, x), x[:200], 200), truth)
    assert chosen < uniform
