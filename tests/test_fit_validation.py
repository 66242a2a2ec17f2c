"""The error and notes that `fit` reports: under outliers, on small tables, and on uneven rows."""

import itertools

import numpy as np
import pandas as pd
import pytest

import jaxfourier as jf
from bench.metrics import r_squared
from tests.helpers import polynomial
from tests.test_regression import distance, fit, points


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def mostly_zeros(data):
    table = pd.read_csv(data / "landscapes" / "Bakerlee2022_hap_37C.csv")
    return 1 - 2 * table.filter(like="pos").to_numpy(), table.fitness.to_numpy()


@pytest.mark.parametrize("key", range(8))
def test_a_landscape_of_outliers_is_a_constant(mostly_zeros, key):
    x, y = mostly_zeros
    learned = jf.fit(x, y, key=key)
    assert learned.spectrum.to_dict() == pytest.approx({(): y.mean()}, rel=1e-3)
    assert learned.explained < 0.01


def test_a_landscape_of_outliers_is_predicted_as_well_as_by_a_lasso(mostly_zeros, rng):
    x, y = mostly_zeros
    predicted = np.zeros(len(y))
    for held in np.arange(5)[:, None] == rng.permutation(len(y)) % 5:
        predicted[held] = jf.fit(x[~held], y[~held], key=0).predict(x[held])
    assert r_squared(predicted, y) > -0.02


@pytest.mark.parametrize("key", range(3))
def test_real_terms_among_outliers_stay(mostly_zeros, key):
    x, y = mostly_zeros
    truth = {(3,): 0.5, (3, 8): 0.3}
    learned = jf.fit(x, y / y.std() + polynomial(truth, x), key=key)
    assert distance(learned.spectrum.to_dict(), truth) < 0.01


@pytest.mark.parametrize("noise", [0, 0.03])
def test_a_rare_event_is_no_outlier(rng, noise):
    truth = {s: (-1) ** k / 64 for k in range(7) for s in itertools.combinations(range(6), k)}
    for _ in range(6):
        x = points(rng, 600, 10)
        y = (x[:, :6] < 0).all(axis=1) + noise * rng.normal(size=600)
        assert distance(fit(x, y), truth) < 1e-5 + noise**2 / 2


def test_outliers_that_drown_a_signal_are_named(rng):
    x = points(rng, 1000, 12)
    y = x[:, 0] + np.where(np.arange(1000) == 17, 1000, 0)
    assert "lies in 1 of its rows, the most in row 17" in repr(jf.fit(x, y, key=0))
    assert "lies in" not in repr(jf.fit(x, rng.normal(size=1000), key=0))


def test_a_tiny_table_leaves_out_one_row_at_a_time():
    x = np.arange(16)[:, None] >> np.arange(4) & 1
    assert min(jf.fit(x, x @ [1.0, 2, 3, 4], key=key).explained for key in range(4)) > 0.99


def test_two_genotypes_measured_many_times(rng):
    learned = jf.fit(["000000", "111111"] * 20, y := rng.normal(size=40), key=0)
    assert learned.predict(["000000", "111111"]).mean() == pytest.approx(y.mean(), abs=1e-3)


def test_an_additive_library_of_rare_amino_acids(rng):
    effects = rng.normal(size=(12, 20))
    x = np.where(rng.random((3000, 12)) < 0.1, rng.integers(20, size=(3000, 12)), 0)
    y = effects[np.arange(12), x].sum(axis=1)
    learned = jf.fit(x[:2500], y[:2500], jf.Product.of([range(20)] * 12), key=0)
    assert r_squared(learned.predict(x[2500:]), y[2500:]) > 0.99


def test_every_row_of_a_small_table_is_held_out(rng):
    x = points(rng, 203)
    y = x[:, 0] * np.where(np.arange(203) < 7, -1, 1)
    assert [jf.fit(x, y, key=key).error for key in range(4)] == pytest.approx([7 / 203] * 4)


def test_every_row_of_a_long_table_with_outliers_is_held_out(rng):
    x = points(rng, 6000, 30)
    y = x[:, 0] + np.r_[60, -50, np.zeros(5998)]
    for key in range(3):
        assert jf.fit(x, y, key=key).explained == pytest.approx(1 / y.var(), abs=0.01)


def test_the_result_says_what_refers_to_which_distribution(rng):
    x = points(rng, 1000, 6)
    even = repr(jf.fit(x, x[:, 0], key=0))
    assert "of the variance of held-out rows" in even
    assert "the rows' own distribution; coefficients and measures, to fair bits" in even
    assert "differ" not in even
    frame = pd.DataFrame(x < 0, columns=list("abcdef")).assign(c=np.arange(1000) < 150)
    uneven = repr(jf.fit(frame, x[:, 0], key=0))
    assert "column 2 ('c') is 1 in 15% of the rows, not 50%" in uneven
    assert "pass space='rows'" in uneven
    own = repr(jf.fit(frame, x[:, 0], "rows", key=0))
    assert "to the Product below\nin the basis of a Product of 6 bits with p = 0.15 to" in own
    assert "differ" not in own


def test_measures_under_the_frequencies_of_mutations(rng):
    x = rng.random((2000, 13)) < 0.15
    p, q = x.mean(axis=0)[:2]
    h = jf.fit(x, 1.0 * (x[:, 0] & x[:, 1]), "rows", key=0).spectrum
    assert h.space == jf.Product.biased(13, x.mean(axis=0))
    assert h[()] == pytest.approx(p * q, abs=1e-4)
    assert h.influences()[:3] == pytest.approx([q * p * (1 - p), p * q * (1 - q), 0], abs=1e-4)


def test_measures_under_the_frequencies_of_categories(rng):
    x = pd.DataFrame({"base": rng.choice(list("ACG"), 900, p=[0.8, 0.1, 0.1])})
    x = x.assign(dose=rng.choice([1, 10], 900), batch="one")
    p, y = np.mean(x.base == "C"), 1.0 * (x.base == "C")
    assert "column 0 ('base') is 'A' in" in repr(jf.fit(x, y, key=0))
    learned = jf.fit(x, y, "rows", key=0)
    assert learned.spectrum.influences() == pytest.approx([p * (1 - p), 0, 0], abs=1e-4)
    assert learned.predict(x) == pytest.approx(y.to_numpy(), abs=1e-3)


def test_another_word_is_no_space(rng):
    with pytest.raises(ValueError, match="or 'rows', not 'own'"):
        jf.fit(points(rng, 9), np.arange(9), "own", key=0)
