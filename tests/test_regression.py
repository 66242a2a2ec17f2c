"""Regression from examples, against planted truth."""

import itertools

import numpy as np
import pytest

import jaxfourier as jf
from tests.helpers import polynomial

PLANTED = {(): 0.5, (0,): 1.0, (0, 3): -0.7, (0, 3, 5): 0.4, (0, 3, 5, 8): 0.2, (11,): 0.01}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def points(rng, rows, n=20, p=0.5):
    return np.where(rng.random((rows, n)) < p, -1, 1).astype(np.float32)


def fit(x, y, **options):
    spectrum = jf.fit(x, np.asarray(y, np.float64), key=0, **options).spectrum
    assert len(spectrum.to_dict()) == len(spectrum)
    return spectrum.to_dict()


def distance(found, truth):
    """The mean squared difference on uniform points."""
    return sum((found.get(s, 0) - truth.get(s, 0)) ** 2 for s in found.keys() | truth.keys())


def r_squared(spectrum, x, y):
    return 1 - np.mean((polynomial(spectrum, x) - y) ** 2) / y.var()


def test_sparse_target_is_recovered_without_junk(rng):
    x = points(rng, 300)
    assert fit(x, polynomial(PLANTED, x)) == pytest.approx(PLANTED, abs=1e-4)


@pytest.mark.parametrize("subset", [(3, 9), (3, 9, 17)])
def test_an_isolated_term_is_found(rng, subset):
    x = points(rng, 300)
    truth = {subset: 1.0}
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
    plain, scaled = (jf.fit(x, values, key=0) for values in (y, scale * y + shift))
    assert scaled.error == pytest.approx(plain.error, rel=1e-3)
    assert scaled.standard_error == pytest.approx(plain.standard_error, rel=1e-3)


@pytest.mark.parametrize("y", [[1.0, 3.0], [2.0] * 40])
def test_degenerate_tables_give_the_mean(rng, y):
    assert fit(points(rng, len(y)), y) == pytest.approx({(): 2.0}, abs=1e-4)


def test_constant_and_copied_columns_add_no_terms(rng):
    x = points(rng, 300)
    x[:, 1], x[:, 2], x[:, 19] = 1, -1, -x[:, 0]
    assert fit(x, polynomial(PLANTED, x)) == pytest.approx(PLANTED, abs=1e-4)


@pytest.mark.parametrize("design", ["biased", "correlated", "one-hot"])
def test_rows_need_not_be_uniform(rng, design):
    x = {
        "biased": points(rng, 2000, p=0.15),
        "correlated": points(rng, 2000, p=0.1) * points(rng, 2000, n=1),
        "one-hot": 1 - 2 * np.eye(4, dtype=np.float32)[rng.integers(4, size=(2000, 5))],
    }[design].reshape(2000, 20)
    y = polynomial(PLANTED, x)
    assert r_squared(fit(x[:500], y[:500]), x[500:], y[500:]) > 0.98


def test_small_cube_seen_many_times_is_fitted_exactly(rng):
    x = points(rng, 200, n=3)
    cube = np.float32(list(itertools.product([1, -1], repeat=3)))
    found = fit(x, x.max(axis=1))
    np.testing.assert_allclose(polynomial(found, cube), cube.max(axis=1), atol=1e-3)


def test_protein_landscape_from_500_rows(rng, data):
    table = np.loadtxt(data / "landscapes" / "poelwijk2019.csv", str, delimiter=",", skiprows=1)
    x = np.float32([[1 - 2 * int(bit) for bit in genotype] for genotype in table[:, 0]])
    y = table[:, 1].astype(float)
    splits = [np.split(rng.permutation(len(y)), [500]) for _ in range(5)]
    scores = [r_squared(fit(x[seen], y[seen]), x[rest], y[rest]) for seen, rest in splits]
    assert np.mean(scores) > 0.93
